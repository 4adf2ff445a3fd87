"""The user's own words, verbatim. When they outgrow their room, size and order decide what goes, and no word does."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from langgraph_ctxgc.text.tokens import count_tokens

_LABEL_TOKENS, _GAP_TOKENS = 6, 8
_SMALL = 80
"""Tokens. Parts up to this size count as equal, so the oldest goes first and no correction before what it corrects."""
_FENCE = re.compile(r"(^```.*?^```[ \t]*$)", re.MULTILINE | re.DOTALL)
_LIST_ITEM = re.compile(r"\s*(?:[-*•|]|\(?\w{1,2}[.)、]) ?\S|\s{2,}\S")
_GAP = re.compile(r"\[… [\d,]+ characters …\]")
_ALIKE = 4


@dataclass(frozen=True, eq=False)
class _Part:
    message: int
    text: str
    tokens: int


def choose_words(messages: Sequence[tuple[str, str]], tokens: int) -> list[tuple[str, str]]:
    """What to keep of each (address, text), in their order. Of equal messages the latest stands for all."""
    latest = {text: number for number, (_, text) in enumerate(messages) if text.strip()}
    sizes = {number: count_tokens(text) + _LABEL_TOKENS for text, number in latest.items()}
    if sum(sizes.values()) <= tokens:
        return [messages[number] for number in sorted(sizes)]
    parts = {number: list(_parts(number, messages[number][1])) for number in sorted(sizes)}
    newest_first = [part for own in reversed(parts.values()) for part in own]
    kept: set[_Part] = set()
    paid: set[int] = set()

    def keep(candidates: Sequence[_Part], room: int, *, gaps: bool) -> int:
        for part in (part for part in candidates if part not in kept):
            cost = (
                part.tokens
                + (1 if part.message in paid else _LABEL_TOKENS)
                + _GAP_TOKENS * (len(parts[part.message]) > 1)
            )
            if cost > room and not gaps:
                return -1
            if cost <= room:
                room -= cost
                kept.add(part)
                paid.add(part.message)
        return room

    # A quarter goes to the newest, whatever their size. A long message's ends are most likely what was typed.
    left = (
        tokens
        - tokens // 4
        + keep(newest_first[: len(parts[max(parts)])] if len(parts) > 1 else [], tokens // 4, gaps=True)
    )
    small = [p for p in newest_first if p.tokens <= _SMALL and p in (parts[p.message][0], parts[p.message][-1])]
    if (left := keep(small, left, gaps=False)) > 0:
        keep(sorted(newest_first, key=lambda part: max(part.tokens, _SMALL)), left, gaps=True)
    return [(messages[number][0], _joined(parts[number], kept)) for number in sorted(paid)]


def _parts(message: int, text: str) -> Iterator[_Part]:
    if count_tokens(text) <= _SMALL:
        yield _Part(message, text, count_tokens(text))
        return
    for number, section in enumerate(_FENCE.split(text)):
        for piece in [section] if number % 2 else _paragraphs(section):
            if piece.strip():
                yield _Part(message, piece.strip("\n"), count_tokens(piece))


def _paragraphs(text: str) -> Iterator[str]:
    """Each line by itself, except that a list stays with the line that opens it, and a pasted log stays together."""
    lines = text.split("\n")
    shapes = [re.sub(r"[\w.:-]*\d[\w.:-]*", "0", line[:60]).split()[:1] for line in lines]
    held: list[str] = []
    for n, line in enumerate(lines):
        in_run = any(
            shapes[n - 1 - back : n - 1 - back + _ALIKE] == [shapes[n]] * _ALIKE for back in range(min(n, _ALIKE - 1))
        )
        if held and line.strip() and not (in_run or _LIST_ITEM.match(line) or _GAP.match(line)):
            yield "\n".join(held)
            held = []
        held.append(line)
    yield "\n".join(held)


def _joined(parts: Sequence[_Part], kept: set[_Part]) -> str:
    lines, omitted = [], 0
    for part in parts:
        if part in kept:
            lines += [f"[… {omitted:,} characters …]"] * bool(omitted) + [part.text]
        omitted = 0 if part in kept else omitted + len(part.text)
    return "\n".join(lines + [f"[… {omitted:,} characters …]"] * bool(omitted))
