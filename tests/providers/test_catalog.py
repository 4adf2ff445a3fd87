"""What follows from the name of a model and its options: prices, lifetimes, reasoning, window and conflicts."""

import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import Cache, ContextGC, ContextGCWarning, SettingsError
from tests.support.agents import THREAD, Scripted, breaks, build, reads, say
from tests.support.mock_providers import (
    AnthropicServer,
    BedrockServer,
    ChatServer,
    GeminiServer,
    ResponsesServer,
)
from tests.support.versions import require

THINKING = [{"type": "thinking", "thinking": "Hm.", "signature": "abc"}]


def fake(**profile):
    return Scripted(profile=profile or None)


def keeps_thinking(provider=None, **metadata):
    """Whether the newest reply still has its thinking after a commit."""
    calls = [{**read, "id": f"c{n}"} for n, read in enumerate(reads(5))]
    model = Scripted(script=[AIMessage(THINKING, tool_calls=[call], response_metadata=metadata) for call in calls])
    build("middleware", ContextGC(4000, provider=provider, handoff=False), model).invoke(say("Read."), THREAD)
    return "Hm." in repr(model.requests[breaks(model.requests)[0]])


def agent_with(model, gc, **settings):
    """The collector sees `model` and `settings`. The model itself is not asked."""

    @wrap_model_call
    def choose(request, handler):
        return handler(request.override(model=model, model_settings=settings))

    answer = wrap_model_call(lambda request, handler: AIMessage("Done."))
    return create_agent(Scripted(), middleware=[choose, gc.middleware(), answer], checkpointer=InMemorySaver())


def call_with(model, **settings):
    agent_with(model, ContextGC(8000), **settings).invoke(say("Hello."), THREAD)


def bill(model, gap, **settings):
    """What each token of a long message costs over two calls, `gap` seconds apart, in uncached tokens."""
    now = [0]
    agent = agent_with(model, gc := ContextGC(50_000, clock=lambda: now[0], agent_tools=[]), **settings)
    agent.invoke(say("word " * 10_000), THREAD)
    now[0] += gap
    agent.invoke(say("Thanks."), THREAD)
    return pytest.approx(gc.usage(price=1e6).bill / 10_000, abs=0.005)


@pytest.mark.parametrize(
    ("name", "reasoning", "read", "write"),
    [
        ("anthropic", "bound", 0.1, 1.25),
        ("anthropic:claude-fable-5-2", "bound", 0.025, 1.25),
        ("anthropic:claude-sonnet-5-5", "bound", 0.05, 1.25),
        ("anthropic:claude-opus-7", "bound", 0.05, 1.25),
        ("anthropic:claude-opus-5", "keep", 0.1, 1.25),
        ("anthropic:claude-sonnet-4-20250514", "keep", 0.1, 1.25),
        ("anthropic:claude-3-7-sonnet-latest", "keep", 0.1, 1.25),
        ("anthropic:deepseek-chat", "keep", 0.02, 1),
        ("deepseek:deepseek-v4-pro", "keep", 0.033, 1),
        ("anthropic:claude-mythos-5-1", "bound", 0.025, 1.25),
        ("anthropic:sonnet-4-5", "keep", 0.1, 1.25),
        *((f"anthropic:{m}", "keep", 0.1, 1.25) for m in ("kimi-k3", "MiniMax-M2", "glm-5.4")),
        ("bedrock:arn:aws:bedrock:us-east-1:1:application-inference-profile/a1", "keep", 0.1, 1.25),
        ("ollama:devstral-small-2", "keep", 0.1, 1),
        ("openai:gpt-6.1-sol", "keep", 0.05, 1.25),
        ("openai:o3-mini", "keep", 0.5, 1),
        ("gemini:gemini-3.1-pro-preview", "keep", 0.1, 1),
        ("bedrock_converse:us.anthropic.claude-opus-5-5-v1:0", "bound", 0.05, 1.25),
        ("bedrock:amazon.nova-pro-v1:0", "keep", 0.1, 1.25),
        ("openai:gpt-4o-mini", "keep", 0.5, 1),
        ("openai:o3", "keep", 0.25, 1),
        ("azure_openai:gpt-5.2", "keep", 0.1, 1),
        ("OpenAI:gpt-6.2-astra", "keep", 0.1, 1.25),
        ("openai:gpt-5.4-pro", "keep", 1, 1),
        ("openai:gpt-daybreak-red-latest", "keep", 0.1, 1.25),
        ("bedrock:openai.gpt-6.1-sol", "keep", 0.05, 1.25),
        ("openai:qwen3-32b", "keep", 0.1, 1),
        ("google_genai:gemini-4-argon", "keep", 0.05, 1),
    ],
)
def test_the_model_decides_the_prices_and_the_reasoning_policy(name, reasoning, read, write):
    assert (Cache.preset(name).read, Cache.preset(name).write) == (read, write)
    assert keeps_thinking(name, model_provider="scripted") == (reasoning == "keep")


