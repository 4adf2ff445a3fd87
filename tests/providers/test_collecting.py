"""Whole agents, through the real clients, against the strict mocks."""

import json
from itertools import count

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware, dynamic_prompt, wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_ctxgc import ContextGC, ContextGCWarning, SettingsError
from tests.support.agents import THREAD, WAYS_IN, build, say
from tests.support.mock_providers import (
    SERVERS,
    AnthropicServer,
    ChatServer,
    DeepSeekServer,
    GeminiServer,
    ResponsesServer,
    converse,
    read,
    reading,
)
from tests.support.mock_server import with_notes
from tests.support.versions import require

PINS = ["Never push to main."]
DONE = AIMessage("Done.")


def thoughts(request):
    """The numbers of the replies whose reasoning a request holds."""
    return [n for n in range(1, 40) if f"Thought {n}." in json.dumps(request.body)]


def agent_for(server, *middleware, **options):
    return create_agent(server.model(), [read], middleware=middleware, checkpointer=InMemorySaver(), **options)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("kind", SERVERS)
def test_no_request_is_refused_and_the_prefix_moves_only_at_commits(kind, streaming):
    gc = ContextGC(5000, pins=PINS, stream_events=True)
    with kind(with_notes([*reading(8), DONE, *reading(4, width=2, start=8)])) as server:
        agent = agent_for(server, gc.middleware(), system_prompt="You review code.")
        modes = ["custom", "messages"] if streaming else ["custom"]
        chunks = [
            c for text in ("Review.", "Now the rest.") for c in agent.stream(say(text), THREAD, stream_mode=modes)
        ]
    commits = sum(mode == "custom" and chunk["ctxgc"]["kind"] == "commit" for mode, chunk in chunks)
    assert (server.rejections, len(server.calls)) == ([], 14)
    assert server.prefix_breaks == commits > 0


@pytest.mark.parametrize("way", WAYS_IN)
def test_signed_thinking_is_sent_until_a_commit_and_never_after(way):
    gc = ContextGC(4000, pins=PINS)
    with AnthropicServer(with_notes(reading(12))) as server:
        model = server.model() if way in ("middleware", "hook") else server.model().bind_tools([read, *gc.tools])
        agent = build(way, gc, model, [read], system="You review code.", checkpointer=InMemorySaver())
        history = agent.invoke(say("Review."), THREAD)["messages"]
    assert server.rejections == []
    assert server.prefix_breaks
    for earlier, later in zip(server.calls, server.calls[1:], strict=False):
        number = server.requests.index(earlier) + 1
        assert thoughts(later) == ([*thoughts(earlier), number] if later.extends(earlier) else [])
    assert all(message.content[0]["type"] == "thinking" for message in history if message.type == "ai")


@pytest.mark.parametrize(
    ("kind", "trace"),
    [
        (GeminiServer, "thoughtSignature"),
        (ResponsesServer, "encrypted_content"),
    ],
)
def test_reasoning_outlives_a_commit_where_the_provider_needs_it(kind, trace):
    with kind(reading(10)) as server:
        agent_for(server, ContextGC(4000).middleware()).invoke(say("Review."), THREAD)
    assert server.prefix_breaks
    assert all(trace in json.dumps(request.body) for request in server.requests[1:])


def test_deepseeks_reasoning_reaches_its_client_after_a_commit():
    replies = []

    @wrap_model_call
    def watch(request, handler):
        replies.extend(message for message in request.messages if message.type == "ai")
        return handler(request)

    with DeepSeekServer(reading(10)) as server:
        agent_for(server, ContextGC(4000).middleware(), watch).invoke(say("Review."), THREAD)
    assert server.prefix_breaks
    assert all(reply.additional_kwargs["reasoning_content"] for reply in replies)


@pytest.mark.parametrize("visible", [True, False])
def test_a_system_prompt_that_changes_voids_the_thinking_before_it(visible):
    @dynamic_prompt
    def phase(request):
        return "Plan." if len(request.state["messages"]) < 4 else "Act."

    middleware = [phase, ContextGC(20_000).middleware()]
    with AnthropicServer(reading(4)) as server:
        agent_for(server, *(middleware if visible else middleware[::-1])).invoke(say("Review."), THREAD)
    assert list(map(thoughts, server.requests)) == [[], [1], [], [3], [3, 4]]
    assert len(server.rejections) == (0 if visible else 1)


def test_tools_that_change_void_the_thinking_before_them():
    @wrap_model_call
    def narrow(request, handler):
        return handler(request.override(tools=[read]) if len(request.messages) > 4 else request)

    with AnthropicServer(reading(3)) as server:
        agent_for(server, narrow, ContextGC(20_000).middleware()).invoke(say("Review."), THREAD)
    assert (server.rejections, list(map(thoughts, server.requests))) == ([], [[], [1], [], [3]])


