"""Parse the numbers of tokens and lengths of time that people type, such as 32k or 30d."""

import argparse
import re
from datetime import timedelta

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_GROUPED = re.compile(r"\d{1,3}([,_]\d{3})+")
_AMOUNT = re.compile(r"(\d{1,9}(?:\.\d{1,3}(?=[km]))?)([km]?)")


def tokens(text: str) -> int:
    """One number of tokens: `32000`, `32,000` or `32k`."""
    if _GROUPED.fullmatch(text):
        return int(re.sub("[,_]", "", text))
    found = _AMOUNT.fullmatch(text.strip().lower())
    if found and (size := round(float(found[1]) * {"": 1, "k": 1e3, "m": 1e6}[found[2]])):
        return size
    raise argparse.ArgumentTypeError(f"{text!r} is not one number of tokens. Write it as 32000 or 32k")


def budgets(text: str) -> list[int]:
    """One number of tokens, or a list such as `16k,32k,64k`."""
    try:
        return [tokens(part) for part in ([text] if _GROUPED.fullmatch(text) else text.split(","))]
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(f"{text!r} is no budget. Write 32000 or 32k, or several as 16k,32k") from None


def duration(text: str) -> timedelta:
    """A length of time. The unit is required, and a capital M is refused: months as minutes would delete threads."""
    if not (found := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([mhdw])", text.strip())):
        raise argparse.ArgumentTypeError(f"{text!r} is no length of time. Write 90m (minutes), 12h, 30d or 4w.")
    return timedelta(**{_UNITS[found[2]]: float(found[1])})
