"""`usage()`, checked against the same run without a collector."""

import gzip
import sqlite3
from contextlib import closing

import pytest
from langchain.agents import create_agent
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import Collection, ContextGC, GCSaver, Guards, InputError, SettingsError
from tests.releases.record import FOLDER, open_agent
from tests.support.agents import THREAD, WAYS_IN, Scripted, build, call, read_file, reads, say, shell, size
from tests.support.fact_graphs import build_with_facts
from tests.support.facts import WordEmbeddings
from tests.support.helper_model import HelperModel, notes
from tests.support.mock_providers import AnthropicServer, ChatServer, read, reading
from tests.support.tokens import schema_tokens


def ran(script, *, way="middleware", tools=(read_file,), saver=None, budget=6_000, note="Noted.", **settings):
    gc, model = ContextGC(budget, **settings), Scripted(script=script, note=note)
    build(way, gc, model, tools, checkpointer=saver or InMemorySaver()).invoke(say("Read the parts."), THREAD)
    return gc.thread(THREAD), model


def tokens_without_collector(script):
    model = Scripted(script=script)
    create_agent(model, [read_file]).invoke(say("Read the parts."), THREAD)
    return sum(map(size, model.requests))


@pytest.mark.parametrize("way", WAYS_IN)
def test_every_way_in_counts_what_was_sent_and_what_would_have_been(way):
    thread, model = ran(reads(14), way=way)
    usage = thread.usage()
    assert usage.calls == len(model.requests) == 15
    assert usage.tokens_sent == sum(event.tokens_after for event in thread.events("call"))
    assert usage.tokens_uncollected == pytest.approx(tokens_without_collector(reads(14)), rel=0.03)
    assert usage.commits == len(thread.events("commit")) > 0 and usage.tokens_saved > 30_000
    assert (usage.calls_reported, usage.basis["tokens_sent"], usage.unknown) == (0, "estimated", ())


def test_a_retriever_node_does_not_count_a_call_twice():
    gc = ContextGC(6_000, embeddings=WordEmbeddings())
    build_with_facts("nodes", gc, Scripted(script=reads(14))).invoke(say("Read the parts."), THREAD)
    thread = gc.thread(THREAD)
    usage = thread.usage()
    assert (usage.calls, usage.commits) == (15, len(thread.events("commit"))) and usage.commits
    assert usage.tokens_sent == sum(event.tokens_after for event in thread.events("call"))
    assert usage.tokens_uncollected == pytest.approx(tokens_without_collector(reads(14)), rel=0.03)
    assert usage.cache_read_tokens > usage.tokens_sent / 2
    assert "history changed" not in [commit.reason for commit in thread.events("commit")]


def test_a_short_thread_pays_for_our_tools_and_its_saving_is_negative():
    usage = ran(reads(2))[0].usage()
    assert usage.tokens_saved < -100 * usage.calls and usage.bill_saved < 0
    assert "-$0.00" in str(usage)
    bare = ran(reads(2), agent_tools=[])[0].usage()
    assert (bare.tokens_saved, bare.bill_saved, bare.tokens_uncollected) == (0, 0, usage.tokens_uncollected)


def test_a_recall_is_a_cost_of_the_collector():
    plain, recalling = (
        ran([*reads(9), *more, *reads(2, 9)])[0].usage() for more in ([], [call("recall", query="part0")])
    )
    assert (plain.recalls, recalling.recalls, recalling.calls) == (0, 1, plain.calls + 1)
    assert recalling.tokens_uncollected == plain.tokens_uncollected and recalling.tokens_sent > plain.tokens_sent


def test_refusals_are_counted():
    script, guards = [call("shell", command="git tag v1")] * 2, Guards(side_effects=["shell"])
    assert ran(script, tools=[shell({"git tag v1": "Tagged."})], guards=guards)[0].usage().refusals == 1


def test_messages_that_were_moved_out_of_the_state_still_count(tmp_path):
    thread, _ = ran(reads(20), store=tmp_path / "agent.db", collection=Collection(keep_in_state=6))
    assert thread.events("move")
    assert thread.usage().tokens_uncollected == pytest.approx(tokens_without_collector(reads(20)), rel=0.03)


