"""Writes the short form of a large result: a table, a preview, the ends of a log, or a first page."""

import re
from typing import Any

from langgraph_ctxgc.budget.inputs import ViewInputs
from langgraph_ctxgc.formats.unicode import sha256
from langgraph_ctxgc.history.objects import QUERY_TOOL, RECALL_TOOL, Exchange
from langgraph_ctxgc.markers import defuse, inline, plural, pointer
from langgraph_ctxgc.results.columns import RESULT, as_typed, table_name
from langgraph_ctxgc.results.error_lines import error_lines
from langgraph_ctxgc.results.shorten import Shortened, ends_of_log, first_page, is_log
from langgraph_ctxgc.tokens import count_tokens, fitting

MARKER_TOKENS = 60
_DATA_FILE = re.compile(r"(?<![\w/:.-])[\w./-]{1,300}\.(?:[cjnt]sv|jsonl?|ndjson|ipynb|md|txt)\b")
_NO_TEXT_FILE = (".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".db", ".sqlite")


def may_be_quoted(exchange: Exchange) -> bool:
    """Whether the result is a text that the agent may copy into an edit, so that its layout matters."""
    if exchange.tool in (RECALL_TOOL, QUERY_TOOL):
        return True
    if exchange.action.kind == "read":
        return not any(path.lower().endswith(_NO_TEXT_FILE) for path in exchange.action.paths)
    return bool(_DATA_FILE.search(exchange.arguments.text[:4_000]))


def is_data(exchange: Exchange) -> bool:
    """Whether the result is a list of records that a query serves as well as reading does."""
    table = None if may_be_quoted(exchange) else exchange.result.table
    return table is not None and table.is_list and not table.holds_documents


def is_a_log(exchange: Exchange) -> bool:
    printed = exchange.action.kind == "run" and not exchange.action.quotes
    is_named_so = exchange.action.verbs & {"log", "logs"} or any(p.endswith(".log") for p in exchange.action.paths)
    return not exchange.result.table and (
        bool(printed and exchange.failure) or is_log(exchange.result.text, printed=printed or bool(is_named_so))
    )


def without_loss(exchange: Exchange) -> str:
    """All of a result's records in less room. Empty if it has no such form."""
    table = None if may_be_quoted(exchange) else exchange.result.table
    if table is None or not table.whole:
        return ""
    legend = (
        f"<ctxgc-table all {plural(table.rows, 'row')}; each cell is text or JSON, and empty if the field is absent>"
    )
    return defuse(table.whole) if table.is_json else f"{legend}\n{defuse(table.whole)}"


def shortened(exchange: Exchange, tokens: int, inputs: ViewInputs) -> tuple[str, dict[str, Any]]:
    """The text to send, and the record of what was left out."""
    result, room = exchange.result, max(tokens - MARKER_TOKENS, 0)
    lines, table = result.text.count("\n") + 1, result.table if inputs.queries else None
    whole = defuse(result.text) if result.tokens <= tokens else without_loss(exchange)
    if whole and count_tokens(whole) <= tokens:
        return whole, _record(exchange, Shortened(whole, lines, 0, 0, lines), truncated=False)
    rest = pointer(exchange.address, recall=inputs.recall)
    if table and is_data(exchange):
        short = Shortened("\n".join(fitting(table.preview, room)), 0, 0, lines, lines)
        shown, rest = f"{'a preview' if short.text else 'none'} of {plural(table.rows, 'row')}", ""
    elif room and is_a_log(exchange):
        trim = inputs.policy.trim
        short = ends_of_log(result.text, room, trim.head_lines, trim.tail_lines, error_lines(result.text))
        shown = f"{lines - short.omitted_lines:,} of {lines:,} lines" if short.omitted_lines else "long lines in part"
        rest = f'recall("{exchange.address}", lines="A-B") reads any part' if inputs.recall else rest
    else:
        short = first_page(result.text, room)
        shown = f"lines 1-{short.head_lines} of {lines:,}" if short.head_lines else "the start" if room else "nothing"
        if short.head_lines and inputs.recall:
            rest = f'recall("{exchange.address}", lines="{short.head_lines + 1}-") reads on'
    ways = "; ".join(filter(None, [rest, _query(exchange) if table and table.is_list else ""]))
    marker = f"<ctxgc-trimmed shown: {shown} ({result.tokens:,} tokens in all); {ways}>"
    return "\n".join(filter(None, [defuse(short.text), marker])), _record(exchange, short, truncated=True)


def _query(exchange: Exchange) -> str:
    name = inline(as_typed(table_name(exchange.tool)))
    return f"""{QUERY_TOOL}("SELECT * FROM {name} WHERE {RESULT} = '{exchange.address}'") has every row"""


def _record(exchange: Exchange, short: Shortened, *, truncated: bool) -> dict[str, Any]:
    return {
        "address": exchange.address,
        "sha256": sha256(exchange.result.text),
        "truncated": truncated,
        "kept_head_lines": short.head_lines,
        "kept_tail_lines": short.tail_lines,
        "truncated_lines_count": short.omitted_lines,
    }
