"""Erasing a user, expiring threads, and what the files keep of either."""

import itertools
import json
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta

import chromadb
import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import ContextGC, ContextGCWarning, GCSaver, Guards, InputError, Memory, SettingsError, StoreError
from langgraph_ctxgc.cli import main
from tests.support.agents import WAYS_IN, Scripted, build, call, say, shell
from tests.support.databases import rows, sql, threads_in
from tests.support.facts import WordEmbeddings
from tests.support.limits import set_limit

SHARED = "The same long answer for every user. " * 20
MONTH = timedelta(days=30)


def collector(store, chroma=None):
    options = {"memory": Memory(namespace_from="user", chroma=chroma), "guards": Guards(side_effects=["shell"])}
    return ContextGC(8000, store=store, embeddings=WordEmbeddings(), **options)


def thread(name, **more):
    return {"configurable": {"thread_id": name, **more}}


def serve(gc, saver, user, threads=(1, 2)):
    for number in threads:
        model = Scripted(script=[call("shell", command=f"greet {user}"), SHARED])
        agent = build("middleware", gc, model, [shell({f"greet {user}": f"Hi {user}."})], checkpointer=saver)
        agent.invoke(say(f"I am {user}."), thread(f"{user}-{number}", user=user))
        gc.thread(f"{user}-{number}").pin("name", user)
    for colour in ("red", "blue"):
        gc.facts.add(f"The car of {user} is {colour}.", source="app", subject="car", namespace=user)
    gc.facts.search("car", namespace=user)


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def server(tmp_path_factory):
    with chromadb.PersistentClient(
        tmp_path_factory.mktemp("chroma"), chromadb.Settings(anonymized_telemetry=False)
    ) as made:
        yield made


@pytest.mark.parametrize("by", ["the worker", "another process"])
def test_erasing_leaves_the_store_as_if_the_user_had_never_come(location, server, by, tmp_path):
    with GCSaver(location) as saver, collector(saver, server) as gc:
        gc.facts.add("The shop opens at nine.", source="app")
        serve(gc, saver, "bob")
        before, collections = rows(location), server.count_collections()
        serve(gc, saver, "alice")
        saver.copy_thread("alice-1", "alice-copy")
        with collector(saver if by == "the worker" else location, server) as eraser:
            planned, whole = eraser.erase("alice", dry_run=True), rows(location)
            assert whole != before and server.count_collections() == collections + 1
            erased, again = eraser.erase("alice"), eraser.erase("alice")

        assert (
            (erased.threads, erased.facts)
            == (planned.threads, planned.facts)
            == (("alice-1", "alice-2", "alice-copy"), 2)
        )
        assert (again.threads, again.facts) == ((), 0)
        assert ["VACUUM" in line for line in erased.remains] == [True] * ("://" in location)
        assert rows(location) == before and server.count_collections() == collections
        assert b"alice" not in on_disk(tmp_path)
        assert saver.transcript(thread("bob-1"))[-1].text == SHARED and gc.thread("bob-1").verify() == []

        serve(gc, saver, "alice", [1])
        assert [fact.fact for fact in gc.facts.search("automobile", namespace="alice")] == ["The car of alice is blue."]
        assert gc.erase("alice").threads == ("alice-1",)


def test_an_erasure_that_is_cut_short_is_finished_by_the_next(tmp_path, server, monkeypatch):
    @contextmanager
    def crashing(kind, name, survived):
        calls, real = itertools.count(), getattr(kind, name)
        with monkeypatch.context() as patch:
            patch.setattr(kind, name, lambda *args, **more: real(*args, **more) if next(calls) < survived else 1 / 0)
            yield

    @contextmanager
    def refusing(table, when):
        sql(store, f"CREATE TRIGGER refuse BEFORE DELETE ON {table} WHEN {when} BEGIN SELECT RAISE(ABORT, 'no'); END")
        yield
        sql(store, "DROP TRIGGER refuse")

    store = tmp_path / "a.db"
    mishaps = [
        crashing(type(server), "delete_collection", 0),
        *(crashing(InMemorySaver, "delete_thread", survived) for survived in (0, 1)),
        *(refusing("ctxgc_content", f"old.thread_id = 'alice-{number}'") for number in range(3)),
        refusing("ctxgc_facts", "true"),
    ]
    with GCSaver(inner := InMemorySaver(), store=store) as saver, collector(saver, server) as gc:
        serve(gc, saver, "bob", [1])
        before = rows(store)
        for mishap in mishaps:
            serve(gc, saver, "alice")
            # Only its checkpoints, which go first, tell whose this thread is.
            create_agent(Scripted(), [], checkpointer=saver).invoke(say("Hello."), thread("alice-0", user="alice"))
            with mishap, pytest.raises((ZeroDivisionError, StoreError)):
                gc.erase("alice")
            gc.erase("alice")
            assert rows(store) == before and server.count_collections() == 1
            assert list(inner.storage) == ["bob-1"]


