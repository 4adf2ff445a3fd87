"""Each scenario reads back from a GCSaver what it reads back from the stock saver."""

import dataclasses
import datetime
import sqlite3
from contextlib import closing

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Overwrite, Send, interrupt

from langgraph_ctxgc import GCSaver
from tests.saver.graphs import CHANNELS, answer, chat, history, ids, question, state_with, talk, thread
from tests.support.versions import has


@pytest.mark.parametrize("channel", CHANNELS)
def test_history_updates_and_forks(saver, channel):
    def scenario(checkpointer):
        graph = chat(checkpointer, channel)
        talk(graph, range(2))
        fork = graph.get_state(thread()).config
        talk(graph, range(2, 4))
        graph.update_state(thread(), {"messages": [HumanMessage("reworded", id="q1")], "notes": {"a": [1, None]}})
        talk(graph, [9], fork)
        graph.update_state(thread(), {"messages": Overwrite([HumanMessage("afresh", id="new")])})
        talk(graph, [10])
        return history(graph)

    assert scenario(saver) == scenario(InMemorySaver())


@pytest.mark.parametrize("channel", CHANNELS)
async def test_one_saver_serves_invoke_and_ainvoke(embedded, channel):
    graph = chat(embedded, channel)
    graph.invoke(question(0), thread())
    await graph.ainvoke(question(1), thread())

    assert ids(talk(graph, [2])) == ["q0", "re-q0", "q1", "re-q1", "q2", "re-q2"]
    assert len([snapshot async for snapshot in graph.aget_state_history(thread())]) == 9
    assert ids(await embedded.atranscript(thread())) == ["q0", "re-q0", "q1", "re-q1", "q2", "re-q2"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda message: setattr(message, "content", "replaced " * 50),
        lambda message: message.content[0].update(text="changed"),
        lambda message: message.tool_calls[0]["args"]["paths"].append("b.py"),
        lambda message: message.additional_kwargs.update(day=datetime.date(2030, 1, 2)),
        lambda message: setattr(message, "mood", "extra field"),
    ],
)
def test_edits_in_place(tmp_path, edit):
    def scenario(checkpointer):
        call = {"name": "read", "args": {"paths": ["a.py"]}, "id": "c"}
        reply = AIMessage([{"type": "text", "text": "x" * 900}], tool_calls=[call], id="r")
        builder = StateGraph(state_with()).add_sequence(
            [("write", lambda _: {"messages": [reply]}), ("edit", lambda state: edit(state["messages"][-1]))]
        )
        graph = builder.add_edge(START, "write").compile(checkpointer)
        graph.invoke(question(0), thread(), durability="sync")
        return history(graph)

    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as stock, GCSaver(tmp_path / "a.db") as saver:
        ours = scenario(saver)
        assert ours == scenario(SqliteSaver(stock))
    assert ours[0][0] != ours[1][0]


def test_an_interrupt_beside_finished_work_resumes_after_a_restart(location):
    def scenario(open_saver):
        runs = []

        def work(state):
            runs.append(len(state["messages"]))
            return {"messages": [ToolMessage("done " * 99, tool_call_id="c", id="work")]}

        def ask(state):
            return {"messages": [HumanMessage(interrupt({"may I": state["messages"][0].content}), id="ok")]}

        builder = StateGraph(state_with()).add_node(work).add_node(ask)
        builder.add_conditional_edges(START, lambda state: [Send("work", state), Send("ask", state)])
        graph = builder.compile(open_saver())
        graph.invoke(question(0), thread())
        waiting = history(graph)
        graph = builder.compile(open_saver())
        graph.invoke(Command(resume="yes"), thread())
        return waiting, history(graph), runs

    stock = InMemorySaver()
    ours = scenario(lambda: GCSaver(location))
    assert ours == scenario(lambda: stock)
    assert ours[2] == [1]


def test_subgraphs(saver):
    def scenario(checkpointer):
        def careful(state):
            interrupt("sure?")
            return answer(state)

        graph = chat(checkpointer, node=chat(None, node=careful))
        graph.invoke(question(0), thread())
        inner = graph.get_state(thread(), subgraphs=True).tasks[0].state
        graph.invoke(Command(resume=True), thread())
        return (
            inner.values,
            history(graph),
            history(graph, thread(checkpoint_ns=inner.config["configurable"]["checkpoint_ns"])),
        )

    assert scenario(saver) == scenario(InMemorySaver())


@dataclasses.dataclass
class Chart:
    points: list


class Aside(AIMessage):
    audience: str = "nobody"


