"""Get back any text of the history, byte for byte, by address or by search."""

import re
from collections.abc import Iterable, Iterator, Sequence

from langgraph_ctxgc.core.digest.steps import step_line
from langgraph_ctxgc.core.heap import Heap
from langgraph_ctxgc.core.objects import RECALL_TOOL, HeapObject
from langgraph_ctxgc.core.values import as_text
from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.tokens import count_tokens

_LINES = re.compile(r"\s*(\d{1,9})\s*(?:(-|–|:|\.\.)\s*(\d{1,9})?)?\s*")
_MOST_TERMS = 12
_HITS_PER_TEXT = 3
_SNIPPET = 200


def text_at(heap: Heap, address: str) -> str | None:
    """A result, an argument, a whole object, or an outline of the steps in a range `first..last`."""
    first, is_range, last = address.partition("..")
    start, end = heap.get(first), heap.get(last)
    if is_range and start and end:
        return "\n".join(map(step_line, heap.objects[min(start.index, end.index) : max(start.index, end.index) + 1]))
    item, exchange = heap.get(address), heap.exchange(address)
    if item and address == item.address:
        return whole_text(item)
    if exchange and address == exchange.address:
        return exchange.result.text
    name = address.split(".", 2)[-1]
    return as_text(exchange.args[name]) if exchange and name in exchange.args else None


def whole_text(item: HeapObject) -> str:
    parts = [item.text] if item.text else []
    for exchange in item.exchanges:
        parts.append(f"[{exchange.address} called {exchange.tool}]")
        parts += [f"{name}: {as_text(value)}" for name, value in exchange.args.items()]
        parts += [f"[{exchange.address} returned]", exchange.result.text]
    return "\n".join([*parts, *item.strays])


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
        end = min(len(text), start + tokens * 5)
        while (size := count_tokens(text[start:end])) > tokens and end > start + 1:
            end = start + max(1, int((end - start) * tokens / size * 0.95))
        if end < len(text):
            end = text.rfind("\n", (start + end) // 2, end) + 1 or end
        if number == page:
            return text[start:end], end < len(text)
        start = end
    raise InputError(f"There is no page {page}. Pages count from 1.")


def texts_of(objects: Iterable[HeapObject]) -> Iterator[tuple[str, str]]:
    """Each searchable text with its address."""
    for item in objects:
        yield item.address, "\n".join([item.text, *item.strays])
        for exchange in item.exchanges:
            if exchange.tool != RECALL_TOOL:
                yield from ((f"{exchange.address}.{name}", as_text(value)) for name, value in exchange.args.items())
                yield exchange.address, exchange.result.text


def search(texts: Sequence[tuple[str, str]], query: str, most: int) -> list[str]:
    """Lines like `address:line: text`. The exact phrase ranks first, then rare words, then newer texts."""
    phrase = query.strip().lower()
    terms = list(dict.fromkeys([phrase, *phrase.split()[:_MOST_TERMS]]))
    lowered = [text.lower() for _, text in texts]
    holders = {term: [i for i, text in enumerate(lowered) if term in text] for term in terms}
    weights = {term: (100 if term == phrase else 1) + 1 / len(found) for term, found in holders.items() if found}
    scores: dict[int, float] = {}
    for term, weight in weights.items():
        for i in holders[term]:
            scores[i] = scores.get(i, 0) + weight
    hits: list[str] = []
    for i in sorted(scores, key=lambda i: (-scores[i], -i)):
        if len(hits) >= most:
            break
        best = max((term for term in weights if term in lowered[i]), key=weights.__getitem__)
        hits += _hits(*texts[i], best.partition("\n")[0])
    return hits[:most]


def _hits(address: str, text: str, term: str) -> list[str]:
    found = []
    for number, line in enumerate(text.split("\n"), 1):
        if (at := line.lower().find(term)) >= 0:
            start = max(0, at - _SNIPPET // 2)
            found.append(f"{address}:{number}: {line[start : at + len(term) + _SNIPPET].strip()}")
            if len(found) == _HITS_PER_TEXT:
                break
    return found
