"""The mocks accept what the real clients send for an untouched history, and refuse what careless editing makes."""

import pytest
from langchain_core.messages import HumanMessage

from tests.support.mock_providers import (
    SERVERS,
    AnthropicServer,
    BedrockServer,
    GeminiServer,
    ResponsesServer,
    converse,
    read,
    reading,
)


def refusal(server, model, messages):
    with pytest.raises(Exception):  # noqa: B017 - each client has its own error; the server's record is the check
        model.invoke(messages)
    return server.rejections.pop()


def stripped(history, *positions):
    return [m.model_copy(update={"content": m.content[1:]}) if at in positions else m for at, m in enumerate(history)]


@pytest.mark.parametrize("kind", SERVERS)
def test_a_trimmer_that_keeps_the_last_messages_is_refused(kind):
    with kind(reading(3, width=2)) as server:
        model = server.model().bind_tools([read])
        history = converse(model, 3)
        assert (server.rejections, server.prefix_breaks) == ([], 0)
        assert refusal(server, model, history[-4:])
        assert refusal(server, model, history[:-1])


@pytest.mark.parametrize("kind", [AnthropicServer, BedrockServer])
def test_masking_a_result_voids_the_thinking_after_it(kind):
    with kind(reading(3)) as server:
        model = server.model().bind_tools([read])
        history = converse(model, 3)
        history[3] = history[3].model_copy(update={"content": "[cleared]"})
        assert "different conversation" in refusal(server, model, history)


def test_thinking_may_lose_either_end_but_not_its_middle_and_may_not_return():
    with AnthropicServer(reading(3)) as server:
        model = server.model().bind_tools([read])
        history = converse(model, 3)
        model.invoke(stripped(history, 6))
        assert "chain" in refusal(server, model, stripped(history, 4))
        answer = model.invoke(stripped(history, 2))
        assert "chain" in refusal(server, model, [*history, answer, HumanMessage("Go on.")])


def test_responses_wants_reasoning_and_its_call_together():
    with ResponsesServer(reading(1)) as server:
        model = server.model().bind_tools([read])
        assert "required reasoning" in refusal(server, model, stripped(converse(model, 1), 2))


def test_gemini_wants_the_signatures_of_the_current_turn():
    with GeminiServer(reading(1)) as server:
        model = server.model().bind_tools([read])
        history = converse(model, 1)
        history[2] = history[2].model_copy(update={"additional_kwargs": {}})
        assert "signature" in refusal(server, model, history)
        model.invoke([*history, HumanMessage("Go on.")])
