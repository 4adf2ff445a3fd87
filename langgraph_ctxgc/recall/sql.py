"""Runs a query over a branch's results. SQLite itself keeps it to reading those, briefly and in little memory."""

import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.formats.unicode import encodable
from langgraph_ctxgc.recall.tables import ResultTable, ResultTables
from langgraph_ctxgc.results.columns import ARGS, RESULT, WRAPPER, as_typed
from langgraph_ctxgc.results.table import listed

SECONDS = 3.0
_LONGEST_VALUE, _LONGEST_QUERY, _SPARE_COLUMNS, _STEPS_BETWEEN_LOOKS = 1_000_000, 100_000, 100, 200
_DESCRIBED = 6_000
_READS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_DENIED_FUNCTIONS = ("load_extension", "fts3_tokenizer", "randomblob", "zeroblob")
_QUOTED = re.compile(r"""'[^']*'|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|"((?:[^"]|"")*)\"""", re.DOTALL)


@dataclass(frozen=True)
class Answer:
    columns: list[str]
    rows: list[tuple[Any, ...]]
    count: int
    """Of all its rows. `rows` has the first, as many as were wanted."""
    tables: list[ResultTable]
    """Those that it read."""


def run_query(results: ResultTables, sql: str, most_characters: int) -> Answer:
    """Raises InputError with what the next try needs to know."""
    if not isinstance(sql, str) or not sql.strip():
        raise InputError(f"Give sql: one SQLite SELECT statement.\n{described(results, '')}")
    read: set[str] = set()
    rows: list[tuple[Any, ...]] = []
    count = 0
    try:
        with _confined(results, read):
            cursor = results.connection.execute(_strictly_quoted(encodable(sql)))
            for row in cursor:
                most_characters -= sum(len(v) if isinstance(v, str | bytes) else 8 for v in row) + len(row)
                rows += [row] if most_characters >= 0 or not rows else []
                count += 1
    except (sqlite3.Error, ValueError, MemoryError) as error:
        raise InputError(_explained(error, results, sql)) from None
    columns = [column[0] for column in cursor.description or ()]
    return Answer(columns, rows, count, [table for name, table in results.tables.items() if name.lower() in read])


def described(results: ResultTables, sql: str) -> str:
    """The tables with their columns. Those that `sql` names come first, in case there is no room for all."""
    lines, room = [], _DESCRIBED
    for table in sorted(results.tables.values(), key=lambda table: table.name.lower() not in sql.lower()):
        columns = f"({listed(table.columns)})" if room > 0 else ""
        lines.append("; ".join([f"{as_typed(table.name)}{columns}: {table.rows:,} rows", *table.caveats]))
        room -= len(columns)
    head = f"Tables, each also with {RESULT}, {ARGS} and {WRAPPER}:"
    return "\n".join([head, *lines]) if lines else "There are no tables yet: no tool has returned a result."


@contextmanager
def _confined(results: ResultTables, read: set[str]) -> Iterator[None]:
    connection, tables, deadline = results.connection, results.tables.values(), time.monotonic() + SECONDS
    # A table-valued function is set up at its first use, which the authorizer would take for a change of the schema.
    connection.execute("SELECT 1 FROM json_each('[]'), json_tree('[]')").fetchall()

    def authorize(action: int, first: str | None, second: str | None, *_: object) -> int:
        if action == sqlite3.SQLITE_READ and first:
            read.add(first.lower())
        denied = action == sqlite3.SQLITE_FUNCTION and second in _DENIED_FUNCTIONS
        return sqlite3.SQLITE_OK if action in _READS and not denied else sqlite3.SQLITE_DENY

    limits = {
        sqlite3.SQLITE_LIMIT_LENGTH: _LONGEST_VALUE + 4 * max((table.longest_value for table in tables), default=0),
        sqlite3.SQLITE_LIMIT_COLUMN: _SPARE_COLUMNS + 2 * max((len(table.columns) for table in tables), default=0),
        sqlite3.SQLITE_LIMIT_SQL_LENGTH: _LONGEST_QUERY,
        sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH: 500,
        sqlite3.SQLITE_LIMIT_ATTACHED: 0,
    }
    before = {limit: connection.setlimit(limit, value) for limit, value in limits.items()}
    connection.set_authorizer(authorize)
    connection.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_LOOKS)
    try:
        yield
    finally:
        connection.set_progress_handler(None, 0)
        connection.set_authorizer(None)
        connection.rollback()
        for limit, value in before.items():
            connection.setlimit(limit, value)


def _strictly_quoted(sql: str) -> str:
    """SQLite takes a misspelt "name" for text, and would sum it to 0. In backticks it is an error."""
    return _QUOTED.sub(lambda m: m[0] if m[1] is None else "`" + m[1].replace('""', '"').replace("`", "``") + "`", sql)


def _explained(error: Exception, results: ResultTables, sql: str) -> str:
    code = getattr(error, "sqlite_errorname", "")
    if code == "SQLITE_INTERRUPT":
        return f"The query was stopped after {SECONDS:g} seconds. Join on a key, end the recursion, or add a LIMIT."
    if code == "SQLITE_TOOBIG" or isinstance(error, MemoryError):
        return "The query or one of its values is too large. Select or combine less."
    cause = "only one SELECT over the tables below is allowed" if "authoriz" in str(error) else str(error)[:300]
    return f"The query failed: {cause}. Text goes in 'single quotes'.\n{described(results, sql)}"
