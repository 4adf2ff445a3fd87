"""Where one conversation ends: other lists, other graphs, other forks, and deletion."""

import itertools
import operator
from typing import Annotated, TypedDict

import pytest
from deepagents import create_deep_agent
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.prebuilt import ToolNode

from langgraph_ctxgc import Collection, ContextGC, ContextGCWarning, GCSaver, InputError, SettingsError
from tests.support.agents import (
    THREAD,
    Scripted,
    State,
    build,
    call,
    history,
    read_file,
    reads,
    say,
    source,
    step,
    text,
)

OTHER = {"configurable": {"thread_id": "two"}}


class Desk(TypedDict):
    critic: Annotated[list, add_messages]
    writer: Annotated[list, add_messages]


class Appending(TypedDict):
    messages: Annotated[list, operator.add]


def asks_about_the_passport():
    return Scripted(script=[call("recall", query="passport")])


@pytest.mark.parametrize("style", ["invoke", "ainvoke"])
async def test_recall_reads_only_the_list_that_called_it(style):
    gc, writer = ContextGC(8_000), Scripted(script=[[call("recall", query="rubric"), call("recall", query="poem")]])
    builder = StateGraph(Desk).add_node("tools", ToolNode(gc.tools, messages_key="writer"))
    builder.add_node("judge", lambda state: {"critic": [AIMessage("Ready.")]})
    builder.add_node("write", lambda state: {"writer": [writer.invoke(state["writer"])]})
    builder.add_edge(START, "judge").add_edge("judge", "write").add_edge("tools", "write")
    builder.add_conditional_edges("write", lambda state: "tools" if state["writer"][-1].tool_calls else END)
    gc.attach(builder, model_node="write", tool_node="tools", messages_key="writer")
    gc.attach(builder, model_node="judge", messages_key="critic")
    graph, given = (
        builder.compile(GCSaver(":memory:")),
        {"writer": ["Write a poem."], "critic": ["The rubric is rhyme."]},
    )

    state = graph.invoke(given, THREAD) if style == "invoke" else await graph.ainvoke(given, THREAD)

    about_rubric, about_poem = (message.text for message in state["writer"] if message.type == "tool")
    assert about_rubric.startswith("Nothing holds") and "Write a poem." in about_poem
    assert "Write a poem." in gc.thread(THREAD).recall(query="poem")


@pytest.mark.parametrize("kind", ["stock", "a store apart"])
def test_a_deleted_thread_can_leave_the_store_at_once(kind, tmp_path):
    saver = InMemorySaver() if kind == "stock" else GCSaver(":memory:")
    gc = ContextGC(8_000, store=tmp_path / "store.db")
    build("middleware", gc, Scripted(), checkpointer=saver).invoke(say("My passport is X123."), THREAD)
    gc.thread(THREAD).pin("who", "The customer is number 7.")

    saver.delete_thread("one")
    if kind == "stock":
        gc.thread(THREAD).delete()

    assert gc.thread(THREAD).pins() == gc.thread(THREAD).events() == []


def test_a_thread_in_a_gcsaver_is_deleted_through_it():
    with pytest.raises(SettingsError, match="delete_thread"):
        ContextGC(8_000, store=GCSaver(":memory:")).thread(THREAD).delete()


def test_graphs_that_share_a_collector_keep_their_own_stores():
    gc, first, savers = ContextGC(8_000), Scripted(), [GCSaver(":memory:"), GCSaver(":memory:")]
    agent = build("middleware", gc, first, checkpointer=savers[0])
    agent.invoke(say("My passport is X123."), THREAD)
    build("middleware", gc, Scripted(), checkpointer=savers[1]).invoke(say("Hello."), OTHER)

    gc.thread(THREAD).pin("rule", "Never refund.")
    with pytest.raises(SettingsError, match="several stores"):
        gc.thread("new").pin("rule", "Never refund.")
    agent.invoke(say("Go on."), THREAD)
    build("middleware", gc, third := asks_about_the_passport(), checkpointer=InMemorySaver()).invoke(say("Hi."), THREAD)

    assert "Never refund." in text(first.requests[-1])
    assert third.requests[-1][-1].text.startswith("Nothing holds")


@pytest.mark.parametrize("how", ["replayed", "edited"])
def test_a_result_that_was_replaced_is_recalled_under_its_new_address(how, tmp_path):
    numbers = itertools.count()

    @tool
    def status() -> str:
        """Give the build's number."""
        return f"build {next(numbers)}"

    gc = ContextGC(6_000, collection=Collection(keep_in_state=2))
    model = Scripted(script=[[call("status"), call("status")], "Done.", *["Done."] * (how == "replayed"), *reads(14)])
    agent = build("middleware", gc, model, [status, read_file], checkpointer=GCSaver(tmp_path / "agent.db"))
    result = agent.invoke(say("Go."), THREAD)["messages"][2]
    old = gc.inspect(agent.get_state(THREAD).values).objects[1].address
    if how == "replayed":
        agent.invoke(None, next(state for state in agent.get_state_history(THREAD) if "tools" in state.next).config)
    else:
        agent.update_state(THREAD, {"messages": [result.model_copy(update={"content": "corrected"})]})
    values = agent.get_state(THREAD).values
    new, replacement = gc.inspect(values).objects[1].address, values["messages"][2]

    assert replacement not in agent.invoke(say("More."), THREAD)["messages"]
    thread = gc.thread(THREAD)
    assert thread.recall(f"{old}.1") == result.text != replacement.text == thread.recall(f"{new}.1")
    assert thread.explain(replacement.id).address == f"{new}.1"


