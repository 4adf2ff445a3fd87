"""The old generation leaves the graph's state, and stays within reach."""

import operator
import re
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

from langgraph_ctxgc import Collection, ContextGC, ContextGCWarning, GCSaver, InputError
from tests.support.agents import (
    THREAD,
    WAYS_IN,
    Scripted,
    assert_valid,
    breaks,
    build,
    call,
    read_file,
    reads,
    say,
    shell,
    size,
    source,
    text,
)

MOVING = Collection(keep_in_state=4)
TOOLS = (read_file, shell({"deploy": "Error: permission denied for role ci"}))
FIND = [
    call("recall", query="part1_value_7"),
    lambda request: call("recall", address=re.match(r"s\d+\.1", request[-1].text)[0]),
]


@pytest.mark.parametrize("way", WAYS_IN)
def test_the_state_stays_small_and_nothing_is_lost(way, tmp_path):
    model = Scripted(script=[call("shell", command="deploy")] * 2 + reads(30) + FIND)
    with GCSaver(tmp_path / "a.db") as saver:
        gc = ContextGC(6_000, collection=MOVING)
        state = build(way, gc, model, TOOLS, checkpointer=saver).invoke(say("Tidy up."), THREAD)
        thread = gc.thread("one")

        assert len(state["messages"]) < 30 and state["messages"][0].content == "Tidy up."
        assert state["messages"][-2].content == source("src/part1.py")
        assert len(saver.transcript(THREAD)) == 70
        assert len(breaks(model.requests)) == len(thread.events("commit"))
        for request in model.requests[2:]:
            assert_valid(request)
            assert size(request) <= 6_000 and "permission denied" in text(request)
        moved = [address for event in thread.events("move") for address in event.addresses]
        assert all(thread.recall(address) for address in moved)
        assert "part2.py" in thread.recall(f"{moved[2]}..{moved[5]}")
        with pytest.raises(InputError, match="cannot be undone"):
            thread.rollback()


def test_with_another_saver_and_after_a_restart(location):
    saver = InMemorySaver()
    for script in (reads(20), FIND):
        with ContextGC(6_000, collection=MOVING, store=location) as gc:
            agent = build("middleware", gc, Scripted(script=script), checkpointer=saver)
            state = agent.invoke(say("Go on."), THREAD, durability="exit")

    assert len(state["messages"]) < 30
    assert state["messages"][-2].content == source("src/part1.py")


def test_a_saver_that_writes_only_at_the_end_loses_nothing(tmp_path):
    with GCSaver(tmp_path / "a.db") as saver:
        agent = build("middleware", ContextGC(6_000, collection=MOVING), Scripted(script=reads(20)), checkpointer=saver)
        agent.invoke(say("Go."), THREAD, durability="exit")

        archived = [message.content for message in saver.transcript(THREAD) if message.type == "tool"]
        assert archived == [source(f"src/part{n}.py") for n in range(20)]


def test_nothing_moves_to_a_store_in_memory():
    agent = build(
        "middleware", ContextGC(6_000, collection=MOVING), Scripted(script=reads(12)), checkpointer=InMemorySaver()
    )
    with pytest.warns(ContextGCWarning, match="store is in memory"):
        assert len(agent.invoke(say("Go."), THREAD)["messages"]) == 26


def test_nothing_moves_out_of_a_list_that_only_appends(tmp_path):
    class Appending(TypedDict):
        messages: Annotated[list, operator.add]

    history = [
        m for n in range(20) for m in (HumanMessage("Next.", id=f"u{n}"), AIMessage(source(f"{n}.py"), id=f"a{n}"))
    ]
    with ContextGC(6_000, collection=MOVING, store=tmp_path / "a.db", agent_tools=()) as gc:
        node = gc.wrap(lambda _: {"messages": [AIMessage("Done.")]})
        graph = StateGraph(Appending).add_node("agent", node).add_edge(START, "agent").compile()
        with pytest.warns(ContextGCWarning, match="add_messages"):
            assert len(graph.invoke({"messages": history}, THREAD)["messages"]) == 41
