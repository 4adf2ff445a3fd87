import json
import re
from collections import Counter

import pytest
from langchain_core.messages import AIMessage

from langgraph_ctxgc import ContextGC, ContextGCError, InputError, SettingsError
from langgraph_ctxgc.replay import quiz, replay
from tests.support.agents import THREAD, Scripted, build, call, history, say, source, step
from tests.support.examiner import examiner, faithful, role_of, survey
from tests.support.recordings import save
from tests.support.tokens import count_tokens


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save(tmp_path / "run.json", survey())


def sit(*sources, model=None, **options):
    options = {"budget": 4_000, "questions": 8, "confirm": lambda _: True, "progress": False, **options}
    return quiz(*sources, model=model or examiner(), **options)


def wordy(request):
    return faithful(request) + " word" * 200


def sit_briefly(*sources, **options):
    return sit(*sources, policies=["summariser", "sliding window"], **options)


def requests_for(model, role):
    return [request for request in model.requests if role_of(request) == role]


def test_each_policy_is_marked_on_what_its_prompt_holds(log):
    result = sit(log, model=(model := examiner()))
    window = result.scores["sliding window"]
    # 4,000 tokens hold the last eight of the 24 steps.
    assert [q.marks["sliding window"] for q in result.questions] == [int(q.reference) >= 7016 for q in result.questions]
    assert window.answered == 3 / 8 and window.interval == pytest.approx((0.137, 0.694), abs=0.001)
    assert result.scores["summariser"].answered == 1 and requests_for(model, "summary")
    assert result.missed("summariser") == [] and len(result.missed("sliding window")) == 5
    assert sum("<ctxgc-memory>" in request for request in requests_for(model, "answers")) >= 1
    assert all(score.prompt_tokens <= 4_000 for score in result.scores.values())

    forgetful = sit(log, model=examiner(summary="Some files were read."), journal=None)
    assert forgetful.scores["summariser"].answered <= 3 / 8


def test_the_bills_are_those_of_a_replay_and_summaries_are_charged(log):
    result, replayed = sit(log), replay(log, gc=ContextGC(4_000, handoff=False)).totals[4_000]
    for policy in ("collector", "sliding window"):
        assert result.scores[policy].bill == replayed[policy].bill
    assert result.bill_uncollected == replayed["no collection"].bill
    model = examiner(summary=lambda request: faithful(request) + " word" * 100)
    extra = sit(log, model=model, journal=None).scores["summariser"].bill - result.scores["summariser"].bill
    assert extra > 5 * 100 * len(requests_for(model, "summary")) * 3 / 1e6


@pytest.mark.parametrize("handoff", [False, True])
def test_only_the_handoff_policy_has_notes_and_pays_for_them(log, handoff):
    model = examiner(note=lambda request: f"NOTED\n{faithful(request)}")
    result = sit(log, model=model, gc=ContextGC(handoff=handoff), policies=["collector", "handoff"])
    assert ["NOTED" in request for request in requests_for(model, "answers")] == [False, True]
    assert len(requests_for(model, "note")) > 1 and result.skipped == () and result.scores["handoff"].answered == 1
    without_notes = replay(log, gc=ContextGC(4_000, handoff=False)).totals[4_000]["collector"]
    assert result.scores["collector"].bill == without_notes.bill
    longer = sit(log, model=examiner(note=wordy), policies=["handoff"], journal=None)
    assert longer.scores["handoff"].bill > result.scores["handoff"].bill + 5 * 190 * 3 / 1e6


def test_a_note_that_the_collector_throws_away_is_listed(log):
    model = examiner(
        note=lambda request: "word " * 3_000 if "svc0 " in request and "<ctxgc-memory>" not in request else "Read."
    )
    (skipped,) = sit(log, model=model, policies=["handoff"]).skipped
    assert skipped.startswith("1 handoff note on") and skipped.endswith("too long")


