"""What refers to something in another message stays or goes with it."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.tools import tool

from langgraph_ctxgc import Collection, ContextGC
from tests.support import mock_anthropic_tools as claude
from tests.support.agents import THREAD, Scripted, build, reads, say
from tests.support.mock_providers import AnthropicServer, ResponsesServer
from tests.support.mock_server import Raw, with_notes
from tests.support.server_tools import agent_on, prose, read_report, reports, sent
from tests.support.versions import require


@pytest.fixture(autouse=True)
def _recent_clients():
    require("langchain-anthropic", "1.9")


def fetch(n):
    return claude.server_call(f"srvtoolu_{n}", "web_fetch", url=f"https://example.org/{n}")


def fetched(n, sentences=20):
    return claude.server_result(f"srvtoolu_{n}", "web_fetch", prose(f"F{n}", sentences))


def calling_report(page):
    return AIMessage("", tool_calls=[{"name": "report", "args": {"page": page}, "id": f"call_{page}"}])


@pytest.mark.parametrize("budget", [6_000, 8_000, 11_000])
def test_a_call_and_the_result_in_the_next_reply_are_folded_together(budget):
    pairs = [(Raw(fetch(n), read_report(n)), Raw(fetched(n), read_report(50 + n))) for n in range(9)]
    with AnthropicServer(with_notes(reply for pair in pairs for reply in pair)) as server:
        agent_on(server.model(), ContextGC(budget)).invoke(say("Compare."), THREAD)
    assert server.rejections == []
    assert '"srvtoolu_0"' not in sent(server)[-1]
    assert not any("<ctxgc-masked web_fetch" in body for body in sent(server))


@pytest.mark.parametrize("in_state", [None, 4])
def test_a_chain_of_links_that_never_ends_is_cut_at_its_old_end(in_state, tmp_path):
    script = [Raw(*[fetched(n - 1, 60)] * bool(n), fetch(n), read_report(n)) for n in range(25)]
    gc = ContextGC(8_000, store=tmp_path / "gc.db", collection=Collection(keep_in_state=in_state))
    with gc, AnthropicServer(with_notes([*script, Raw(fetched(24), claude.text("Done."))])) as server:
        agent_on(server.model(), gc).invoke(say("Compare."), THREAD)
    assert server.rejections == []
    assert max(request.tokens for request in server.requests) < 8_000
    assert all(json.dumps(prose(f"F{n}", 60)) in body for n, body in enumerate(sent(server)[2:]))


def test_a_call_that_the_user_breaks_in_on_is_taken_out():
    with AnthropicServer([Raw(claude.text("Looking."), fetch(1), read_report(1))]) as server:
        agent = agent_on(server.model(), ContextGC(8_000))
        agent.invoke(say("Compare."), THREAD, interrupt_after="tools")
        agent.invoke(say("No, stop."), THREAD)
    assert server.rejections == []
    assert "Looking." in sent(server)[-1] and "srvtoolu_1" not in sent(server)[-1]


def test_a_call_that_waits_when_another_provider_takes_over_is_taken_out():
    with AnthropicServer([Raw(fetch(1), read_report(1))]) as server:
        agent = agent_on(server.model(), ContextGC(8_000))
        agent.invoke(say("Compare."), THREAD, interrupt_after="tools")
        spare = calling_report(2).model_copy(update={"response_metadata": {"model_provider": "openai"}})
        agent.update_state(THREAD, {"messages": [spare]}, as_node="model")
        agent.invoke(None, THREAD)
    assert server.rejections == []
    assert "call_2" in sent(server)[-1] and "srvtoolu_1" not in sent(server)[-1]


@pytest.mark.parametrize("output_version", ["v0", "v1"])
def test_a_citation_stays_while_its_number_means_its_document(output_version):
    def citing_all(body):
        return Raw(claude.text("Both agree.", *claude.citations(body)))

    gc = ContextGC(12_000)
    with AnthropicServer(
        with_notes([Raw(fetch(1), fetched(1, 250), read_report(1)), *reports(2), citing_all])
    ) as server:
        agent = agent_on(server.model(output_version=output_version), gc)
        agent.invoke({"messages": [HumanMessage([claude.document("Lease", "Rent is due."), "Check it."])]}, THREAD)
        agent.invoke(say("Sure?"), THREAD)
        gc.thread(THREAD).commit()
        agent.invoke(say("Really?"), THREAD)
    assert server.rejections == []
    before, after = (
        [c["document_title"] for c in claude.parts(json.loads(b)) if "cited_text" in c] for b in sent(server)[-2:]
    )
    assert (before, after) == (["Lease", "srvtoolu_1"], ["Lease"])
    assert "Both agree." in sent(server)[-1]


def test_an_unknown_block_is_sent_unchanged_and_with_what_it_names():
    def reply(n):
        block = (
            {"type": "sketch", "id": f"sk_{n}", "signature": "c2ln"}
            if n % 2
            else {"type": "tint", "of": [f"sk_{n - 1}"]}
        )
        return AIMessage([block], tool_calls=[{**reads(1, n)[0], "id": f"c{n}"}])

    model = Scripted(script=[reply(n) for n in range(1, 23)])
    gc = ContextGC(7_000, handoff=False, provider="anthropic")
    build("middleware", gc, model).invoke(say("Draw."))
    for request in model.requests:
        blocks = [block for message in request if message.type == "ai" for block in message.content]
        first = int(blocks[0]["id"][3:]) if blocks else 1
        assert blocks == [reply(n).content[0] for n in range(first, first + len(blocks))]
    assert first > 1


def approval_turn(server, gc):
    remote = {"name": "close_ticket", "server_label": "desk", "arguments": "{}"}
    ran = {"type": "mcp_call", "id": "mcp_1", "approval_request_id": "mcpr_1", "output": "Closed.", **remote}
    own = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "report", "arguments": '{"page": 1}'}
    asks = Raw({"type": "mcp_approval_request", "id": "mcpr_1", **remote})
    server.script = with_notes([AIMessage("Hello."), asks, Raw(ran, own), *map(calling_report, range(2, 14))])
    agent = agent_on(server.model(), gc)
    agent.invoke(say("Hello."), THREAD)
    agent.invoke(say("Close ticket 12."), THREAD)
    gc.thread(THREAD).pin("tone", "Be brief.")
    approval = {"type": "mcp_approval_response", "approval_request_id": "mcpr_1", "approve": True}
    agent.invoke({"messages": [HumanMessage([approval])]}, THREAD)


def test_an_approval_goes_with_its_request_and_is_not_taken_for_the_users_words():
    with ResponsesServer() as server:
        approval_turn(server, ContextGC(7_000))
    assert server.rejections == []
    assert [item["type"] for item in server.requests[2].body["input"][-2:]] == [
        "mcp_approval_request",
        "mcp_approval_response",
    ]
    last = server.requests[-1].body["input"]
    assert not any(item["type"].startswith("mcp") for item in last)
    assert {"type": "message", "role": "user", "content": "Close ticket 12."} in last
    assert "Be brief." in sent(server)[3]


def test_addresses_are_those_that_stored_threads_hold():
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "escalate"}}
    ran = {"type": "mcp_call", "id": "mcp_1", "approval_request_id": "mcpr_1", "output": "Closed."}
    history = [
        HumanMessage("Close the ticket."),
        SystemMessage([claude.text("A tool is gone."), removal]),
        AIMessage([{"type": "mcp_approval_request", "id": "mcpr_1", "name": "close", "arguments": "{}"}]),
        HumanMessage([{"type": "mcp_approval_response", "approval_request_id": "mcpr_1", "approve": True}]),
        AIMessage([ran, claude.text("Done.")]),
    ]
    in_release_0_2 = ["u516179", "u020924", "s730962", "u116401", "s647295"]
    assert [entry.address for entry in ContextGC(8_000).inspect(history).objects] == in_release_0_2


def test_the_sandbox_outlives_the_reply_that_named_it():
    ran = [
        claude.server_call("srvtoolu_1", "code_execution"),
        claude.server_result("srvtoolu_1", "code_execution", "ok"),
    ]
    script = [Raw(*ran, read_report(1), container=claude.CONTAINER), *reports(10), Raw(claude.text(prose(0, 900)))]
    with AnthropicServer(with_notes(script)) as server:
        agent = agent_on(server.model(reuse_last_container=True), ContextGC(6_000))
        agent.invoke(say("Compute."), THREAD)
        agent.invoke(say(prose("of the user", 330)), THREAD)
    assert server.rejections == []
    assert {request.body.get("container") for request in server.requests[1:]} == {claude.CONTAINER["id"]}
    assert '"srvtoolu_1"' not in sent(server)[-1]


def test_a_compaction_keeps_its_signature_when_the_thinking_goes():
    block = {"type": "compaction", "content": "So far, depots.", "encrypted_content": "e30=", "signature": "c2ln"}
    gc = ContextGC(12_000)
    with AnthropicServer(with_notes([*reports(7), Raw(block, claude.text("Done."))])) as server:
        agent = agent_on(server.model(betas=["compact"]), gc)
        agent.invoke(say("Compare."), THREAD)
        gc.thread(THREAD).commit()
        agent.invoke(say("Sure?"), THREAD)
    assert server.rejections == []
    assert '"c2ln"' in sent(server)[-1] and '"thinking"' not in sent(server)[-1]


def test_changes_of_tools_hold_after_a_fold_and_do_not_pile_up():
    definition = {"name": "escalate", "description": "Call a manager.", "input_schema": {"type": "object"}}
    changes = [{"type": "tool_addition", "tool": {"type": "tool_definition", "definition": definition}}]
    by_name = {"type": "tool_reference", "name": "handbook"}
    changes += [{"type": kind, "tool": by_name} for kind in ["tool_removal", "tool_addition"] * 4 + ["tool_removal"]]
    script = [reply for turn in range(11) for reply in (*reports(2, turn * 2), Raw(claude.text("Done.")))]
    with AnthropicServer(with_notes(script)) as server:
        agent = agent_on(server.model(), ContextGC(6_000))
        for turn, change in enumerate(changes):
            agent.invoke({"messages": [HumanMessage(f"Question {turn}."), SystemMessage([change])]}, THREAD)
            offered = claude.callable_tools(server.requests[-1].body)
            assert "escalate" in offered and ("handbook" in offered) == (turn % 2 == 0)
    assert server.rejections == []
    assert sent(server)[-1].count('"tool_reference"') < 5


def test_a_deep_agent_can_call_a_skills_tool_after_the_skill_is_folded(tmp_path):
    require("deepagents", "0.7.32")
    from deepagents.backends import FilesystemBackend
    from deepagents.middleware import FilesystemMiddleware, SkillsMiddleware

    @tool
    def book_truck(depot: str) -> str:
        """Book a truck."""
        return "Booked."

    (tmp_path / "skills/freight").mkdir(parents=True)
    about = "name: freight\ndescription: Moving crates.\nmetadata:\n  include_tools: book_truck"
    (tmp_path / "skills/freight/SKILL.md").write_text(f"---\n{about}\n---\nBook early.\n")
    backend = FilesystemBackend(root_dir=tmp_path, virtual_mode=True)
    stock = [
        FilesystemMiddleware(backend=backend),
        SkillsMiddleware(backend=backend, sources=["/skills/"], tools=[book_truck]),
    ]
    opens = Raw(claude.call("toolu_0", "read_file", file_path="/skills/freight/SKILL.md"))
    with AnthropicServer(
        with_notes([opens, *reports(14), Raw(claude.call("toolu_1", "book_truck", depot="A"))])
    ) as server:
        history = agent_on(server.model(), ContextGC(11_000), before=stock).invoke(say("Ship."), THREAD)["messages"]
    assert server.rejections == []
    assert all("book_truck" in claude.callable_tools(request.body) for request in server.requests[1:])
    assert "toolu_100" not in sent(server)[-1] and history[-2].text == "Booked."
