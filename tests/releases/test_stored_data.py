"""What a release stored opens whole in this one. The recordings are never made again."""

import gzip

import pytest
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from langgraph_ctxgc import GCSaver
from tests.releases.record import FOLDER, NOTE, NOTED, TAG, open_agent
from tests.saver.test_encryption import Cipher, readable
from tests.support.agents import THREAD, Scripted, breaks, say, source, text


@pytest.mark.parametrize("recording", sorted(FOLDER.glob("*.db.gz")), ids=lambda path: path.name)
def test_a_recorded_thread_is_whole_and_goes_on(recording, tmp_path):
    (tmp_path / "agent.db").write_bytes(gzip.decompress(recording.read_bytes()))
    with GCSaver(tmp_path / "agent.db") as saver:
        gc, agent = open_agent(saver, model := Scripted(script=[TAG]))
        with gc:
            thread, messages = gc.thread(THREAD), agent.get_state(THREAD).values["messages"]
            assert len(messages) == 26 and saver.transcript(THREAD) == messages and thread.verify() == []
            assert len(list(agent.get_state_history(THREAD))) == 27
            assert len(thread.events("call")) == 13 and "<ctxgc-memory>" in text(thread.request())
            assert thread.recall(thread.recall(query="part0_value_7").partition(":")[0]) == source("src/part0.py")
            assert [operation.status for operation in thread.operations("shell")] == ["failed", "succeeded"]
            assert [fact.fact for fact in gc.facts.search("port", k=1)] == ["The port is 6432."]

            answer = agent.invoke(say("Tag it again."), THREAD)["messages"][-2]
            assert answer.text.startswith("Not run.") and thread.verify() == []
            for kept in (
                "<ctxgc-memory>",
                "Deploy to eu-west.",
                "Parts first.",
                "Schema migrated",
                "Permission denied",
            ):
                assert kept in text(model.requests[0])
            # Releases before 0.3.0 worded the digest differently, which breaks the cache once.
            rewritten = any(commit.reason == "history changed" for commit in thread.events("commit"))
            assert rewritten == (recording.name < "0.3") and breaks(model.requests) == []


@pytest.mark.parametrize("recording", sorted(FOLDER.glob("*.db.gz"))[1:], ids=lambda path: path.name)
def test_a_recorded_handoff_note_is_still_shown_and_counted(recording, tmp_path):
    (tmp_path / "agent.db").write_bytes(gzip.decompress(recording.read_bytes()))
    with GCSaver(tmp_path / "agent.db") as saver:
        gc, agent = open_agent(saver, model := Scripted(script=[]))
        with gc:
            agent.invoke(say("Go on."), NOTED)
            assert NOTE in text(model.requests[0]) and gc.thread(NOTED).usage().handoff_tokens > 0


@pytest.mark.parametrize("recording", sorted(FOLDER.glob("*.db.gz")), ids=lambda path: path.name)
def test_a_recorded_store_can_be_encrypted_and_erasing_accounts_for_its_threads(recording, tmp_path):
    (tmp_path / "agent.db").write_bytes(gzip.decompress(recording.read_bytes()))
    with GCSaver(tmp_path / "agent.db", serde=EncryptedSerializer(Cipher())) as saver:
        gc, agent = open_agent(saver, Scripted())
        with gc:
            assert "The port is" not in readable(tmp_path / "agent.db") and gc.thread(THREAD).verify() == []
            assert len(agent.get_state(THREAD).values["messages"]) == 26
            assert gc.facts.search("port")[0].fact == "The port is 6432."
            erased = gc.erase("repo")
            assert "one" in (erased.unowned if recording.name.startswith("0.1.") else erased.threads)
