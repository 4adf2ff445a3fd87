"""The names and lines in a text that a later call might reuse."""

import re

_WORD = re.compile(r"[/.~]{0,3}\w[\w./-]{3,}", re.ASCII)
# Plain words can be guessed again; paths, identifiers and ids cannot.
_UNGUESSABLE = re.compile(r"[_/.]|[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]|\d{5}")
# What viewers, grep and diff put ahead of a file's own line.
_GUTTER = re.compile(r"^(?: {0,8}\d{1,7}(?:\t|→|: ?|-|\| ?)|[\w./-]{1,200}\.\w{1,6}[:-]\d{1,7}[:-])", re.MULTILINE)
_LONGEST_NAME = 160
_SCANNED = 200_000


def scanned(text: str) -> str:
    """Both ends of a huge text stand for all of it."""
    return text if len(text) <= _SCANNED else f"{text[: _SCANNED // 2]}\n{text[-_SCANNED // 2 :]}"


def names_in(text: str) -> tuple[str, ...]:
    """Distinct, in order of appearance."""
    words = dict.fromkeys(word.rstrip("./-") for word in dict.fromkeys(_WORD.findall(scanned(text))))
    return tuple(word for word in words if 5 <= len(word) <= _LONGEST_NAME and _UNGUESSABLE.search(word))


def lines_in(text: str) -> tuple[str, ...]:
    """Each line as its file has it, indented but without a line number."""
    return tuple(line.rstrip() for line in _GUTTER.sub("", scanned(text)).splitlines())
