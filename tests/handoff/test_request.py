"""The request for a note: what it holds, who sends it, and who gets to see it."""

import itertools
import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ModelCallLimitMiddleware,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    TodoListMiddleware,
    dynamic_prompt,
    wrap_model_call,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import BaseModel

from langgraph_ctxgc import ContextGC, ContextGCWarning
from tests.support.agents import THREAD, State, assert_valid, breaks, build, call, read_file, reads, say, size, text
from tests.support.mock_providers import SERVERS, AnthropicServer, read, reading
from tests.support.note_writer import OPENING, NoteWriter, assert_repeats_the_last_request, is_handoff

BUDGET, SYSTEM = 5400, "You review code."


def agent_for(way, gc, model, tools=(read_file,), visits=None):
    if way == "middleware":
        return build(way, gc, model, tools, system=SYSTEM, checkpointer=InMemorySaver())
    tools = [*tools, *gc.tools]
    bound = model.bind_tools(tools)

    def node(state: State):
        if visits is not None:
            visits.append(state)
        return {"messages": [bound.invoke([SystemMessage(SYSTEM), *state["messages"]])]}

    declared = {"system_prompt": SYSTEM, "tools": tools, "model": bound}
    builder = StateGraph(State).add_node("agent", gc.wrap(node, **declared) if way == "wrap" else node)
    builder.add_node("tools", ToolNode(tools)).add_conditional_edges("agent", tools_condition)
    builder.add_edge(START, "agent").add_edge("tools", "agent")
    if way == "attach":
        gc.attach(builder, model_node="agent", tool_node="tools", **declared)
    return builder.compile(checkpointer=InMemorySaver())


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("way", ["middleware", "attach", "wrap"])
async def test_each_commit_follows_a_note_on_the_last_request(way, is_async):
    gc, visits = ContextGC(BUDGET, handoff=True, pins=["Never push."]), []
    model = NoteWriter(script=[*reads(5), "Read.", *reads(9, 5)])
    agent = agent_for(way, gc, model, visits=visits)
    for words in ("Review.", "And the rest."):
        state = await agent.ainvoke(say(words), THREAD) if is_async else agent.invoke(say(words), THREAD)
    assert_repeats_the_last_request(model)
    assert len(model.asked) == len(breaks(model.requests)) == len(gc.thread(THREAD).events("commit")) > 1
    for number, (_, handoff, after) in enumerate(model.around_handoffs(), 1):
        assert_valid(handoff)
        assert handoff[-1].type == "human"
        assert size(handoff) <= BUDGET
        assert f"Finding {number}." in text(after)
        assert f"Finding {number - 1}." not in text(after)
    assert "Finding" not in text(state["messages"])
    assert OPENING not in text(state["messages"])
    assert way == "middleware" or len(visits) == len(model.requests)


@pytest.mark.parametrize(
    ("way", "settings", "asked"),
    [("middleware", {}, True), ("middleware", {"handoff": False}, False), ("attach", {}, False), ("hook", {}, False)],
)
def test_it_is_on_wherever_the_model_can_be_reached_and_elsewhere_nothing_warns(way, settings, asked):
    model = NoteWriter(script=reads(8))
    build(way, ContextGC(BUDGET, **settings), model).invoke(say("Review."), THREAD)
    assert breaks(model.requests)
    assert bool(model.asked) == asked


def test_a_commit_at_a_new_turn_repeats_the_last_request_too():
    gc, model = ContextGC(8000, handoff=True), NoteWriter(script=[*reads(4), "Read.", *reads(2, 4), "Read."])
    agent = agent_for("middleware", gc, model)
    for words in ("Review.", "And the rest.", "Thanks."):
        agent.invoke(say(words), THREAD)
        gc.thread(THREAD).commit()
    assert_repeats_the_last_request(model)


def test_the_request_is_unchanged_where_roles_must_alternate():
    gc = ContextGC(BUDGET, handoff=True, provider="mistral")
    model = NoteWriter(script=[*reads(3), "Read.", *reads(6, 3)])
    agent = agent_for("attach", gc, model)
    for words in ("Review.", "And the rest."):
        agent.invoke(say(words), THREAD)
    assert model.asked
    for before, handoff, _ in model.around_handoffs():
        assert not breaks([before, handoff])
        assert [message.type for message in handoff[-2:]] == ["ai", "human"]
        assert_valid(handoff)


def is_note(request):
    return OPENING in request.units[-1]


def serving(kind):
    def replies(steps):
        while True:
            yield AIMessage("The parts retry three times.") if is_note(server.requests[-1]) else next(steps, None)

    server = kind(replies(iter(reading(9))))
    return server


@pytest.mark.filterwarnings("ignore:The system prompt changes")
def test_reasoning_that_was_signed_over_another_system_prompt_is_left_out():
    numbered = dynamic_prompt(lambda request: f"This is step {len(request.messages)}.")
    with serving(AnthropicServer) as server:
        middleware = [numbered, ContextGC(6000, handoff=True).middleware()]
        create_agent(server.model(), [read], middleware=middleware).invoke(say("Review."), THREAD)
    assert server.rejections == []
    assert any(map(is_note, server.requests))


@pytest.mark.parametrize(("way", "kind"), [*(("middleware", kind) for kind in SERVERS), ("attach", AnthropicServer)])
def test_the_providers_cache_serves_the_whole_last_request(way, kind):
    gc = ContextGC(6000, handoff=True)
    with serving(kind) as server:
        model = server.model()
        if way == "attach":
            model = model.model_copy(update={"model_kwargs": {"cache_control": {"type": "ephemeral"}}})
        agent_for(way, gc, model, [read]).invoke(say("Review."), THREAD)
    assert server.rejections == []
    pairs = [(last, note) for last, note in itertools.pairwise(server.requests) if is_note(note)]
    assert pairs
    for last, note in pairs:
        assert note.cached == last.tokens
        assert note.body.keys() == last.body.keys()
    assert "retry three times" in json.dumps(server.requests[-1].body)
    logged = [event.detail["cache_read_tokens"] for event in gc.thread(THREAD).events("handoff")]
    assert logged == [note.cached for _, note in pairs]


