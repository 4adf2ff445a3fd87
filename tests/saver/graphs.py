"""Small real graphs for the checkpointer's tests."""

import operator
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, StateGraph, add_messages

from langgraph_ctxgc import ContextGC
from tests.support.versions import require


def add_batches(messages, batches):
    for batch in batches:
        messages = add_messages(messages, batch)
    return messages


CHANNELS = ["add_messages", "operator.add", "delta", "transcript"]


def channel_named(name):
    if name == "delta":
        require("langgraph", "1.2")
        from langgraph.channels.delta import DeltaChannel

        return DeltaChannel(add_batches, snapshot_frequency=5)
    if name == "transcript":
        require("langgraph", "1.3.6")
        from langgraph.channels.transcript import TranscriptChannel

        return TranscriptChannel
    return {"add_messages": add_messages, "operator.add": operator.add}[name]


def state_with(channel="add_messages"):
    return TypedDict("State", {"messages": Annotated[list, channel_named(channel)], "notes": dict}, total=False)


def answer(state):
    question = state["messages"][-1]
    return {"messages": [AIMessage(f"About {question.content}: " + "well, " * 60, id=f"re-{question.id}")]}


def chat(saver, channel="add_messages", node=answer):
    return StateGraph(state_with(channel)).add_node("agent", node).add_edge(START, "agent").compile(saver)


def thread(name="t", **more):
    return {"configurable": {"thread_id": name, **more}}


def question(number):
    return {"messages": [HumanMessage(f"question {number}", id=f"q{number}")]}


def talk(graph, turns, config=None):
    for number in turns:
        state = graph.invoke(question(number), config or thread())
    return state["messages"]


def ids(messages):
    return [message.id for message in messages]


def history(graph, config=None):
    """All that a user can read back, less the ids and times that differ between runs."""
    return [
        (
            snapshot.values,
            snapshot.next,
            snapshot.metadata["step"],
            [(task.name, task.result, [i.value for i in task.interrupts]) for task in snapshot.tasks],
        )
        for snapshot in graph.get_state_history(config or thread())
    ]


def problems(saver):
    return ContextGC(store=saver).thread("t").verify()