def test_erasing_says_that_a_stock_checkpointer_is_out_of_reach(tmp_path):
    with collector(tmp_path / "a.db") as gc:
        serve(gc, InMemorySaver(), "alice", [1])
        erased = gc.erase("alice")

    assert erased.threads == ("alice-1",) and "delete_thread" in erased.remains[0]
    assert b"alice" not in on_disk(tmp_path)


def test_erasing_reaches_a_gcsaver_beside_the_store_and_a_graph_that_was_not_edited(tmp_path):
    with collector(tmp_path / "store.db") as gc, GCSaver(tmp_path / "saver.db", gc=gc) as saver:
        create_agent(Scripted(), [], checkpointer=saver).invoke(
            say("I am alice."), thread("t"), context={"user": "alice"}
        )

        assert gc.erase("alice").threads == ("t",)
        assert saver.get_tuple(thread("t")) is None and b"alice" not in on_disk(tmp_path)


@pytest.mark.parametrize("memory", [None, Memory(namespace="shop")])
def test_a_user_id_is_enough_and_threads_without_one_are_reported(location, memory):
    with GCSaver(location) as saver, ContextGC(8000, store=saver, memory=memory) as gc:
        agent = build("middleware", gc, Scripted(), checkpointer=saver)
        agent.invoke(say("Hello."), thread("by config", user_id=41))
        agent.invoke(say("Hello."), thread("by context"), context={"user_id": "41"})
        agent.invoke(say("Hello."), thread("another's"), context={"user_id": "42"})
        agent.invoke(say("Hello."), thread("nobody's", customer="41"))

        erased = gc.erase("41")
        assert erased.threads == ("by config", "by context") and threads_in(location) == ["another's", "nobody's"]
        assert erased.unowned == ("nobody's",) and "namespace_from" in erased.remains[-1]
        saver.delete_thread("nobody's")
        assert not any("namespace_from" in line for line in gc.erase("41").remains)


@pytest.mark.parametrize("wrapping", [False, True])
def test_threads_that_no_collector_saw_are_found_by_their_checkpoints(location, wrapping):
    with GCSaver(InMemorySaver(), store=location) if wrapping else GCSaver(location) as saver:
        for name, user in [("hers", 7), ("shared", 7), ("shared", 8), ("his", 8)]:
            create_agent(Scripted(), [], checkpointer=saver).invoke(say("Hello."), thread(name, user_id=user))
        erased = ContextGC(store=saver).erase("7")

        assert (erased.threads, erased.unowned, threads_in(location)) == (("hers", "shared"), (), ["his"])


def erasing(gc, user, then):
    """An item of a script. The erasure comes from elsewhere, while the model answers."""

    def answer(_):
        with ThreadPoolExecutor() as executor:
            executor.submit(gc.erase, user).result()
        return then

    return answer


@pytest.mark.parametrize("way", WAYS_IN)
@pytest.mark.parametrize("durability", ["async", "exit"])
async def test_what_a_run_writes_back_after_an_erasure_is_found_again(location, way, durability, tmp_path):
    with GCSaver(location) as saver, collector(location) as elsewhere:
        gc = ContextGC(8000, store=saver, memory=Memory(namespace_from="user"))
        agent = build(way, gc, Scripted(script=[erasing(elsewhere, "alice", "Noted.")]), checkpointer=saver)
        await agent.ainvoke(say("I am alice."), thread("t"), context={"user": "alice"}, durability=durability)
        assert saver.get_tuple(thread("t"))

        assert elsewhere.erase("alice").threads == ("t",)
        assert saver.get_tuple(thread("t")) is None and b"alice" not in on_disk(tmp_path)


def test_what_a_stock_checkpointer_writes_back_is_named_again():
    gc = collector(":memory:")
    agent = build("middleware", gc, Scripted(script=[erasing(gc, "alice", "Noted.")]), checkpointer=InMemorySaver())
    agent.invoke(say("Hello."), thread("t"), context={"user": "alice"})

    assert gc.erase("alice").threads == ("t",)


def test_the_next_user_of_a_thread_id_is_not_erased_with_the_last():
    saver = GCSaver(":memory:")
    for user in ("alice", "bob"):
        saver.delete_thread("kiosk")
        gc = ContextGC(8000, store=saver, memory=Memory(namespace=user))
        build("middleware", gc, Scripted(), checkpointer=saver).invoke(say("Hi."), thread("kiosk"), durability="sync")

    assert (gc.erase("alice").threads, gc.erase("bob").threads) == ((), ("kiosk",))


def test_an_erasure_that_could_only_seem_to_work_is_refused():
    with pytest.raises(SettingsError, match="knows no store"):
        ContextGC().erase("alice")
    for wrong in (None, "", ["alice"]):
        with pytest.raises(InputError, match="namespace"):
            ContextGC(store=":memory:").erase(wrong)


