"""Graphs that the user built without us in mind."""

import copy
import operator
from dataclasses import dataclass, field
from typing import Annotated, Literal, TypedDict

import pytest
from langchain_core.messages import RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Overwrite
from pydantic import BaseModel

from langgraph_ctxgc import ContextGC, ContextGCWarning, SettingsError
from tests.support.agents import THREAD, Scripted, State, breaks, read_file, reads, say, size, source, text


class NoReducer(TypedDict):
    messages: list


class Appending(TypedDict):
    messages: Annotated[list, operator.add]


def loop(schema, agent, tools):
    builder = StateGraph(schema).add_node("agent", agent).add_node("tools", tools)
    return builder.add_edge(START, "agent").add_conditional_edges("agent", tools_condition).add_edge("tools", "agent")


def check_whole(builder, model, steps=20):
    messages = builder.compile(checkpointer=InMemorySaver()).invoke(say("Go."), THREAD)["messages"]
    assert [m.content for m in messages if m.type == "tool"] == [source(f"src/part{n}.py") for n in range(steps)]
    assert len(messages) == 2 * steps + 2 and "ctxgc" not in text(messages)
    assert max(map(size, model.requests)) <= 8_000 and 2 <= len(breaks(model.requests)) <= 6


def in_place(state, reply):
    state["messages"].append(reply)
    return state


ECHOES = {
    "list": lambda state, reply: {"messages": state["messages"] + [reply]},
    "in place": in_place,
    "deep copy": lambda state, reply: {"messages": [*copy.deepcopy(state["messages"]), reply]},
    "command": lambda state, reply: Command(update={"messages": [*state["messages"], reply]}),
}
REPLACEMENTS = {
    "overwrite": lambda state, reply: {"messages": Overwrite([*state["messages"], reply])},
    "remove all": lambda state, reply: {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *state["messages"], reply]},
}


@pytest.mark.parametrize(
    ("schema", "echo"),
    [
        *((schema, echo) for schema in (State, NoReducer) for echo in ECHOES.values()),
        *((State, echo) for echo in REPLACEMENTS.values()),
        (Appending, lambda state, reply: {"messages": [reply]}),
    ],
)
def test_a_node_that_echoes_its_messages_leaves_the_history_whole(schema, echo):
    gc, model = ContextGC(8_000, pins=["Never push."], agent_tools=[]), Scripted(script=reads(20))

    def tools(state):
        results = ToolNode([read_file]).invoke(state)["messages"]
        return {"messages": state["messages"] + results if schema is NoReducer else results}

    builder = loop(schema, lambda state: echo(state, model.invoke(state["messages"])), tools)
    gc.attach(builder, model_node="agent", tool_node="tools")
    check_whole(builder, model)


class Model(BaseModel, extra="forbid"):
    messages: Annotated[list, add_messages]
    calls: int = 0


@dataclass
class Record:
    messages: Annotated[list, add_messages] = field(default_factory=list)
    calls: int = 0


@pytest.mark.parametrize("schema", [Model, Record])
def test_wrap_keeps_the_nodes_own_state_class_and_destinations(schema):
    gc, model = ContextGC(8_000), Scripted(script=reads(20))

    def agent(state: schema, config) -> Command[Literal["tools", "__end__"]]:
        assert type(state) is schema and state.calls == len(model.requests) and config["configurable"]["thread_id"]
        reply = model.invoke(state.messages)
        return Command(
            update={"messages": [reply], "calls": state.calls + 1}, goto="tools" if reply.tool_calls else END
        )

    builder = StateGraph(schema).add_node(gc.wrap(agent, tools=gc.tools)).add_node("tools", ToolNode([read_file]))
    check_whole(builder.add_edge(START, "agent").add_edge("tools", "agent"), model)
    assert "_ctxgc" in builder.channels and builder.nodes["agent"].ends == ("tools", END)


def test_several_model_nodes_each_keep_their_own_prefix():
    gc, worker, critic = ContextGC(8_000), Scripted(script=reads(20)), Scripted()
    builder = loop(State, lambda s: {"messages": [worker.invoke(s["messages"])]}, ToolNode([read_file, *gc.tools]))
    builder.add_node("critic", lambda s: critic.invoke(s["messages"]) and None).add_edge("tools", "critic")
    gc.attach(builder, model_node=["agent", "critic"], tool_node="tools")
    check_whole(builder, worker)
    assert len(critic.requests) == 20 and max(map(size, critic.requests)) <= 8_000 and len(breaks(critic.requests)) <= 6


def test_stubs_do_not_advertise_recall_unless_it_is_bound():
    model = Scripted(script=reads(20))
    builder = loop(State, lambda state: {"messages": [model.invoke(state["messages"])]}, ToolNode([read_file]))
    ContextGC(8_000).attach(builder, model_node="agent", tool_node="tools")
    with pytest.warns(ContextGCWarning, match=r"\*gc.tools") as caught:
        check_whole(builder, model)
    assert len([w for w in caught if w.category is ContextGCWarning]) == 1
    assert all("recall" not in text(request) for request in model.requests)


def test_mistakes_are_named():
    gc, builder = ContextGC(8_000), loop(State, lambda state: None, ToolNode([read_file]))
    with pytest.raises(SettingsError, match="its nodes are 'agent', 'tools'"):
        gc.attach(builder, model_node="model")
    with pytest.raises(SettingsError, match="messages_key"):
        gc.attach(builder, model_node="agent", messages_key="chat")
    gc.attach(builder, model_node="agent")
    with pytest.raises(SettingsError, match="twice"):
        gc.attach(builder, model_node="agent")
    with pytest.raises(SettingsError, match="before compile"):
        gc.attach(builder.compile(), model_node="agent")


def test_a_node_may_remove_every_message_it_was_shown_but_the_last():
    model = Scripted(script=reads(20))

    def agent(state):
        reply = model.invoke(state["messages"])
        old = [] if reply.tool_calls else state["messages"][:-1]
        return {"messages": [*(RemoveMessage(message.id) for message in old), reply]}

    builder = loop(State, agent, ToolNode([read_file]))
    ContextGC(8_000, agent_tools=[]).attach(builder, model_node="agent")
    messages = builder.compile().invoke(say("Go."))["messages"]
    assert "<ctxgc-memory>" in text(model.requests[-1])
    assert "Go." not in [message.text for message in messages] and "ctxgc" not in text(messages)
