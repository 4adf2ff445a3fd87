"""While the provider has yet to finish a turn, the request ends as it needs."""

import json

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import Cache, Collection, ContextGC, ContextGCWarning
from tests.support import mock_anthropic_tools as claude
from tests.support.agents import THREAD, WAYS_IN, build, say
from tests.support.mock_providers import AnthropicServer
from tests.support.mock_server import NOTE, Raw, asks_for_note, with_notes
from tests.support.server_tools import agent_on, prose, read_report, report, reports, sent
from tests.support.versions import require

DONE = claude.text("Done.")


@pytest.fixture(autouse=True)
def _recent_clients():
    require("langchain-anthropic", "1.9")


def search(n):
    return claude.server_call(f"srvtoolu_{n}", "web_search", query=f"depot {n}")


def hits(n):
    return claude.server_result(f"srvtoolu_{n}", "web_search", f"Depot {n}")


def page(n, sentences):
    return claude.server_call(f"fetch_{n}", "web_fetch"), claude.server_result(
        f"fetch_{n}", "web_fetch", prose(n, sentences)
    )


def paused(*blocks):
    return Raw(*blocks, stop_reason="pause_turn")


def continuing():
    from langchain_anthropic.middleware import AnthropicPauseTurnMiddleware

    return [AnthropicPauseTurnMiddleware()]


@pytest.mark.parametrize("in_state", [None, 4])
def test_a_continuation_extends_the_request_that_was_paused(in_state, tmp_path):
    script = [reply for n in range(14) for reply in (paused(search(n)), Raw(hits(n), read_report(n)))]
    collection = Collection(keep_in_state=in_state)
    gc = ContextGC(7_000, pins=["Use euros."], handoff=True, store=tmp_path / "gc.db", collection=collection)
    with gc, AnthropicServer(with_notes(script)) as server:
        history = agent_on(server.model(), gc, before=continuing()).invoke(say("Compare."), THREAD)["messages"]
        commits = len(gc.thread(THREAD).events("commit"))
    asked = server.calls
    assert server.rejections == []
    assert all(continued.extends(first) for first, continued in zip(asked[::2], asked[1::2], strict=False))
    assert 0 < len(server.requests) - len(asked) <= commits
    assert (len(history) < 40) == bool(in_state)


@pytest.mark.parametrize("way", WAYS_IN)
def test_a_paused_reply_goes_back_last_by_every_way_in(way):
    gc = ContextGC(8_000)
    with AnthropicServer([paused(claude.text("Looking."), search(1)), Raw(hits(1), DONE)]) as server:
        model = server.model() if way in ("middleware", "hook") else server.model().bind_tools([report, *gc.tools])
        agent = build(way, gc, model, [report], checkpointer=InMemorySaver())
        agent.invoke(say("Compare."), THREAD)
        gc.thread(THREAD).pin("money", "Use euros.")
        gc.thread(THREAD).commit()
        agent.invoke({"messages": []}, THREAD)
        agent.invoke(say("Thanks."), THREAD)
    assert server.rejections == []
    assert server.requests[1].extends(server.requests[0])
    assert ["Use euros." in body for body in sent(server)] == [False, False, True]


def test_a_notice_that_has_no_place_comes_at_the_next():
    @tool
    def unlock(door: str) -> str:
        """Unlock a door."""
        return "Error: permission denied"

    tries = [claude.call(f"toolu_{n}", "unlock", door="north") for n in range(2)]
    cites = claude.call("toolu_9", "handbook", page=1)
    with AnthropicServer([Raw(tries[0]), Raw(search(1), tries[1], cites), Raw(hits(1), read_report(5))]) as server:
        agent_on(server.model(), ContextGC(12_000), unlock).invoke(say("Get in."), THREAD)
    assert server.rejections == []
    assert [body.count("failed before") for body in sent(server)] == [0, 0, 0, 1]


def test_the_note_is_asked_of_the_last_request_that_can_take_it():
    chain = [Raw(*[hits(n - 1)] * bool(n), search(n), read_report(n)) for n in range(5)]
    with AnthropicServer(with_notes([*reports(4), *chain, Raw(hits(4), DONE)])) as server:
        agent_on(server.model(), ContextGC(8_000, handoff=True)).invoke(say("Compare."), THREAD)
    note = next(request for request in server.requests if asks_for_note(request.body))
    assert server.rejections == []
    assert note.units[:-1] == server.requests[4].units
    assert NOTE in sent(server)[-1]