def test_the_grader_sees_no_policy_and_no_fixed_order(log):
    def telltale(request):
        who = "first" if "<ctxgc-memory>" in request else "second"
        return json.dumps({str(n): f"{who} guess" for n in range(1, 9)})

    def by_label(request):
        rows = [json.loads(line) for line in request.splitlines() if line.startswith('{"question"')]
        return json.dumps({k: 0.5 * ("first" in given) for row in rows for k, given in row["answers"].items()})

    result = sit(log, model=(model := examiner(answers=telltale, marks=by_label)))
    (sheet,) = requests_for(model, "marks")
    assert not re.search("collector|handoff|summar|window|polic", sheet)
    assert set(re.findall(r'"\d+A": ?"(\w+)', sheet)) == {"first", "second"}
    assert (result.scores["collector"].answered, result.scores["summariser"].answered) == (0.5, 0)


def test_a_reader_is_never_shown_the_reference(log):
    def secretive(request):
        return json.dumps([{**item, "answer": "SECRET"} for item in json.loads(faithful(request))])

    sit(log, model=(model := examiner(questions=secretive)))
    assert Counter(role_of(request) for request in model.requests if "SECRET" in request) == {"marks": 1}


def test_a_miss_has_the_address_that_recall_knows(log):
    reads = [
        step(call("read_file", path=f"{n}.py"), f"The svc{n} service listens on port 7{n}.\n{source('a.py')}")
        for n in range(8)
    ]
    messages, gc = history("Find every port.", *reads, ("Found.",)), ContextGC(4_000)
    result = sit(messages, questions=4)
    build("middleware", gc, Scripted()).invoke({"messages": [*messages, *say("Next.")["messages"]]}, THREAD)
    assert result.missed()
    for missed in result.missed():
        assert missed.quote in gc.thread(THREAD).recall(missed.address)
        assert missed.quote in messages[missed.message - 1].text
        assert re.search(rf"{missed.address} .*{re.escape(missed.question)}\n +{missed.reference}\n", str(result))
    assert str(result).startswith("Model-graded") and "Model-graded" in result._repr_html_()
    assert len(result.to_frame()) == 4 * len(result.scores)


def test_the_estimate_comes_first_and_a_no_spends_nothing(log, tmp_path):
    model, stated = examiner(summary=wordy, note=wordy), []
    with pytest.raises(ContextGCError, match="nothing was spent"):
        sit(log, model=model, confirm=stated.append)
    assert model.requests == [] and [path.name for path in tmp_path.iterdir()] == ["run.json"]
    spent = sit(log, model=model).spent
    assert (spent.calls, spent.input_tokens) == (len(model.requests), sum(map(count_tokens, model.requests)))
    assert stated[0].calls == pytest.approx(spent.calls, abs=2)
    assert stated[0].input_tokens == pytest.approx(spent.input_tokens, rel=0.25)


@pytest.mark.parametrize("role", ["questions", "note", "summary", "answers", "marks"])
def test_after_a_failure_nothing_is_paid_for_twice(log, role):
    whole = sit(log, model=(once := examiner()), journal=None)
    with pytest.raises(
        ContextGCError, match=rf"(?s)failed at the (handoff )?{role}: TimeoutError: busy.*ctxgc-quiz\.journal"
    ):
        sit(log, model=(failing := examiner(**{role: lambda _: TimeoutError("busy")})))
    resumed = sit(log, model=(second := examiner()))
    assert failing.requests[:-1] + second.requests == once.requests
    assert (resumed.questions, resumed.scores) == (whole.questions, whole.scores)
    assert resumed.spent.reused == len(failing.requests) - 1


def test_a_finished_quiz_is_free_even_after_a_torn_write(log, tmp_path):
    first, journal = sit_briefly(log), tmp_path / "ctxgc-quiz.journal"
    assert sit_briefly(log, confirm=lambda _: False).scores == first.scores
    journal.write_bytes(journal.read_bytes()[:-9])
    assert [sit_briefly(log).spent.calls for _ in range(2)] == [1, 0]
    assert journal.stat().st_mode & 0o077 == 0


def test_another_file_is_never_taken_for_the_journal(log, tmp_path):
    before = (tmp_path / "run.json").read_bytes()
    with pytest.raises(InputError, match="not the journal"):
        sit_briefly(log, journal=log)
    with pytest.raises(InputError, match="can be written"):
        sit_briefly(log, model=(model := examiner()), journal=tmp_path / "missing" / "journal")
    assert (tmp_path / "run.json").read_bytes() == before and model.requests == []


