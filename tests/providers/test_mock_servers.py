"""The mocks accept what the real clients send for an untouched history, and refuse what careless editing makes."""

import pytest
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage

from tests.support import mock_anthropic_tools as claude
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
from tests.support.mock_server import Raw
from tests.support.versions import require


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


def test_claude_wants_a_turn_with_its_own_tools_whole():
    require("langchain-anthropic", "1.9")
    program = claude.server_call("srvtoolu_1", "code_execution")
    start = Raw(program, claude.call("toolu_1", "rows", "srvtoolu_1"), container=claude.CONTAINER)
    task, go_on = HumanMessage([claude.document("Memo", "Add up.")]), HumanMessage("Go on.")

    def end(body):
        return Raw(
            claude.server_result("srvtoolu_1", "code_execution", "3"), claude.text("3.", *claude.citations(body))
        )

    with AnthropicServer([start, end], reasoning=False) as server:
        model = server.model(reuse_last_container=True)
        history = [task, model.invoke([task]), ToolMessage("1, 2", tool_call_id="toolu_1")]
        assert "without a corresponding result" in refusal(server, model, [*history, go_on])
        assert "container" in refusal(server, server.model(), history)
        history.append(model.invoke(history))
        assert "prefill" in refusal(server, model, history)
        assert "unexpected `tool_use_id`" in refusal(server, model, [task, history[-1], go_on])
        assert "citation" in refusal(server, model, [go_on, *history[1:], go_on])
        removal = SystemMessage([{"type": "tool_removal", "tool": {"type": "tool_reference", "name": "rows"}}])
        assert "not offered" in refusal(server, model, [task, removal])


def test_responses_wants_an_approval_and_its_request_together():
    asks = {"type": "mcp_approval_request", "id": "mcpr_1", "name": "close", "server_label": "desk", "arguments": "{}"}
    task = HumanMessage("Close it.")
    approval = HumanMessage([{"type": "mcp_approval_response", "approval_request_id": "mcpr_1", "approve": True}])
    with ResponsesServer([Raw(asks)]) as server:
        model = server.model()
        request = model.invoke([task])
        assert "answers nothing" in refusal(server, model, [task, approval])
        assert "no approval" in refusal(server, model, [task, request, task])
        assert "has not run" in refusal(server, model, [task, request, approval, task])
