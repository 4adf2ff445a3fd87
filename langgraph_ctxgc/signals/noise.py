"""Tells progress noise from other text, and finds the line that stands out of it."""

import re
from collections import Counter

_DIGITS = str.maketrans("", "", "0123456789")
_WORD = re.compile(r"(?<![\w/.-])[^\W\d_]{2,}+(?![\w/-]|\.\w)")
_LINE_CHARS = 300
_COMMON = 4
_SAMPLE_CHARS = 4_000
_WRITTEN = re.compile(
    r"^(?:[#<>|`]|[-*] |\d+[.)] |\d+[\t→]|\S+\.\w+:|\"\w+\":|(?:import|from|def|class|return|if|for) )"
    r"|(?:[^.][.!?]|[。！？{}(;,:])$|^.{250}|^[\w.]+ = "
)


def is_log(text: str) -> bool:
    """Whether a text is mostly the lines that a program prints as it goes, rather than prose, source or data."""
    rows = [row for row in map(str.strip, text[:_SAMPLE_CHARS].split("\n")) if row]
    written = [row for row in rows if _WRITTEN.search(row)]
    # Progress lines may end in a full stop too, but then they differ in little but their numbers.
    return len(rows) > 3 and len({row.translate(_DIGITS) for row in written}) <= max(1, len(rows) // 6)


def odd_line(rows: list[str]) -> str | None:
    """The line with the most words of its own, if the output is mostly progress lines, which repeat their words."""
    shapes = [row[:_LINE_CHARS].translate(_DIGITS) for row in rows]
    repeats = Counter(shapes)
    example = dict(zip(shapes, rows, strict=True))
    words = {shape: set(_WORD.findall(row[:_LINE_CHARS].lower())) for shape, row in example.items()}
    uses: Counter[str] = Counter()
    for shape, own in words.items():
        uses.update(dict.fromkeys(own, repeats[shape]))
    routine = sum(
        count for shape, count in repeats.items() if count >= _COMMON or any(uses[w] >= _COMMON for w in words[shape])
    )
    if routine <= 0.7 * len(rows):
        return None
    # A word of a script without spaces is worth its length in bytes.
    scores = {shape: sum(len(w.encode()) for w in own if uses[w] < _COMMON) for shape, own in words.items()}
    best = max(reversed(scores), key=scores.__getitem__)
    return example[best] if scores[best] else None
