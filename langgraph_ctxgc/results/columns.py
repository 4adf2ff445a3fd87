"""The columns of records, and their names in SQL."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

from langgraph_ctxgc.formats.unicode import encodable
from langgraph_ctxgc.results.records import Row

Field = tuple[str, ...]
"""The keys that lead to a value."""
RESULT, ARGS, WRAPPER = "_result", "_args", "_wrapper"
"""Beside each record: its result's address, the call's arguments, and what stood around the list."""
MISSING: Any = type("Missing", (), {})()
"""In place of a field that a record lacks."""

_DEEPEST, _MOST_NESTED = 4, 60
_PLAIN_NAME = re.compile(r"[^\W\d]\w*")
K = TypeVar("K", bound=Hashable)


def columns_of(rows: Sequence[Row]) -> dict[Field, list[Any]]:
    """The values of each field, one for each row. The fields of a nested object are columns of their own."""
    return dict(_columns(rows, ()))


def _columns(rows: Sequence[Row], above: Field) -> Iterator[tuple[Field, list[Any]]]:
    for key in dict.fromkeys(chain.from_iterable(rows)):
        field, values = (*above, key), [row.get(key, MISSING) for row in rows]
        inner = [value if type(value) is dict else {} for value in values] if dict in map(type, values) else []
        if len(field) == _DEEPEST or not 0 < len(set().union(*inner)) <= _MOST_NESTED:
            yield field, values
            continue
        rest = [MISSING if nested else value for value, nested in zip(values, inner, strict=True)]
        if any(value is not MISSING for value in rest):
            yield field, rest
        yield from _columns(inner, field)


def column_names(fields: Iterable[Field]) -> dict[Field, str]:
    return distinct_names({field: "_".join(field) for field in fields}, taken=(RESULT, ARGS, WRAPPER))


def table_name(tool: str) -> str:
    """SQLite keeps names that start with `sqlite_` for itself."""
    return f"_{tool}" if tool.lower().startswith("sqlite_") else _storable(tool)


def distinct_names(wanted: dict[K, str], taken: Iterable[str] = ()) -> dict[K, str]:
    """SQL ignores case, so a name that is taken in any case gets a number."""
    used, names = set(taken), {}
    for key, given in wanted.items():
        name, number = _storable(given), 1
        while name.lower() in used:
            name = f"{_storable(given)}_{(number := number + 1)}"
        used.add(name.lower())
        names[key] = name
    return names


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def as_typed(name: str) -> str:
    """A name as one writes it in a query."""
    return name if _PLAIN_NAME.fullmatch(name) else quoted(name)


def _storable(name: str) -> str:
    return encodable(name).replace("\0", " ") or "_"
