"""Every line or record of a text that holds all the words of a query, in any order."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from langgraph_ctxgc.formats.exact_json import dump_exact
from langgraph_ctxgc.history.objects import QUERY_TOOL, RECALL_TOOL, HeapObject
from langgraph_ctxgc.results.records import records_in

_WIDEST, _AROUND = 500, 100


class LineMatch(NamedTuple):
    place: str
    """The address, and the number of the line or the record."""
    text: str

    def __str__(self) -> str:
        return f"{self.place}: {self.text}"


def matches_in(address: str, text: str, query: str) -> Iterator[LineMatch]:
    words = [word.strip("\"'`") or word for word in query.lower().split()]
    if not _holds(text, words):
        return
    records = records_in(text)
    rows = map(dump_exact, records.rows) if records and records.value is not None and len(records.rows) > 1 else ()
    found = [
        LineMatch(f"{address} record {n}", _around(row, words)) for n, row in enumerate(rows, 1) if _holds(row, words)
    ]
    lines = enumerate(text.split("\n"), 1)
    yield from found or (LineMatch(f"{address}:{n}", _around(line, words)) for n, line in lines if _holds(line, words))


def matches_among(objects: Iterable[HeapObject], query: str) -> Iterator[LineMatch]:
    for item in objects:
        yield from matches_in(item.address, item.text, query)
        for exchange in (*item.served, *item.exchanges):
            if exchange.tool not in (RECALL_TOOL, QUERY_TOOL):
                yield from matches_in(item.address, exchange.arguments.text, query)
                yield from matches_in(exchange.address, exchange.result.text, query)


def _holds(text: str, words: list[str]) -> bool:
    low = text.lower()
    return all(word in low for word in words)


def _around(line: str, words: list[str]) -> str:
    """A long line's start, which names a record, and what stands around each use of the rarest word."""
    if len(line) <= _WIDEST:
        return line
    low, kept = line.lower(), {0}
    rarest = min(words, key=low.count)
    kept.update(low.find(word) for word in words)
    at = -1
    while (at := low.find(rarest, at + 1)) >= 0:
        kept.add(at)
        at += _AROUND // 2
    parts, done = [], 0
    for at in sorted(kept):
        start, end = max(at - _AROUND, done), at + _AROUND + len(rarest)
        parts.append(("…" if start > done else "") + line[start:end])
        done = max(end, done)
    return "".join(parts) + ("…" if done < len(line) else "")
