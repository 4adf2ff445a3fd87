"""A branch's results as SQLite tables, one for each tool. They are derived from the history, and never stored."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

from langgraph_ctxgc.formats.exact_json import Number, dump_exact
from langgraph_ctxgc.formats.unicode import encodable
from langgraph_ctxgc.formats.values import as_json
from langgraph_ctxgc.history.objects import PIN_TOOL, QUERY_TOOL, RECALL_TOOL, Exchange
from langgraph_ctxgc.results.columns import (
    ARGS,
    MISSING,
    RESULT,
    WRAPPER,
    column_names,
    columns_of,
    distinct_names,
    quoted,
    table_name,
)
from langgraph_ctxgc.results.records import LARGEST, NUMBER, Records, records_in

_MOST_COLUMNS, _MOST_NAMED = 1_500, 8
_SORTED_IN_MEMORY = 64 * 1024  # KiB
_LONGEST_INTEGER = 18


@dataclass(frozen=True)
class ResultTable:
    name: str
    tool: str
    columns: tuple[str, ...]
    rows: int
    longest_value: int
    caveats: tuple[str, ...]
    """What would make a total over it wrong."""
    made_from: tuple[tuple[str, str], ...]


class ResultTables:
    def __init__(self) -> None:
        self.connection = sqlite3.connect(":memory:", check_same_thread=False, cached_statements=0)
        self.connection.execute(f"PRAGMA cache_size = -{_SORTED_IN_MEMORY}")
        self.connection.execute(f"PRAGMA temp.cache_size = -{_SORTED_IN_MEMORY}")
        self.tables: dict[str, ResultTable] = {}

    def __del__(self) -> None:
        self.connection.close()

    def follow(self, exchanges: Iterable[Exchange]) -> None:
        """Only the tables of tools whose results have changed are made again."""
        by_tool: dict[str, dict[tuple[str, str], Exchange]] = {}
        for x in exchanges:
            if x.message and not x.refused and x.tool not in (RECALL_TOOL, QUERY_TOOL, PIN_TOOL):
                # The same answer to the same call would count its rows twice.
                by_tool.setdefault(x.tool, {}).setdefault((x.action.key, x.result.text), x)
        names = distinct_names({tool: table_name(tool) for tool in by_tool})
        wanted = {names[tool]: list(own.values()) for tool, own in by_tool.items()}
        for name, table in list(self.tables.items()):
            if table.made_from != _sources(wanted.get(name, ())):
                self.connection.execute(f"DROP TABLE {quoted(name)}")
                del self.tables[name]
        with self.connection:
            for name, own in wanted.items():
                if name not in self.tables:
                    self.tables[name] = self._create(name, own)

    def _create(self, name: str, exchanges: Sequence[Exchange]) -> ResultTable:
        found, caveats = _records(exchanges)
        columns = columns_of([row for records in found.values() for row in records.rows])
        if len(columns) > _MOST_COLUMNS:
            caveats.append(f"it has only the first {_MOST_COLUMNS} of {len(columns)} fields")
        names = list(column_names(columns).values())[:_MOST_COLUMNS]
        typed = [_typed(values) for values in list(columns.values())[:_MOST_COLUMNS]]
        beside: dict[str, list[Any]] = {
            RESULT: [x.address for x in found],
            ARGS: [encodable(as_json(x.args)) for x in found],
            WRAPPER: [encodable(dump_exact(r.wrapper(None))) if r.path else None for r in found.values()],
        }
        counts = [len(records.rows) for records in found.values()]
        own = [values for _, values in typed]
        caveats += _repeats(list(found), counts, own[names.index("id")] if "id" in names else None, own)
        declared = [f"{quoted(column)} {kind}" for column, (kind, _) in zip(names, typed, strict=True)]
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(name)}")
        self.connection.execute(f"CREATE TABLE {quoted(name)} ({', '.join([*declared, *beside])})")
        # What stands beside the rows is the same in each, and must not multiply a large call by a long list.
        kept = [
            [v if v is None or len(v) * n <= LARGEST else None for v, n in zip(vs, counts, strict=True)]
            for vs in beside.values()
        ]
        repeated = [chain.from_iterable(map(repeat, values, counts)) for values in kept]
        marks = ",".join("?" * (len(names) + len(beside)))
        self.connection.executemany(f"INSERT INTO {quoted(name)} VALUES ({marks})", zip(*own, *repeated, strict=True))
        longest = max((len(v) for values in (*own, *kept) for v in values if isinstance(v, str)), default=0)
        return ResultTable(
            name, exchanges[0].tool, tuple(names), sum(counts), longest, tuple(caveats), _sources(exchanges)
        )


def _sources(exchanges: Iterable[Exchange]) -> tuple[tuple[str, str], ...]:
    return tuple((x.address, x.result.text) for x in exchanges)


def _records(exchanges: Sequence[Exchange]) -> tuple[dict[Exchange, Records], list[str]]:
    """The rows of each result, and a word on those that give none. Of a tool without records, each text is a row."""
    huge = [x for x in exchanges if len(x.result.text) > LARGEST]
    failed = [x for x in exchanges if x.failure and x not in huge]
    read = {x: records_in(x.result.text) for x in exchanges if not x.failure and x not in huge}
    found = {x: records for x, records in read.items() if records}
    if paths := Counter(records.path for records in found.values() if records.path):
        found = {x: records.read_at(paths.most_common(1)[0][0]) for x, records in found.items()}
    # A shell or a file reader gives records only now and then. From a service, "None found" is no row.
    caveats = []
    if not found or any(x.action.kind in ("run", "read") for x in read):
        if texts := [x for x in read if x not in found]:
            caveats.append(f"a result without records is one row, whole in the column text: {_named(texts)}")
        found = {x: found.get(x) or Records([{"text": x.result.text}]) for x in read}
    lacking = {
        f"are over {LARGEST:,} characters, too large to query (recall reads them)": huge,
        "failed": failed,
        "hold no records (recall reads them)": [x for x in read if x not in found],
    }
    return found, caveats + [f"it lacks results that {why}: {_named(some)}" for why, some in lacking.items() if some]


def _repeats(
    exchanges: Sequence[Exchange], counts: Sequence[int], ids: Sequence[Any] | None, columns: Sequence[Sequence[Any]]
) -> Iterator[str]:
    if len(exchanges) < 2:
        return
    calls = Counter(x.action.key for x in exchanges)
    if again := [x for x in exchanges if calls[x.action.key] > 1]:
        yield f"it holds answers to the same call at different times ({_named(again)}); choose by {RESULT}"
        return
    owners = chain.from_iterable(map(repeat, exchanges, counts))
    first: dict[Any, Exchange] = {}
    keys = ids or zip(*columns, strict=True)
    rows = ((key, owner) for key, owner in zip(keys, owners, strict=False) if key is not None)
    if repeated := sum(first.setdefault(key, owner) is not owner for key, owner in rows):
        what = "have the id of a row" if ids else "repeat a row"
        yield f"{repeated:,} rows {what} of an earlier result; if they are the same, choose by {RESULT} or use DISTINCT"


def _named(exchanges: Sequence[Exchange]) -> str:
    more = f" and {len(exchanges) - _MOST_NAMED} earlier" if len(exchanges) > _MOST_NAMED else ""
    return ", ".join(x.address for x in exchanges[-_MOST_NAMED:]) + more


def _typed(values: list[Any]) -> tuple[str, list[Any]]:
    """A column's affinity, and its values. Services often send numbers as text, and those compare as numbers too."""
    texts = {value for value in values if isinstance(value, str)}
    numbers = {text for text in texts if _is_number(text)}
    is_numeric = (
        bool(numbers)
        and (Number in map(type, numbers) or len(numbers) * 2 >= len(texts - {""}))
        and not any(map(_would_change, texts - numbers))
    )
    kind = "NUMERIC" if is_numeric or not texts else "TEXT"
    blank = {"": None} if is_numeric else {}
    return kind, [blank.get(v, encodable(v)) if isinstance(v, str) else _other(v) for v in values]


def _is_number(text: str) -> bool:
    if isinstance(text, Number):
        return len(text) <= _LONGEST_INTEGER or not text.lstrip("-").isdigit()
    return len(text.partition(".")[0]) <= _LONGEST_INTEGER and bool(NUMBER.fullmatch(text))


def _would_change(text: str) -> bool:
    """Whether SQLite would make a number of an id such as 007, +4930 or 12E3."""
    try:
        float(text)
    except ValueError:
        return False
    return any(map(str.isdigit, text))


def _other(value: Any) -> Any:
    if value is MISSING or value is None:
        return None
    return value if isinstance(value, bool) else encodable(dump_exact(value))
