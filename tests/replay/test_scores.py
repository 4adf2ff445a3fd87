import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ClearToolUsesEdit, SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage

from langgraph_ctxgc import Cache, Collection, ContextGC, Layers, SettingsError
from langgraph_ctxgc.replay import replay
from tests.support.agents import THREAD, Scripted, read_file, reads, say, size
from tests.support.recordings import module_text, reading_session, step
from tests.support.tokens import count_tokens

BUDGET = 6_000


def scores(log, **options):
    return replay(log, budget=BUDGET, **options).runs[0].scores


def test_the_bill_is_writes_of_what_is_new_and_reads_of_the_rest():
    texts = ["Name a colour.", "Green.", "And another?", "Blue."]
    log = [kind(text) for kind, text in zip([HumanMessage, AIMessage] * 2, texts, strict=True)]
    first, reply, second, _ = (4 + count_tokens(text) for text in texts)
    score = scores(log, price=2, cache=Cache(read=0.2, write=1.5, ttl=60))["no collection"]
    assert (score.calls, score.tokens, score.cache_breaks) == (2, 2 * first + reply + second, 0)
    assert score.bill == score.cost == pytest.approx((1.5 * (first + reply + second) + 0.2 * first) * 2 / 1e6)


def test_pauses_longer_than_the_cache_lasts_make_every_token_a_write():
    cold = scores(reading_session(8, gap=301))["no collection"]
    assert cold.bill == pytest.approx(1.25 * cold.tokens * 3 / 1e6)
    assert scores(reading_session(8, gap=301), cache="anthropic-1h")["no collection"].bill < cold.bill / 2


def test_a_sliding_window_sends_less_and_costs_more():
    found = scores(reading_session(40))
    none, window, bulk = found["no collection"], found["sliding window"], found["bulk masking"]
    assert window.tokens < none.tokens and window.bill > none.bill > bulk.bill
    assert window.cache_breaks == none.over_budget > 4 * bulk.cache_breaks > 0
    assert window.over_budget == bulk.over_budget == 0
    assert BUDGET - 700 < window.largest_prompt <= BUDGET


def history_of_reads():
    return create_agent(Scripted(script=reads(30)), [read_file]).invoke(say("Read."), THREAD)["messages"]


def test_clearing_sends_what_langchains_own_edit_does():
    log = history_of_reads()
    requests = [log[:end] for end, message in enumerate(log) if message.type == "ai"]
    for request in requests:
        ClearToolUsesEdit(trigger=BUDGET).apply(request, count_tokens=size)
    assert scores(log)["clearing"].tokens == sum(map(size, requests)) < scores(log)["no collection"].tokens


def test_the_summariser_is_billed_as_a_live_one_with_its_summaries():
    writer, model = Scripted(script=[" word" * (BUDGET // 9)] * 99), Scripted(script=reads(30))
    limits = {"trigger": ("tokens", int(0.85 * BUDGET)), "keep": ("tokens", BUDGET // 4)}
    summariser = SummarizationMiddleware(writer, token_counter=size, trim_tokens_to_summarize=None, **limits)
    create_agent(model, [read_file], middleware=[summariser]).invoke(say("Read."), THREAD)
    score = scores(history_of_reads(), cache="none", price=1e6)["summariser"]
    assert score.tokens == pytest.approx(sum(map(size, model.requests)), rel=0.06)
    summaries = sum(size(request) + 5 * (BUDGET // 9) for request in writer.requests)
    assert score.bill - score.tokens == pytest.approx(summaries, rel=0.06) and score.steps_needing_names == 0


def test_notes_are_billed_and_the_figures_stand_beside_the_live_ones():
    log = reading_session(40)
    noted, bare = (replay(log, gc=ContextGC(BUDGET, handoff=on), cache="none", price=1e6) for on in (True, False))
    with_notes, without = (result.totals[BUDGET]["collector"] for result in (noted, bare))
    assert without.bill == pytest.approx(without.tokens)
    assert with_notes.bill > with_notes.tokens + with_notes.cache_breaks * BUDGET / 2
    assert f"is {with_notes.bill / noted.totals[BUDGET]['summariser'].bill:.0%} of the summariser's" in str(noted)
    assert "A live one fetches it again" in " ".join(str(noted).split())


@pytest.mark.parametrize(("module", "missed"), [(0, 1), (29, 0)])
def test_an_edit_that_quotes_a_dropped_line_is_a_miss_and_is_priced(module, missed):
    old = module_text(module).splitlines()[7]
    edit = step(99, "edit_file", {"old": old, "new": "a line that nothing before it ever held"}, "Edited.")
    found = scores(reading_session(30, then=edit))
    window = found["sliding window"]
    assert (window.steps_needing_lines, window.steps_missing_lines, window.steps_missing_names) == (1, missed, missed)
    assert (window.cost > window.bill) == bool(missed)
    assert found["no collection"].steps_missing_lines == 0


def test_the_baselines_keep_the_newest_step_even_over_the_budget():
    log = reading_session(3, then=step(99, "read_file", {"path": "big.py"}, module_text(99, 600)))
    found = scores(log)
    assert found["sliding window"].over_budget == found["bulk masking"].over_budget == 1


def test_a_sweep_sums_each_budget_over_the_conversations():
    result = replay(reading_session(20), reading_session(5), budget=[8_000, 4_000])
    assert list(result.totals) == [4_000, 8_000]
    assert result.totals[4_000]["bulk masking"].calls == 21 + 6
    assert result.totals[4_000]["bulk masking"].tokens < result.totals[8_000]["bulk masking"].tokens
    assert "2 conversations (OpenAI), 27 model calls" in str(result)
    assert result._repr_html_().count("<table>") == 2
    assert json.loads(json.dumps(result.to_dict()))["totals"][0]["scores"]["no collection"]["calls"] == 27
    assert result.to_frame().groupby(["budget", "policy"]).calls.sum().unique().tolist() == [27]


@pytest.mark.parametrize(
    "option", [{"budget": 0}, {"budget": []}, {"budget": "32k"}, {"price": 0}, {"price": float("nan")}, {"cache": "x"}]
)
def test_bad_options_are_refused_by_name(option):
    with pytest.raises(SettingsError, match=next(iter(option))):
        replay(reading_session(1), **option)


@pytest.mark.parametrize(
    ("name", "recap", "missed"),
    [
        ("INV_20417", "Codes: QX_1 INV_20417 ZZ_9", 1),
        ("INV_20417", "Recall: invoice INV_20417", 0),
        ("INV_20417", "Recall: INV_20417 overdue", 0),
        ("billing/export", "Codes: QX_1 billing/export ZZ_9", 0),
        ("ledger.py", "Codes: QX_1 ledger.py ZZ_9", 0),
    ],
)
def test_a_name_counts_only_beside_a_word_that_it_stood_beside(name, recap, missed):
    def misses(pin):
        gc = ContextGC(pins=[pin], layers=Layers(digest=0.01), collection=Collection(retrieve=False), handoff=False)
        score = scores(log, gc=gc)["collector"]
        assert score.steps_needing_names == 1
        return score.steps_missing_names

    log = reading_session(20, then=step(99, "open", {"what": name}, "Opened."))
    log[3]["content"] = f"{module_text(0)}\nThe invoice {name} is overdue now\n{module_text(50)}"
    assert (misses("Be brief."), misses(recap)) == (1, missed)