def test_the_model_and_its_options_decide_the_lifetime():
    names = ["openai:gpt-5.5", "openai:gpt-5.4-mini", "openai:gpt-daybreak-blue-latest", "bedrock:us.amazon.ergo-1.0"]
    assert [Cache.preset(name).ttl for name in names] == [86_400, 600, 1800, 1800]
    with ChatServer() as server:
        model = server.model(model="gpt-5.2")
    assert bill(model, 601) == 1 + 0.1 == bill(model, 599, prompt_cache_retention="in_memory")
    assert bill(model, 601, prompt_cache_retention="in_memory") == 1 + 1


@pytest.mark.parametrize(("name", "marked"), [("us.amazon.nova-pro-v1:0", True), ("meta.llama4", False)])
def test_the_model_decides_the_markers_on_bedrock(name, marked):
    require("langchain-aws", "1.10")
    with BedrockServer() as server:
        build("middleware", ContextGC(8000), server.model(model=name), system="Be brief.").invoke(say("Hello."))
    assert ("cache_control" in json.dumps(server.requests[0].body)) == marked


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(SettingsError, match="anthropic, bedrock"):
        ContextGC(provider="antropic")
    with pytest.raises(SettingsError, match="anthropic-1h"):
        Cache.preset("hourly")
    assert Cache.preset("anthropic-1h").ttl == 3600
    assert Cache.preset("gemini") == Cache(read=0.1, write=1, ttl=300)


@pytest.mark.parametrize("terms", [(0, 1, 1), (2, 1, 1), (0.1, 1, -1), (0.1, "1", 1), (0.1, 1, float("nan"))])
def test_impossible_cache_terms_are_refused(terms):
    with pytest.raises(SettingsError, match="Cache"):
        Cache(*terms)


def test_a_model_is_found_inside_chains_retries_and_fallbacks():
    with AnthropicServer() as server:
        claude = server.model()
    chain = ChatPromptTemplate([("user", "{x}")]) | claude.bind(stop=["x"]).with_retry().with_fallbacks([fake()])
    assert bill(chain, 1) == 1.25 + 0.025
    assert bill(claude, 3599, cache_control={"type": "ephemeral", "ttl": "1h"}) == 2 + 0.025
    assert bill(fake(), 1) == 1.25 + 0.1 == bill(object(), 1)


def test_a_reply_without_metadata_is_known_by_its_thinking():
    assert not keeps_thinking()
    assert keeps_thinking(model_provider="google_genai")


def test_the_window_leaves_room_for_output_and_fits_every_fallback():
    def input_window(model):
        agent_with(model, gc := ContextGC(1000)).invoke(say("Hello."), THREAD)
        return gc.thread(THREAD).events("call")[0].detail["usage"].get("window")

    large = fake(max_input_tokens=200_000, max_output_tokens=32_000)
    assert input_window(large) == 168_000
    assert input_window(large.bind(max_tokens=1000)) == 199_000
    assert input_window(large.with_fallbacks([fake(), fake(max_input_tokens=8000)])) == 7000
    assert input_window(fake()) is None
    assert input_window(fake(max_input_tokens=272_000, max_output_tokens=128_000)) == 272_000


@pytest.mark.parametrize(
    ("kind", "option", "value", "fatal"),
    [
        (ResponsesServer, "use_previous_response_id", True, True),
        (ResponsesServer, "truncation", "auto", False),
        (ResponsesServer, "context_management", [{"type": "compaction", "compact_threshold": 1000}], False),
        (AnthropicServer, "context_management", {"edits": [{"type": "clear_tool_uses_20250919"}]}, False),
        (GeminiServer, "use_previous_interaction_id", True, False),
    ],
)
def test_conflicts_are_found_on_the_model_in_a_fallback_and_in_the_call(kind, option, value, fatal):
    with kind() as server:
        plain, conflicting = server.model(), server.model(**{option: value})
    for model, settings in [(conflicting, {}), (plain.with_fallbacks([conflicting]), {}), (plain, {option: value})]:
        with pytest.raises(SettingsError, match=option) if fatal else pytest.warns(ContextGCWarning, match=option):
            call_with(model, **settings)
    call_with(plain)  # A warning would be an error.


def test_a_conversation_held_by_the_server_is_found_among_passed_through_options():
    with ChatServer() as server, pytest.raises(SettingsError, match="Remove conversation"):
        call_with(server.model(extra_body={"conversation": "conv_1"}))