@pytest.mark.parametrize("way", ["middleware", "attach", "nodes"])
@pytest.mark.parametrize(("pins", "kept"), [(PINS, []), ([], [1, 2])])
def test_without_a_checkpointer_thinking_stays_only_while_the_view_is_the_plain_history(way, pins, kept):
    gc = ContextGC(20_000, pins=pins)
    with AnthropicServer([*reading(1), DONE]) as server:
        agent = build(way, gc, server.model() if way == "middleware" else server.model().bind_tools(gc.tools), [read])
        history = agent.invoke(say("Review."))["messages"]
        agent.invoke({"messages": [*history, HumanMessage("Again.")]})
    assert (server.rejections, thoughts(server.requests[-1])) == ([], kept)


def test_two_agents_take_turns_on_one_history_that_ends_on_a_reply():
    gc = ContextGC(20_000, pins=PINS, agent_tools=[])
    with AnthropicServer(AIMessage(f"Point {n}.") for n in count()) as server:
        model, builder = server.model(), StateGraph(MessagesState)
        for name in ("writer", "critic"):
            builder.add_node(name, lambda state: {"messages": [model.invoke(state["messages"])]})
        builder.add_edge(START, "writer").add_edge("writer", "critic")
        builder.add_conditional_edges("critic", lambda state: "writer" if len(state["messages"]) < 6 else "__end__")
        gc.attach(builder, model_node=["writer", "critic"])
        history = builder.compile().invoke(say("Debate."))["messages"]
    assert server.rejections == []
    assert [message.text for message in history[1:]] == [f"Point {n}." for n in range(6)]


@pytest.mark.parametrize("ours_last", [True, False])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (AnthropicServer, GeminiServer),
        (GeminiServer, AnthropicServer),
        (AnthropicServer, ResponsesServer),
        (ResponsesServer, AnthropicServer),
    ],
)
def test_a_fallback_takes_over_and_hands_back_in_mid_thread(first, second, ours_last):
    require("langchain-anthropic", "1.9")  # Older clients cannot read a history that another provider wrote.
    script = with_notes(reading(12))

    def mock(kind):
        return kind(script, bypass=True) if kind is GeminiServer else kind(script)

    with mock(first) as primary, mock(second) as spare:
        model = primary.model()

        @wrap_model_call
        def outage(request, handler):
            if request.model is model and len(request.state["messages"]) // 2 in (2, 3, 8):
                raise ConnectionError
            return handler(request)

        middleware = [ModelFallbackMiddleware(spare.model()), ContextGC(5000, pins=PINS).middleware()]
        agent = create_agent(model, [read], middleware=[*(middleware if ours_last else middleware[::-1]), outage])
        assert agent.invoke(say("Review."), THREAD)["messages"][-1].text == "Done."
    assert (len(primary.calls), len(spare.calls)) == (10, 3)
    # Listed first, the collector cannot see the fallback, and learns of it only from a refusal.
    assert len(primary.rejections + spare.rejections) <= (0 if ours_last else 2)


@pytest.mark.parametrize("kind", SERVERS)
def test_a_history_that_arrives_with_an_unanswered_call_is_accepted(kind):
    with kind(reading(1, width=2)) as server:
        gc = ContextGC(20_000, agent_tools=[])
        history = converse(server.model().bind_tools([read]), 1)[:-1]
        agent_for(server, gc.middleware()).invoke({"messages": [*history, HumanMessage("Stop that.")]}, THREAD)
    assert server.rejections == []


@pytest.mark.parametrize("ours_last", [True, False])
def test_the_caching_middleware_keeps_its_markers(ours_last):
    require("langchain-anthropic", "1.9")  # Older middleware marks fewer places.
    from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware

    middleware = [AnthropicPromptCachingMiddleware(), ContextGC(4000, pins=PINS).middleware()]
    task = HumanMessage([{"type": "text", "text": "Review.", "cache_control": {"type": "ephemeral"}}])
    with AnthropicServer(reading(8)) as server:
        agent = agent_for(server, *(middleware if ours_last else middleware[::-1]), system_prompt="You review code.")
        agent.invoke({"messages": [task]}, THREAD)
    assert server.rejections == []
    assert {json.dumps(request.body).count('"cache_control"') for request in server.requests} == {4}


def test_a_history_held_by_the_server_is_refused_and_its_compaction_is_warned_of():
    with ResponsesServer() as server:
        middleware = [ContextGC(4000).middleware()]
        with pytest.raises(SettingsError, match="Remove use_previous_response_id"):
            create_agent(server.model(use_previous_response_id=True), middleware=middleware).invoke(say("Hello."))
        compacting = server.model(context_management=[{"type": "compaction", "compact_threshold": 1000}])
        with pytest.warns(ContextGCWarning, match="context_management"):
            create_agent(compacting, middleware=middleware).invoke(say("Hello."))


def test_the_budget_holds_in_the_count_of_a_provider_with_a_dearer_tokenizer():
    with ChatServer(reading(16), characters_per_token=1.7) as server:
        agent_for(server, ContextGC(9000).middleware()).invoke(say("Review."), THREAD)
    assert server.prefix_breaks
    assert 6000 < max(request.tokens for request in server.requests) <= 9000
