"""Cuts JSON into statements: each record with its keys, and each part of a large one under that record's id."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from langgraph_ctxgc.formats.exact_json import Number, parse_exact
from langgraph_ctxgc.search.statements import Statement, statements_in

_RECORD_CHARACTERS = 320
_LONGEST_VALUE = 160
_DEEPEST = 12
_IDENTIFYING = re.compile(r"(?i:^|_)(?i:id|title|name|key|number|path)$|[a-z]Id$")
_CLOSING = {"{": "}", "[": "]"}
_PLAIN = re.compile(r"[^\n,{}\[\]]+")


def records_in(value: Any, lead: str = "", key: str = "", depth: int = 0) -> Iterator[Statement]:
    if isinstance(value, str) and len(value) > _LONGEST_VALUE and (inner := parse_exact(value)):
        yield from records_in(inner, lead, key, depth + 1)
    elif isinstance(value, str) and len(value) > _LONGEST_VALUE:
        parts = statements_in([line.rstrip() for line in value.splitlines()])
        yield from (replace(part, line=0, lead=lead or key or part.lead) for part in parts)
    elif (whole := _flat(value, _RECORD_CHARACTERS)) is not None:
        yield Statement(f"{key}: {whole}" if key else whole, "record", 0, lead)
    elif depth < _DEEPEST:
        yield from _parts(value, lead, key, depth)


def _parts(value: Any, lead: str, key: str, depth: int) -> Iterator[Statement]:
    entries = list(value.items()) if isinstance(value, dict) else [("", item) for item in value]
    names = (f"{k}: {_flat(v, _LONGEST_VALUE)}" for k, v in entries if _IDENTIFYING.search(k) and _is_short(v))
    name = next(names, "")
    own = " > ".join(filter(None, [key, name] if name else [lead[-_LONGEST_VALUE:], key]))
    fields: list[str] = []
    links: list[str] = []
    larger = []
    for label, item in entries:
        flat = None if isinstance(item, dict) and not label else _flat(item, _LONGEST_VALUE)
        if label in ("@type", "@context"):  # JSON-LD's types say nothing that the keys do not.
            continue
        if flat is None:
            larger.append((label, item))
        elif flat and (field := f"{label}: {flat}" if label else flat) != name:
            # Addresses are long and seldom needed, so the values do not have to pay for them.
            group = links if "://" in field else fields
            if group and len(group[-1]) + len(field) < _RECORD_CHARACTERS:
                group[-1] += f", {field}"
            else:
                group.append(field)
    yield from (Statement(text, "record", 0, own) for text in [*fields, *links])
    for label, item in larger:
        yield from records_in(item, own, label, depth + 1)


def _is_short(value: Any) -> bool:
    return isinstance(value, str) and 0 < len(value) <= _LONGEST_VALUE


def _flat(value: Any, room: int) -> str | None:
    """On one line and without needless quotes. None if that takes more than `room` characters."""
    if isinstance(value, dict | list):
        parts = []
        for key, item in value.items() if isinstance(value, dict) else (("", item) for item in value):
            if room <= 0 or (flat := _flat(item, room - len(key) - 8)) is None:
                return None
            parts.append(f"{key}: {flat}" if key else flat)
            room -= len(parts[-1]) + 2
        return ("{%s}" if isinstance(value, dict) else "[%s]") % ", ".join(parts)
    if not isinstance(value, str):
        return {None: "null", True: "true", False: "false"}.get(value, str(value))
    if len(value) > min(max(room, 0), _LONGEST_VALUE):
        return None
    return value if isinstance(value, Number) or _PLAIN.fullmatch(value) else '"' + " ".join(value.split()) + '"'


def statements_in_page(lines: Sequence[str]) -> Iterator[Statement]:
    """Text with JSON in its midst, as a browser's or an API's report has."""
    start = at = 0
    while at < len(lines):
        closing = _CLOSING.get(lines[at])
        end = next((i for i in range(at, len(lines)) if lines[i] == closing), len(lines)) if closing else at
        if closing and (value := parse_exact("\n".join(lines[at : end + 1]))):
            yield from _moved(statements_in(lines[start:at]), start)
            yield from _moved(records_in(value), at)
            start = end + 1
        at = end + 1
    yield from _moved(statements_in(lines[start:]), start)


def _moved(statements: Iterator[Statement], lines: int) -> Iterator[Statement]:
    return (replace(statement, line=statement.line + lines) for statement in statements) if lines else statements
