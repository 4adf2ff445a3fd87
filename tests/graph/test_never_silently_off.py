"""A collector that is wired in wrongly says so, with the line to change."""

import asyncio
import inspect
import operator
from typing import Annotated, TypedDict

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from langgraph_ctxgc import ContextGC, ContextGCWarning, SettingsError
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
    wire,
)
from tests.support.versions import require


class Appending(TypedDict):
    messages: Annotated[list, operator.add]


def graph(gc, model, prompt, *, state=State, saver=None, retriever=False, first=None, **options):
    tools = [read_file, *gc.tools]
    builder = StateGraph(state).add_node("first", first or gc.collector_node(tools=tools))
    builder.add_node("agent", lambda state: {"messages": [model.invoke(prompt(state))]})
    if retriever:
        builder.add_node("retriever", gc.retriever_node()).add_edge("first", "retriever")
    builder.add_node("tools", ToolNode(tools)).add_conditional_edges("agent", tools_condition)
    builder.add_edge(START, "first").add_edge("retriever" if retriever else "first", "agent").add_edge("tools", "first")
    return builder.compile(checkpointer=saver, **options)


def whole(state):
    return state["messages"]


def long_history():
    steps = [step(each, source(each["args"]["path"])) for each in reads(12)]
    return {"messages": history("Read the parts.", *steps, ("Read.",), "Sum up.")}


@pytest.mark.parametrize("shape", [{}, {"retriever": True}, {"state": Appending}], ids=str)
def test_a_model_node_that_ignores_the_view_is_told_the_line_and_no_saving_is_claimed(shape):
    gc, model = ContextGC(6_000, pins=["Be brief."], handoff=False), Scripted(script=reads(12))
    with pytest.warns(ContextGCWarning, match=r"to model\.invoke\(gc\.view\(state\)\)"):
        graph(gc, model, whole, **shape).invoke(say("Read the parts."), THREAD)
    thread = gc.thread(THREAD)
    usage = thread.usage()
    assert (usage.calls, usage.tokens_saved, usage.bill_saved) == (13, 0, 0)
    assert "In 13 calls the model node did not use gc.view" in str(usage)
    assert [wire(thread.request(n)) for n in range(13)] == list(map(wire, model.requests))


def test_a_single_call_claims_a_saving_only_if_it_used_the_view():
    for uses in (True, False):
        gc, model = ContextGC(6_000, handoff=False), Scripted()
        graph(gc, model, gc.view if uses else whole).invoke(long_history(), THREAD)
        usage = gc.usage()
        assert (usage.calls, usage.tokens_saved > 0) == (1, uses)
        assert wire(gc.thread(THREAD).request()) == wire(model.requests[0])


def test_one_graph_that_uses_the_view_does_not_vouch_for_another():
    gc = ContextGC(6_000, handoff=False)
    graph(gc, Scripted(script=reads(9)), gc.view).invoke(say("Read."), THREAD)
    chat, config = graph(gc, Scripted(), whole, saver=InMemorySaver()), {"configurable": {"thread_id": "chat"}}
    chat.invoke(long_history(), config)
    with pytest.warns(ContextGCWarning, match="did not use"):
        chat.invoke(say("Thanks."), config)
    assert gc.thread("chat").usage().tokens_saved == 0 < gc.thread(THREAD).usage().tokens_saved


def test_runs_side_by_side_and_a_pause_before_the_model_raise_no_alarm():
    gc = ContextGC(6_000, handoff=False)
    model = Scripted(script=[lambda request: "Done." if len(request) > 4 else reads(1, len(request))[0]] * 99)
    graph(gc, model, gc.view, state=Appending).batch([say("Read.") for _ in range(8)])
    paused = graph(gc, Scripted(script=reads(1, 20)), gc.view, saver=InMemorySaver(), interrupt_before=["agent"])
    for given in (long_history(), None, None):
        paused.invoke(given, THREAD)
    assert gc.usage().calls == 2 and gc.usage().remarks == ()


