"""Commits wait for a cold cache, a clear saving or a full budget."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import Cache, Collection, ContextGC, ContextGCWarning
from tests.support.agents import THREAD, Scripted, breaks, build, call, reads, say, size, text, wire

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


def test_a_pin_that_does_not_fit_forces_a_commit():
    model, gc = Scripted(script=reads(3)), ContextGC(6_000, handoff=False, collection=Collection(threshold=1.0))
    agent, thread = build("middleware", gc, model, checkpointer=InMemorySaver()), gc.thread(THREAD)
    agent.invoke(say("Go."), THREAD)
    model.script = [*model.script, "", " yes" * (5_850 - thread.events("call")[-1].tokens_after)]
    agent.invoke(say("More."), THREAD)
    thread.pin("long", rule := "Keep the ledger in euros. " * 30 + "Always.")
    agent.invoke(say("Thanks."), THREAD)
    assert rule in text(model.requests[-1]) and breaks(model.requests) == [len(model.requests) - 1]


def test_a_rollback_stands_though_a_commit_would_be_free():
    model, gc = Scripted(), ContextGC(16_000, handoff=False, cache=Cache.preset("none"))
    agent, thread = build("middleware", gc, model, checkpointer=InMemorySaver()), gc.thread(THREAD)
    for number in range(20):
        if not thread.events("commit"):
            model.script, model.played = reads(1, number), 0
            agent.invoke(say("Go on."), THREAD)
    assert thread.rollback().reason == "cache cold"
    for _ in range(2):
        agent.invoke(say("Thanks."), THREAD)
    assert len(thread.events("commit")) == 1


def test_misses_after_the_application_edits_the_history_do_not_count_against_the_cache(recwarn):
    def uncached(request):
        tokens = size(request)
        usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens}
        return AIMessage("Yes.", usage_metadata={**usage, "input_token_details": {"cache_read": 0}})

    gc = ContextGC(32_000, provider="anthropic")
    agent = build("middleware", gc, Scripted(script=[uncached] * 12), checkpointer=InMemorySaver())
    for version in range(12):
        draft = HumanMessage(f"Draft {version}:" + " word" * 6_000, id="draft")
        agent.invoke({"messages": [draft, HumanMessage("Better?")]}, THREAD)
    assert not [warning for warning in recwarn if "no cache reads" in str(warning.message)]


def test_a_rollback_drops_reasoning_that_was_signed_over_the_digest():
    def thinking(_):
        return AIMessage([{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "text", "text": "Yes."}])

    model, gc = Scripted(script=[*reads(4), "", thinking]), ContextGC(9_000, handoff=False, provider="anthropic")
    agent, thread = build("middleware", gc, model, checkpointer=InMemorySaver()), gc.thread(THREAD)
    agent.invoke(say("Go."), THREAD)
    thread.commit()
    for turn in ("Think.", "Thanks."):
        agent.invoke(say(turn), THREAD)
    assert "signature" in str(wire(model.requests[-1]))
    thread.rollback()
    agent.invoke(say("Again."), THREAD)
    assert "signature" not in str(wire(model.requests[-1]))