def test_a_commit_that_the_budget_forces_leaves_the_paused_reply_alone():
    blocks = [*page(1, 330), search(2)]
    with AnthropicServer(with_notes([*reports(4), paused(*blocks), Raw(hits(2), DONE)])) as server:
        agent_on(server.model(), ContextGC(8_000), before=continuing()).invoke(say("Compare."), THREAD)
    last = server.requests[-1]
    assert server.rejections == []
    assert claude.without_nulls(last.body["messages"][-1]["content"]) == blocks
    assert "<ctxgc-memory" in json.dumps(last.body) and last.tokens < 8_000


def test_an_open_turn_that_is_larger_than_the_budget_is_finished_and_then_folded():
    script = [paused(*page(1, 900), search(2)), Raw(hits(2), read_report(1)), *reports(1)]
    with AnthropicServer(with_notes(script)) as server, pytest.warns(ContextGCWarning, match="must go back whole"):
        agent_on(server.model(), ContextGC(6_000), before=continuing()).invoke(say("Compare."), THREAD)
    assert server.rejections == []
    assert [request.tokens > 6_000 for request in server.calls] == [
        False,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("output_version", ["v0", "v1"])
def test_a_program_gets_its_results_as_they_are_and_they_take_no_room(output_version):
    outputs = [
        json.dumps([{"crate": n} for n in range(9_000)]),
        "",
        "a <ctxgc-note> b",
        *(prose(n, 200) for n in range(9)),
    ]

    @tool
    def rows(page: int) -> str:
        """Rows of the ledger."""
        return outputs[page]

    calls = [claude.call(f"rows_{n}", "rows", "srvtoolu_1", page=n) for n in range(len(outputs))]
    start = Raw(claude.server_call("srvtoolu_1", "code_execution", code="sum()"), calls[0], container=claude.CONTAINER)
    end = Raw(claude.server_result("srvtoolu_1", "code_execution", "12"), read_report(1))
    gc = ContextGC(6_000, pins=["Use euros."])
    with AnthropicServer([start, *map(Raw, calls[1:]), end]) as server:
        model = server.model(reuse_last_container=True, output_version=output_version)
        agent_on(model, gc, rows).invoke(say("Add up."), THREAD)
    got = [part["content"] for part in claude.parts(server.requests[-1].body) if "rows_" in part.get("tool_use_id", "")]
    assert (server.rejections, server.prefix_breaks) == ([], 0)
    assert got == outputs


def test_a_program_may_repeat_a_call():
    calls = [claude.call(f"toolu_{n}", "report", "srvtoolu_1", page=1) for n in range(8)]
    start = Raw(claude.server_call("srvtoolu_1", "code_execution"), calls[0], container=claude.CONTAINER)
    end = Raw(claude.server_result("srvtoolu_1", "code_execution", "Same."), DONE)
    with AnthropicServer([start, *map(Raw, calls[1:]), end]) as server:
        history = agent_on(server.model(reuse_last_container=True), ContextGC(8_000)).invoke(say("Watch."), THREAD)
    assert [message.text for message in history["messages"] if message.type == "tool"] == [prose(1, 70)] * 8


def test_search_results_stay_citable_and_a_note_stands_beside_them():
    script = [Raw(claude.call(f"toolu_{n}", "handbook", page=n)) for n in range(20)]
    with AnthropicServer(with_notes(script)) as server:
        agent_on(server.model(), ContextGC(6_000)).invoke(say("Look it up."), THREAD)
    newest = [json.loads(body)["messages"][-1]["content"] for body in sent(server)[1:]]
    assert server.rejections == []
    assert {part["type"] for content in newest for part in content[0]["content"]} == {"search_result"}
    assert any("<ctxgc-note" in str(content[1:]) for content in newest)


def test_a_commit_that_is_only_cheap_waits_for_the_turn_to_end():
    long_search = paused(claude.text("Looking. " * 600), search(1))
    script = [*(Raw(read_report(n)) for n in range(5)), long_search, Raw(hits(1), DONE), Raw(DONE)]
    with AnthropicServer(script) as server:
        gc = ContextGC(7_500, handoff=False, provider="openai:gpt-5", cache=Cache.preset("none"))
        agent = agent_on(server.model(), gc, before=continuing())
        agent.invoke(say("Compare."), THREAD)
        assert gc.thread(THREAD).events("commit") == []
        agent.invoke(say("Thanks."), THREAD)
    assert [event.reason for event in gc.thread(THREAD).events("commit")] == ["cache cold"]