def test_unusual_values_and_classes(tmp_path):
    messages = [
        Aside("ß" * 300, audience="all", id="a"),
        ToolMessage("plot", artifact=Chart([1, 2]), tool_call_id="c", id="b"),
        HumanMessage("nul \x00 and 中文", id="c"),
    ]
    notes = {
        "lookalike": {"__ctxgc__": "1:00"},
        "numbers": list(range(5000)),
        "table": {str(n): {"n": n, "text": "row " * 9} for n in range(200)},
        "odd": [{1: "int key"}, {1, 2}, (3, 4), b"\xff", datetime.date(2030, 1, 2), messages[0], 1.0, True] * 9,
    }

    def scenario(checkpointer):
        graph = chat(checkpointer, node=lambda _: {"messages": messages, "notes": notes})
        talk(graph, [0])
        graph.update_state(thread(), {"notes": notes["lookalike"]})
        return history(graph)

    serde = JsonPlusSerializer(allowed_msgpack_modules=[Aside, Chart])
    with GCSaver(tmp_path / "a.db", serde=serde) as saver:
        assert repr(scenario(saver)[:2]) == repr(scenario(InMemorySaver(serde=serde))[:2])


def test_a_strict_serializer_stays_strict_until_a_class_is_allowed(tmp_path):
    with GCSaver(tmp_path / "a.db", serde=JsonPlusSerializer(allowed_msgpack_modules=None)) as saver:
        talk(chat(saver, node=lambda _: {"notes": {"chart": Chart([1])}}), [0])
        allowing = saver.with_allowlist([(Chart.__module__, "Chart")])

        assert saver.get(thread())["channel_values"]["notes"] == {"chart": {"points": [1]}}
        assert allowing.get(thread())["channel_values"]["notes"] == {"chart": Chart([1])}


def test_lone_surrogates_in_content_survive(embedded):
    graph = chat(embedded, node=lambda _: {"messages": [AIMessage("half \ud83d")]})
    talk(graph, [0])

    assert graph.get_state(thread()).values["messages"][-1].content == "half \ud83d"


def test_two_runs_that_append_to_one_transcript_both_go_on(saver):
    graph = chat(saver, "transcript")
    talk(graph, [0])
    start = graph.get_state(thread()).config
    slow = graph.stream(question(1), start, stream_mode="tasks", durability="exit")
    next(slow)
    talk(graph, [2], start)
    list(slow)

    ends = {tuple(ids(snapshot.values["messages"])) for snapshot in graph.get_state_history(thread())}
    assert {("q0", "re-q0", "q1", "re-q1"), ("q0", "re-q0", "q2", "re-q2")} <= ends


@pytest.mark.parametrize("channel", ["add_messages", "delta", "transcript"])
def test_messages_deleted_from_state_stay_in_the_transcript(saver, channel):
    def forgetful(state):
        return {"messages": [RemoveMessage(id=old.id) for old in state["messages"][:-1]] + answer(state)["messages"]}

    graph = chat(saver, channel, forgetful)
    assert ids(talk(graph, range(4))) == ["q3", "re-q3"]
    graph.update_state(thread(), {"messages": [HumanMessage("[cleared]", id="q3")]})
    saver.prune(["t"])

    assert ids(saver.transcript(thread())) == ["q0", "re-q0", "q1", "re-q1", "q2", "re-q2", "q3", "re-q3"]
    assert [m.content for m in saver.transcript(thread(), edits=True) if m.id == "q3"] == ["question 3", "[cleared]"]
    assert ids(saver.search(thread(), "About question 1", k=1)) == ["re-q1"]
    assert saver.transcript(thread("another")) == []


def test_equal_messages_without_ids_are_all_in_the_transcript(embedded):
    graph = chat(embedded, "operator.add", lambda _: {"messages": [AIMessage("no")]})
    for _ in range(3):
        graph.invoke({"messages": [HumanMessage("done?")]}, thread())

    assert [message.content for message in embedded.transcript(thread())] == ["done?", "no"] * 3


@pytest.mark.parametrize("channel", ["add_messages", "operator.add"])
def test_edits_in_place_far_back_in_a_long_history(channel):
    def node(state):
        first, *rest = state["messages"]
        turn = len(rest) // 2
        edits = {
            51: lambda: first.additional_kwargs.update(seen=True),
            53: lambda: setattr(rest[40], "content", "Rewritten."),
            55: lambda: setattr(rest[62], "label", "an extra field"),
        }
        edits.get(turn, lambda: None)()
        return {"messages": [AIMessage("The same reply."), HumanMessage("The same question.")]}

    def run(checkpointer):
        builder = StateGraph(state_with(channel)).add_node(node).add_edge(START, "node")
        builder.add_conditional_edges("node", lambda state: "node" if len(state["messages"]) < 115 else "__end__")
        graph = builder.compile(checkpointer)
        graph.invoke(question(0), thread() | {"recursion_limit": 100}, durability="sync")
        states = [snapshot.values["messages"] for snapshot in graph.get_state_history(thread())]
        return [[message.model_dump(exclude={"id"}) for message in messages] for messages in states]

    saver = GCSaver(":memory:")

    assert run(saver) == run(InMemorySaver())
    if channel == "add_messages" or has(
        "langgraph", "1.3"
    ):  # An edit is known by its id, which older graphs omit here.
        assert len(saver.transcript(thread(), edits=True)) == 115 + 3
