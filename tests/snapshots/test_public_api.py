"""A program written against any release keeps working. `python -m tests.snapshots.api_surface` records a release."""

import json

import pytest

from langgraph_ctxgc import ContextGC
from tests.snapshots.api_surface import RELEASES, surface
from tests.snapshots.compatibility import breaking_changes
from tests.support.versions import require

# Each has its upgrade step in CHANGELOG.md.
CHANGED_DEFAULTS = {
    "max_steps=500": "max_steps='auto'",
    "stream_events=True": "stream_events=False",
    "handoff=False": "handoff=None",
    "above=0.2": "above=None",
    "masked=0.015": "masked=0.025",
}


def recorded(release):
    text = (RELEASES / f"{release}.json").read_text(encoding="utf-8")
    for before, now in CHANGED_DEFAULTS.items():
        text = text.replace(before, now)
    return json.loads(text.replace('.explain": "(message)"', '.explain": "(text)"'))


@pytest.fixture(scope="module")
def present():
    return surface()


# The first is named, so that losing the records cannot pass for having nothing to check.
@pytest.mark.parametrize("release", sorted({"0.1.0", *(path.stem for path in RELEASES.glob("*.json"))}))
def test_the_api_of_each_release_is_still_there(release, present):
    require("langchain-core", "1.9")  # The record has the arguments that a chat model inherits.
    assert breaking_changes(recorded(release), present) == []


def test_removing_a_method_is_noticed(monkeypatch):
    monkeypatch.delattr(ContextGC, "retriever_node")
    assert "ContextGC.retriever_node is gone" in breaking_changes(recorded("0.1.0"), surface())


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ("(a, b=1)", "(a)"),
        ("(a, b=1)", "(a, c=1)"),
        ("(a, b)", "(b, a)"),
        ("(a, b=1)", "(a, b)"),
        ("(a, b=...)", "(a, b)"),
        ("(a, b=1)", "(a, b=2)"),
        ("(a, b=1)", "(a, *, b=1)"),
        ("(a, b=1)", "(a, c=0, b=1)"),
        ("(a)", "(a, /)"),
        ("(a)", "(a, *, b)"),
        ("(*kinds)", "()"),
        ("(a)", "async (a)"),
        ("()", "present"),
        ("switch", "takes a value"),
    ],
)
def test_a_change_that_breaks_callers_is_reported(before, now):
    assert breaking_changes({"f": before}, {"f": now}) == [f"f was {before}, and is now {now}"]


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ("(a)", "(a, b=None, *, c=1)"),
        ("(a)", "(a=None)"),
        ("(a=...)", "(a=0.3)"),
        ("(*, a=1, b=2)", "(b=2, *, a=1)"),
        ("(a, /)", "(b, /)"),
    ],
)
def test_an_addition_is_allowed(before, now):
    assert breaking_changes({"f": before}, {"f": now, "g": "()"}) == []