def test_replies_may_come_in_prose_and_fences(log):
    def chatty(request):
        return f"Here you are [as asked]:\n```json\n{faithful(request)}\n```\nAnything {{else}}?"

    chatting = sit_briefly(log, model=examiner(questions=chatty, answers=chatty, marks=chatty), journal=None)
    assert chatting.questions == sit_briefly(log).questions


def test_a_model_that_ignores_the_format_is_held_to_a_schema(log):
    def stubborn(request):
        if "could not be used" not in request:
            return "Let me think about it."
        value = json.loads(faithful(request))
        arguments = {"questions": value} if isinstance(value, list) else value
        return AIMessage("", tool_calls=[{"name": "reply", "args": arguments, "id": "1"}])

    held = sit_briefly(log, model=examiner(questions=stubborn, answers=stubborn, marks=stubborn), journal=None)
    assert held.questions == sit_briefly(log).questions


def test_a_question_whose_quote_is_invented_is_dropped(log):
    def inventive(request):
        first, *rest = json.loads(faithful(request))
        return json.dumps([{**first, "quote": "words that nobody wrote"}, *rest])

    result = sit_briefly(log, model=examiner(questions=inventive))
    assert 0 < len(result.questions) < 8 and "without a true quote" in result.skipped[0]


@pytest.mark.parametrize(("role", "reply"), [("questions", "[]"), ("answers", '{"1": "7000"}'), ("marks", "Fine!")])
def test_an_unusable_reply_is_no_mark_against_a_policy_and_a_new_run_tries_again(log, role, reply):
    with pytest.raises(ContextGCError, match=f"No conversation could be graded.*{role} could not be used"):
        sit_briefly(log, model=examiner(**{role: reply}))
    assert sit_briefly(log).scores == sit_briefly(log, journal=None).scores


def test_conversations_that_cannot_be_judged_are_named_and_the_others_count(log, tmp_path):
    save(tmp_path / "short.json", survey(2))
    save(tmp_path / "odd.json", survey(name="odd"))
    model = examiner(marks=lambda request: "No." if "odd" in request else faithful(request))
    result = sit_briefly(tmp_path, model=model)
    assert result.scores == sit_briefly(log, journal=None).scores
    assert "1 conversation that stayed within" in result.skipped[0] and "odd.json" in result.skipped[1]


def test_a_history_is_read_whole_where_the_window_allows_and_else_in_parts(log):
    small, large = examiner(), examiner()
    large.profile = {"max_input_tokens": 100_000}
    sit_briefly(log, model=small, journal=None), sit_briefly(log, model=large, journal=None)
    parts = requests_for(small, "questions")
    assert len(requests_for(large, "questions")) == 1 < len(parts) and max(map(count_tokens, parts)) < 4_400
    assert all(f"port {7000 + n}" in "".join(parts) for n in range(24))


def test_questions_that_fail_together_widen_the_interval():
    def width(knows):
        def answers(request):
            asked = re.findall(r"^(\d+)\. Which port does ([a-d])(\d+) use\?$", request, re.MULTILINE)
            return json.dumps({n: str(7000 + int(at)) if knows(name, int(n)) else "unknown" for n, name, at in asked})

        logs = [survey(20, name=name) for name in "abcd"]
        result = sit(*logs, model=examiner(answers=answers), questions=10, policies=["sliding window"], journal=None)
        score = result.scores["sliding window"]
        assert (len(result.questions), score.answered) == (40, 0.5)
        return score.interval[1] - score.interval[0]

    assert width(lambda name, number: number % 2) == pytest.approx(0.296, abs=0.001)
    assert width(lambda name, number: name in "ab") > 0.7


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"budget": 50_000}, InputError, r"The longest has [\d,]+ tokens"),
        ({"questions": 0}, SettingsError, "questions is 0"),
        ({"policies": ["magic"]}, SettingsError, "Choose from collector"),
        ({"model": "nobody:nothing"}, SettingsError, "provider:name"),
        ({"model": 4}, SettingsError, "Give a chat model"),
        ({"confirm": True}, SettingsError, "Give a function"),
    ],
)
def test_mistakes_are_named(log, options, error, words):
    with pytest.raises(error, match=words):
        sit(log, **options)