def test_the_providers_figures_are_used_and_the_estimates_match_a_run_without_the_collector(tmp_path):
    with AnthropicServer(reading(16), characters_per_token=2.5) as plain:
        create_agent(plain.model(), [read], middleware=[AnthropicPromptCachingMiddleware()]).invoke(
            say("Review."), THREAD
        )
    with AnthropicServer(reading(16), characters_per_token=2.5) as server, GCSaver(tmp_path / "agent.db") as saver:
        gc = ContextGC(6_000, provider="anthropic", handoff=False)
        build("middleware", gc, server.model(), [read], checkpointer=saver).invoke(say("Review."), THREAD)
        usage = gc.thread(THREAD).usage(price=1e6)
    assert usage.commits and usage.calls_reported == 17 and usage.basis["tokens_sent"] == "reported"
    assert usage.tokens_sent == sum(request.tokens for request in server.requests)
    assert usage.cache_read_tokens == sum(request.cached for request in server.requests) > 0
    assert usage.bill == pytest.approx(server.bill(read=0.1, write=1.25))
    assert usage.tokens_uncollected == pytest.approx(sum(request.tokens for request in plain.requests), rel=0.1)
    assert usage.bill_uncollected == pytest.approx(plain.bill(read=0.1, write=1.25), rel=0.1)


@pytest.mark.parametrize("way", ["middleware", "wrap", "nodes"])
def test_beside_another_checkpointer_the_latest_report_waits_for_the_next_call(way):
    def reporting(request):
        usage = {"input_tokens": size(request) + 300, "output_tokens": 1, "total_tokens": size(request) + 301}
        return AIMessage("Hello.", usage_metadata=usage)

    gc = ContextGC(6_000)
    agent = build(way, gc, Scripted(script=[reporting] * 3), checkpointer=InMemorySaver())
    for _ in range(3):
        agent.invoke(say("Go on."), THREAD)
    usage = gc.thread(THREAD).usage()
    assert (usage.calls, usage.calls_reported, usage.basis["tokens_sent"]) == (3, 2, "partly reported")
    assert usage.cache_read_tokens == 0  # A provider that reports no hits is not credited with any.


def test_a_request_that_the_provider_refused_is_not_billed():
    with ChatServer(reading(10), window=4_000) as server:
        gc = ContextGC(50_000)
        build("middleware", gc, server.model(), [read]).invoke(say("Review."), THREAD)
    assert server.overflows and gc.thread(THREAD).usage().calls == len(server.requests)


def test_a_commit_and_a_note_count_once_though_their_request_was_refused():
    steps, notes_asked, refused = iter(reads(8)), [], []

    def reply(request):
        if request[-1].text.startswith("<ctxgc-handoff"):
            notes_asked.append(request)
            return AIMessage("Noted.", usage_metadata={"input_tokens": 900, "output_tokens": 1, "total_tokens": 901})
        if notes_asked and not refused:
            refused.append(request)
            raise ContextOverflowError("Too long.")
        return next(steps, "Done.")

    thread, _ = ran([reply] * 40, note=None)
    usage = thread.usage()
    assert refused and (usage.calls, usage.handoff_tokens) == (9, 901 * len(notes_asked))
    assert usage.commits == len({event.detail["number"] for event in thread.events("commit")})


def test_a_fork_adds_only_its_own_calls():
    gc, model = ContextGC(6_000), Scripted(script=[*reads(3), "Done.", *reads(1, 7)])
    agent = build("middleware", gc, model, checkpointer=InMemorySaver())
    agent.invoke(say("Read the parts."), THREAD)
    agent.invoke(None, next(s for s in agent.get_state_history(THREAD) if len(s.values["messages"]) == 3).config)
    usage = gc.thread(THREAD).usage()
    assert usage.calls == 6
    assert usage.tokens_uncollected == pytest.approx(
        sum(map(size, model.requests)) + 6 * schema_tokens([read_file]), rel=0.01
    )


def test_helper_tokens_are_in_the_bill(tmp_path):
    helper = HelperModel(
        answers=[notes(usage_metadata={"input_tokens": 500, "output_tokens": 20, "total_tokens": 520})]
    )
    with ContextGC(8_000, model=helper, embeddings=WordEmbeddings(), store=tmp_path / "agent.db") as gc:
        build("middleware", gc, Scripted(script=reads(4))).invoke(say("Read the parts."), THREAD)
    with ContextGC(store=tmp_path / "agent.db") as gc:
        usage = gc.thread(THREAD).usage(price=1e6)
    assert usage.helper_tokens == 520 * len(helper.requests) > 0 and usage.basis["helper_tokens"] == "reported"
    assert usage.bill_saved < -600 * len(helper.requests)


