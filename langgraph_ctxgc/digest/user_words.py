"""Chooses which of the user's earlier messages to quote. Only size and order decide, never the wording."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile

from langgraph_ctxgc.tokens import count_tokens

_LABEL_TOKENS, _GAP_TOKENS = 6, 8
_SMALL = 80
"""Tokens. Parts up to this size count as equal, so the oldest goes first and no correction before what it corrects."""
_RUN, _MANY_ALIKE, _LONG_LINE, _SCANNED = 4, 8, 400, 200_000
_LINE = re.compile(r"^```.*?^```[ \t]*$\n*|[^\n]+\n*|\n+", re.MULTILINE | re.DOTALL)
_SENTENCE = re.compile(r".+?(?:[.!?;؟।]\s+|[。！？]|\Z)", re.DOTALL)
_LIST_ITEM = re.compile(r"\s*(?:[-*•|]|\(?\w{1,2}[.)、]) ?\S|\s{2,}\S|\[… [\d,]+ characters …\]")
_NUMBERED = re.compile(r"(?<![\w.:-])[\w.:-]*\d[\w.:-]*")


@dataclass(frozen=True, eq=False)
class _Part:
    message: int
    text: str
    tokens: int
    shape: str
    """Equal for parts that differ only in their numbers."""


def choose_words(messages: Sequence[tuple[str, str]], tokens: int) -> list[tuple[str, str]]:
    """What to keep of each (address, text), in their order. Of equal messages the latest stands for all."""
    numbers = sorted({text: number for number, (_, text) in enumerate(messages) if text.strip()}.values())
    if sum(count_tokens(messages[number][1]) + _LABEL_TOKENS for number in numbers) <= tokens:
        return [messages[number] for number in numbers]
    parts = {number: [_part(number, text) for text in _cut(messages[number][1])] for number in numbers}
    newest_first = [part for own in reversed(parts.values()) for part in own]
    alike = Counter(part.shape for part in newest_first)
    distinct = [part for part in newest_first if alike[part.shape] < _MANY_ALIKE]
    kept: set[_Part] = set()
    opened: set[int] = set()

    def keep(candidates: Iterable[_Part], room: int, *, gaps: bool = True) -> int:
        """Returns the room that is left."""
        for part in (part for part in candidates if part not in kept):
            cost = part.tokens + _LABEL_TOKENS * (part.message not in opened)
            cost += _GAP_TOKENS * (len(parts[part.message]) > 1)
            if cost <= room:
                room -= cost
                kept.add(part)
                opened.add(part.message)
            elif not gaps:
                return 0
        return room

    # The newest go whole into a quarter. Then short messages, and the ends of long ones, which were most likely typed.
    newest = list(
        takewhile(
            lambda pair: pair[0] <= tokens // 4, zip(accumulate(map(_cost, newest_first)), newest_first, strict=True)
        )
    )
    left = keep((part for _, part in newest), tokens)
    ends = (p for p in distinct if p.tokens <= _SMALL and p in (parts[p.message][0], parts[p.message][-1]))
    left = keep(ends, left, gaps=False)
    left = keep(sorted(distinct, key=lambda part: max(part.tokens, _SMALL)), left)
    keep((part for part in newest_first if part.tokens <= _SMALL), left, gaps=False)
    return [(messages[number][0], _joined(parts[number], kept)) for number in sorted(opened)]


def _cost(part: _Part) -> int:
    return part.tokens + _LABEL_TOKENS


def _part(message: int, text: str) -> _Part:
    return _Part(message, text, count_tokens(text), _NUMBERED.sub("0", text[:_LONG_LINE]).strip())


def _cut(text: str) -> Iterator[str]:
    """Lines, and the sentences of a long one. A list stays with the line that opens it, and a paste stays together."""
    if count_tokens(text) <= _SMALL:
        yield text
    elif len(text) > _SCANNED:
        head, tail = text.rfind("\n", 0, _SCANNED // 4) + 1, text.find("\n", -_SCANNED // 4) + 1 or len(text)
        yield from filter(None, [*_cut(text[:head]), text[head:tail], *_cut(text[tail:])])
    else:
        lines = [p for line in _LINE.findall(text) for p in (_SENTENCE.findall(line) if _is_prose(line) else [line])]
        openings = [_NUMBERED.sub("0", line[:60]).split()[:1] if line.endswith("\n") else [] for line in lines]
        held = ""
        for n, line in enumerate(lines):
            starts = range(max(n - _RUN + 1, 0), n)
            is_pasted = bool(openings[n]) and any(openings[at : at + _RUN] == [openings[n]] * _RUN for at in starts)
            if held and not (is_pasted or _LIST_ITEM.match(line)):
                yield held
                held = ""
            held += line
        yield held


def _is_prose(line: str) -> bool:
    return len(line) > _LONG_LINE and not line.startswith("```") and not _LIST_ITEM.match(line)


def _joined(parts: Sequence[_Part], kept: set[_Part]) -> str:
    text, omitted = "", 0
    for part in [*parts, None]:
        if part is None or part in kept:
            text += (f"[… {omitted:,} characters …]\n" if omitted else "") + (part.text if part else "")
        omitted = 0 if part is None or part in kept else omitted + len(part.text)
    return text.strip()
