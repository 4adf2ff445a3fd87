"""A saving that holds up: within the model's window, after what the agent fetched back, and for a period."""

import gzip
import re
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from langgraph_ctxgc import ContextGC, GCSaver, InputError
from tests.releases.record import FOLDER
from tests.support.agents import THREAD, Scripted, State, build, call, read_file, reads, say, size

DAY, NOW = 86_400, datetime(2026, 3, 20, 12, tzinfo=UTC).timestamp()


def ran(script, *, profile=None, **settings):
    gc, model = ContextGC(6_000, handoff=False, **settings), Scripted(script=script, profile=profile)
    state = build("middleware", gc, model, checkpointer=InMemorySaver()).invoke(say("Read the parts."), THREAD)
    return gc.thread(THREAD), state["messages"]


def test_the_run_without_the_collector_ends_at_the_models_window():
    thread, history = ran(reads(20), profile={"max_input_tokens": 12_000, "max_output_tokens": 2_000})
    sizes = [size(history[:end]) for end, message in enumerate(history) if message.type == "ai"]
    usage, endless = thread.usage(), thread.usage(window=10**9)
    assert usage.calls_beyond_window == sum(tokens > 10_000 for tokens in sizes) > 5
    assert usage.tokens_uncollected == pytest.approx(sum(min(tokens, 10_000) for tokens in sizes), rel=0.02)
    assert endless.calls_beyond_window == 0 and usage.bill_uncollected < endless.bill_uncollected
    assert "window of 10,000 tokens" in str(usage) and "assumed" not in str(usage)


def test_a_window_that_is_unknown_is_assumed_and_said_to_be():
    usage = ran([call("read_file", path=f"log{n}.py", lines=2_000) for n in range(5)])[0].usage()
    assert usage.calls_beyond_window and usage.tokens_uncollected <= usage.calls * 128_000
    assert "That window is assumed" in str(usage)


def test_reading_again_what_was_removed_is_our_cost_and_names_the_setting():
    first, circling = ran(reads(8))[0].usage(), ran(reads(8) * 3)[0].usage()
    assert (first.repeats, first.bill_fetching, first.remarks) == (0, 0, ())
    assert circling.repeats == 16 and circling.tokens_uncollected == first.tokens_uncollected
    assert circling.bill_saved < 0 < circling.bill_fetching < circling.bill
    assert "fetched back 16 times in 25 calls" in str(circling)
    assert "ContextGC(budget=...) above 6,000" in str(circling) and "keep=['read_file']" in str(circling)


def test_a_call_whose_result_is_in_sight_or_has_changed_is_not_fetching_back():
    assert ran([*reads(10), *reads(1, 9)])[0].usage().repeats == 0
    assert ran([*reads(10), call("read_file", path="src/part0.py", lines=41)])[0].usage().repeats == 0


def test_a_rare_recall_is_shown_with_what_it_wrote_and_needs_no_advice():
    def with_recall(words):
        asking = AIMessage("word " * words, tool_calls=[{"id": "r", **call("recall", query="part0")}])
        return ran([*reads(60), asking])[0].usage(price=1e6)

    terse, wordy = with_recall(0), with_recall(100)
    assert "fetched back 1 times" in str(terse) and "Raise" not in str(terse)
    assert wordy.bill_fetching - terse.bill_fetching == pytest.approx(100 * (5 + 1.25), rel=0.05)


def test_a_query_is_a_cost_of_the_collector():
    plain, querying = (ran([*reads(3), *more])[0].usage() for more in ([], [call("query_results", sql="SELECT 1")]))
    assert (querying.queries, querying.calls) == (1, plain.calls + 1)
    assert querying.tokens_uncollected == plain.tokens_uncollected
    assert querying.bill_fetching == pytest.approx(plain.bill_saved - querying.bill_saved)
    assert "Trim(table_tokens=...)" in str(querying)


def test_our_schemas_are_charged_to_a_node_that_declares_no_tools():
    gc, model = ContextGC(6_000), Scripted(script=reads(2))
    builder = StateGraph(State).add_node("tools", ToolNode([read_file, *gc.tools]))
    builder.add_node("agent", gc.wrap(lambda state: {"messages": [model.invoke(state["messages"])]}))
    builder.add_edge(START, "agent").add_conditional_edges("agent", tools_condition).add_edge("tools", "agent")
    builder.compile().invoke(say("Read."), THREAD)
    assert gc.usage().tokens_saved < -300