@pytest.mark.parametrize("repeat", [6, 7, 8])
def test_moving_out_one_of_several_equal_steps_hides_no_unread_result(repeat, tmp_path):
    def read(number):
        path = "same.py" if number in (0, repeat, 9) else f"part{number}.py"
        return AIMessage("", tool_calls=[{"id": "call_0", **call("read_file", path=path, lines=30)}])

    model = Scripted(script=[read(number) for number in range(16)])
    gc = ContextGC(8_000, collection=Collection(keep_in_state=6), enforce=False)
    build("middleware", gc, model, checkpointer=GCSaver(tmp_path / "agent.db")).invoke(say("Go."), THREAD)

    assert gc.thread(THREAD).events("move")
    for reply, request in zip(model.script, model.requests[1:], strict=True):
        assert request[-1].text.startswith(source(reply.tool_calls[0]["args"]["path"], 30))


def test_input_given_as_tuples_is_in_the_transcript():
    plain = StateGraph(Appending).add_node("agent", lambda _: {"messages": [AIMessage("Done.")]})
    savers = GCSaver(":memory:"), GCSaver(":memory:")
    graphs = plain.add_edge(START, "agent").compile(savers[0]), create_deep_agent(Scripted(), checkpointer=savers[1])
    for saver, graph in zip(savers, graphs, strict=True):
        for _ in range(2):
            graph.invoke({"messages": [("user", "Go on.")]}, THREAD)
        assert [message.text for message in saver.transcript(THREAD)] == ["Go on.", "Done."] * 2


def test_a_requested_commit_is_made_once_in_a_subgraph():
    gc = ContextGC(32_000)
    inner = build("middleware", gc, Scripted(script=[item for n in range(5) for item in (*reads(3, 3 * n), "Done.")]))
    graph = StateGraph(State).add_node("inner", inner).add_edge(START, "inner").compile(GCSaver(":memory:"))
    for turn in range(5):
        graph.invoke(say(f"Turn {turn}."), THREAD)
        if turn == 1:
            gc.thread(THREAD).commit()
    assert [event.reason for event in gc.thread(THREAD).events("commit")] == ["requested"]


def test_a_restored_step_does_not_reach_a_fork_from_before_it():
    gc, model = ContextGC(8_000), Scripted(script=["One.", call("read_file", path="later.py", lines=3)])
    agent = build("middleware", gc, model, checkpointer=GCSaver(":memory:"))
    agent.invoke(say("First."), THREAD)
    early = agent.get_state(THREAD).config
    agent.invoke(say("Second."), THREAD)
    gc.thread(THREAD).restore(gc.inspect(agent.get_state(THREAD).values).objects[3].address)
    agent.invoke(say("Third."), THREAD)
    agent.invoke(say("Otherwise."), early)
    assert ["The application restored" in text(request) for request in model.requests[-2:]] == [True, False]


def test_a_conversation_that_is_foreign_throughout_is_an_error():
    agent = build("middleware", ContextGC(8_000), Scripted(), checkpointer=InMemorySaver())
    with pytest.raises(InputError, match="Name their session in the config"):
        agent.invoke({"messages": [HumanMessage("Hello.", additional_kwargs={"session_id": "web-77"})]}, THREAD)


def test_a_foreign_reply_takes_its_results_along():
    task, reply, result, last = history("Go.", step(call("lookup"), "Her door code is 9921."), "Next.")
    reply.additional_kwargs["session_id"], model = "web-77", Scripted()
    with pytest.warns(ContextGCWarning, match="another session_id"):
        build("middleware", ContextGC(8_000), model).invoke({"messages": [task, reply, result, last]}, THREAD)
    assert "9921" not in text(model.requests[0])


def test_stubs_do_not_point_to_a_recall_tool_of_the_users_own():
    @tool
    def recall(topic: str) -> str:
        """Look a topic up."""
        return topic

    model = Scripted(script=[call("read_file", path="big.py", lines=900)])
    with pytest.warns(ContextGCWarning, match="hides the collector's tool"):
        build("middleware", ContextGC(8_000), model, [recall, read_file]).invoke(say("Go."))
    assert "archived as" in model.requests[-1][-1].text and "recall(" not in model.requests[-1][-1].text
