import copy
import os
import pickle
import sqlite3
from contextlib import closing

import pytest
import zstandard
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_ctxgc import ContextGC, GCSaver, Guards, SettingsError, StoreError
from tests.saver.graphs import chat, problems, talk, thread
from tests.support.agents import WAYS_IN, Scripted, build, call, say, shell, text
from tests.support.databases import rows
from tests.support.facts import WordEmbeddings

SECRET = "swordfish"


class Cipher:
    def __init__(self):
        self.aes = AESGCM(AESGCM.generate_key(128))

    def encrypt(self, plaintext):
        nonce = os.urandom(12)
        return "gcm", nonce + self.aes.encrypt(nonce, plaintext, None)

    def decrypt(self, name, ciphertext):
        return self.aes.decrypt(ciphertext[:12], ciphertext[12:], None)


class HomeMade:
    def __init__(self, cipher):
        self._secret = cipher

    def dumps_typed(self, value):
        return self._secret.encrypt(pickle.dumps(value))

    def loads_typed(self, data):
        return pickle.loads(self._secret.decrypt(*data))


@pytest.mark.parametrize("serializer", [EncryptedSerializer, HomeMade, None])
def test_no_plain_text_is_left(location, serializer):
    with GCSaver(location, serde=serializer and serializer(Cipher())) as saver:
        graph = chat(saver)
        graph.invoke({"messages": [HumanMessage(SECRET, id="s")], "notes": SECRET}, thread())
        messages = talk(graph, range(2))
        with collector(saver) as gc:
            gc.thread("collected").pin("word", SECRET)
            converse(gc, saver, name="collected")

        assert saver.search(thread(), SECRET)[-1].content == SECRET
        assert saver.transcript(thread(), edits=True) == messages
        assert problems(saver) == []
        assert (SECRET in readable(location)) == (serializer is None)


def test_without_the_key_nothing_is_read_or_written(location):
    with GCSaver(location, serde=EncryptedSerializer(Cipher())) as saver:
        talk(chat(saver), [0])

    for serde in (None, EncryptedSerializer(Cipher())):
        with GCSaver(location, serde=serde) as saver, pytest.raises(StoreError, match="it was written with"):
            talk(chat(saver), [1])
    with ContextGC(store=location) as gc, pytest.raises(StoreError, match="is encrypted"):
        gc.thread("t").pin("word", SECRET)


def collector(location, **options):
    return ContextGC(
        8000, store=location, embeddings=WordEmbeddings(), guards=Guards(side_effects=["shell"]), **options
    )


def converse(gc, saver, way="middleware", name="t"):
    model = Scripted(script=[call("shell", command=f"echo {SECRET}"), call("recall", query=SECRET)])
    agent = build(way, gc, model, [shell({f"echo {SECRET}": SECRET})], checkpointer=saver)
    agent.invoke(say(f"The word is {SECRET}."), thread(name))
    return text(model.requests[0])


def readable(location):
    """The values of all tables that can be had without a key."""
    cells = [cell for table in rows(location).values() for row in table for cell in row]
    compressed = [
        cell[1:] for cell in cells if isinstance(cell, bytes) and cell[:5] == b"\x01" + zstandard.FRAME_HEADER
    ]
    return repr([cells, *map(zstandard.decompress, compressed)])


@pytest.mark.parametrize("way", WAYS_IN)
@pytest.mark.parametrize("serializer", [EncryptedSerializer, HomeMade])
def test_the_store_takes_the_key_of_a_stock_checkpointer(way, serializer, tmp_path):
    location, serde = tmp_path / "store.db", serializer(Cipher())
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        for _ in range(2):
            with ContextGC(8000, store=location) as gc:
                converse(gc, SqliteSaver(connection, serde=serde), way)
                assert SECRET in gc.thread("t").request(0)[0].text and gc.thread("t").verify() == []

    assert SECRET not in readable(location)


def test_what_was_stored_before_the_key_was_known_is_encrypted_too(location, tmp_path):
    serde = EncryptedSerializer(Cipher())
    with collector(location) as gc:
        converse(gc, None, name="earlier")
        gc.facts.add(f"The dish of the day is {SECRET}.", source="menu", subject=SECRET)
        gc.thread("t").pin("dish", f"Recommend {SECRET}.")
        assert SECRET in readable(location)
        assert f"Recommend {SECRET}." in converse(gc, InMemorySaver(serde=serde))
        assert SECRET not in readable(location)
        assert not any(SECRET.encode() in path.read_bytes() for path in tmp_path.glob("store.db*") if path.is_file())

    with collector(location) as gc, pytest.raises(StoreError, match="serde="):
        gc.thread("next").pin("dish", SECRET)
    with collector(location, serde=serde) as gc:
        assert SECRET in gc.facts.search("dish")[0].fact and gc.thread("earlier").verify() == []
        assert gc.thread("earlier").operations("shell")[0].result == SECRET


def test_a_store_has_one_key(tmp_path):
    cipher = Cipher()
    with collector(tmp_path / "store.db") as gc:
        converse(gc, InMemorySaver(serde=EncryptedSerializer(cipher)))
        converse(gc, InMemorySaver(serde=EncryptedSerializer(copy.copy(cipher))), name="same key")
        with pytest.raises(SettingsError, match="has another"):
            converse(gc, InMemorySaver(serde=EncryptedSerializer(Cipher())), name="other key")
    with pytest.raises(SettingsError, match="path or URL"):
        ContextGC(serde=EncryptedSerializer(cipher))


class Redacting(JsonPlusSerializer):
    def dumps_typed(self, value):
        kind, data = super().dumps_typed(value)
        return kind, data.replace(SECRET.encode(), b"*" * len(SECRET))


@pytest.mark.parametrize("stock", [False, True])
def test_a_serializer_that_redacts_sees_long_texts_too(stock, tmp_path):
    location, long = tmp_path / "store.db", f"Voilà: {SECRET}. " * 50
    saver = InMemorySaver(serde=Redacting()) if stock else GCSaver(location, serde=Redacting())
    with ContextGC(8000, store=location) as gc:
        build("middleware", gc, model := Scripted(), checkpointer=saver).invoke(say(long), thread())

    assert model.requests[0][0].text == long
    assert SECRET not in readable(location) and "*" * len(SECRET) in readable(location)
