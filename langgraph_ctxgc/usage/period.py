"""A stretch of time, from the words that people type for its ends."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Self

from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.formats.timestamps import parse_time

When = str | float | datetime | date | timedelta
"""Words such as "7d" or "2026-03-01", epoch seconds, a time, a day, or how long ago."""

_DAY = 86_400
_SECONDS = {
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3_600),
    **dict.fromkeys(("d", "day"), _DAY),
    **dict.fromkeys(("w", "week"), 7 * _DAY),
    **dict.fromkeys(("mo", "month"), 30 * _DAY),
    **dict.fromkeys(("y", "year"), 365 * _DAY),
}
_AGO = re.compile(rf"(?:last |past )?(\d{{1,6}}(?:\.\d+)?|an?)? ?({'|'.join(_SECONDS)})s?(?: ago)?")
_DAYS_BACK = {"today": 0, "yesterday": 1}
_TIME_OF_DAY = re.compile(r":|\dt\d|\d{9}|[ap]\.?m\b")


@dataclass(frozen=True)
class Period:
    """In epoch seconds. It holds `since`, and not `until`."""

    since: float = -math.inf
    until: float = math.inf

    @classmethod
    def of(cls, since: When | None, until: When | None, now: float) -> Self:
        """A day counts whole at either end, in UTC."""
        start = -math.inf if since is None else _span("since", since, now)[0]
        end = math.inf if until is None else _span("until", until, now)[1]
        if start >= end:
            raise InputError(f"since={since!r} is not before until={until!r}. The week before last is 14d until 7d.")
        return cls(start, end)

    def __contains__(self, time: float) -> bool:
        return self.since <= time < self.until


def _span(name: str, when: When, now: float) -> tuple[float, float]:
    """Where it begins and ends. The two differ only for a day."""
    words = " ".join(when.lower().split()) if isinstance(when, str) else ""
    moment = None
    if isinstance(when, timedelta):
        moment = now - abs(when.total_seconds())
    elif isinstance(when, datetime):
        moment = when.timestamp()  # Without a zone it is local time, as everywhere in Python.
    elif isinstance(when, int | float) and when >= _DAY:  # A small number was meant as days.
        moment = when
    elif words == "now":
        moment = now
    elif ago := _AGO.fullmatch(words):
        moment = now - (float(ago[1]) if ago[1] and ago[1][0].isdigit() else 1) * _SECONDS[ago[2]]
    if moment is not None:
        return moment, moment
    with suppress(InputError):
        start = (now // _DAY - _DAYS_BACK[words]) * _DAY if words in _DAYS_BACK else parse_time(when)
        return start, start if _TIME_OF_DAY.search(words) else start + _DAY
    raise InputError(
        f"{name}={when!r:.60} is no time. Write how long ago (90m, 12h, 7d, 2w), today or yesterday, a day "
        "(2026-03-01) or a time (2026-03-01T14:30Z)."
    )
