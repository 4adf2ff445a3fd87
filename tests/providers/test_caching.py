"""Claude's cache is opt-in. The middleware opts in, and the mocks cache nothing unasked."""

import copy
import json

import pytest
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt, wrap_model_call
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import HumanMessage, SystemMessage

from langgraph_ctxgc import Cache, ContextGC, ContextGCWarning
from tests.support.agents import THREAD, build, say
from tests.support.mock_anthropic import AnthropicServer, BedrockServer, ChatBedrockServer, InvokeServer
from tests.support.mock_providers import ChatServer, converse, read, reading
from tests.support.mock_server import require
from tests.support.versions import has

RECENT_AWS = pytest.mark.skipif(not has("langchain-aws", "1.10"), reason="older clients take no cache_control")
CLAUDES = [
    AnthropicServer,
    BedrockServer,
    *(pytest.param(k, marks=RECENT_AWS) for k in (InvokeServer, ChatBedrockServer)),
]
RULES = "Review each file with care. " * 100


def run(model, *middleware, task="Review.", system=RULES):
    agent = create_agent(model, [read], system_prompt=system, middleware=middleware)
    return agent.invoke({"messages": [HumanMessage(task)]}, THREAD)["messages"]


def markers(server):
    return {json.dumps(request.body).count('"cache_control"') for request in server.requests}


@pytest.mark.parametrize("kind", CLAUDES)
def test_each_request_reads_the_last_from_the_cache_and_the_bill_falls(kind):
    with kind(reading(12)) as plain, kind(reading(12)) as server:
        run(plain.model())
        history = run(server.model(), ContextGC(8000).middleware())
    assert not any(request.cached for request in plain.requests)
    assert server.rejections == []
    assert server.prefix_breaks
    for earlier, later in zip(server.requests, server.requests[1:], strict=False):
        if later.extends(earlier):
            assert later.cached == earlier.tokens
        elif kind is not ChatBedrockServer:
            assert later.cached > len(RULES) // 4
    assert server.bill(read=0.1, write=1.25) < plain.bill(read=0.1, write=1.25) / 3
    assert "cache_control" not in str([message.content for message in history])


@pytest.mark.parametrize("kind", CLAUDES)
def test_a_request_with_one_more_user_message_reads_all_of_the_last(kind):
    with kind(reading(2), reasoning=False) as server:
        history = converse(server.model().bind_tools([read]), 2)
        agent = create_agent(server.model(), [read], middleware=[ContextGC(8000).middleware()])
        for messages in (history, [*history, HumanMessage("Sum up.")]):
            agent.invoke({"messages": messages})
    assert server.requests[-1].cached == server.requests[-2].tokens


@pytest.mark.parametrize("kind", CLAUDES)
def test_no_marker_is_written_into_the_history(kind):
    task = ["Look.", {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}]
    with kind() as server:
        assert run(server.model(), ContextGC(8000).middleware(), task=copy.deepcopy(task))[0].content == task
    assert markers(server) != {0}


def test_without_a_system_prompt_the_tools_outlive_a_commit():
    with AnthropicServer(reading(8)) as server:
        server.least_cached = 100
        run(server.model(), ContextGC(4000).middleware(), system=None)
    assert server.prefix_breaks
    assert all(request.cached for request in server.requests[1:])


@pytest.mark.parametrize("kind", CLAUDES)
def test_the_preset_decides_the_lifetime_or_turns_markers_off(kind):
    with kind() as hourly, kind() as never:
        run(hourly.model(), ContextGC(8000, cache=Cache.preset("anthropic-1h")).middleware())
        run(never.model(), ContextGC(8000, cache=Cache.preset("none")).middleware())
    assert {json.dumps(hourly.requests[0].body).count('"ttl": "1h"')} == markers(hourly) != {0}
    assert markers(never) == {0}


def test_a_marker_of_the_users_stays_the_only_one():
    system = SystemMessage([{"type": "text", "text": RULES, "cache_control": {"type": "ephemeral"}}])
    with AnthropicServer(reading(2)) as server:
        run(server.model(), ContextGC(8000).middleware(), system=system)
    assert markers(server) == {1}


