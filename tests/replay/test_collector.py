import pytest

from langgraph_ctxgc import BudgetError, Cache, ContextGC
from langgraph_ctxgc.replay import replay
from tests.support.agents import THREAD, Scripted, breaks, build, reads, say, size
from tests.support.databases import threads_in
from tests.support.recordings import module_text, reading_session, step
from tests.support.tokens import schema_tokens


def test_a_replay_comes_close_to_what_the_live_agent_sent():
    model, gc = Scripted(script=reads(30), note=" word" * 1_000), ContextGC(8_000)
    history = build("middleware", gc, model).invoke(say("Read them all."), THREAD)["messages"]
    score = replay(history, gc=gc).runs[0].scores["collector"]
    assert score.cache_breaks == len(breaks(model.requests)) > 0
    # A log does not hold the schemas of the agent's own tools, so commits come a little later.
    live = sum(size(request) + schema_tokens(gc.tools) for request in model.requests)
    assert score.tokens == pytest.approx(live, rel=0.1)


def test_the_collector_keeps_to_the_budget_where_the_baselines_cannot():
    # Long enough for the savings to outweigh the notes, which 30 steps are not.
    log = reading_session(60, then=step(99, "read_file", {"path": "big.py"}, module_text(99, 900)))
    scores = replay(log, budget=8_000).runs[0].scores
    assert (scores["collector"].over_budget, scores["bulk masking"].over_budget) == (0, 1)
    assert scores["collector"].bill < scores["no collection"].bill


def test_your_settings_count_and_arguments_override_them():
    terms, log = Cache(read=0.05, write=1, ttl=60), reading_session(2)
    gc = ContextGC(9_000, cache=terms, pins=["Never push to main. " * 20])
    yours, plain = replay(log, gc=gc), replay(log, budget=9_000, cache=terms)
    assert (yours.runs[0].budget, yours.cache) == (9_000, terms)
    assert yours.runs[0].scores["collector"].tokens > plain.runs[0].scores["collector"].tokens + 3 * 80
    overridden = replay(log, gc=gc, budget=7_000, cache="none")
    assert (overridden.runs[0].budget, overridden.cache.read) == (7_000, 1)


def test_a_budget_that_cannot_hold_the_task_names_the_conversation():
    with pytest.raises(BudgetError, match=r"^messages: "):
        replay(reading_session(2), budget=20)


def test_it_says_where_guards_would_have_fired():
    polling = [message for n in range(8) for message in step(100 + n, "shell", {"command": "ls out/"}, "nothing")]
    result = replay(reading_session(2, then=polling))
    first = result.runs[0].guards[0]
    assert first.kind == "loop guard" and 3 < first.call < 9
    assert "Would have fired: loop guard" in str(result)
    assert "No guard would have fired" in str(replay(reading_session(2)))


def test_your_helper_model_and_your_store_are_not_used(tmp_path):
    helper = Scripted()
    with ContextGC(8_000, model=helper, store=tmp_path / "store.db") as gc:
        assert replay(reading_session(40), gc=gc).runs[0].scores["collector"].cache_breaks
    assert helper.requests == threads_in(tmp_path / "store.db") == []
