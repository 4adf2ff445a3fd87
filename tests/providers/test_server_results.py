"""Results of the provider's tools leave the prompt like any others, and can be had back."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool

from langgraph_ctxgc import Collection, ContextGC
from tests.support import mock_anthropic_tools as claude
from tests.support.agents import THREAD, say
from tests.support.mock_providers import AnthropicServer, ResponsesServer
from tests.support.mock_server import Raw, with_notes
from tests.support.server_tools import agent_on, prose, read_report, reports, sent
from tests.support.versions import require

PAGE = f"Harbour notice\n\n{prose('east', 150)}\nThe quay closes on 9 March for dredging."


@pytest.fixture(autouse=True)
def _recent_clients():
    require("langchain-anthropic", "1.9")


def address_of(tool_name, body):
    """In the log of work."""
    return next(line[1:].split()[0] for line in body.split("\\n") if line.startswith("@s") and f" {tool_name} " in line)


@pytest.mark.parametrize(("in_state", "output_version"), [(None, "v0"), (None, "v1"), (4, "v0")])
def test_a_fetched_page_stands_in_the_log_and_can_be_recalled(in_state, output_version, tmp_path):
    asks = Raw(claude.server_call("srvtoolu_1", "web_fetch", url="https://example.org/harbour"), read_report(1))
    script = [asks, Raw(claude.server_result("srvtoolu_1", "web_fetch", PAGE), read_report(2)), *reports(8)]
    gc = ContextGC(8_000, store=tmp_path / "gc.db", collection=Collection(keep_in_state=in_state))
    with gc, AnthropicServer(with_notes(script)) as server:
        agent_on(server.model(output_version=output_version), gc).invoke(say("Compare."), THREAD)
        folded = next(body for body in sent(server)[2:] if "web_fetch_tool_result" not in body)
        assert "example.org/harbour" in folded
        assert PAGE in gc.thread(THREAD).recall(address_of("web_fetch", folded))
        assert "9 March" in gc.thread(THREAD).recall(query="dredging")


def test_records_from_a_remote_server_can_be_queried():
    issues = json.dumps([{"number": n, "open": n % 3 == 0} for n in range(90)])
    ran = {"type": "mcp_call", "id": "mcp_1", "name": "list_issues", "server_label": "desk", "arguments": "{}"}
    gc = ContextGC(8_000)
    with ResponsesServer([Raw(ran | {"output": issues})]) as server:
        agent = agent_on(server.model(), gc)
        agent.invoke(say("List them."), THREAD)
        agent.invoke(say("Thanks."), THREAD)
    assert "30" in str(gc.thread(THREAD).query("SELECT count(*) FROM list_issues WHERE open"))


def test_an_answer_whose_results_are_larger_than_the_budget_keeps_its_words():
    found = [claude.server_call("srvtoolu_1", "web_fetch"), claude.server_result("srvtoolu_1", "web_fetch", PAGE * 5)]

    def answer(body):
        return Raw(*found, claude.text("It closes in March.", *claude.citations({"messages": found})))

    with AnthropicServer(with_notes([answer])) as server:
        agent = agent_on(server.model(), ContextGC(6_000))
        agent.invoke(say("When does it close?"), THREAD)
        agent.invoke(say("Why?"), THREAD)
    stub, words = next(m for m in server.requests[-1].body["messages"] if m["role"] == "assistant")["content"]
    assert server.rejections == []
    assert stub["text"].startswith("<ctxgc-masked web_fetch") and words == claude.text("It closes in March.")


def test_what_a_program_was_given_stays_out_of_the_digest():
    @tool
    def salary(person: int) -> str:
        """A salary."""
        return f"Salary {person} is 8{person}417."

    calls = [claude.call(f"pay_{n}", "salary", "srvtoolu_1", person=n) for n in range(3)]
    start = Raw(claude.server_call("srvtoolu_1", "code_execution", code="mean()"), calls[0], container=claude.CONTAINER)
    end = Raw(claude.server_result("srvtoolu_1", "code_execution", "The mean is 80990."), read_report(1))
    with AnthropicServer(with_notes([start, *map(Raw, calls[1:]), end, *reports(9)])) as server:
        agent_on(server.model(reuse_last_container=True), ContextGC(7_000), salary).invoke(say("Average."), THREAD)
    assert server.rejections == []
    assert "The mean is 80990." in sent(server)[-1] and "Salary 1" not in sent(server)[-1]


def test_many_search_results_arrive_as_they_are():
    found = [
        {"type": "search_result", "source": f"kb/{n}", "title": f"Part {n}", "content": [claude.text("Short.")]}
        for n in range(40)
    ]
    call = {"name": "handbook", "args": {}, "id": "c1"}
    history = [
        HumanMessage("Look."),
        AIMessage("", tool_calls=[call]),
        {"role": "tool", "content": found, "tool_call_id": "c1"},
    ]
    assert ContextGC(8_000).inspect(history).objects[-1].fate == "shown"
