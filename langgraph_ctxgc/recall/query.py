"""The agent's `query_results` tool, and the same query for the application."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from langgraph_ctxgc.calls.options import DEFAULT_BUDGET, Options
from langgraph_ctxgc.calls.tool_spec import STRING, ToolRun, ToolSpec, ToolThread
from langgraph_ctxgc.errors import ContextGCWarning, InputError, StoreError
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import PIN_TOOL, QUERY_TOOL, RECALL_TOOL, HeapObject
from langgraph_ctxgc.markers import inline, plural
from langgraph_ctxgc.recall.archived import ArchivedHistory
from langgraph_ctxgc.recall.sql import Answer, run_query
from langgraph_ctxgc.recall.tables import ResultTables
from langgraph_ctxgc.results.columns import distinct_names
from langgraph_ctxgc.results.records import NUMBER
from langgraph_ctxgc.results.shorten import opening_of
from langgraph_ctxgc.results.table import cell
from langgraph_ctxgc.tokens import fitting
from langgraph_ctxgc.view.sizing import largest_table

_DESCRIPTION = (
    "SQLite SELECT over all earlier tool results, in sight or not. Each tool is a table, with a row per record of each "
    "result. Field a.b is column a_b; lists are JSON (json_each, ->>); _args is the call's JSON; plain text is in text."
)
_FOR_THE_APPLICATION = 100_000_000  # characters

_tables: WeakKeyDictionary[Heap, ResultTables] = WeakKeyDictionary()


def query_tool(options: Options) -> ToolSpec:
    def query(run: ToolRun, sql: Any = "") -> str:
        with run.conversation() as thread:
            sent = thread.state.sent
            spare = (sent.budget or options.budget or DEFAULT_BUDGET) - sent.overhead
            room = largest_table(spare, options.policy.trim.table_tokens)
            running = {call["name"] for call in thread.pending} - {QUERY_TOOL, RECALL_TOOL, PIN_TOOL}
            try:
                answer = run_query(tables_of(thread.heap, on_branch(thread)), sql, room * 8)
            except InputError as error:
                named = [tool for tool in running if tool.lower() in str(sql).lower()]
                raise InputError("\n".join([*_too_early(named), str(error)])) from None
        early = _too_early([table.tool for table in answer.tables if table.tool in running])
        return "\n".join([*early, *_written(answer, room), *(f"[{caveat}]" for caveat in _caveats(answer))])

    return ToolSpec(QUERY_TOOL, _DESCRIPTION, {"sql": STRING}, query, ["sql"])


def rows_for_application(heap: Heap, objects: Sequence[HeapObject], sql: str) -> list[dict[str, Any]]:
    answer = run_query(tables_of(heap, objects), sql, _FOR_THE_APPLICATION)
    if answer.count > len(answer.rows):
        raise InputError(f"The answer is over {_FOR_THE_APPLICATION:,} characters. Read it with LIMIT and OFFSET.")
    for table in answer.tables:
        for caveat in (caveat for caveat in table.caveats if "too large" in caveat):
            warnings.warn(f"Table {table.name}: {caveat}.", ContextGCWarning, stacklevel=3)
    names = distinct_names(dict(enumerate(answer.columns))).values()
    return [dict(zip(names, row, strict=True)) for row in answer.rows]


def tables_of(heap: Heap, objects: Sequence[HeapObject]) -> ResultTables:
    """They live as long as `heap`, whose lock the caller holds."""
    tables = _tables.get(heap) or _tables.setdefault(heap, ResultTables())
    tables.follow(exchange for item in objects for exchange in (*item.served, *item.exchanges))
    return tables


def on_branch(thread: ToolThread) -> list[HeapObject]:
    """The history, after the steps that have left it. Without those a total would be partial."""
    heap, evicted = thread.heap, thread.state.evicted
    if not evicted.steps or not heap.objects:
        return heap.objects
    try:
        archived = ArchivedHistory.at(thread.origin)
        addresses = archived and archived.moved_out(evicted.trail)
        past = archived.whole(len(heap.objects[0].address) - 1) if archived and addresses else Heap()
    except StoreError as error:
        raise InputError("Older results are in the archive, which cannot be read just now. Try again later.") from error
    gone = [item for item in map(past.get, addresses or ()) if item]
    if not gone:
        raise InputError(
            f"{plural(evicted.steps, 'older step')} left the history and were not stored, so totals would be partial."
        )
    return [*gone, *heap.objects]


def _too_early(tools: Sequence[str]) -> list[str]:
    names = ", ".join(inline(tool, 80) for tool in sorted(tools))
    return [f"[This lacks what you asked of {names} in the same reply. Query again if you need that too.]"] * bool(
        names
    )


def _caveats(answer: Answer) -> Iterator[str]:
    return (f"Table {inline(table.name, 80)}: {caveat}." for table in answer.tables for caveat in table.caveats)


def _written(answer: Answer, tokens: int) -> Iterator[str]:
    yield "|".join(answer.columns)
    lines = fitting(("|".join(map(_cell, row)) for row in answer.rows), tokens)
    if answer.rows and not lines:
        width = tokens * 2 // len(answer.columns)
        yield "|".join(opening_of(_cell(value), width) for value in answer.rows[0])
        yield f"[Row 1 of {answer.count:,}, with long values cut. Select fewer columns, or parts with substr().]"
    elif len(lines) < answer.count:
        yield from lines
        rest = f"Aggregate, select fewer columns, or add LIMIT -1 OFFSET {len(lines)} for the rest."
        yield f"[The first {len(lines):,} of {answer.count:,} rows. {rest}]"
    else:
        yield from lines
        yield f"[{plural(answer.count, 'row')}]"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # as SQLite prints it, without the noise of binary sums
    if isinstance(value, int) or (isinstance(value, str) and NUMBER.fullmatch(value)):
        return str(value)
    is_json = isinstance(value, str) and value[:1] in ("[", "{") and value[-1] in "]}" and "\n" not in value
    return value if is_json else cell(value.hex() if isinstance(value, bytes) else value)
