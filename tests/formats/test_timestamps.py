from datetime import UTC, date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_ctxgc import InputError
from langgraph_ctxgc.formats.timestamps import parse_time

MOMENT = datetime(2025, 1, 31, 14, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "spelling",
    [
        "2025-01-31T14:30:00Z",
        "2025-01-31t14:30:00.000000000z",
        " 2025-01-31  14:30 ",
        "2025-01-31 14:30:00,000 UTC",
        "2025-01-31T20:00:00+05:30",
        "2025-01-31 09:30:00 -0500",
        "2025-01-31 15:30:00+01",
        "2025-01-31 14:30:00 +0000 UTC",
        "20250131T143000Z",
        "20250131143000",
        "2025-W05-5T14:30",
        "2025-01-31 16:30 GMT+2",
        "Fri Jan 31 2025 15:30:00 GMT+0100",
        "2025/01/31 14:30:00",
        "31/01/2025 14:30",
        "1/31/2025, 2:30:00 PM",
        "31.01.2025 14:30",
        "31 Jan 2025 14:30",
        "31 Janu. 2025 14:30",
        "31 January 2025T14:30",
        "January 31st, 2025 at 2:30 p.m.",
        "Fri, 31 Jan 2025 14:30:00 GMT",
        "２０２５-01-31T14:30:00Z",
        MOMENT,
        int(MOMENT) * 1000,
        int(MOMENT) * 10**9,
        str(int(MOMENT)),
        "1.7383338e9",
        datetime(2025, 1, 31, 14, 30),
    ],
)
def test_every_spelling_gives_the_same_moment(spelling):
    assert parse_time(spelling) == MOMENT


@pytest.mark.parametrize("spelling", ["2025-02-01", "20250201", "01.02.2025", "1 Feb 2025", date(2025, 2, 1)])
def test_a_date_is_its_midnight_in_utc(spelling):
    assert parse_time(spelling) == datetime(2025, 2, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("01/02/2025", "ambiguous"),
        ("31/01/25", "four-digit year"),
        (45688.6, "out of range"),
        (float("nan"), "out of range"),
        (True, "out of range"),
        (10**400, "not a time"),
        ("2025-02-30", "not a time"),
        ("2025-01-31 14:30 CST", "not a time"),
        ("January 2025", "not a whole date"),
        ("14:30", "four-digit year"),
        ("2025-13-01", "not a time"),
        ("yesterday", "not a time"),
        (None, "not a time"),
    ],
)
def test_what_is_unclear_is_refused(value, cause):
    with pytest.raises(InputError, match=cause):
        parse_time(value)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"0123-/.:+ tz²٣", "2025", "12", "jan", "pm", "9999"]), max_size=14).map("".join))
def test_any_text_is_a_time_or_an_input_error(text):
    try:
        assert isinstance(parse_time(text), float)
    except InputError as error:
        assert "Write it like" in str(error)
