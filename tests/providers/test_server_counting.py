"""The budget is kept to what the model reads."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import StructuredTool

from langgraph_ctxgc import Cache, ContextGC
from tests.support import mock_anthropic_tools as claude
from tests.support.agents import THREAD, say
from tests.support.mock_providers import AnthropicServer
from tests.support.mock_server import Raw, with_notes
from tests.support.server_tools import agent_on, prose, read_report, reports
from tests.support.versions import require


@pytest.fixture(autouse=True)
def _recent_clients():
    require("langchain-anthropic", "1.9")


def searching(n, **fields):
    id = f"srvtoolu_{n}"
    return Raw(
        claude.server_call(id, "web_search"), claude.server_result(id, "web_search", "Hit"), read_report(n), **fields
    )


def test_deferred_tools_count_from_when_they_are_found():
    def ship(crates: int) -> str:
        return "Shipped."

    deferred = {"extras": {"defer_loading": True}}
    tools = [
        StructuredTool.from_function(ship, name=f"ship_{n}", description=prose(n, 40), **deferred) for n in range(60)
    ]
    references = [{"type": "tool_reference", "tool_name": f"ship_{n}"} for n in range(4)]
    content = {"type": "tool_search_tool_search_result", "tool_references": references}
    found = {"type": "tool_search_tool_result", "tool_use_id": "srvtoolu_1", "content": content}
    gc = ContextGC(8_000)
    with AnthropicServer([Raw(claude.server_call("srvtoolu_1", "tool_search_tool_regex"), found)]) as server:
        agent = agent_on(server.model(), gc, *tools)
        agent.invoke(say("Ship."), THREAD)
        agent.invoke(say("Go on."), THREAD)
    first, second = (event.tokens_after for event in gc.thread(THREAD).events("call"))
    assert first < 2_000 < second - first < 2_600


def test_usage_that_is_summed_over_rounds_leaves_the_budget_alone():
    def largest(script):
        with AnthropicServer(with_notes(script)) as server:
            agent_on(server.model(), ContextGC(10_000)).invoke(say("Compare."), THREAD)
        return max(request.tokens for request in server.requests)

    assert largest(map(searching, range(14))) > 0.85 * largest(reports(14))


def test_the_first_round_still_shows_a_dearer_tokenizer():
    def reply(body):
        size = server.requests[-1].tokens
        rounds = [{"type": "message", "input_tokens": size + more, "output_tokens": 5} for more in (0, 900)]
        usage = {"input_tokens": 2 * size + 900, "output_tokens": 10, "iterations": rounds}
        return searching(len(server.requests), usage=usage)

    with AnthropicServer(with_notes([reply] * 14), characters_per_token=1.8) as server:
        agent_on(server.model(betas=["rounds"]), ContextGC(12_000, cache=Cache.preset("none"))).invoke(
            say("Compare."), THREAD
        )
    assert 8_000 < max(request.tokens for request in server.requests) <= 12_000


def test_a_fetched_page_counts_as_its_text_and_a_fetched_file_as_its_pages():
    def size(source):
        result = claude.server_result("srvtoolu_1", "web_fetch", "")
        result["content"]["content"]["source"] = source
        reply = AIMessage([claude.server_call("srvtoolu_1", "web_fetch"), result])
        return ContextGC(50_000, provider="anthropic").inspect([HumanMessage("Read."), reply]).objects[1].tokens

    words = prose(1, 300)
    as_words = ContextGC(50_000).inspect([HumanMessage(words)]).objects[0].tokens
    assert as_words < size({"type": "text", "data": words}) < as_words + 50
    assert (
        2_000 < size({"type": "base64", "media_type": "application/pdf", "data": "JVBERi0x" + "QUJD" * 9_000}) < 2_100
    )
