"""Finds the records in a result: a JSON list, a list in a wrapper, JSON Lines, or delimited text with a header."""

import ast
import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import Any

from langgraph_ctxgc.formats.exact_json import Number, parse_exact

LARGEST = 20_000_000
"""Characters. A larger result is not read for records."""
NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
"""Text that is a number and nothing else. With a leading zero it is an id."""

Path = tuple[str | int, ...]
Row = dict[str, Any]

_DECODER = json.JSONDecoder(parse_float=Number, parse_int=Number, parse_constant=Number)
_OPENING = re.compile(r"(?:^\ufeff?[ \t]*|: )(?=[\[{])", re.MULTILINE)
_SPACE = re.compile(r"\s*")
_LARGEST_LITERAL = 1_000_000
_TEXT_AROUND, _LINES_AROUND = 1_000, 8
_THOUSANDS = re.compile(r"(?<![^\s(\[])\d{1,3}(?:,\d{3})+(?= )")
_DEEPEST, _LONG_LIST, _MOST_FIELDS, _MOST_KEYS, _LEAST_KEYED = 4, 20, 8, 500, 4
_RULE = re.compile(r"\A(.*\n)[|:+ -]*-[|:+ -]*\r?\n")
_NAME = re.compile(r"(?=.{0,60}\Z)(?:[^@{}=()]|\([^()]*\))*(?<![.!,;])")


@dataclass(frozen=True)
class Records:
    rows: list[Row]
    value: Any = None
    """The JSON that holds them. None for delimited text."""
    path: Path | None = None
    """Where they stand in `value`. None if it is itself the one record."""
    before: str = ""
    after: str = ""
    """The text around them."""

    @property
    def are_objects(self) -> bool:
        """Whether the rows are the result's own, and not made from lists, plain values or the entries of a map."""
        return self.value is None or (self.path is not None and self.rows is _at(self.value, self.path))

    def wrapper(self, placeholder: object) -> Any:
        """`value`, with `placeholder` where the records stand."""
        return _replaced(self.value, self.path or (), placeholder)

    def read_at(self, path: Path) -> "Records":
        """The records at `path`, if a list stands there. A short or empty page is then read like the full ones."""
        found = None if self.path else _at(_decoded(self.value), path)
        return replace(self, rows=_rows(found, None), path=path) if isinstance(found, list) else self


def records_in(text: str) -> Records | None:
    if len(text) > LARGEST:
        return None
    with suppress(RecursionError):
        for opening in islice(_OPENING.finditer(text, 0, _TEXT_AROUND), 3):
            if found := _json_from(text, opening.end()):
                return found
    return _python_list(text) or _delimited_amid(text.removeprefix("\ufeff"))


def _python_list(text: str) -> Records | None:
    """Rows as Python prints them, which is how database tools often answer."""
    if len(text) > _LARGEST_LITERAL or not text.startswith(("[(", "[{'")):
        return None
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        rows = ast.literal_eval(text)
        named = [{f"c{n}": v for n, v in enumerate(row, 1)} if isinstance(row, tuple) else row for row in rows]
        return _json_from(json.dumps(named), 0) if isinstance(rows, list) else None
    return None


def _json_from(text: str, start: int) -> Records | None:
    values, at = [], start
    with suppress(ValueError):
        while text.startswith(("{", "["), at):
            value, end = _DECODER.raw_decode(text, at)
            values.append(value)
            at = _SPACE.match(text, end).end()  # type: ignore[union-attr]
    before, after = text[:start].strip("\ufeff \t\r\n"), text[at:].strip()
    # With more JSON outside what was read, a total would be partial.
    if not values or len(after) > _TEXT_AROUND or re.search(r'[\[{]\s*"', before + after):
        return None
    value = values[0] if len(values) == 1 else values
    path = _path_to_records(value)
    if path is None and (path := _path_to_records(decoded := _decoded(value))):
        value = decoded
    if (before or after) and (path is None or at - start < len(before) + len(after)):
        return None
    rows: list[Any] = [value] if path is None else _rows(_at(value, path), _at(value, path[:-1]) if path else None)
    return Records(rows, value, path, before, after) if len(set().union(*rows)) <= _MOST_KEYS else None


def _decoded(value: Any) -> Any:
    """A wrapper may hold its records as a string of JSON."""
    if not isinstance(value, dict):
        return value
    parsed = {key: parse_exact(item) for key, item in value.items() if type(item) is str}
    return value | {key: item for key, item in parsed.items() if item is not None}


