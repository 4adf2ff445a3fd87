"""Folded history is searched by words: no embedder reads it, and none is loaded for it."""

import os
import subprocess
import sys
from pathlib import Path

from langgraph_ctxgc import GCSaver
from tests.support.facts import WordEmbeddings
from tests.support.folded import Chat, looked_up

FACT, QUESTION = "The doctor took the dog by car, at a price of 640.", "At what price did the doctor take the dog?"


def test_the_embedder_of_facts_gets_no_folded_text(tmp_path):
    embedded = []

    class Watched(WordEmbeddings):
        def embed_documents(self, texts):
            embedded.extend(texts)
            return super().embed_documents(texts)

    with GCSaver(tmp_path / "agent.db") as saver:
        chat = Chat(saver, store=saver, embeddings=Watched())
        with chat.gc:
            chat.gc.facts.add("The clinic opens at nine.", source="app")
            chat.lives_through(looked_up(FACT))
            assert "640" in chat.ask(QUESTION)
            assert chat.gc.facts.search("clinic")
    assert "The clinic opens at nine." in embedded
    assert not [text for text in embedded if "640" in text]


def test_a_script_with_a_store_and_no_facts_loads_nothing_heavy_and_ends_quietly(tmp_path):
    code = f"""
import sys
from langgraph_ctxgc import GCSaver
from tests.support.folded import Chat, looked_up

saver = GCSaver("agent.db")
chat = Chat(saver, store=saver)
chat.lives_through(looked_up({FACT!r}))
assert "640" in chat.ask({QUESTION!r})
assert "640" in chat.recall(query="doctor")
assert not {{"chromadb", "onnxruntime", "huggingface_hub"}} & sys.modules.keys()
"""
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, timeout=240)
    assert (run.returncode, run.stderr.decode()) == (0, "")
