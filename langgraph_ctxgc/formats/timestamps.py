"""Parse a date or time into epoch seconds. One that is ambiguous is refused."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from typing import Any

from dateutil import parser

from langgraph_ctxgc.errors import InputError

_EPOCH_NUMBER = re.compile(r"(?!\d{8}$|\d{14}$)\+?\d+(\.\d*)?(E[+-]?\d+)?")  # not 20250131 or 20250131143000
_EARLIEST, _LATEST = 1e8, 1e11  # 1973 and 5138: in between, the size of a number tells its unit
# What misleads dateutil: a weekday, the dots of "P.M.", and a zone's name beside an offset ("GMT+2" as POSIX has it).
_REDUNDANT = re.compile(
    r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? "
    r"|(?<=[AP])\.(?=M)|(?<=[AP]\.M)\.|(UTC|GMT|Z) ?(?=[+-]\d)|(?<=[\dM.]) ?(UTC|Z)$"
)
_DOTTED = re.compile(r"\d\d?\. ?\d\d?\. ?\d{4}")  # With dots, the day comes first.


class _Months(parser.parserinfo):
    MONTHS: list[Any] = [tuple(name[:end] for end in range(3, 10)) for *_, name in parser.parserinfo.MONTHS]  # noqa: RUF012


_PARSER = parser.parser(_Months())  # It takes any abbreviation of three letters or more.


def parse_time(value: object) -> float:
    """Return epoch seconds for a date, a text or an epoch number (seconds to nanoseconds). No zone means UTC."""
    try:
        if isinstance(value, str) and len(value) <= 80:
            text = " ".join(unicodedata.normalize("NFKC", value).upper().split())
            return _from_number(float(text)) if _EPOCH_NUMBER.fullmatch(text) else parse_time(_from_text(text))
        if isinstance(value, datetime):
            return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
        if isinstance(value, date):
            return datetime(value.year, value.month, value.day, tzinfo=UTC).timestamp()
        if isinstance(value, int | float):
            return _from_number(value)
        cause = "is not a time"
    except InputError as error:
        cause = str(error)
    except (ValueError, ArithmeticError):
        cause = "is not a time"
    raise InputError(f"{value!r:.80} {cause}. Write it like 2025-01-31T14:30:00Z, or as epoch seconds.")


def _from_number(number: float) -> float:
    for unit in (1, 1e3, 1e6, 1e9):
        if _EARLIEST <= number / unit < _LATEST:
            return number / unit
    raise InputError("is out of range for an epoch time")


def _from_text(text: str) -> datetime:
    if not (text.isdigit() and len(text) == 14):
        with suppress(ValueError):  # Nearly all times are ISO's, whose week dates dateutil's parser does not know.
            return datetime.fromisoformat(text)
    text = _REDUNDANT.sub("", text)
    # dateutil fills in what is missing and picks an order. Two readings that differ show where it did.
    one = _PARSER.parse(text, default=datetime(2000, 1, 1), dayfirst=bool(_DOTTED.match(text)), tzinfos=_zone)
    other = _PARSER.parse(text, default=datetime(2004, 3, 3), dayfirst=not text[:4].isdigit(), tzinfos=_zone)
    if f"{one.year:04}" not in text:
        raise InputError("has no four-digit year")
    if one != other:
        swapped = (one.month, one.day) == (other.day, other.month)
        raise InputError("is ambiguous: the day or the month could come first" if swapped else "is not a whole date")
    return one


def _zone(name: str | None, offset: int | None) -> timezone:
    if name and offset is None:
        raise InputError(f"is not a time that is clear: {name} may name several zones")
    return timezone(timedelta(seconds=offset or 0))
