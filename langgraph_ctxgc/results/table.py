"""Writes records as a table that loses nothing, or as a preview of one."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph_ctxgc.formats.exact_json import Number, dump_exact
from langgraph_ctxgc.results.columns import MISSING, Field, as_typed, column_names, columns_of
from langgraph_ctxgc.results.records import NUMBER, Records, records_in
from langgraph_ctxgc.results.shorten import opening_of

_ROWS = Number("<rows>")
_BARE = re.compile(
    r'(?!(?:true|false|null|NaN|-?Infinity|-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)\Z)[^\s|"\[{][^|\x00-\x1f]*(?<!\s)'
)
_BARE_KEY = re.compile(r'[^\s|".=\[{](?:[^|".=\x00-\x1f]*[^\s|".=])?')
_EVER_WHOLE = 2_000_000
"""Characters. No prompt holds a larger result, so only its first rows are read."""
_SAMPLED, _PREVIEWED, _FEW_VALUES, _MOST_LISTED = 2_000, 3, 6, 80
_FIRST_ROW_CELL, _LATER_CELL, _LIST_ITEM, _WRAPPER = 300, 80, 700, 400
_DOCUMENT = 1_000


@dataclass(frozen=True)
class Table:
    """What a prompt may show of a result's records."""

    rows: int
    columns: tuple[str, ...]
    """As a query names them."""
    whole: str
    """Everything, in the least room: as a table, or else as JSON without its indentation. Empty if it is huge."""
    is_json: bool
    """Whether `whole` is JSON."""
    preview: tuple[str, ...]
    """Lines, the most telling first: the wrapper, the columns with the first rows, and columns with few values."""
    is_list: bool
    """False for a single record."""
    holds_documents: bool
    """Its bulk is long texts, which are there to be read rather than counted."""


def table_of(text: str) -> Table | None:
    if (records := records_in(text)) is None:
        return None
    huge = len(text) > _EVER_WHOLE
    columns = columns_of(records.rows[:_SAMPLED] if huge else records.rows)
    try:
        as_json = "" if huge or records.value is None else _framed(records, [dump_exact(records.value)])
        as_table = _framed(records, _lines(records, columns)) if columns and records.are_objects and not huge else ""
        preview = tuple(_preview(records, columns, all_rows=not huge))
    except RecursionError:
        return None
    whole = as_table if as_table and (not as_json or len(as_table) < len(as_json) * 0.9) else as_json
    prose = sum(len(v) for values in columns.values() for v in values if type(v) is str and len(v) > _DOCUMENT)
    names = tuple(column_names(columns).values())
    return Table(
        len(records.rows), names, whole, whole is as_json, preview, records.path is not None, prose * 2 > len(text)
    )


def cell(value: Any) -> str:
    """Text stands bare where it can be taken for nothing else. All other values are JSON."""
    if type(value) is str:
        return value if _BARE.fullmatch(value) else dump_exact(value)
    return "" if value is MISSING else dump_exact(value)


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(map(as_typed, names[:_MOST_LISTED])) + more


def _framed(records: Records, lines: Iterable[str]) -> str:
    return "\n".join([*filter(None, [records.before]), *lines, *filter(None, [records.after])])


def _lines(records: Records, columns: dict[Field, list[Any]]) -> Iterator[str]:
    varying: dict[tuple[str, ...], str] = {}
    constant, copies = [], []
    for field, values in columns.items():
        name, cells = ".".join(k if _BARE_KEY.fullmatch(k) else dump_exact(k) for k in field), _cells(records, values)
        if len(set(cells)) == 1:
            constant.append(f"{name}={cells[0]}")
        elif cells in varying:
            copies.append(f"{name}={varying[cells]}")
        else:
            varying[cells] = name
    if records.path:
        yield dump_exact(records.wrapper(_ROWS))
    if constant:
        yield "In every row: " + "|".join(constant)
    if copies:
        yield "Same as another column: " + "|".join(copies)
    if varying:
        yield "|".join(varying.values())
        yield from map("|".join, zip(*varying, strict=True))


def _cells(records: Records, values: Iterable[Any]) -> tuple[str, ...]:
    if records.value is None:  # Delimited text has no types, so a number needs no quotes to stay text.
        return tuple(value if not value or NUMBER.fullmatch(value) else cell(value) for value in values)
    return tuple(map(cell, values))


def _preview(records: Records, columns: dict[Field, list[Any]], *, all_rows: bool) -> Iterator[str]:
    names = {field: as_typed(name) for field, name in column_names(columns).items()}
    if records.value is None:
        columns = {field: [Number(v) if NUMBER.fullmatch(v) else v for v in vs] for field, vs in columns.items()}
    around = [records.before, dump_exact(records.wrapper(_ROWS)) if records.path else "", records.after]
    yield from (opening_of(text, _WRAPPER) for text in around if text)
    counts = {field: _few_values(values) for field, values in columns.items() if all_rows and len(values) > _PREVIEWED}
    constant = {field: next(iter(found)) for field, found in counts.items() if len(found) == 1}
    varying = [field for field in columns if field not in constant]
    yield "|".join(names[field] for field in varying)
    rows = [
        "|".join(_glimpse(columns[field][n], _LATER_CELL if n else _FIRST_ROW_CELL) for field in varying)
        for n in range(min(_PREVIEWED, len(records.rows)))
    ]
    yield from rows
    if constant:
        yield "In every row: " + "|".join(f"{names[field]}={value}" for field, value in constant.items())
    for field in varying:
        if (found := counts.get(field)) and len(found) * 3 <= len(records.rows):
            yield f"All values of {names[field]}: " + "|".join(f"{v} ×{n}" for v, n in found.most_common())


def _few_values(values: Iterable[Any]) -> Counter[str]:
    """Empty if there are more than a few, or long ones."""
    counts: Counter[str] = Counter()
    for text in map(cell, values):
        counts[text] += 1
        if len(counts) > _FEW_VALUES or len(text) > _LATER_CELL:
            return Counter()
    return counts


def _glimpse(value: Any, width: int) -> str:
    """The first row shows a list's first item at length, since a query must name its keys."""
    if isinstance(value, list) and value and width == _FIRST_ROW_CELL:
        more = f",… {len(value) - 1} more" if len(value) > 1 else ""
        return f"[{opening_of(dump_exact(value[0]), _LIST_ITEM)}{more}]"
    return opening_of(cell(value), width)
