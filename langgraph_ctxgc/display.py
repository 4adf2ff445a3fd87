"""Show results to people: as tables in a terminal or a notebook, and as data frames."""

from __future__ import annotations

import html
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar

from langgraph_ctxgc.formats.unicode import encodable

if TYPE_CHECKING:
    import pandas

T = TypeVar("T")

_MOST_ROWS, _LONGEST_CELL = 40, 300
_EPOCH_SECONDS = (1e9, 1e10)
_TIME_COLUMNS = {"ts", "time", "expires", "first_at", "last_at"}


class Tabular:
    """Makes a result show as a table in a notebook, and convert to a data frame."""

    def _table(self) -> tuple[str, Iterable[Any]]:
        """The caption and the rows, which are dataclasses."""
        raise NotImplementedError

    def to_frame(self) -> pandas.DataFrame:
        """One row for each record. Needs pandas."""
        return frame_of(map(_record, self._table()[1]))

    def _repr_html_(self) -> str:
        caption, rows = self._table()
        return html_table(caption, list(map(_record, rows)))


class Rows(Tabular, list[T]):
    """An ordinary list of records."""

    def _table(self) -> tuple[str, Iterable[Any]]:
        return "" if self else "None.", self


def frame_of(records: Iterable[Mapping[str, object]]) -> pandas.DataFrame:
    try:
        import pandas
    except ImportError as error:
        raise ImportError("Data frames need pandas: pip install pandas.") from error
    return pandas.DataFrame(list(records))


def html_table(caption: str, records: Sequence[Mapping[str, object]]) -> str:
    """A table for a notebook, without empty columns or the middle of a long list."""
    half, hidden = _MOST_ROWS // 2, len(records) - _MOST_ROWS
    shown = [*records[:half], *records[-half:]] if hidden > 0 else records
    cells = [{name: _cell(name, value) for name, value in record.items()} for record in shown]
    columns = [name for name in next(iter(cells), {}) if any(row[name] for row in cells)]
    rows = ["".join(f'<td style="text-align:left">{row[name]}</td>' for name in columns) for row in cells]
    if hidden > 0:
        rows.insert(half, f'<td colspan="{len(columns)}">{hidden:,} more rows; to_frame() has them all</td>')
    head = "".join(f'<th style="text-align:left">{name}</th>' for name in columns)
    table = "".join(f"<tr>{row}</tr>" for row in [head, *rows])
    # The classes keep notebooks from reading dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(caption)}</p><table>{table}</table></div>'


def text_table(rows: Sequence[Sequence[str]], *, left: int = 1) -> str:
    """A table for a terminal. The first `left` columns are aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(cell.ljust(widths[i]) if i < left else cell.rjust(widths[i]) for i, cell in enumerate(row)).rstrip()
        for row in rows
    )


def one_line(text: str) -> str:
    """The text without line breaks, so that it cannot pass for another row of a table."""
    return " ".join(text.split())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float) -> str:
    return f"${amount:,.{4 if amount < 0.1 else 2}f}"


def moment(seconds: float) -> str:
    try:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%SZ}"
    except (ValueError, OverflowError, OSError):  # ContextGC(clock=...) may return any number.
        return f"{seconds:g}"


def _record(row: Any) -> dict[str, object]:
    return {field.name: getattr(row, field.name) for field in fields(row) if field.repr}


def _cell(column: str, value: object) -> str:
    if isinstance(value, int | float) and column in _TIME_COLUMNS and _EPOCH_SECONDS[0] < value < _EPOCH_SECONDS[1]:
        value = moment(value)
    elif isinstance(value, float):
        value = round(value, 3)
    elif isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    text = "" if value in (None, {}) else str(value)
    clipped = text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
    return html.escape(encodable(clipped))
