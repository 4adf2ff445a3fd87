"""The audit log gives back each request, shows any tampering, and in memory stays within bounds."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_ctxgc import ContextGC, GCSaver, InputError
from tests.saver.graphs import thread
from tests.support.agents import Scripted, build, call, history, reads, say, step, wire
from tests.support.databases import sql
from tests.support.limits import set_limit

HISTORY = [HumanMessage(f"message {n}", id=f"m{n}") for n in range(40)]


def ask(gc, messages, name="t"):
    build("wrap", gc, Scripted()).invoke({"messages": messages}, thread(name))


def test_events_and_requests_come_back_in_another_collector(location):
    with ContextGC(8000, store=location, clock=lambda: 5.0) as gc:
        build("middleware", gc, model := Scripted(script=reads(10))).invoke(say("Odd: \x00 \ud800"), thread())
        written = gc.thread("t").events()

    with ContextGC(store=location) as gc:
        log = gc.thread("t")
        [commit] = log.events("commit")
        assert log.events() == written and log.verify() == []
        assert (commit.time, commit.tokens_before > commit.tokens_after, bool(commit.hashes)) == (5.0, True, True)
        assert [wire(log.request(n)) for n in range(11)] == list(map(wire, model.requests))
        with pytest.raises(InputError, match="no call 11"):
            log.request(11)


def test_requests_of_forks_survive_pruning_and_a_copy(saver):
    gc, model = ContextGC(8000, store=saver), Scripted()
    graph = build("wrap", gc, model, checkpointer=saver)
    start = graph.update_state(thread(), {"messages": HISTORY[:1]}, as_node="agent")
    for fork in (HISTORY[:30], HISTORY, [*HISTORY[:9], HumanMessage("fork")], HISTORY[20:]):
        graph.invoke({"messages": fork}, start)
    saver.prune(["t"])
    saver.copy_thread("t", "copy")
    saver.delete_thread("t")

    assert [wire(gc.thread("copy").request(n)) for n in range(4)] == list(map(wire, model.requests))
    assert list(map(len, model.requests)) == [30, 40, 10, 21] and gc.thread("copy").verify() == []


def test_an_artifact_that_cannot_be_serialized_does_not_stop_the_log(location):
    messages = history("Open it.", step(call("open"), "ok", artifact={"handle": threading.Lock()}))
    with ContextGC(8000, store=location, agent_tools=[]) as gc:
        node = gc.wrap(lambda state: {})
        graph = StateGraph(MessagesState).add_node("model", node).add_edge(START, "model").compile()
        graph.invoke({"messages": messages}, thread())
        result = gc.thread("t").request()[-1]

    assert (type(result), result.text, result.artifact) == (ToolMessage, "ok", {"handle": "<lock>"})


@pytest.mark.parametrize(
    ("tampering", "finding"),
    [
        ("UPDATE ctxgc_events SET kind = 'trim' WHERE number = 2", "event 2 was altered"),
        ("UPDATE ctxgc_events SET request = state WHERE number = 2", "event 2 was altered"),
        ("UPDATE ctxgc_events SET body = substr(body, 1, 9) WHERE number = 3", "event 3"),
        ("DELETE FROM ctxgc_events WHERE number = 1", "event 1 is missing"),
        ("DELETE FROM ctxgc_events WHERE number = 3", "ends at event 2"),
        ("DELETE FROM ctxgc_events", "ends at event 0"),
        ("DELETE FROM ctxgc_content WHERE length(children) = 0", "is missing"),
        ("UPDATE ctxgc_content SET children = hash", "was altered"),
    ],
)
def test_verification_finds_any_change(location, tampering, finding):
    with ContextGC(8000, store=location) as gc:
        for length in (2, 3, 4):
            ask(gc, HISTORY[:length])
        assert gc.thread("t").verify() == []
        sql(location, tampering)

        assert finding in gc.thread("t").verify()[0]


@pytest.mark.parametrize("in_memory", [False, True])
def test_concurrent_calls_keep_their_chains_whole_and_apart(location, in_memory):
    def run(caller):
        name, node = caller
        graph = StateGraph(MessagesState).add_node(node, gc.wrap(lambda state: {})).add_edge(START, node).compile()
        graph.invoke(say(f"{name} {node}"), thread(name))

    with (
        ContextGC(8000, store=None if in_memory else location, agent_tools=[]) as gc,
        ThreadPoolExecutor(8) as pool,
    ):
        list(pool.map(run, [("t", "model"), ("t", "critic"), ("u", "model")] * 10))

        for name, said in [("t", ["t critic"] * 10 + ["t model"] * 10), ("u", ["u model"] * 10)]:
            log = gc.thread(name)
            assert log.verify() == []
            assert sorted(log.request(n)[0].text for n in range(len(log.events("call")))) == said


def remembered(gc, names):
    return [name for name in names if gc.thread(name).events()]


def test_the_memory_store_writes_no_file_and_forgets_idle_threads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    set_limit(monkeypatch, "threads in memory", 5)
    gc, names = ContextGC(8000), [f"{number:02}" for number in range(12)]
    for number, name in enumerate(names):
        ask(gc, HISTORY[:3], name)
        if number % 3 == 0:
            ask(gc, HISTORY[:3], "busy")

    assert remembered(gc, [*names, "busy"]) == [*names[-4:], "busy"]
    with pytest.raises(InputError, match="no such record"):
        gc.thread("00").verify()  # Its content has gone too.
    assert list(tmp_path.iterdir()) == []


def test_the_memory_store_is_bounded_in_bytes_too(monkeypatch):
    set_limit(monkeypatch, "bytes in memory", 1)
    bounded, keeping = ContextGC(8000), ContextGC(8000, store=GCSaver(":memory:"))
    for name in "abc":
        ask(bounded, HISTORY, name)
        ask(keeping, HISTORY, name)

    assert (remembered(bounded, "abc"), remembered(keeping, "abc")) == (["c"], ["a", "b", "c"])
