"""Prompts that are not simply the view: built from elsewhere, under a changing system prompt, or crowded by one."""

import itertools

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import HumanMessage, SystemMessage, get_buffer_string
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from langgraph_ctxgc import Cache, ContextGC, ContextGCWarning
from tests.support.agents import THREAD, Scripted, State, breaks, build, call, read_file, reads, say, size, source, wire
from tests.support.tokens import schema_tokens

BUDGET, PIN = 6_000, "Quote no prices."
NOTES = source("notes.txt", 400)


def agent_that_sends(prompt_of, gc, model, **declared):
    builder = StateGraph(State).add_node("writer", lambda s: {"messages": [model.invoke(prompt_of(s["messages"]))]})
    builder.add_node("tools", ToolNode([read_file, *gc.tools])).add_edge(START, "writer").add_edge("tools", "writer")
    gc.attach(builder.add_conditional_edges("writer", tools_condition), model_node="writer", tools=(), **declared)
    return builder.compile(checkpointer=InMemorySaver())


def collector(budget=BUDGET, **options):
    return ContextGC(budget, agent_tools=[], **options)


def assert_logged(gc, requests):
    thread = gc.thread("one")
    calls = thread.events("call")
    assert [wire(thread.request(number)) for number in range(len(calls))] == list(map(wire, requests))
    assert [event.tokens_after for event in calls] == pytest.approx(list(map(size, requests)), rel=0.05, abs=30)
    usage = thread.usage()
    assert (usage.calls, usage.tokens_sent) == (len(requests), sum(event.tokens_after for event in calls))
    assert usage.tokens_uncollected == pytest.approx(usage.tokens_sent, abs=60 * len(requests))  # less the pin


@pytest.mark.parametrize(
    ("prompt_of", "warning"),
    [
        (lambda _: NOTES, r"do not come from state\['messages'\]"),
        (lambda _: "Say hello.", r"do not come from state\['messages'\]"),
        (lambda messages: [*messages, HumanMessage(NOTES)], "over the budget of 6,000, by adding to the view"),
        (lambda messages: [SystemMessage(NOTES), *messages], "Declare it with system_prompt"),
        (lambda messages: [m for m in messages if "offer" in m.text], "left a pin out"),
    ],
)
@pytest.mark.parametrize("mode", ["sync", "async"])
async def test_a_node_that_escapes_the_budget_or_a_pin_gets_one_warning_and_a_true_log(prompt_of, warning, mode):
    gc, model = collector(pins=[PIN]), Scripted()
    graph = agent_that_sends(prompt_of, gc, model)
    with pytest.warns(ContextGCWarning, match=f"The node 'writer' .*{warning}") as warned:
        for words in ("Draft the offer.", "Shorten the offer."):
            graph.invoke(say(words), THREAD) if mode == "sync" else await graph.ainvoke(say(words), THREAD)
    assert len(warned) == 1
    assert_logged(gc, model.requests)


@pytest.mark.parametrize(
    "prompt_of",
    [
        lambda messages: messages,
        lambda messages: [SystemMessage("You write offers."), *messages],
        lambda messages: f"Continue this:\n{get_buffer_string(messages)}",
        lambda messages: str([message.text for message in messages]),
    ],
)
def test_a_node_that_only_dresses_the_view_gets_no_warning_and_a_true_log(prompt_of):
    gc, model = collector(pins=[PIN]), Scripted(script=reads(2))
    agent_that_sends(prompt_of, gc, model).invoke(say("Draft the offer."), THREAD)
    assert_logged(gc, model.requests)


def test_each_call_of_a_node_is_logged_also_that_of_a_text_model():
    gc, model = collector(), Scripted()

    def prompt_of(messages):
        FakeListLLM(responses=["formal"]).invoke("Pick a tone.")
        return messages

    agent_that_sends(prompt_of, gc, model).invoke(say("Draft the offer."), THREAD)
    assert_logged(gc, [[HumanMessage("Pick a tone.")], *model.requests])


def test_an_overflow_that_no_view_can_cure_is_not_retried():
    def overflow(_):
        raise ValueError("prompt is too long: 210000 tokens > 200000 maximum")

    gc, model = collector(), Scripted(script=[overflow])
    with pytest.warns(ContextGCWarning, match="do not come from"), pytest.raises(ValueError, match="too long"):
        agent_that_sends(lambda _: NOTES, gc, model).invoke(say("Draft the offer."), THREAD)
    assert_logged(gc, model.requests)


