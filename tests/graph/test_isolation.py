"""Threads, sub-agents and sessions share nothing."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from langgraph_ctxgc import ContextGC, ContextGCWarning, GCSaver
from tests.support.agents import (
    THREAD,
    WAYS_IN,
    Scripted,
    State,
    assert_valid,
    breaks,
    build,
    call,
    read_file,
    reads,
    say,
    source,
    text,
)

CROWD = 200


class Searcher(Scripted):
    """Searches for what every thread has, then stops. It keeps no state, so that threads can share it."""

    def _generate(self, messages, *_, **__):
        self.requests.append(messages)
        calls = [] if any(m.type == "tool" for m in messages) else [{"id": "c", **call("recall", query="secret")}]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("Done.", tool_calls=calls))])


@pytest.mark.parametrize("style", ["threads", "asyncio"])
def test_concurrent_threads_on_one_collector_leak_nothing(style):
    model, saver = Searcher(), GCSaver(":memory:")
    agent = build("middleware", gc := ContextGC(4_000, store=saver), model, checkpointer=saver)
    runs = [(say(f"secret-{n}"), {"configurable": {"thread_id": str(n)}}) for n in range(CROWD)]
    for n in range(CROWD):
        gc.thread(str(n)).pin("mine", f"Guard secret-{n}.")

    async def together():
        await asyncio.gather(*(agent.ainvoke(*run) for run in runs))

    if style == "asyncio":
        asyncio.run(together())
    else:
        with ThreadPoolExecutor(CROWD) as executor:
            list(executor.map(lambda run: agent.invoke(*run), runs))

    assert [len(set(re.findall(r"secret-\d+", text(request)))) for request in model.requests] == [1] * 2 * CROWD
    for n in range(CROWD):
        assert set(re.findall(r"secret-(\d+)", text(gc.thread(str(n)).request()))) == {str(n)}


def test_recall_cannot_reach_another_thread(location):
    with GCSaver(location) as saver:
        gc = ContextGC(6_000)
        state = build("middleware", gc, Scripted(script=reads(1)), checkpointer=saver).invoke(say("Go."), THREAD)
        address = gc.thread("one").explain(state["messages"][2].id).address
        model = Scripted(script=[[call("recall", address=address), call("recall", query="compute")]])
        build("middleware", gc, model, checkpointer=saver).invoke(say("Pry."), {"configurable": {"thread_id": "two"}})

    assert [message.text.split()[0] for message in model.requests[-1][-2:]] == ["Nothing", "Nothing"]


def stamped(message, session):
    return message.model_copy(update={"additional_kwargs": {"session_id": session}})


@pytest.mark.parametrize("way", WAYS_IN)
def test_objects_of_a_foreign_session_are_dropped_and_audited(way):
    def step(name):
        return AIMessage("", tool_calls=[{"id": name, **call("read_file", path=name)}])

    history = [
        stamped(HumanMessage("Our task."), "one"),
        stamped(HumanMessage("Their classified question.", id="theirs"), "two"),
        stamped(step("classified"), "two"),
        ToolMessage("classified result", tool_call_id="classified"),
        step("ours"),
        stamped(ToolMessage("a classified answer to our call", tool_call_id="ours"), "two"),
    ]
    model, gc = Scripted(script=[call("recall", query="ssified")]), ContextGC(6_000)
    with pytest.warns(ContextGCWarning, match="session_id"):
        state = build(way, gc, model, checkpointer=GCSaver(":memory:")).invoke({"messages": history}, THREAD)

    for request in model.requests:
        assert_valid(request)
        assert "Our task." in text(request) and "classified" not in text(request)
    (drop,) = gc.thread("one").events("drop")
    assert len(drop.hashes) == 4
    assert gc.thread("one").explain("theirs").fate == "dropped"
    assert [message.text for message in state["messages"][:6]] == [message.text for message in history]


def test_a_session_named_in_the_config_is_the_own_one_in_the_archive_too():
    history = [stamped(HumanMessage("classified, theirs"), "one"), stamped(HumanMessage("classified, ours"), "s-9")]
    model = Scripted(script=[call("recall", query="classified")])
    agent = build("middleware", ContextGC(6_000), model, checkpointer=GCSaver(":memory:"))
    with pytest.warns(ContextGCWarning, match="session_id"):
        agent.invoke({"messages": history}, {"configurable": {"thread_id": "one", "session_id": "s-9"}})

    assert "classified, ours" in model.requests[-1][-1].text and "theirs" not in text(model.requests[-1])


def test_a_pending_call_runs_exactly_once_across_a_commit_and_a_restart(location):
    shipped = []

    @tool
    def ship() -> str:
        """Ship it."""
        shipped.append(interrupt("Sure?"))
        return "Shipped."

    def run(script, given):
        with GCSaver(location) as saver:
            model, gc = Scripted(script=script), ContextGC(6_000, store=saver)
            gc.thread("one").commit()
            build("middleware", gc, model, [read_file, ship], checkpointer=saver).invoke(given, THREAD)
            saver.prune(["one"])
        return model.requests

    assert breaks(run([*reads(9), call("ship")], say("Go.")))
    (request,) = run([], Command(resume="yes"))

    assert shipped == ["yes"]
    assert_valid(request)
    assert "Shipped." in text(request)


@pytest.mark.parametrize("way", WAYS_IN)
def test_a_subgraph_adds_nothing_of_ours_to_its_parent(way):
    model, gc = Scripted(script=[*reads(8), "Done.", *reads(8, 8)]), ContextGC(6_000, pins=["Never push."])
    builder = StateGraph(State).add_node("worker", build(way, gc, model)).add_edge(START, "worker")
    parent = builder.compile(saver := GCSaver(":memory:"))
    parent.invoke(say("First."), THREAD)
    state = parent.invoke(say("Second."), THREAD)

    assert [m.content for m in state["messages"] if m.type == "tool"] == [source(f"src/part{n}.py") for n in range(16)]
    assert [m.content for m in state["messages"] if m.type == "human"] == ["First.", "Second."]
    assert saver.transcript(THREAD) == state["messages"]
    thread = gc.thread("one")
    assert [bool(thread.within(name).events("commit")) for name in thread.namespaces()] == [True, True]


def test_a_sub_agent_has_its_own_task_cut_and_archive():
    gc, helper = ContextGC(6_000), Scripted(script=[call("recall", query="part0_value_1"), *reads(8, 50)])

    @tool
    def delegate(task: str) -> str:
        """Hand a task over."""
        return build("middleware", gc, helper).invoke(say(task))["messages"][-1].text

    boss = Scripted(script=[*reads(9), call("delegate", task="Check the fifties."), call("recall", query="part50")])
    build("middleware", gc, boss, [read_file, delegate], checkpointer=GCSaver(":memory:")).invoke(say("Lead."), THREAD)

    assert [message.text for message in helper.requests[0]] == ["Check the fifties."]
    assert all("Check the fifties." in text(request) and "Lead." not in text(request) for request in helper.requests)
    assert helper.requests[1][-1].text.startswith("Nothing holds") and breaks(helper.requests)
    assert boss.requests[-1][-1].text.startswith("Nothing holds")


def test_deleting_messages_does_not_shift_the_cut():
    model = Scripted(script=reads(8))
    agent = build("middleware", ContextGC(6_000), model, checkpointer=InMemorySaver())
    state = agent.invoke(say("Go."), THREAD)
    shown = [message.id for message in model.requests[-1] if message.type == "tool"]
    assert state["messages"][4].id not in shown
    agent.update_state(THREAD, {"messages": [RemoveMessage(id=message.id) for message in state["messages"][3:5]]})
    agent.invoke(say("More."), THREAD)

    assert state["messages"][2].id not in [message.id for message in model.requests[-1]]
    assert shown[-1] in [message.id for message in model.requests[-1]]
