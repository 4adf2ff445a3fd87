"""Beside a stock checkpointer: what follows a deletion inherits nothing, and what only looks like one loses nothing."""

import asyncio
import sqlite3
import threading
from contextlib import ExitStack, closing

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from langgraph_ctxgc import ContextGC, ContextGCWarning, GCSaver, Milestone
from tests.support.agents import THREAD, WAYS_IN, Scripted, State, build, call, say, text
from tests.support.facts import WordEmbeddings
from tests.support.limits import set_limit

DURABILITIES = ["sync", "async", "exit"]
RULE = "The guest in room 12 is allergic to nuts."


@pytest.fixture
def worker(tmp_path):
    """Each call gives a collector and a checkpointer that share only their files with the others."""
    with ExitStack() as stack:

        def start(checkpoints="checkpoints.db"):
            connection = stack.enter_context(closing(sqlite3.connect(tmp_path / checkpoints, check_same_thread=False)))
            gc = ContextGC(8000, store=tmp_path / "store.db", embeddings=WordEmbeddings())
            return stack.enter_context(gc), SqliteSaver(connection)

        yield start


def graph_of(way, gc, model, saver):
    """A "team" runs the agent twice as a subgraph, and a "pair" twice side by side."""
    if way not in ("team", "pair"):
        return build(way, gc, model, checkpointer=saver)
    agent = build("middleware", gc, model)
    builder = StateGraph(State).add_node("first", agent).add_node("second", agent).add_edge(START, "first")
    return builder.add_edge("first" if way == "team" else START, "second").compile(saver)


def talk(gc, saver, words="Good evening.", script=(), way="middleware", config=THREAD, **options):
    """All that the model was sent."""
    model = Scripted(script=script)
    graph_of(way, gc, model, saver).invoke(words and say(words), config, **options)
    return "\n".join(map(text, model.requests))


def fail(_):
    raise ConnectionError


@pytest.mark.parametrize("durability", DURABILITIES)
@pytest.mark.parametrize("way", [*WAYS_IN, "team", "pair"])
def test_a_new_conversation_inherits_nothing(way, durability):
    gc, saver = ContextGC(8000), InMemorySaver()
    gc.thread(THREAD).pin("diet", RULE)
    for _ in range(2):
        assert RULE in talk(gc, saver, script=["The safe's code is 4471."], way=way, durability=durability)
    gc.thread(THREAD).pin("late", "Checks out at noon.")
    gc.thread(THREAD).set_milestone(Milestone(done=["Booked a taxi"]))

    saver.delete_thread("one")
    gc.thread(THREAD).pin("language", "Answer in Dutch.")
    sent = talk(gc, saver, script=[call("recall", query="safe code")], way=way, durability=durability)

    assert "Answer in Dutch." in sent and not any(old in sent for old in (RULE, "noon", "taxi", "4471"))
    assert len(gc.thread(THREAD).events("call")) == (3 if way in ("team", "pair") else 2)
    assert gc.thread(THREAD).verify() == []


@pytest.mark.parametrize("seeded", [False, True])
def test_another_worker_notices_and_keeps_what_was_set_for_the_new_conversation(worker, seeded, tmp_path):
    gc, saver = worker()
    gc.thread(THREAD).pin("diet", RULE)
    talk(gc, saver, "My locker is zanzibar.")
    worker()[0].thread(THREAD).pin("floor", "Prefers a high floor.")
    talk(gc, saver, script=[lambda _: gc.facts.add("The guest drives a zanzibar.", source="desk") and "Noted."])
    assert "drives" in talk(gc, saver, "What does the guest drive?")
    saver.delete_thread("one")

    desk = worker()[0].thread(THREAD)
    desk.pin("diet", "No pork.")
    desk.set_milestone(Milestone(done=["Checked in"]))
    gc, saver = worker()
    if seeded:
        graph_of("middleware", gc, Scripted(), saver).update_state(THREAD, say("The front desk says hello."))
    sent = talk(gc, saver, "What does the guest drive?")

    assert "No pork." in sent and "Checked in" in sent
    assert not any(old in sent for old in (RULE, "high floor", "zanzibar"))
    assert not any(b"zanzibar" in path.read_bytes() for path in tmp_path.glob("store.db*") if path.is_file())


async def test_an_async_checkpointer_is_asked_without_blocking_its_loop():
    async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
        agent = build("middleware", gc := ContextGC(8000, store=":memory:"), model := Scripted(), checkpointer=saver)
        with pytest.warns(ContextGCWarning, match="kept in memory"):
            await agent.ainvoke(say("Good evening."), THREAD)
        gc.thread(THREAD).pin("diet", RULE)
        while any(thread.name == "ctxgc-checkpointer" for thread in threading.enumerate()):
            await asyncio.sleep(0.01)
        await saver.adelete_thread("one")
        gc.thread(THREAD).pin("language", "Answer in Dutch.")
        await agent.ainvoke(say("Good evening."), THREAD)

    assert RULE not in text(model.requests[-1]) and "Dutch" in text(model.requests[-1])


