"""Hand-built graphs: every kind of state, of routing and of going back."""

from dataclasses import dataclass, field
from typing import Annotated, Literal, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send
from pydantic import BaseModel

from langgraph_ctxgc import ContextGC
from tests.support.agents import (
    THREAD,
    Scripted,
    State,
    assert_valid,
    breaks,
    build,
    call,
    read_file,
    reads,
    say,
    size,
    text,
    wire,
)
from tests.support.mock_providers import AnthropicServer, read, reading
from tests.support.mock_server import with_notes

BUDGET = 5000
Messages = Annotated[list, add_messages]


class Typed(TypedDict):
    chat: Messages


@dataclass
class Data:
    chat: Messages = field(default_factory=list)


class Model(BaseModel):
    chat: Messages = []


def assert_collected(requests):
    """Within the budget, valid, and with state that was kept: a lost one would commit at every call."""
    for request in requests:
        assert_valid(request)
        assert size(request) <= BUDGET
    assert 0 < len(breaks(requests)) <= len(requests) // 3


@pytest.mark.parametrize("way", ["attach", "wrap", "nodes"])
@pytest.mark.parametrize("schema", [Typed, Data, Model])
def test_every_kind_of_state_under_another_key(schema, way):
    gc, model = ContextGC(BUDGET), Scripted(script=[*reads(12), call("recall", query="part0_value_7")])

    def chat(state):
        assert isinstance(state, dict if schema is Typed else schema)
        return state["chat"] if schema is Typed else state.chat

    def agent(state: schema):
        return {"chat": [model.invoke(gc.view(state, messages_key="chat") if way == "nodes" else chat(state))]}

    builder = StateGraph(schema).add_node("agent", gc.wrap(agent, messages_key="chat") if way == "wrap" else agent)
    builder.add_node("tools", ToolNode([read_file, *gc.tools], messages_key="chat"))
    builder.add_conditional_edges("agent", lambda state: "tools" if chat(state)[-1].tool_calls else END)
    entry = "collector" if way == "nodes" else "agent"
    if way == "nodes":
        builder.add_node("collector", gc.collector_node(messages_key="chat")).add_edge("collector", "agent")
    builder.add_edge(START, entry).add_edge("tools", entry)
    if way == "attach":
        gc.attach(builder, model_node="agent", tool_node="tools", messages_key="chat")
    state = builder.compile(checkpointer=InMemorySaver()).invoke({"chat": [HumanMessage("Review.")]}, THREAD)
    assert_collected(model.requests)
    assert (list(state), len(state["chat"])) == (["chat"], 28)
    assert "part0_value_7 = compute" in state["chat"][-2].text


@pytest.mark.parametrize("way", ["attach", "wrap"])
@pytest.mark.parametrize("routing", ["goto", "send"])
def test_routing_by_command_and_by_send(routing, way):
    gc, model = ContextGC(BUDGET), Scripted(script=reads(12))

    def agent(state: State) -> Command[Literal["tools", "__end__"]]:
        reply = model.invoke(state["messages"])
        return Command(update={"messages": [reply]}, goto="tools" if reply.tool_calls else END)

    builder = StateGraph(State).add_node("agent", gc.wrap(agent) if way == "wrap" else agent).add_edge(START, "agent")
    builder.add_node("tools", ToolNode([read_file, *gc.tools]))
    builder.add_conditional_edges("tools", lambda state: Send("agent", state) if routing == "send" else "agent")
    if way == "attach":
        gc.attach(builder, model_node="agent", tool_node="tools")
    assert len(builder.compile().invoke(say("Review."), THREAD)["messages"]) == 26
    assert_collected(model.requests)


def test_one_node_sent_several_conversations_at_once_keeps_them_apart():
    gc, model = ContextGC(BUDGET, pins=["Be brief."], agent_tools=[]), Scripted()
    history = build("middleware", ContextGC(50_000), Scripted(script=reads(8))).invoke(say("Start."))["messages"]

    def fan_out(state):
        return [Send("agent", {"messages": [HumanMessage(f"Topic {n}."), *history[1 : 1 + 8 * n]]}) for n in range(3)]

    builder = StateGraph(State).add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_conditional_edges(START, fan_out)
    gc.attach(builder, model_node="agent")
    graph = builder.compile(checkpointer=InMemorySaver())
    for _ in range(2):
        graph.invoke(say("Go."), THREAD)
    for request in model.requests:
        assert_valid(request)
        assert size(request) <= BUDGET
        assert sum(f"Topic {n}." in text(request) for n in range(3)) == 1
        assert "Be brief." in text(request)


