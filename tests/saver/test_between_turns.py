"""GCSaver(gc=...) on a graph that knows nothing of the collector."""

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.types import Command, interrupt

from langgraph_ctxgc import ContextGC, ContextGCWarning, GCSaver, SettingsError
from tests.saver.graphs import chat, ids, talk, thread
from tests.support.agents import (
    THREAD,
    Scripted,
    assert_valid,
    breaks,
    call,
    read_file,
    reads,
    say,
    shell,
    size,
    source,
    text,
)

DEPLOY = shell({"deploy": "Error: permission denied for role ci"})


def turns(count):
    return [step for n in range(count) for step in (*reads(1, n), "Done.")]


@pytest.mark.parametrize("durability", ["async", "exit"])
async def test_each_turn_starts_collected_and_the_checkpoints_stay_whole(location, durability):
    model = Scripted(script=[call("shell", command="deploy"), *turns(16)])
    for start in (0, 8):
        with GCSaver(location, gc=ContextGC(6_000, pins=["Never push to main."])) as saver:
            agent = create_agent(model, [read_file, DEPLOY], checkpointer=saver)
            for n in range(start, start + 8, 2):
                agent.invoke(say(f"Turn {n}."), THREAD, durability=durability)
                await agent.ainvoke(say(f"Turn {n + 1}."), THREAD, durability=durability)
            messages, transcript = agent.get_state(THREAD).values["messages"], saver.transcript(THREAD, edits=True)

    for request in model.requests[3:]:
        assert_valid(request)
        assert size(request) <= 6_000 + 1_100
        assert all(kept in text(request) for kept in ("Never push to main.", "permission denied", "Turn 0."))
    assert 1 <= len(breaks(model.requests)) <= 6
    assert [m.content for m in messages if m.type == "tool"][1:] == [source(f"src/part{n}.py") for n in range(16)]
    assert transcript == messages and "ctxgc" not in text(messages)


def test_an_interrupted_turn_resumes_where_it_was():
    @tool
    def ask() -> str:
        """Ask the user."""
        return interrupt("Well?")

    model = Scripted(script=[*turns(8), call("ask")])
    agent = create_agent(model, [read_file, ask], checkpointer=GCSaver(":memory:", gc=ContextGC(6_000)))
    for n in range(9):
        agent.invoke(say(f"Turn {n}."), THREAD)
    agent.invoke(Command(resume="Fine."), THREAD)

    assert model.requests[-1][-1].content == "Fine." and len(model.requests) - 1 not in breaks(model.requests)
    assert len(agent.get_state(THREAD).values["messages"]) == 36


def test_what_the_graph_deletes_from_the_view_goes_from_the_history():
    def node(state):
        last = state["messages"][-1].id
        return {"messages": [RemoveMessage(id="re-q8")] * (last == "q9") + [AIMessage(source(last), id=f"re-{last}")]}

    graph = chat(GCSaver(":memory:", gc=ContextGC(4_000)), node=node)

    assert len(talk(graph, range(10))) < 19
    expected = [name for n in range(10) for name in (f"q{n}", f"re-q{n}") if name != "re-q8"]
    assert ids(graph.get_state(thread()).values["messages"]) == expected


def test_what_it_cannot_do_it_says():
    with pytest.raises(SettingsError, match="budget"):
        GCSaver(":memory:", gc=ContextGC())
    with pytest.raises(SettingsError, match="Give a ContextGC"):
        GCSaver(":memory:", gc=True)
    with pytest.warns(ContextGCWarning, match="collects nothing"):
        assert len(talk(chat(GCSaver(":memory:", gc=ContextGC(4_000)), "delta"), range(2))) == 4
