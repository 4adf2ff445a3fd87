"""Models behind aliases and other makers' APIs, templates that want roles to alternate, and Ollama's window."""

import json

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import ContextGC, ContextGCWarning
from tests.support.agents import THREAD, WAYS_IN, build, say
from tests.support.mock_anthropic import ChatBedrockServer, InvokeServer
from tests.support.mock_ollama import OllamaServer
from tests.support.mock_openai import MistralServer
from tests.support.mock_providers import AnthropicServer, BedrockServer, ResponsesServer, read, reading
from tests.support.mock_server import require, with_notes
from tests.support.versions import has

PINS = ["Never push to main."]


def agent_for(way, gc, model):
    bound = model if way in ("middleware", "hook") else model.bind_tools([read, *gc.tools])
    return build(way, gc, bound, [read], checkpointer=InMemorySaver())


def naming(kind, name):
    """A server whose replies name this model, whichever was asked for."""

    class Alias(kind):
        def answer(self, *args):
            return super().answer(*args) | {"model": name}

    return Alias


@pytest.mark.parametrize(
    ("kind", "asked", "provider"),
    [
        (InvokeServer, "us.anthropic.claude-sonnet-4-5-20250929-v1:0", None),
        (ChatBedrockServer, "us.anthropic.claude-fable-5-2", None),
        (BedrockServer, "us.anthropic.claude-fable-5-2", "anthropic"),
        (naming(ResponsesServer, "gpt-5.6"), "prod-agent", None),
        (naming(ResponsesServer, "prod-agent"), "gpt-5.6", None),
        (naming(AnthropicServer, "claude-fable-5-2"), "prod-agent", None),
        (naming(AnthropicServer, "deepseek-v4-pro"), "claude-sonnet-4-5", None),
    ],
)
def test_a_model_gets_its_own_reasoning_back_under_any_name(kind, asked, provider):
    if kind is InvokeServer and not has("langchain-aws", "1.10"):
        pytest.skip("needs ChatAnthropicBedrock")
    with kind(reading(3)) as server:
        agent_for("middleware", ContextGC(50_000, provider=provider), server.model(model=asked)).invoke(
            say("Go."), THREAD
        )
    bodies = [json.dumps(request.body) for request in server.requests]
    assert [body.count('"type": "thinking"') + body.count('"type": "reasoning"') for body in bodies] == [0, 1, 2, 3]


def test_claude_under_an_alias_still_loses_its_thinking_at_a_commit():
    with naming(AnthropicServer, "claude-fable-5-2")(reading(8)) as server:
        agent_for("middleware", ContextGC(4000), server.model(model="prod-agent")).invoke(say("Review."), THREAD)
    assert server.prefix_breaks
    assert server.rejections == []


@pytest.mark.parametrize("way", ["middleware", "attach"])
@pytest.mark.parametrize("name", ["kimi-for-coding", "MiniMax-M2", "glm-5.4", "never-heard-of"])
def test_another_maker_behind_anthropics_api_keeps_its_thinking_through_commits(name, way):
    class Kimi(AnthropicServer):
        def check(self, body):
            replies = [m["content"] for m in body["messages"] if m["role"] == "assistant"]
            require(all(content[0]["type"] == "thinking" for content in replies), "reasoning_content is missing")

        def _check_thinking(self, body):
            return "", []

    with Kimi(reading(8)) as server:
        agent_for(way, ContextGC(4000), server.model(model=name)).invoke(say("Review."), THREAD)
    assert server.prefix_breaks
    assert server.rejections == []


@pytest.mark.parametrize(
    ("way", "name", "provider", "refusals"),
    [
        *((way, "local", "mistral", 0) for way in WAYS_IN),
        ("middleware", "devstral-small-2", None, 0),
        ("middleware", "local", None, 1),
        ("attach", "devstral-small-2", None, 1),
    ],
)
def test_roles_alternate_around_pins_and_digests_and_the_history_gains_nothing(way, name, provider, refusals):
    gc = ContextGC(5000, pins=PINS, provider=provider)
    with MistralServer(with_notes([*reading(8), AIMessage("Done."), *reading(6, start=8)])) as server:
        agent = agent_for(way, gc, server.model(model=name))
        agent.invoke(say("Review."), THREAD)
        messages = agent.invoke(say("Now the rest."), THREAD)["messages"]
    assert (len(server.rejections), len(server.calls), len(messages)) == (refusals, 16, 32)
    assert 0 < server.prefix_breaks < 6
    assert all(PINS[0] in json.dumps(request.body) for request in server.requests)


@pytest.mark.filterwarnings("ignore:The provider reports no cache reads")
class TestOllama:
    def pinned(self, budget, way="middleware", **options):
        """Whether the model could read the pin in every call."""
        with OllamaServer(with_notes(reading(16))) as server:
            agent_for(way, ContextGC(budget, pins=PINS), server.model(**options)).invoke(say("Review."), THREAD)
        return all(PINS[0] in json.dumps(request.body) for request in server.requests)

    def test_a_budget_above_the_window_is_lowered_to_it_with_a_warning(self):
        with pytest.warns(ContextGCWarning, match="num_ctx=6000 holds 5250 tokens"):
            assert self.pinned(32_000, num_ctx=6000)

    @pytest.mark.parametrize("budget", [None, 5000])
    def test_a_budget_within_the_window_or_taken_from_it_needs_no_warning(self, budget):
        assert self.pinned(budget, num_ctx=6000)

    def test_a_window_that_is_left_to_the_server_is_warned_of(self):
        with pytest.warns(ContextGCWarning, match=r"ChatOllama\(num_ctx=40000\)"):
            assert not self.pinned(32_000)

    def test_a_node_learns_of_the_loss_from_the_reported_count(self):
        assert self.pinned(5000, "attach", num_ctx=8000)
        with pytest.warns(ContextGCWarning, match="Ollama reports"):
            assert not self.pinned(32_000, "attach")