def delegating(gc, name, *, middleware, **declared):
    require("deepagents", "0.7")
    helper = {"name": "tester", "description": "Tests.", "system_prompt": "You test.", **declared}
    model = Scripted(script=[call("task", description="Run the tests.", subagent_type=name)])
    return create_deep_agent(model, middleware=[middleware], subagents=[helper])


@pytest.mark.parametrize("is_async", [False, True])
def test_a_declared_sub_agent_without_the_collector_is_named_with_the_cure(is_async):
    require("deepagents", "0.7")
    gc = ContextGC(12_000)
    agent = delegating(gc, "tester", middleware=gc.middleware(replace_summarizer=True))
    with pytest.warns(ContextGCWarning, match=r"sub-agent 'tester' ran without .*\"middleware\": \[gc\.middleware"):
        asyncio.run(agent.ainvoke(say("Go."))) if is_async else agent.invoke(say("Go."))


def test_the_default_sub_agent_has_a_cure_of_its_own():
    gc = ContextGC(12_000)
    with pytest.warns(ContextGCWarning, match=r"'general-purpose' .* Give the deep agent .*replace_summarizer=True"):
        delegating(gc, "general-purpose", middleware=gc.middleware()).invoke(say("Go."))


@pytest.mark.parametrize("way", ["middleware", "attach", "nodes", "hook"])
def test_a_sub_agent_with_a_collector_of_its_own_is_not_warned_of(way):
    gc, inner = ContextGC(12_000), Scripted()
    runnable = build(way, ContextGC(6_000, pins=["Be brief."]), inner)
    delegating(gc, "tester", middleware=gc.middleware(), runnable=runnable).invoke(say("Go."))
    assert "Be brief." in str(inner.requests[0])


def test_a_sub_agent_that_does_not_exist_is_not_warned_of():
    gc = ContextGC(12_000)
    assert "nobody" in delegating(gc, "nobody", middleware=gc.middleware()).invoke(say("Go."))["messages"][2].text


GUESSES = {
    "as middleware": (lambda gc: create_agent(Scripted(), middleware=[gc]), r"\[gc\.middleware\(\)\]"),
    "in a deep agent": (lambda gc: create_deep_agent(Scripted(), middleware=[gc]), r"\[gc\.middleware\(\)\]"),
    "not called": (lambda gc: create_agent(Scripted(), middleware=[gc.middleware]), r"\[gc\.middleware\(\)\]"),
    "not called, deep": (lambda gc: create_deep_agent(Scripted(), middleware=[gc.middleware]), "must be called"),
    "a hook as middleware": (lambda gc: create_agent(Scripted(), middleware=[gc.pre_model_hook()]), r"middleware\(\)"),
    "a wrapped model": (lambda gc: create_agent(gc.wrap(Scripted()), [read_file]), r"\[gc\.middleware\(\)\]"),
    "as a callback": (lambda gc: create_agent(Scripted()).with_config(callbacks=[gc]), "no callback"),
    "as a decorator": (lambda gc: gc(create_agent(Scripted())), r"gc\.attach"),
    "as a node": (lambda gc: graph(gc, Scripted(), whole, first=gc), r"gc\.attach"),
    "a hook as a node": (lambda gc: graph(gc, Scripted(), whole, first=gc.pre_model_hook()), r"lacks.*gc\.attach"),
}


@pytest.mark.parametrize("guess", GUESSES)
def test_a_first_guess_is_an_error_that_names_the_cure(guess):
    make, cure = GUESSES[guess]
    with pytest.raises(SettingsError, match=cure):
        make(ContextGC(6_000)).invoke(say("Go."))


def test_a_collector_can_still_be_inspected():
    gc = ContextGC(6_000)
    assert "middleware" in dict(inspect.getmembers(gc)) and not hasattr(gc, "name")
