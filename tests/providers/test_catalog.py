import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate

from langgraph_ctxgc import Cache, SettingsError
from langgraph_ctxgc.providers.catalog import input_window, provider_named, provider_of_model, provider_of_reply
from langgraph_ctxgc.providers.models import conflicts_of
from tests.support.mock_providers import AnthropicServer, ChatServer, GeminiServer, ResponsesServer


def fake(**profile):
    return GenericFakeChatModel(messages=iter([]), profile=profile or None)


@pytest.mark.parametrize(
    ("name", "provider", "reasoning", "read", "write"),
    [
        ("anthropic", "anthropic", "bound", 0.1, 1.25),
        ("anthropic:claude-fable-5-2", "anthropic", "bound", 0.025, 1.25),
        ("anthropic:claude-sonnet-5-5", "anthropic", "bound", 0.05, 1.25),
        ("anthropic:claude-opus-7", "anthropic", "bound", 0.05, 1.25),
        ("anthropic:claude-opus-5", "anthropic", "keep", 0.1, 1.25),
        ("anthropic:claude-sonnet-4-20250514", "anthropic", "keep", 0.1, 1.25),
        ("anthropic:claude-3-7-sonnet-latest", "anthropic", "keep", 0.1, 1.25),
        ("anthropic:deepseek-chat", "deepseek", "keep", 0.02, 1),
        ("deepseek:deepseek-v4-pro", "deepseek", "keep", 0.033, 1),
        ("anthropic:claude-mythos-5-1", "anthropic", "bound", 0.025, 1.25),
        ("anthropic:sonnet-4-5", "anthropic", "keep", 0.1, 1.25),
        *((f"anthropic:{m}", "anthropic-compatible", "keep", 0.1, 1.25) for m in ("kimi-k3", "MiniMax-M2", "glm-5.4")),
        ("bedrock:arn:aws:bedrock:us-east-1:1:application-inference-profile/a1", "bedrock", "keep", 0.1, 1.25),
        ("ollama:devstral-small-2", "mistral", "keep", 0.1, 1),
        ("openai:gpt-6.1-sol", "openai", "keep", 0.05, 1.25),
        ("openai:o3-mini", "openai", "keep", 0.5, 1),
        ("gemini:gemini-3.1-pro-preview", "gemini", "keep", 0.1, 1),
        ("bedrock_converse:us.anthropic.claude-opus-5-5-v1:0", "bedrock", "bound", 0.05, 1.25),
        ("bedrock:amazon.nova-pro-v1:0", "bedrock", "keep", 0.1, 1.25),
        ("openai:gpt-4o-mini", "openai", "keep", 0.5, 1),
        ("openai:o3", "openai", "keep", 0.25, 1),
        ("azure_openai:gpt-5.2", "openai", "keep", 0.1, 1),
        ("OpenAI:gpt-6.2-astra", "openai", "keep", 0.1, 1.25),
        ("openai:gpt-5.4-pro", "openai", "keep", 1, 1),
        ("openai:gpt-daybreak-red-latest", "openai", "keep", 0.1, 1.25),
        ("bedrock:openai.gpt-6.1-sol", "openai", "keep", 0.05, 1.25),
        ("openai:qwen3-32b", "openai-compatible", "keep", 0.1, 1),
        ("google_genai:gemini-4-argon", "gemini", "keep", 0.05, 1),
    ],
)
def test_the_model_decides_the_prices_and_the_reasoning_policy(name, provider, reasoning, read, write):
    found = provider_named(name)
    assert (found.name, found.reasoning, found.cache.read, found.cache.write) == (provider, reasoning, read, write)


def test_the_model_and_its_options_decide_the_lifetime_and_the_markers():
    names = ["openai:gpt-5.5", "openai:gpt-5.4-mini", "openai:gpt-daybreak-blue-latest", "bedrock:us.amazon.ergo-1.0"]
    assert [Cache.preset(name).ttl for name in names] == [86_400, 600, 1800, 1800]
    with ChatServer() as server:
        assert (
            provider_of_model(server.model(model="gpt-5.2"), {"prompt_cache_retention": "in_memory"}).cache.ttl == 600
        )
    assert provider_named("bedrock:us.amazon.nova-pro-v1:0").needs_markers
    assert not provider_named("bedrock:meta.llama4").needs_markers


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(SettingsError, match="anthropic, bedrock"):
        provider_named("antropic")
    with pytest.raises(SettingsError, match="anthropic-1h"):
        Cache.preset("hourly")
    assert Cache.preset("anthropic-1h").ttl == 3600
    assert Cache.preset("gemini") == provider_named("gemini").cache


@pytest.mark.parametrize("terms", [(0, 1, 1), (2, 1, 1), (0.1, 1, -1), (0.1, "1", 1), (0.1, 1, float("nan"))])
def test_impossible_cache_terms_are_refused(terms):
    with pytest.raises(SettingsError, match="Cache"):
        Cache(*terms)


def test_a_model_is_found_inside_chains_retries_and_fallbacks():
    with AnthropicServer() as server:
        claude = server.model()
    chain = ChatPromptTemplate([("user", "{x}")]) | claude.bind(stop=["x"]).with_retry().with_fallbacks([fake()])
    assert provider_of_model(chain).name == "anthropic"
    assert provider_of_model(claude, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}).cache == Cache(
        0.025, 2, 3600
    )
    assert provider_of_model(fake()) is provider_of_model(object()) is None


def test_a_reply_without_metadata_is_known_by_its_thinking():
    thinking = [{"type": "thinking", "thinking": "Hm.", "signature": "abc"}]
    assert provider_of_reply(AIMessage(thinking)).reasoning == "bound"
    assert provider_of_reply(AIMessage(thinking, response_metadata={"model_provider": "google_genai"})).name == "gemini"
    assert provider_of_reply(AIMessage("Hello.")) is None


def test_the_window_leaves_room_for_output_and_fits_every_fallback():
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
    (conflict,) = conflicts_of(conflicting)
    assert (conflict.option, conflict.fatal) == (option, fatal)
    assert conflicts_of(plain.with_fallbacks([conflicting])) == conflicts_of(plain, {option: value}) == [conflict]
    assert conflicts_of(plain) == []


def test_a_conversation_held_by_the_server_is_found_among_passed_through_options():
    with ChatServer() as server:
        assert conflicts_of(server.model(extra_body={"conversation": "conv_1"}))[0].fatal