@pytest.mark.parametrize("reporting", [False, True])
def test_handoff_calls_are_billed_apart_and_mostly_as_cache_reads(reporting):
    steps, notes_asked = iter(reads(14)), []

    def reply(request):
        if not request[-1].text.startswith("<ctxgc-handoff"):
            return next(steps, "Done.")
        notes_asked.append(request)
        usage = {"input_tokens": 5_000, "output_tokens": 10, "total_tokens": 5_010}
        return AIMessage(
            "Noted.", usage_metadata={**usage, "input_token_details": {"cache_read": 4_600}} if reporting else None
        )

    thread, _ = ran([reply] * 30, note=None)
    usage, logged = thread.usage(price=1e6), sum(event.tokens_after for event in thread.events("call"))
    assert (usage.calls, usage.tokens_sent) == (15, logged) and notes_asked
    assert usage.basis["handoff_tokens"] == ("reported" if reporting else "estimated")
    expected = 5_010 * len(notes_asked) if reporting else sum(map(size, notes_asked))
    assert usage.handoff_tokens == pytest.approx(expected, rel=0 if reporting else 0.15)
    assert usage.tokens_saved == usage.tokens_uncollected - usage.tokens_sent - usage.handoff_tokens
    for_notes = usage.bill - 0.1 * usage.cache_read_tokens - 1.25 * (usage.tokens_sent - usage.cache_read_tokens)
    assert 0.1 * usage.handoff_tokens < for_notes < 0.25 * usage.handoff_tokens


def test_a_store_adds_up_its_threads():
    gc = ContextGC(6_000)
    assert gc.usage().calls == 0
    for name, steps in (("a", 9), ("b", 2)):
        build("middleware", gc, Scripted(script=reads(steps))).invoke(say("Go."), {"configurable": {"thread_id": name}})
    total, parts = gc.usage(), [gc.thread(name).usage() for name in "ab"]
    assert total.calls == 13 and total.tokens_saved == sum(part.tokens_saved for part in parts)
    assert total.bill == pytest.approx(sum(part.bill for part in parts))


def test_mistakes_are_named():
    thread, _ = ran([])
    with pytest.raises(InputError, match="no such record of thread 'two'"):
        ContextGC().thread("two").usage()
    with pytest.raises(InputError, match="no namespace 'sub'"):
        thread.within("sub").usage()
    with pytest.raises(SettingsError, match="price is -1"):
        thread.usage(price=-1)


@pytest.fixture
def first_release(tmp_path):
    path = tmp_path / "agent.db"
    path.write_bytes(gzip.decompress((FOLDER / "0.1.0.db.gz").read_bytes()))
    return path


def test_a_thread_of_the_first_release_is_rebuilt_and_goes_on(first_release):
    with GCSaver(first_release) as saver:
        gc, agent = open_agent(saver, Scripted())
        with gc:
            thread, messages = gc.thread(THREAD), agent.get_state(THREAD).values["messages"]
            old = thread.usage()
            assert (old.calls, old.commits) == (13, len(thread.events("commit")))
            assert old.tokens_sent == sum(event.tokens_after for event in thread.events("call"))
            histories = sum(size(messages[:end]) for end, message in enumerate(messages) if message.type == "ai")
            assert histories < old.tokens_uncollected < histories + 13 * 600  # the tool schemas come on top
            assert "logged 13 of the calls" in old.unknown[0] and old.unknown[0] in str(old)
            agent.invoke(say("Thanks."), THREAD)
            new = thread.usage()
            assert (new.calls, new.unknown) == (14, old.unknown)
            assert new.tokens_uncollected - old.tokens_uncollected == pytest.approx(size(messages), rel=0.03)


def test_old_calls_whose_messages_are_gone_claim_no_saving(first_release):
    with closing(sqlite3.connect(first_release)) as connection, connection:
        connection.execute("DELETE FROM ctxgc_archive")
    with ContextGC(store=first_release) as gc:
        usage = gc.usage()
    assert (usage.calls, usage.tokens_saved, usage.bill_saved) == (13, 0, 0)
    assert "13 of the calls" in usage.unknown[0] and "unknown" in usage.unknown[0]
