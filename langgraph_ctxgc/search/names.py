"""The names and lines in a text that a later call might reuse."""

import re
from collections.abc import Sequence

_WORD = re.compile(r"(?:(?<![\w)\]<:/])[/.~]{1,3})?(?<!\\)\b\w[\w./-]{3,}", re.ASCII)
_MEASUREMENT = re.compile(r"[\d.]+[a-zA-Z]{0,2}|.*\.\w+-\d+(?:-.*)?")
# Plain words can be guessed again; paths, identifiers and ids cannot.
_UNGUESSABLE = re.compile(r"[_/.]|[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]")
# What viewers, grep and diff put ahead of a file's own line.
_GUTTER = re.compile(
    r"^(?: {0,8}\d{1,7}(?:\t|→|:(?!\d\d\b) ?|-(?!\d)|\| ?)|[\w./-]{1,200}\.\w{1,6}[:-]\d{1,7}[:-])", re.MULTILINE
)
_LONGEST_NAME = 160
_SCANNED = 200_000
# Shorter lines can be written again from memory, and longer ones are data.
_QUOTABLE = range(24, 600)


def scanned(text: str) -> str:
    """Both ends of a huge text stand for all of it."""
    return text if len(text) <= _SCANNED else f"{text[: _SCANNED // 2]}\n{text[-_SCANNED // 2 :]}"


def names_in(text: str) -> tuple[str, ...]:
    """Distinct, in order of appearance."""
    words = dict.fromkeys([word.rstrip("./-") for word in _WORD.findall(scanned(text))])
    return tuple([word for word in words if 5 <= len(word) <= _LONGEST_NAME and _is_name(word)])


def _is_name(word: str) -> bool:
    if "_" in word and "-" not in word:  # Most names, told without a pattern.
        return True
    return word.isdigit() or bool(_UNGUESSABLE.search(word) and not _MEASUREMENT.fullmatch(word))


def lines_in(text: str) -> tuple[str, ...]:
    """Each line as its file has it, indented but without a line number."""
    return tuple(map(str.rstrip, _GUTTER.sub("", scanned(text)).splitlines()))


def quotable_in(lines: Sequence[str]) -> tuple[str, ...]:
    stripped = (line.strip() for line in lines if len(line) < _QUOTABLE.stop)
    return tuple(dict.fromkeys([line for line in stripped if len(line) in _QUOTABLE]))