def test_a_gcsaver_apart_from_the_store_that_another_process_deletes_from(tmp_path):
    with GCSaver(tmp_path / "saver.db") as saver, ContextGC(8000, store=tmp_path / "store.db") as gc:
        gc.thread(THREAD).pin("diet", RULE)
        assert RULE in talk(gc, saver)
        with GCSaver(tmp_path / "saver.db") as elsewhere:
            elsewhere.delete_thread("one")
        assert RULE not in talk(gc, saver)


@pytest.mark.parametrize("durability", DURABILITIES)
@pytest.mark.parametrize("way", ["middleware", "team"])
@pytest.mark.parametrize("event", ["resumed", "sent again", "forked", "trimmed", "pruned", "pruned to the start"])
def test_what_only_looks_like_a_new_conversation_loses_nothing(worker, event, way, durability):
    gc, saver = worker()
    options = {"way": way, "durability": durability}
    graph, words, config = graph_of(way, gc, Scripted(), saver), "Good evening.", THREAD
    gc.thread(THREAD).pin("diet", RULE)
    if event in ("resumed", "sent again", "pruned to the start"):
        with pytest.raises(ConnectionError):
            talk(gc, saver, script=[fail], **options)
        words = None if event == "resumed" else words
    else:
        talk(gc, saver, **options)
    if event == "forked":
        config = list(graph.get_state_history(THREAD))[-1].config
    elif event == "trimmed":
        graph.update_state(THREAD, {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), HumanMessage("So far: -")]})
    elif event.startswith("pruned"):
        latest = graph.get_state(THREAD).config["configurable"]["checkpoint_id"]
        with saver.cursor() as cursor:
            cursor.execute("DELETE FROM checkpoints WHERE checkpoint_id <> ?", [latest])

    for each, its_saver in (worker(), (gc, saver)):
        before = len(gc.thread(THREAD).events("call"))
        assert RULE in talk(each, its_saver, words, config=config, **options)
        assert len(gc.thread(THREAD).events("call")) > before > 0
        words = "Thank you."


def test_a_run_that_saves_at_its_end_and_was_killed_is_tried_again(worker):
    gc, lost = worker("never written.db")
    gc.thread(THREAD).pin("diet", RULE)
    talk(gc, lost, durability="exit")

    gc, saver = worker()
    assert RULE in talk(gc, saver, durability="exit")
    saver.delete_thread("one")
    assert RULE not in talk(*worker(), "Good morning.", durability="exit")


def test_a_checkpointer_that_never_had_the_thread_has_not_deleted_it(worker):
    gc, saver = worker()
    gc.thread(THREAD).pin("diet", RULE)
    for other in (saver, None, None, worker("another graph.db")[1], InMemorySaver(), InMemorySaver()):
        assert RULE in talk(gc, other)
    assert len(gc.thread(THREAD).events("call")) == 6


def test_the_store_in_memory_keeps_the_pins_of_a_thread_that_it_forgets(monkeypatch, caplog):
    set_limit(monkeypatch, "threads in memory", 1)
    gc, saver, other = ContextGC(8000), InMemorySaver(), {"configurable": {"thread_id": "two"}}
    talk(gc, saver)
    gc.thread(THREAD).pin("diet", RULE)
    talk(gc, saver, config=other)
    assert gc.thread(THREAD).events() == [] and "store=" in caplog.text

    assert RULE in talk(gc, saver)
    talk(gc, saver, config=other)
    saver.delete_thread("one")
    assert RULE not in talk(gc, saver)


def test_a_gcsaver_that_is_only_the_store_still_gets_the_messages():
    gc, saver = ContextGC(8000, store=GCSaver(":memory:")), InMemorySaver()
    talk(gc, saver, "The safe's code is 4471.")
    assert "4471" in gc.thread(THREAD).recall(query="safe code")


def test_a_thread_that_went_on_after_the_store_was_cleared_is_still_told_from_the_next(worker):
    gc, saver = worker()
    talk(gc, saver)
    worker()[0].thread(THREAD).delete()
    talk(gc, saver, "The safe's code is 4471.")
    saver.delete_thread("one")
    assert "4471" not in talk(gc, saver, script=[call("recall", query="safe code")])


def test_a_checkpointer_that_cannot_be_asked_is_named():
    class Unlisted(InMemorySaver):
        def list(self, *_, **__):
            raise OSError("no listing")

    talk(gc := ContextGC(8000), saver := Unlisted())
    saver.delete_thread("one")
    with pytest.warns(ContextGCWarning, match=r"Unlisted did not say.*\.delete\(\)"):
        talk(gc, saver)