@pytest.mark.skipif(not has("langchain-anthropic", "1.9"), reason="older middleware marks fewer places")
@pytest.mark.parametrize("system", [RULES, None], ids=["system", "no system"])
@pytest.mark.parametrize("ttl", ["5m", "1h"])
def test_caching_middleware_that_runs_later_replaces_our_markers(ttl, system):
    with AnthropicServer(reading(2)) as server:
        run(server.model(), ContextGC(8000).middleware(), AnthropicPromptCachingMiddleware(ttl=ttl), system=system)
    assert (server.rejections, markers(server)) == ([], {3 if system else 2})


@pytest.mark.skipif(not has("deepagents", "0.7.32"), reason="older deep agents set fewer markers")
def test_a_deep_agent_keeps_all_four_markers_for_itself(tmp_path):
    (tmp_path / "AGENTS.md").write_text("Use tabs.")
    backend = FilesystemBackend(root_dir=tmp_path, virtual_mode=True)
    with AnthropicServer(reading(1)) as server:
        middleware = [ContextGC(32_000).middleware()]
        options = {"memory": ["/AGENTS.md"], "skills": ["/"], "backend": backend, "system_prompt": RULES}
        create_deep_agent(server.model(), [read], middleware=middleware, **options).invoke(say("Review."))
    assert (server.rejections, markers(server)) == ([], {4})


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (AnthropicServer, "kimi-k3"),
        (BedrockServer, "anthropic.claude-3-haiku-20240307-v1:0"),
        (BedrockServer, "meta.llama3-3-70b-instruct-v1:0"),
        (ChatServer, "anthropic/claude-fable-5-2"),
    ],
)
def test_models_and_clients_that_may_not_take_markers_get_none(kind, name):
    with kind() as server:
        run(server.model(model=name), ContextGC(8000).middleware())
    assert markers(server) == {0}


@pytest.mark.parametrize(("spare", "marked"), [(ChatServer, False), (AnthropicServer, True)])
def test_a_fallback_of_another_provider_is_not_given_the_argument(spare, marked):
    with AnthropicServer() as first, spare() as second:
        run(first.model().with_fallbacks([second.model()]), ContextGC(8000).middleware())
    assert (markers(first) != {0}) == marked


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_a_gateway_that_refuses_markers_is_asked_once(asynchronous):
    class Gateway(AnthropicServer):
        def check(self, body):
            require("cache_control" not in str(body), "cache_control: Extra inputs are not permitted")

    with Gateway(reading(2)) as server:
        agent = create_agent(server.model(), [read], middleware=[ContextGC(8000).middleware()])
        await agent.ainvoke(say("Review.")) if asynchronous else agent.invoke(say("Review."))
    assert (len(server.rejections), len(server.requests)) == (1, 3)


def test_chatbedrock_works_whether_or_not_its_release_takes_the_argument():
    with ChatBedrockServer(reading(2)) as server:
        assert run(server.model(), ContextGC(8000).middleware())[-1].text == "Done."
    assert len(server.rejections) <= (not has("langchain-aws", "1.10"))


def test_later_middleware_may_swap_the_model_for_another_providers():
    with AnthropicServer() as first, ChatServer(reading(1)) as second:
        route = wrap_model_call(lambda request, handler: handler(request.override(model=second.model())))
        assert run(first.model(), ContextGC(8000).middleware(), route)[-1].text == "Done."
    assert markers(second) == {0}


def test_markers_stop_where_what_they_write_is_never_read():
    @dynamic_prompt
    def clock(request):
        return f"It is call {len(request.messages)}. {RULES * 8}"

    with AnthropicServer(reading(7), reasoning=False) as server, pytest.warns(ContextGCWarning):
        run(server.model(), ContextGC(32_000).middleware(), clock)
    assert [bool(request.written) for request in server.requests] == [True] * 5 + [False] * 3


def test_a_node_whose_request_is_out_of_sight_gets_the_warning():
    gc = ContextGC(32_000)
    with AnthropicServer(reading(6)) as server, pytest.warns(ContextGCWarning, match="no cache reads"):
        build("attach", gc, server.model().bind_tools(gc.tools), [read], system=RULES * 8).invoke(say("Review."))
    assert markers(server) == {0}


@RECENT_AWS
@pytest.mark.parametrize("kind", CLAUDES)
def test_the_cure_that_the_warning_names_works(kind):
    gc = ContextGC(32_000)
    with kind(reading(3)) as server:
        model = server.model().bind_tools([read, *gc.tools], cache_control={"type": "ephemeral"})
        build("attach", gc, model, [read], system=RULES).invoke(say("Review."))
    assert server.requests[-1].cached == server.requests[-2].tokens
