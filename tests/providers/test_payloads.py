"""Edits, as they reach each provider through its real client."""

import copy
import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from langgraph_ctxgc.providers.blocks import text_of, with_suffix, with_text
from langgraph_ctxgc.providers.cache_markers import MarkableParts, limit_markers
from langgraph_ctxgc.providers.calls import with_calls
from langgraph_ctxgc.providers.catalog import provider_of_model, provider_of_reply
from langgraph_ctxgc.providers.pairing import valid_step
from langgraph_ctxgc.providers.reasoning import has_reasoning, without_reasoning
from langgraph_ctxgc.providers.refusals import is_overflow, overflow_sizes
from langgraph_ctxgc.providers.usage import TokenCounts, usage_of
from tests.support.mock_providers import (
    SERVERS,
    AnthropicServer,
    BedrockServer,
    ChatServer,
    GeminiServer,
    ResponsesServer,
    converse,
    read,
    reading,
)
from tests.support.versions import require

FORMS = {"native": {}, "v1": {"output_version": "v1"}, "streamed": {"streaming": True}}
CLIENTS = [
    *(
        pytest.param((kind, options), id=f"{kind.__name__}-{form}")
        for kind in SERVERS
        for form, options in FORMS.items()
        if (kind, form) != (BedrockServer, "streamed")
    ),
    pytest.param((ResponsesServer, {"output_version": "v0"}), id="ResponsesServer-v0"),
]


@pytest.fixture(params=CLIENTS)
def talk(request):
    """A server, its client, and a history of two steps with two calls each, which no test may change."""
    kind, options = request.param
    with kind(reading(2, width=2)) as server:
        model = server.model(**options).bind_tools([read])
        history = converse(model, 2)
        before = copy.deepcopy(history)
        yield server, model, history
        assert server.rejections == []
        assert history == before


def require_text_beside_calls(kind):
    if kind is GeminiServer:  # Older clients leave it out of the request.
        require("langchain-google-genai", "4.6")


def sent(server):
    return json.dumps(server.requests[-1].body)


def test_a_reply_names_its_provider_and_its_cost_and_needs_no_repair(talk):
    server, model, history = talk
    assert provider_of_reply(history[5]) == provider_of_model(model) is not None
    usage = usage_of(history[5])
    assert (usage.input_tokens, usage.cache_read) == (server.requests[1].tokens, server.requests[1].cached)
    assert bool(usage.cache_read) != isinstance(server, AnthropicServer)
    assert text_of(history[5]) == "Reading part 1."
    step = valid_step(history[5], history[6:], taken={"call_0_0", "call_0_1"}, salt="s")
    assert list(map(id, step)) == list(map(id, history[5:]))


def test_new_arguments_ids_and_text_replace_every_copy_of_the_old(talk):
    server, model, history = talk
    require_text_beside_calls(type(server))
    first, second = history[5].tool_calls
    reply = with_calls(history[5], [{**first, "args": {"path": "[masked]"}, "id": "renamed"}, second])
    result = history[6].model_copy(update={"tool_call_id": "renamed"})
    result = with_suffix(with_text(result, "[stub]", keep_media=False), "[note]")
    model.invoke([*history[:5], with_text(reply, "[short]", keep_media=False), result, history[7]])
    assert [old for old in ("part_1_0", "call_1_0", "Reading part 1") if old in sent(server)] == []
    assert all(new in sent(server) for new in ("[masked]", "[short]", "[stub]", "[note]", "part_1_1"))


def test_a_history_without_reasoning_can_be_edited_anywhere(talk):
    server, model, history = talk
    assert has_reasoning(history[2]) == (type(server) is not ChatServer)
    bare = [without_reasoning(message) if message.type == "ai" else message for message in history]
    assert not has_reasoning(bare[2])
    model.invoke([SystemMessage("New rules."), *bare[1:], HumanMessage("Go on.")])
    assert [trace for trace in ("Thought", "ignature", "encrypted") if trace in sent(server)] == []