@pytest.mark.parametrize("way", ["attach", "nodes", "hook"])
def test_the_helper_writes_the_note_where_the_agents_model_is_out_of_reach(way):
    model, helper = NoteWriter(script=reads(8)), NoteWriter()
    with ContextGC(BUDGET, handoff=True, model=helper) as gc:
        build(way, gc, model).invoke(say("Review."), THREAD)
    assert not model.asked
    assert "part0_value_1 " in text(helper.asked[0])
    assert f"Finding {len(helper.asked)}." in text(model.requests[-1])


@pytest.mark.parametrize("way", ["attach", "wrap", "nodes", "hook"])
def test_with_no_model_in_reach_the_set_up_says_so(way):
    with pytest.warns(ContextGCWarning, match="no notes will be written"):
        build(way, ContextGC(BUDGET, handoff=True), NoteWriter())


@pytest.mark.parametrize("way", ["middleware", "attach"])
async def test_no_stream_shows_the_exchange(way):
    async def events(agent):
        return [event async for event in agent.astream_events(say("Review."), THREAD)]

    async def chunks(agent):
        return list(agent.stream(say("Review."), THREAD, stream_mode=["messages", "custom"], subgraphs=True))

    async def async_chunks(agent):
        return [chunk async for chunk in agent.astream(say("Review."), THREAD, stream_mode=["messages", "custom"])]

    for listen in (events, chunks, async_chunks):
        model = NoteWriter(script=reads(8))
        heard = await listen(agent_for(way, ContextGC(BUDGET, handoff=True), model))
        assert model.asked
        assert OPENING not in str(heard)
        if listen is events:
            assert sum(event["event"] == "on_chat_model_end" for event in heard) == len(model.requests)
        else:
            assert "Finding" not in str(heard)


@pytest.mark.parametrize("way", ["middleware", "attach"])
def test_traces_the_audit_log_and_usage_show_it(way):
    billed = AIMessage("Finding.", usage_metadata={"input_tokens": 4000, "output_tokens": 30, "total_tokens": 4030})
    gc, model = ContextGC(BUDGET, handoff=True), NoteWriter(script=reads(8), notes=[billed])
    tracer = RunCollectorCallbackHandler()
    agent_for(way, gc, model).invoke(say("Review."), {**THREAD, "callbacks": [tracer]})

    def within(run):
        return [run, *(inner for child in run.child_runs for inner in within(child))]

    (span,) = [run for run in within(tracer.traced_runs[-1]) if run.name == "ctxgc handoff"]
    assert [run.name for run in within(span)].count("NoteWriter") == 1
    thread = gc.thread(THREAD)
    assert [(event.reason, event.detail["note"]) for event in thread.events("handoff")] == [("written", "Finding.")]
    assert thread.usage().handoff_tokens == 4030
    assert len(thread.events("call")) == len(model.requests)
    assert thread.verify() == []


@pytest.mark.parametrize("ours_first", [False, True])
def test_stock_middleware_neither_counts_nor_changes_it(ours_first):
    model, ours = NoteWriter(script=reads(8)), ContextGC(7000, handoff=True).middleware()
    stock = [ModelCallLimitMiddleware(run_limit=9, exit_behavior="error"), TodoListMiddleware()]
    stock += [ModelRetryMiddleware(), ModelFallbackMiddleware(NoteWriter())]
    agent = create_agent(model, [read_file], middleware=[ours, *stock] if ours_first else [*stock, ours])
    assert agent.invoke(say("Review."), THREAD)["messages"][-1].text == "Done."
    assert_repeats_the_last_request(model)


@wrap_model_call
def refuses_handoffs(request, handler):
    return AIMessage("Blocked by policy.") if is_handoff(request.messages) else handler(request)


@pytest.mark.parametrize(
    ("later", "words"), [(ModelRetryMiddleware(max_retries=0), "call failed"), (refuses_handoffs, "Blocked")]
)
def test_what_later_middleware_says_in_the_models_place_is_no_note(later, words):
    gc, model = ContextGC(BUDGET, handoff=True), NoteWriter(script=reads(8), notes=[ConnectionError("down")])
    create_agent(model, [read_file], middleware=[gc.middleware(), later]).invoke(say("Review."), THREAD)
    assert words not in text(model.requests[-1])
    assert [event.detail["note"] for event in gc.thread(THREAD).events("handoff")][:1] == [""]


class Verdict(BaseModel):
    passed: bool


@pytest.mark.parametrize(
    ("form", "answer"),
    [(ToolStrategy(Verdict), call("Verdict", passed=True)), (ProviderStrategy(Verdict), '{"passed": true}')],
    ids=["tool", "provider"],
)
@pytest.mark.parametrize("has_helper", [False, True])
def test_a_model_that_must_answer_in_a_schema_is_not_asked(form, answer, has_helper, recwarn):
    model, helper = NoteWriter(script=[*reads(8), answer]), NoteWriter() if has_helper else None
    with ContextGC(BUDGET, handoff=True, model=helper) as gc:
        agent = create_agent(model, [read_file], middleware=[gc.middleware()], response_format=form)
        assert agent.invoke(say("Review."), THREAD)["structured_response"] == Verdict(passed=True)
    assert not model.asked
    assert ("Finding 1." in text(model.requests[-1])) == has_helper
    assert any("no notes will be written" in str(warning.message) for warning in recwarn) != has_helper
