import json

import pytest

from tests.support.log_samples import as_lines
from tests.support.recordings import reading_session, save


@pytest.fixture
def log(tmp_path):
    return save(tmp_path / "log.json", reading_session(20))


def test_the_table_compares_the_policies(ctxgc, log):
    status, out, err = ctxgc("replay", log, "--budget", "6k", "--price", "5", "--cache", "openai")
    assert (status, err) == (0, "")
    assert "21 model calls" in out and "$5 a million" in out and "Budget 6,000" in out
    assert all(policy in out for policy in ("no collection", "sliding window", "bulk masking"))


@pytest.mark.parametrize(
    ("spelled", "budgets"),
    [(["6,000"], [6000]), (["6000,8000"], [6000, 8000]), (["7.5K, 6k"], [6000, 7500]), (["6k", "1m"], [6000, 10**6])],
)
def test_json_holds_each_budget_of_a_sweep(ctxgc, log, spelled, budgets):
    _, out, _ = ctxgc("replay", log, "--json", *(f"--budget={text}" for text in spelled))
    assert [total["budget"] for total in json.loads(out)["totals"]] == budgets


@pytest.mark.parametrize("budget", ["0", "-5", "lots", "32.000", "16,000,32k"])
def test_an_unclear_budget_is_refused(ctxgc, log, budget):
    status, _, err = ctxgc("replay", log, f"--budget={budget}")
    assert status == 2 and "is no budget" in err


def test_a_warning_is_one_line_and_leaves_the_json_clean(ctxgc, tmp_path):
    (tmp_path / "cut.jsonl").write_text(as_lines(reading_session(2))[:-9])
    status, out, err = ctxgc("replay", tmp_path / "cut.jsonl", "--json")
    assert status == 0 and json.loads(out)["runs"]
    assert err == f"ctxgc: warning: {tmp_path / 'cut.jsonl'}, line 7: the last line is cut off and was left out.\n"


def test_an_error_is_one_line_and_cannot_steer_the_terminal(ctxgc, tmp_path):
    path = save(tmp_path / "log.json", {"\x1b[2J\x9b\u202e\ud800": [*reading_session(1), {"role": "narrator"}]})
    status, out, err = ctxgc("replay", path)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert err.startswith("ctxgc: error: ") and r"\x1b[2J\x9b\u202e\ud800" in err


def test_no_command_prints_the_help(ctxgc):
    status, out, _ = ctxgc()
    assert status == 0 and "replay" in out


def test_the_report_is_on_the_costliest_conversation(ctxgc, log, tmp_path):
    short = save(tmp_path / "a-short-one.json", reading_session(2))
    status, _, err = ctxgc("replay", short, log, "--budget", "6k,8k", "--html", tmp_path / "report.html")
    assert status == 0 and f"{log} at a budget of 6,000" in err
    assert '"budget":6000' in (tmp_path / "report.html").read_text("utf-8")
