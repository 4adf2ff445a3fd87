import asyncio
from typing import TypedDict

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition

from langgraph_ctxgc import ContextGC, Guards, SettingsError, idempotency_key
from tests.support.agents import THREAD, Scripted, State, assert_valid, build, call, say, shell
from tests.support.guarded import refused

MAKE = call("shell", command="make")
BROKEN = shell({"make": "error: no rule"})


class Plain(TypedDict):
    messages: list


def graph_of(schema, model_node, tool_node):
    builder = StateGraph(schema).add_node("agent", model_node).add_node("tools", tool_node)
    return builder.add_edge(START, "agent").add_conditional_edges("agent", tools_condition).add_edge("tools", "agent")


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize(("schema", "echoes"), [(State, False), (State, True), (Plain, True)])
def test_a_tool_node_of_ones_own_runs_only_what_is_admitted(schema, echoes, sync):
    first, second = call("send", to="a"), call("send", to="b")
    model, keys = Scripted(script=[first, [first, second], *[first] * 9]), {}

    def agent(state):
        return {"messages": [*(state["messages"] if echoes else ()), model.invoke(state["messages"])]}

    def tools(state):
        calls = state["messages"][-1].tool_calls
        keys.update({idempotency_key(c["id"]): c["args"]["to"] for c in calls})
        results = [ToolMessage("sent", tool_call_id=c["id"]) for c in calls]
        return {"messages": [*(state["messages"] if echoes else ()), *results]}

    builder = graph_of(schema, agent, tools)
    ContextGC(9_000, agent_tools=[], guards=Guards(side_effects=["send"])).attach(
        builder, model_node="agent", tool_node="tools"
    )
    graph = builder.compile()
    messages = (graph.invoke(say("Go."), THREAD) if sync else asyncio.run(graph.ainvoke(say("Go."), THREAD)))[
        "messages"
    ]
    assert list(keys.values()) == ["a", "b"]
    assert messages[0].text == "Go."
    assert len(messages[3].tool_calls) == 2
    assert messages[-1].response_metadata["ctxgc_stopped"] == "loop"
    assert_valid(messages)


def test_nodes_wrapped_by_hand_are_guarded():
    gc, model = ContextGC(9_000, agent_tools=[]), Scripted(script=[MAKE] * 20)
    agent = gc.wrap(lambda state: {"messages": [model.invoke(state["messages"])]})
    messages = graph_of(State, agent, gc.wrap(ToolNode([BROKEN]))).compile().invoke(say("Go."))["messages"]
    assert refused([m.text for m in messages if m.type == "tool"]) == [4, 5, 6]
    assert "I stopped" in messages[-1].text
    with pytest.raises(SettingsError, match="already guarded"):
        gc.wrap(gc.wrap(ToolNode([BROKEN])))


def test_the_collector_node_pauses_a_run_that_is_over_its_limit():
    gc, model = ContextGC(9_000, agent_tools=[], max_steps=2), Scripted(script=[*[MAKE] * 3, "Fine."])
    builder = (
        StateGraph(State).add_node("collector", gc.collector_node()).add_node("tools", gc.wrap(ToolNode([BROKEN])))
    )
    builder.add_node("agent", lambda state: {"messages": [model.invoke(gc.view(state))]})
    builder.add_edge(START, "collector").add_edge("collector", "agent").add_edge("tools", "collector")
    graph = builder.add_conditional_edges("agent", tools_condition).compile(checkpointer=InMemorySaver())
    paused = graph.invoke(say("Go."), THREAD)
    assert "limit of 2 tool calls" in paused["__interrupt__"][0].value["reason"]
    assert_valid(paused["messages"])
    assert graph.invoke(say("Sum up."), THREAD)["messages"][-1].text == "Fine."


@pytest.mark.filterwarnings("ignore:create_react_agent")
def test_the_hook_pauses_a_loop():
    gc = ContextGC(9_000, agent_tools=[])
    agent = create_react_agent(
        Scripted(script=[MAKE] * 9), gc.wrap(ToolNode([BROKEN])), pre_model_hook=gc.pre_model_hook()
    )
    paused = agent.invoke(say("Go."))
    assert refused([m.text for m in paused["messages"] if m.type == "tool"]) == [4, 5, 6]
    assert "I stopped" in paused["__interrupt__"][0].value["reason"]


def test_a_guarded_tool_node_handles_the_same_errors_as_before():
    @tool
    def boom() -> str:
        """Fail."""
        raise KeyError("x")

    gc, model = ContextGC(9_000, agent_tools=[]), Scripted(script=[call("boom")])
    node = gc.wrap(ToolNode([boom], handle_tool_errors=(ValueError,)))
    with pytest.raises(KeyError):
        graph_of(State, lambda state: {"messages": [model.invoke(state["messages"])]}, node).compile().invoke(
            say("Go.")
        )


@pytest.mark.parametrize("way", ["wrap", "nodes", "hook"])
def test_side_effects_that_nothing_guards_are_an_error_before_any_runs(way):
    gc, model = ContextGC(9_000, guards=Guards(side_effects=["shell"])), Scripted(script=[MAKE])
    with pytest.raises(SettingsError, match="no tool node is guarded"):
        build(way, gc, model, [BROKEN]).invoke(say("Go."))
    assert model.requests == []
