"""Cut a recalled text into the lines and pages that were asked for."""

import re

from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.results.shorten import end_of_page

_LINES = re.compile(r"\s*(\d{1,9})\s*(?:(-|–|:|\.\.)\s*(\d{1,9})?)?\s*")


def select_lines(text: str, lines: str) -> str:
    """`lines` is "12", "12-40" or "12-", counted from 1."""
    wanted, rows = _LINES.fullmatch(lines), text.split("\n")
    if wanted is None:
        raise InputError(f'{lines[:40]!r} is no range of lines. Write it like "120-180".')
    first = int(wanted[1])
    last = int(wanted[3] or len(rows)) if wanted[2] else first
    if not 1 <= first <= min(last, len(rows)):
        raise InputError(f"There are no lines {first}-{last}. This text has lines 1-{len(rows)}.")
    return "\n".join(rows[first - 1 : last])


def page_of(text: str, page: int, tokens: int) -> tuple[str, bool]:
    """One page, and whether more follow. The pages, put together, are the text."""
    start = 0
    for number in range(1, page + 1):
        if start >= len(text) and number > 1:
            raise InputError(f"There is no page {page}. The last one is {number - 1}.")
        end = end_of_page(text, start, tokens)
        if number == page:
            return text[start:end], end < len(text)
        start = end
    raise InputError(f"There is no page {page}. Pages count from 1.")


def paged(text: str, page: int, tokens: int, numbered_from: int = 1) -> str:
    body, more = page_of(text, page, tokens)
    return f"{body}\n[More follows: the same call with page={page + numbered_from}.]" if more else body