def reporting(request):
    tokens = size(request) + 700
    return AIMessage("Hello.", usage_metadata={"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1})


def month_of_turns(saver):
    """Thread "long" has a turn 20, 10, 5 and 1 days ago, and "old" one 20 days ago."""
    now = [0.0]
    gc = ContextGC(6_000, store=saver, clock=lambda: now[0])
    agent = build("middleware", gc, Scripted(script=[reporting] * 5), checkpointer=saver)
    for thread, days in [("old", 20), ("long", 20), ("long", 10), ("long", 5), ("long", 1)]:
        now[0] = NOW - days * DAY
        agent.invoke(say("Go on."), {"configurable": {"thread_id": thread}})
    now[0] = NOW
    return gc


@pytest.fixture(scope="module")
def month():
    with GCSaver(":memory:") as saver:
        yield month_of_turns(saver)


@pytest.mark.parametrize(
    ("since", "until", "calls"),
    [
        ("7d", None, 2),
        ("2 weeks ago", "1w", 1),
        ("last week", "now", 2),
        ("36H", None, 1),
        ("yesterday", "yesterday", 1),
        ("today", None, 0),
        ("2026-03-10", "2026-03-15", 2),
        ("March 10, 2026", "2026-03-15 11:59", 1),
        (None, date(2026, 2, 28), 2),
        (datetime(2026, 3, 15, 12, tzinfo=UTC), None, 2),
        (timedelta(days=11), NOW - DAY, 2),
    ],
)
def test_a_period_in_the_words_that_people_type(month, since, until, calls):
    assert month.usage(since=since, until=until).calls == calls


def test_periods_add_up_with_the_reports_that_later_calls_carry(location):
    with GCSaver(location) as saver:
        gc = month_of_turns(saver)
        before, after, whole = gc.usage(until="7d"), gc.usage(since="7d"), gc.usage()
        assert (before.calls_reported, after.calls_reported) == (3, 2)
        assert before.tokens_sent + after.tokens_sent == whole.tokens_sent
        assert before.bill_saved + after.bill_saved == pytest.approx(whole.bill_saved)
        assert gc.thread("long").usage(since="7d") == after and "since 2026-03-13 12:00:00Z" in str(after)
        saver.copy_thread("long", "copy")
        assert gc.usage(since="7d").calls == 4


def test_the_threads_that_saved_most_and_least_in_a_period_are_named():
    now = [NOW - 20 * DAY]
    gc = ContextGC(6_000, clock=lambda: now[0])
    for thread, count in [("old", 50), ("middling", 20), ("long", 40), ("short", 0)]:
        agent = build("middleware", gc, Scripted(script=reads(count)))
        agent.invoke(say("Read."), {"configurable": {"thread_id": thread}})
        now[0] = NOW - DAY
    usage = gc.usage(since="7d")
    alone = {id: gc.thread(id).usage().bill_saved for id in ("long", "middling", "short")}
    assert usage.saved_by_thread == pytest.approx(alone)
    assert sum(usage.saved_by_thread.values()) == pytest.approx(usage.bill_saved)
    assert re.search(r"Of 3 threads, these saved most: 'long' \$\S+\nThese saved least: '\w+' -\$", str(usage))
    assert "the input bill was" in usage.headline and "less tokens_sent, helper_tokens and handoff_tokens" in str(usage)
    assert usage.tokens_uncollected - usage.tokens_sent - usage.tokens_saved == usage.handoff_tokens > 0


def test_only_the_period_is_read(tmp_path):
    with GCSaver(tmp_path / "agent.db") as saver:
        gc = month_of_turns(saver)
        with closing(sqlite3.connect(tmp_path / "agent.db")) as connection, connection:
            connection.execute("UPDATE ctxgc_events SET body = x'00' WHERE time < ?", (NOW - 7 * DAY,))
        assert gc.usage(since="7d").calls == 2


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_period_of_an_earlier_release(release, tmp_path):
    (path := tmp_path / "agent.db").write_bytes(gzip.decompress((FOLDER / f"{release}.db.gz").read_bytes()))
    with ContextGC(store=path) as gc:
        thread, whole = gc.thread(THREAD), gc.usage(since="2000-01-01")
        middle = thread.events("call")[6].time
        before, after = gc.usage(until=middle), gc.usage(since=middle)
        assert whole.calls == before.calls + after.calls and after.calls >= 7
        assert before.tokens_uncollected + after.tokens_uncollected == pytest.approx(whole.tokens_uncollected)
        assert thread.verify() == []


@pytest.mark.parametrize("when", ["7", 7, "soon", "03/04/2026", "", True, ["7d"]])
def test_what_is_no_time_is_refused_with_examples(month, when):
    with pytest.raises(InputError, match=re.escape(f"since={when!r} is no time. Write how long ago")):
        month.usage(since=when)


def test_a_period_that_ends_before_it_begins_is_refused(month):
    with pytest.raises(InputError, match="is not before"):
        month.usage(since="7d", until="14d")
