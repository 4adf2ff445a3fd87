"""Commits wait for a cold cache, a clear saving or a full budget."""

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import Cache, Collection, ContextGC, ContextGCWarning
from tests.support.agents import THREAD, Scripted, breaks, build, call, reads, say, size, text

SMALL_READS = [call("read_file", path=f"src/part{n}.py", lines=4) for n in range(110)]


def run(script, pauses=None, budget=16_000, **settings):
    """The model, and the number and reason of each request that was a commit. `pauses` are seconds by request."""
    model = Scripted(script=script)

    def clock():
        return len(model.requests) + sum(s for n, s in (pauses or {}).items() if n <= len(model.requests))

    gc = ContextGC(budget, clock=clock, **{"handoff": False, **settings})
    build("middleware", gc, model, checkpointer=InMemorySaver()).invoke(say("Go."), THREAD)
    reasons = [event.reason for event in gc.thread(THREAD).events("commit")]
    return model, list(zip(breaks(model.requests), reasons, strict=True))


def reporting(script, cached):
    """The same script, from a provider that reports usage."""

    def reply(number, item):
        def answer(request):
            tokens = size(request)
            details = {"cache_read": int(tokens * cached)}
            usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens, "input_token_details": details}
            return AIMessage("", tool_calls=[{"id": f"u{number}", **item}], usage_metadata=usage)

        return answer

    return [reply(number, item) for number, item in enumerate(script)]


CHEAP_READS = Cache(read=0.01, write=1.25, ttl=300)


def test_a_warm_cheap_cache_waits_for_the_full_budget_in_mid_turn():
    model, commits = run(reads(20), cache=CHEAP_READS)
    ((number, reason),) = commits
    assert reason == "budget full" and size(model.requests[number - 1]) > 14_000


def test_a_cold_cache_commits_above_the_threshold_only():
    assert run(reads(14), {5: 600}, cache=CHEAP_READS)[1] == []
    assert run(reads(14), {13: 600}, cache=CHEAP_READS)[1] == [(13, "cache cold")]
    assert run(reads(14), {9: 600}, cache=CHEAP_READS, collection=Collection(threshold=0.5))[1] == [(9, "cache cold")]


def test_slow_growth_commits_once_the_saving_beats_the_rewrite():
    model, commits = run(SMALL_READS)
    number, reason = commits[0]
    assert reason == "saving beats rewrite" and 11_000 < size(model.requests[number - 1]) < 13_000
    assert run(SMALL_READS, cache=Cache(read=0.005, write=1.25, ttl=300))[1] == []


def test_a_hit_after_a_long_pause_corrects_the_lifetime():
    assert run(reporting(reads(14), 0.9), {13: 600}, cache=CHEAP_READS)[1] == [(13, "cache cold")]
    assert run(reporting(reads(14), 0.9), {4: 900, 13: 600}, cache=CHEAP_READS)[1] == []


def test_without_cache_reads_it_warns_once_and_still_commits_in_bulk():
    with pytest.warns(ContextGCWarning, match="no cache reads") as caught:
        _, commits = run(reporting(reads(40), 0))
    assert len([w for w in caught if w.category is ContextGCWarning]) == 1
    assert {reason for _, reason in commits} == {"cache cold"} and len(commits) <= 6


def test_a_commit_that_would_free_little_waits():
    settings = {"cache": Cache.preset("none"), "collection": Collection(min_commit=0.7)}
    assert run(reads(14), **settings)[1] == []
    assert run(reads(14), cache=Cache.preset("none"))[1]


def test_the_application_can_force_one_commit():
    gc, model = ContextGC(16_000), Scripted(script=[*reads(8), "Half.", *reads(3, 8)])
    agent = build("middleware", gc, model, checkpointer=InMemorySaver())
    agent.invoke(say("Go."), THREAD)
    gc.thread(THREAD).commit()
    agent.invoke(say("More."), THREAD)
    assert breaks(model.requests) == [9] and size(model.requests[9]) < size(model.requests[8])


def test_the_agent_can_be_told_once_that_a_fold_is_coming():
    model, commits = run(SMALL_READS, collection=Collection(announce=True))
    number = commits[0][0]
    assert [text(r).count("soon be folded") for r in model.requests[number - 2 : number + 1]] == [0, 1, 0]
    assert "soon be folded" not in text(run(SMALL_READS)[0].requests[number - 1])