def test_a_step_that_comes_again_with_a_result_missing_is_repaired(talk):
    server, model, history = talk
    if isinstance(server, GeminiServer):  # Older clients make up ids of their own, which `taken` lacks.
        require("langchain-google-genai", "4.6")
    again = valid_step(without_reasoning(history[5]), history[7:], taken={"call_1_0", "call_1_1"}, salt="s")
    model.invoke([*history, *again, HumanMessage("Go on.")])
    assert sent(server).count("No result was recorded") == 1


def test_calls_left_in_the_content_after_clearing_the_list_are_answered(talk):
    _, model, history = talk
    cleared = history[5].model_copy(update={"tool_calls": []})
    model.invoke([*history[:5], *valid_step(cleared, [], taken=(), salt="s"), HumanMessage("Go on.")])


@pytest.mark.parametrize("kind", SERVERS)
def test_a_step_with_everything_wrong_is_accepted_after_repair(kind):
    calls = [{"name": "read", "args": {"path": str(n)}, "id": id_} for n, id_ in enumerate(["a", "a", None, "b"])]
    broken = [{"name": "read", "args": '{"path": ', "id": "c"}, {"name": None, "args": None, "id": None}]
    reply = AIMessage("\n", tool_calls=calls, invalid_tool_calls=broken)
    results = [ToolMessage(text, tool_call_id=id_) for id_, text in [("c", "bad JSON"), ("a", "one"), ("a", "two")]]
    results.append(ToolMessage("", tool_call_id="b", status="error"))
    steps = valid_step(reply, results, taken=(), salt="s") + valid_step(AIMessage([]), [], taken=(), salt="t")
    with kind() as server:
        server.model().bind_tools([read]).invoke([HumanMessage("Go."), *steps, HumanMessage("Go on.")])
        assert all(f'"{text}"' in sent(server) for text in ("bad JSON", "one", "two"))


@pytest.mark.parametrize("target", SERVERS)
@pytest.mark.parametrize("source", [AnthropicServer, BedrockServer, ResponsesServer, GeminiServer])
def test_replies_without_their_reasoning_are_valid_for_any_other_provider(source, target):
    require_text_beside_calls(target)
    if source is ResponsesServer:  # Older clients of Claude pass OpenAI's blocks on, with or without the collector.
        require("langchain-anthropic", "1.9")
    with source(reading(2)) as first, target(reasoning=False) as second:
        history = converse(first.model().bind_tools([read]), 3)
        bare = [without_reasoning(message) if message.type == "ai" else message for message in history]
        second.model().bind_tools([read]).invoke([*bare, HumanMessage("Go on.")])
        assert "Reading part 1." in sent(second)


@pytest.mark.parametrize("kind", SERVERS)
def test_an_overflow_is_recognised(kind):
    with kind(window=100) as server, pytest.raises(Exception) as caught:
        server.model().invoke("word " * 200)
    assert is_overflow(caught.value)
    silent = kind in (BedrockServer, ResponsesServer)
    assert overflow_sizes(caught.value) == ((None, None) if silent else (server.overflows[0], 100))


@pytest.mark.parametrize("kind", [AnthropicServer, BedrockServer])
def test_cache_writes_are_read_from_usage(kind):
    if kind is BedrockServer:
        require("langchain-aws", "1.10")
    with kind() as server:
        reply = server.model().invoke("Hello. " * 400, cache_control={"type": "ephemeral"})
    assert usage_of(reply) == TokenCounts(server.requests[0].tokens, 0, server.requests[0].tokens)


def test_surplus_cache_markers_go_and_the_system_prompt_and_the_newest_keep_theirs():
    marker = {"type": "ephemeral"}
    messages = [
        (HumanMessage if n else SystemMessage)([{"type": "text", "text": f"Part {n}.", "cache_control": marker}])
        for n in range(5)
    ]
    with AnthropicServer() as server:
        marked = read.model_copy(update={"extras": {"cache_control": marker}})
        model = server.model().bind_tools([marked], cache_control=marker)
        with pytest.raises(Exception, match="maximum of 4"):
            model.invoke(messages)
        limited = limit_markers(MarkableParts(messages), model).messages
        model.invoke(limited)
    assert ["cache_control" in message.content[0] for message in limited] == [True, False, False, False, True]