def test_deleted_text_is_in_no_file_however_the_pages_were_shuffled(tmp_path):
    chance, names = random.Random(1), [f"zq{n:02}qz" for n in range(30)]
    with GCSaver(tmp_path / "a.db") as saver:
        for name in chance.choices(names, k=1500):
            checkpoint(saver, name, values={"note": name + "." * chance.randrange(100)})
        for name in chance.sample(names, len(names)):
            assert name.encode() in on_disk(tmp_path)
            saver.delete_thread(name)
            assert name.encode() not in on_disk(tmp_path)


def test_deleting_says_so_when_a_reader_keeps_the_text_in_the_log(tmp_path, monkeypatch):
    set_limit(monkeypatch, "seconds to scrub", 0)
    with GCSaver(tmp_path / "a.db") as saver, closing(sqlite3.connect(tmp_path / "a.db")) as reader:
        checkpoint(saver, "t", values={"note": "zanzibar"})
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM checkpoints").fetchall()
        with pytest.warns(ContextGCWarning, match="another connection"):
            saver.delete_thread("t")
        assert saver.get_tuple(thread("t")) is None and b"zanzibar" in on_disk(tmp_path)
        reader.rollback()
        saver.delete_thread("t")
        assert b"zanzibar" not in on_disk(tmp_path)


def test_a_store_that_cannot_be_cleared_at_each_deletion_says_so_once(location, monkeypatch, caplog):
    set_limit(monkeypatch, "size to rewrite at once", 0)
    with GCSaver(location) as saver:
        for name in "ab":
            checkpoint(saver, name)
            saver.delete_thread(name)

    assert ["VACUUM" in message for message in caplog.messages] == [True]


def checkpoint(saver, name, days_ago=0, namespace="", values=None):
    values = values or {"note": "text"}
    versions = dict.fromkeys(values, saver.get_next_version(None, None))
    made = {**empty_checkpoint(), "channel_values": values, "channel_versions": versions}
    made["ts"] = (datetime.now(UTC) - timedelta(days=days_ago)).isoformat()
    saver.put(thread(name, checkpoint_ns=namespace), made, {}, versions)


@pytest.mark.parametrize("wrapping", [False, True])
async def test_only_idle_threads_expire(location, wrapping):
    with GCSaver(InMemorySaver(), store=location) if wrapping else GCSaver(location) as saver:
        for name in ("idle", "resumed", "in a subgraph"):
            checkpoint(saver, name, days_ago=40)
        checkpoint(saver, "resumed", days_ago=29)
        checkpoint(saver, "in a subgraph", namespace="child:1")
        saver.copy_thread("idle", "copy")
        ContextGC(8000, store=saver).thread("not begun").pin("a", "b")

        assert saver.expire(older_than=MONTH, dry_run=True) == ["idle"] and saver.get_tuple(thread("idle"))
        assert await saver.aexpire(older_than=MONTH) == ["idle"]
        assert threads_in(location) == ["copy", "in a subgraph", "resumed"] and not saver.get_tuple(thread("idle"))
        for wrong in (30, -MONTH):
            with pytest.raises(InputError, match="timedelta"):
                saver.expire(older_than=wrong)


def test_the_commands(location, capsys):
    def ctxgc(*args):
        with suppress(SystemExit):
            assert main([args[0], location, *args[1:]]) == 0
        return capsys.readouterr()

    with GCSaver(location) as saver:
        with collector(saver) as gc:
            serve(gc, saver, "alice", [1])
        checkpoint(saver, "idle", days_ago=40)
        checkpoint(saver, "recent", days_ago=2)

        assert ctxgc("erase", "alice", "--dry-run").out == "Would remove 1 thread and 2 facts.\n  alice-1\n"
        assert ctxgc("expire", "--older-than", "1d", "--dry-run").out == "Would remove 2 threads.\n  idle\n  recent\n"
        for unclear in ("30", "1M", "1 month"):
            assert "no length of time" in ctxgc("expire", "--older-than", unclear).err
        assert threads_in(location) == ["alice-1", "idle", "recent"]
        assert json.loads(ctxgc("erase", "alice", "--json").out)["threads"] == ["alice-1"]
        assert ctxgc("expire", "--older-than", "4w").out == "Removed 1 thread.\n  idle\n"
        assert threads_in(location) == ["recent"]


def test_erasing_blanks_what_chroma_copied_from_memory_and_leaves_the_vectors_of_others(tmp_path):
    with collector(tmp_path / "a.db") as gc:
        for n in range(80):  # Chroma writes vectors to its index by the thousand, and each of these has sixteen.
            gc.facts.add(" ".join(f"Box P{n}x{i} is shelved." for i in range(500)), source="app", namespace="bob")
        gc.facts.add("The car of alice is blue.", source="app", namespace="alice")
        for user in ("alice", "bob"):
            gc.facts.search("automobile", namespace=user)
        small, large = sorted(tmp_path.rglob("data_level0.bin"), key=lambda path: path.stat().st_size)
        small.write_bytes(b"I am alice. ".ljust(small.stat().st_size))
        vectors = large.read_bytes()[: 1000 * 1168]
        gc.erase("alice")
    assert b"alice" not in on_disk(tmp_path) and any(vectors) and large.read_bytes().startswith(vectors)
