"""Shortens text: a log to its ends and its error lines, anything else to its first page."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from langgraph_ctxgc.markers import plural
from langgraph_ctxgc.tokens import count_tokens

_GAP_TOKENS = 14
_NARROWEST, _ERROR_WIDTH, _SAMPLED = 40, 300, 200
_ONE_WORD = re.compile(r"[\w.+-]{2}|\d[,:/]|[,:/]\d", re.ASCII)
_STAMPED = re.compile(r".{0,40}?\d\d:\d\d:\d\d|\W{0,3}(?:TRACE|DEBUG|INFO|WARN|ERROR|FATAL)|\[ *[\d/.% ]+\]")
_WORD = re.compile(r"(?<!\S)[^\W\d]{2,}(?=[:.]*(?!\S))")


@dataclass(frozen=True)
class Shortened:
    text: str
    head_lines: int
    tail_lines: int
    omitted_lines: int
    lines: int


def is_log(text: str, *, printed: bool) -> bool:
    """Whether most lines carry a time or a level, or, in what a command `printed`, open or close with one word."""
    lines = text.split("\n")
    lines = [line[:200] for line in lines[:: len(lines) // _SAMPLED + 1] if line.strip()]
    if sum(bool(_STAMPED.match(line)) for line in lines) * 2 > len(lines) > 8:
        return True
    ends = Counter(word for line in lines for words in [_WORD.findall(line)] for word in {*words[:1], *words[-1:]})
    return printed and max(ends.values(), default=0) * 2 > len(lines) > 8


def first_page(text: str, tokens: int) -> Shortened:
    """Whole lines from the start. If the first is too long, as much of it as fits."""
    end, lines = end_of_page(text, 0, tokens), text.count("\n") + 1
    page = text[:end]
    if page.endswith("\n") or end == len(text):
        shown = page.count("\n") + (end == len(text))
        return Shortened(page.removesuffix("\n"), shown, 0, lines - shown, lines)
    shown = page.count("\n")
    return Shortened(f"{page}…" if page else "", shown, 0, lines - shown, lines)


def end_of_page(text: str, start: int, tokens: int) -> int:
    """Where a page of at most `tokens` ends: after a line if one ends in its second half, and else after a word."""
    end = min(len(text), start + tokens * 6)
    while (size := count_tokens(text[start:end])) > tokens and end > start + 1:
        end = start + max(1, int((end - start) * tokens / size * 0.97))
    if end == len(text):
        return end
    return text.rfind("\n", (start + end) // 2, end) + 1 or max(_word_edge(text, end, -1), min(start + 1, end))


def ends_of_log(text: str, tokens: int, head: int, tail: int, errors: Iterable[int]) -> Shortened:
    """Both ends, and in a quarter of the room the lines numbered `errors`, the most telling first."""
    lines = text.split("\n")
    head = min(head, len(lines))
    tail = min(tail, len(lines) - head)
    head, tail, width = _fit_ends(lines, head, tail, tokens if head + tail == len(lines) else tokens * 3 // 4)
    kept = {i: clip_characters(lines[i], width) for i in [*range(head), *range(len(lines) - tail, len(lines))]}
    spent = count_tokens("\n".join(kept.values())) + _GAP_TOKENS
    left = min(tokens - spent, tokens // 4)
    for i in errors:
        if i not in kept:
            line = clip_characters(lines[i], _ERROR_WIDTH)
            if (left := left - count_tokens(line) - _GAP_TOKENS) < 0:
                break
            kept[i] = line
    return Shortened(with_gaps(kept, len(lines)), head, tail, len(lines) - len(kept), len(lines))


def clip(text: str, tokens: int) -> str:
    """Both ends of `text`, whatever its lines, in about `tokens` at most."""
    width = min(len(text), tokens * 5)
    while (size := count_tokens(clipped := clip_characters(text, width))) > tokens and width:
        width = min(width - 1, int(width * tokens / size * 0.97))
    return clipped


def clip_characters(text: str, width: int) -> str:
    if len(text) <= width + _NARROWEST:
        return text
    start, end = _word_edge(text, width * 2 // 3, -1), _word_edge(text, len(text) - width + width * 2 // 3, 1)
    return f"{text[:start]}[… {end - start} characters …]{text[end:]}"


def opening_of(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: _word_edge(text, width, -1)]}…"


def with_gaps(kept: dict[int, str], total: int) -> str:
    """Lines by their index, with the numbers of those that are left out."""
    parts, expected = [], 0
    for i in [*sorted(kept), total]:
        if i > expected:
            parts.append(f"[… {plural(i - expected, 'line')}: {expected + 1}-{i} …]")
        if i < total:
            parts.append(kept[i])
        expected = i + 1
    return "\n".join(parts)


def _fit_ends(lines: Sequence[str], head: int, tail: int, tokens: int) -> tuple[int, int, int]:
    """Narrow long lines first; give up lines only when narrow ones still do not fit."""
    width = tokens * 5
    while True:
        ends = [*lines[:head], *lines[len(lines) - tail :]]
        size = count_tokens("\n".join(clip_characters(line, width) for line in ends))
        if size <= tokens or not ends:
            return head, tail, width
        if width > _NARROWEST:
            width = max(_NARROWEST, int(min(width, max(map(len, ends))) * min(0.9, tokens / size)))
        else:
            head, tail = head * 2 // 3, tail * 2 // 3


def _word_edge(text: str, at: int, step: int) -> int:
    """The nearest cut in that direction that splits no number or name. Half a number would read as another."""
    for cut in range(at, at + step * _NARROWEST, step):
        if not 0 < cut < len(text) or not _ONE_WORD.fullmatch(text, cut - 1, cut + 1):
            return cut
    return at