def agent_under(prompts, way, gc, model):
    if way == "attach":
        return agent_that_sends(lambda messages: [SystemMessage(next(prompts)), *messages], gc, model)
    middleware = [dynamic_prompt(lambda _: next(prompts)), gc.middleware()]
    return create_agent(model, [read_file], middleware=middleware, checkpointer=InMemorySaver())


def reasons_to_commit(prompts, way):
    gc = collector(16_000, cache=Cache(read=0.01, write=2, ttl=300))
    agent_under(prompts, way, gc, Scripted(script=reads(20))).invoke(say("Review."), THREAD)
    return [event.reason for event in gc.thread("one").events("commit")]


@pytest.mark.parametrize(("way", "reason"), [("middleware", "saving beats rewrite"), ("attach", "cache cold")])
def test_a_system_prompt_that_holds_the_time_is_pointed_out_and_the_gate_counts_on_no_cache(way, reason):
    """Without a cache a commit is free, but for its note. On this cache's terms it would wait for a full budget."""
    prompts = (f"You review code.\nIt is now 09:{minute:02}. Be brief." for minute in itertools.count())
    place = r"line 2, column 15: 'It is now 09:02\. Be brief\.' became 'It is now 09:03\. Be brief\.'"
    with pytest.warns(ContextGCWarning, match=place) as warned:
        assert set(reasons_to_commit(prompts, way)) == {reason}
    assert len(warned) == 1


@pytest.mark.parametrize("way", ["middleware", "attach"])
def test_a_system_prompt_that_changes_now_and_then_is_no_cause_for_alarm(way):
    assert set(reasons_to_commit((f"It is day {n // 4}." for n in itertools.count()), way)) == {"budget full"}


def test_the_gate_counts_on_the_cache_again_once_the_prompt_holds_still():
    with pytest.warns(ContextGCWarning, match="changes from call to call"):
        reasons = reasons_to_commit((f"Phase {min(n, 6)}." for n in itertools.count()), "attach")
    assert reasons and "cache cold" not in reasons


def many_tools(count):
    def made(number):
        return StructuredTool.from_function(lambda: "", name=f"tool_{number}", description=source(f"api{number}", 20))

    return [read_file, *map(made, range(count))]


@pytest.mark.parametrize("way", ["middleware", "attach"])
@pytest.mark.parametrize("crowd", ["tools", "system"])
def test_a_large_overhead_brings_no_more_commits_than_a_budget_of_what_it_leaves(way, crowd):
    def commits(budget, tools=(read_file,), system=None):
        gc, model = ContextGC(budget, cache=Cache.preset("none")), Scripted(script=reads(30))
        build(way, gc, model, tools, system=system).invoke(say("Review."), THREAD)
        assert max(map(size, model.requests)) + schema_tokens(tools) <= budget
        return len(breaks(model.requests))

    tools, system = (many_tools(80), None) if crowd == "tools" else ([read_file], source("rules.md", 1_600))
    overhead = schema_tokens(tools) + size([SystemMessage(system or "")])
    assert overhead > 30_000
    assert commits(overhead + 8_000, tools, system) <= commits(8_000) + 1


def test_beside_a_large_overhead_a_result_is_trimmed_to_the_room_and_recalled_in_pages_that_fit():
    def recall(request):
        return call("recall", address=request[-1].response_metadata["ctxgc"]["address"])

    tools, model = many_tools(80), Scripted(script=[call("read_file", path="big.py", lines=300), recall])
    history = build("middleware", ContextGC(schema_tokens(tools) + 8_000), model, tools).invoke(say("Read."))[
        "messages"
    ]
    assert size(model.requests[1][-1:]) <= 8_000 * 0.4  # a first page
    assert model.requests[2][-1].text == history[-2].text


def test_a_budget_that_the_overhead_nearly_fills_gets_one_warning_with_a_cure_that_works():
    def run(budget):
        build("middleware", ContextGC(budget), Scripted(script=reads(5)), many_tools(20)).invoke(say("Review."))

    with pytest.warns(ContextGCWarning, match=r"budget is too small.* of its 11,000 tokens") as warned:
        run(11_000)
    [warning] = warned
    run(11_000 + int(str(warning.message).partition("at least ")[2].partition(", bind")[0].replace(",", "")))