@pytest.mark.parametrize("opening", [[], [HumanMessage("Compare the drafts.", id="task")]])
def test_what_one_sent_conversation_lacks_of_another_is_not_taken_for_trimmed(opening):
    gc, model = ContextGC(BUDGET, agent_tools=[]), Scripted()
    steps = build("middleware", ContextGC(50_000), Scripted(script=reads(2))).invoke(say("Start."))["messages"][1:-1]
    builder = StateGraph(State).add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_conditional_edges(
        START, lambda state: Send("agent", {"messages": [*opening, state["messages"][-1], *steps]})
    )
    gc.attach(builder, model_node="agent")
    graph = builder.compile(checkpointer=InMemorySaver())
    for words in ("Argue for the buyer.", "Argue for the seller."):
        graph.invoke(say(words), THREAD)
    assert ["buyer" in text(request) for request in model.requests] == [True, False]


def test_parallel_model_nodes_each_keep_their_own_state():
    gc, builder = ContextGC(BUDGET, agent_tools=[]), StateGraph(State)
    models = {name: Scripted(script=[f"{name} {n}: " + "and so on " * 90 for n in range(18)]) for name in ("a", "b")}
    for name, model in models.items():
        builder.add_node(name, lambda state, model=model: {"messages": [model.invoke(state["messages"])]})
        builder.add_edge(START, name)
    gc.attach(builder, model_node=list(models))
    graph = builder.compile(checkpointer=InMemorySaver())
    for turn in range(18):
        state = graph.invoke(say(f"Question {turn}."), THREAD)
    assert len(state["messages"]) == 54
    for model in models.values():
        assert_collected(model.requests)


@pytest.mark.parametrize("memory", [None, True])
@pytest.mark.parametrize("way", ["middleware", "attach"])
def test_a_subgraph_adds_nothing_of_ours_to_its_parent(way, memory):
    gc = ContextGC(BUDGET, pins=["Never push to main."])
    script = [*reading(2), AIMessage("Half."), *reading(10, start=2), AIMessage("All.")]
    with AnthropicServer(with_notes(script)) as server:
        inner = build(way, gc, server.model(), [read], checkpointer=memory)
        parent = StateGraph(State).add_node("inner", inner).add_edge(START, "inner").compile(InMemorySaver())
        for words in ("Review.", "Go on.", "Thanks."):
            state = parent.invoke(say(words), THREAD)
    assert server.rejections == []
    assert (list(parent.get_state(THREAD).values), len(state["messages"])) == (["messages"], 30)
    assert [m.text for m in state["messages"] if m.type == "human"] == ["Review.", "Go on.", "Thanks."]
    assert all(m.text.endswith("retries=3)") for m in state["messages"] if m.type == "tool")


@pytest.mark.parametrize("way", ["middleware", "attach", "nodes"])
def test_going_back_to_any_checkpoint_repeats_its_request(way):
    model = Scripted(script=reads(10))
    graph = build(way, ContextGC(BUDGET, clock=lambda: 0), model, checkpointer=InMemorySaver())
    graph.invoke(say("Review."), THREAD)
    first = list(model.requests)
    before_calls = [s for s in graph.get_state_history(THREAD) if s.next in (("model",), ("agent",))]
    for snapshot, request in zip(before_calls, reversed(first), strict=True):
        graph.invoke(None, snapshot.config)
        assert wire(model.requests[-1]) == wire(request)


@pytest.mark.parametrize("way", ["middleware", "attach", "nodes"])
@pytest.mark.parametrize("change", ["edit the task", "edit a result", "remove a result", "add a reply"])
def test_update_state_after_a_commit(change, way):
    gc = ContextGC(BUDGET)
    with AnthropicServer(with_notes(reading(9))) as server:
        graph = build(way, gc, server.model(), [read], checkpointer=InMemorySaver())
        history = graph.invoke(say("Review."), THREAD)["messages"]
        update = {
            "edit the task": history[0].model_copy(update={"content": "Changed."}),
            "edit a result": history[-2].model_copy(update={"content": "Changed."}),
            "remove a result": RemoveMessage(history[-2].id),
            "add a reply": AIMessage("Changed."),
        }[change]
        graph.update_state(THREAD, {"messages": [update]})
        graph.invoke(say("Go on."), THREAD)
    assert server.rejections == []
    assert ("No result" if change == "remove a result" else "Changed.") in str(server.requests[-1].body)
    assert server.requests[-1].tokens <= BUDGET