def _path_to_records(value: Any) -> Path | None:
    """A record may hold a list too, as an order holds its items. It has an id or many fields, and its list is short."""
    if isinstance(value, list) and not (len(value) == 1 and isinstance(value[0], dict)):
        return ()
    lists = sorted(_lists_in(value, ()), key=lambda found: -len(found[1]))
    own: Path | None = () if isinstance(value, list) else None
    if not lists:
        is_empty_page = own is None and [] in value.values() and all(_says_nothing(item) for item in value.values())
        return (next(key for key, item in value.items() if item == []),) if is_empty_page else own
    path, longest = lists[0]
    if len(longest) > _LONG_LIST or not path:
        return path
    fields = value[0] if isinstance(value, list) else value
    has_id = "id" in fields or next(iter(fields)).endswith(("_id", "Id", "ID"))
    return own if has_id or len(fields) > _MOST_FIELDS or own is not None else path


def _lists_in(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        yield path, value
        if len(value) == 1 and len(path) < _DEEPEST:
            yield from _lists_in(value[0], (*path, 0))
    elif isinstance(value, dict) and len(path) < _DEEPEST:
        entries = list(value.values())
        if len(entries) >= _LEAST_KEYED and all(isinstance(e, dict) and e.keys() == entries[0].keys() for e in entries):
            yield path, value
        else:
            for key, item in value.items():
                yield from _lists_in(item, (*path, key))


def _says_nothing(item: Any) -> bool:
    return not item or isinstance(item, Number | bool)


def _rows(found: Any, parent: Any) -> list[Row]:
    if isinstance(found, dict):
        return [{"_key": key, **row} for key, row in found.items()]
    if all(isinstance(item, dict) for item in found):
        return found  # type: ignore[no-any-return]
    if not all(isinstance(item, list) for item in found):
        return [item if isinstance(item, dict) else {"value": item} for item in found]
    beside = (item for item in (parent.values() if isinstance(parent, dict) else ()) if isinstance(item, list))
    header = next((item for item in beside if len(item) == len(found[0]) and _is_header(item, found)), None)
    if header is None and _is_header(found[0], found[1:]):
        header, found = found[0], found[1:]
    numbers = range(1, max(map(len, found), default=0) + 1)
    names = [name or f"c{n}" for name, n in zip_longest(header or (), numbers)]
    return [dict(zip(names, row, strict=False)) for row in found]


def _is_header(cells: Sequence[Any], rows: Sequence[Sequence[Any]]) -> bool:
    """Distinct short names, the first of which is no number and no value of its own column."""
    if not cells or not all(type(cell) is str and _NAME.fullmatch(cell) for cell in cells):
        return False
    numbers = sum(cell[:1].isdigit() for cell in cells)
    if len(set(cells)) < len(cells) or cells[0][:1].isdigit() or any(row[:1] == cells[:1] for row in rows[:50]):
        return False
    return not numbers or all(len(cell) == 4 for cell in cells if NUMBER.fullmatch(cell))  # Years may head columns.


def _delimited_amid(text: str) -> Records | None:
    """A title or a count may stand around the rows. A line with the delimiter never does, since it may be a row."""
    lines = text.split("\n")
    first = next((n for n, line in enumerate(lines[:_LINES_AROUND]) if {*"\t|;,"} & {*_THOUSANDS.sub("", line)}), None)
    if first is None:
        return None
    delimiter = max("\t|;,", key=lines[first].count)
    if not first and (found := _delimited(text, delimiter)):
        return found
    end = next(n for n in range(len(lines), 0, -1) if delimiter in _THOUSANDS.sub("", lines[n - 1]) or n == first + 1)
    before, after = "\n".join(lines[:first]).strip(), "\n".join(lines[end:]).strip()
    if not (first or after) or len(lines) - end > _LINES_AROUND or len(before + after) > _TEXT_AROUND:
        return None
    found = _delimited("\n".join(lines[first:end]) + "\n", delimiter)
    return found and replace(found, before=before, after=after)


def _delimited(text: str, delimiter: str) -> Records | None:
    rows: list[list[str]] = []
    if delimiter == "|" and _RULE.match(text):  # As Markdown and database shells print a table.
        lines = _RULE.sub(r"\1", text).strip().split("\n")
        rows = [
            [cell.strip() for cell in line.strip().removeprefix("|").removesuffix("|").split("|")] for line in lines
        ]
    else:
        with suppress(csv.Error):
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
            rows = list(islice(filter(None, reader), 3))
            rows = [*rows, *filter(None, reader)] if len({len(row) for row in rows}) == 1 else []
            return _under_header(rows)
        return None
    return _under_header(rows)


def _under_header(rows: list[list[str]]) -> Records | None:
    if len(rows) < 3 or len(set(map(len, rows))) > 1 or not 1 < len(rows[0]) <= _MOST_KEYS:
        return None
    header, *body = rows
    return Records([dict(zip(header, row, strict=True)) for row in body], path=()) if _is_header(header, body) else None


def _at(value: Any, path: Path) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def _replaced(value: Any, path: Path, new: object) -> Any:
    if not path:
        return new
    inner = _replaced(value[path[0]], path[1:], new)
    return [inner] if isinstance(value, list) else {**value, path[0]: inner}
