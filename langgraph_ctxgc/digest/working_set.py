"""L1: the goal, open failures, the tables, the files in hand and the agent's own plan."""

from collections import Counter
from collections.abc import Sequence, Sized

from langgraph_ctxgc.digest.files_in_hand import FileRecord
from langgraph_ctxgc.formats.values import strings_in
from langgraph_ctxgc.history.failures import describe, is_routine
from langgraph_ctxgc.history.objects import QUERY_TOOL, RECALL_TOOL, Exchange, HeapObject
from langgraph_ctxgc.history.turns import first_answer, is_short_answer, only_responds, quoted_question
from langgraph_ctxgc.markers import inline, plural, quote, section
from langgraph_ctxgc.results.columns import as_typed, table_name
from langgraph_ctxgc.results.table import listed
from langgraph_ctxgc.state import EvictedSummary, Failure
from langgraph_ctxgc.tokens import count_tokens, fitting

_LISTED_CHANGES, _FEW_ROWS = 3, 3
FAILURES_FLOOR = 240
"""Tokens for a few records, which a share of a small budget would not hold."""


def goal_line(objects: Sequence[HeapObject], evicted: EvictedSummary) -> str:
    """The latest message is often a remark or a bare "yes", so it is not presented as the goal by itself."""
    said = [item for item in objects if item.kind == "user"]
    if len(said) < 2:
        return f"Goal: the user's request above ({said[0].address})." if said else ""
    latest, before = said[-1], objects[said[-1].index - 1]
    request = next((item for item in reversed(said[1:]) if not only_responds(item.text)), None)
    if not (evicted.first_reply or first_answer(objects, said[0])) or not (request or evicted.words):
        goal = f"request {said[0].address}, as their later messages amend or replace it. The latest is {_named(latest)}"
    elif request and request is not latest:
        goal = f"request {_named(request)}, in the light of their other messages. The latest is {_named(latest)}"
    else:
        goal = f"latest message {_named(latest)}, in the light of their earlier ones."
    if is_short_answer(before, latest) and only_responds(latest.text):
        goal += f"\nIt follows your reply {before.address}, which ended {quoted_question(before, latest)}"
    return f"Goal: the user's {goal}"


def _named(message: HeapObject) -> str:
    return f"{message.address}, {quote(message.text, 100)}"


def tables_section(calls: Sequence[Exchange], tokens: int) -> str:
    """What a query can find of these calls' results. The most recently used table comes first."""
    columns: dict[str, dict[str, None]] = {}
    rows: Counter[str] = Counter()
    for exchange in reversed(calls):
        if exchange.succeeded and exchange.tool not in (RECALL_TOOL, QUERY_TOOL) and (table := exchange.result.table):
            columns.setdefault(exchange.tool, {}).update(dict.fromkeys(table.columns))
            rows[exchange.tool] += table.rows
    lines = (
        f"- {inline(as_typed(table_name(tool)))}, {plural(rows[tool], 'row')}: {quote(listed(list(names)), 3_000)}"
        for tool, names in columns.items()
        if rows[tool] > _FEW_ROWS
    )
    return section(f"Folded records, for {QUERY_TOOL}", fitting(lines, tokens))


def failures_section(records: Sequence[Failure], unlisted: Sized, tokens: int, *, recall: bool) -> str:
    notable = [record for record in records if not is_routine(record)]
    lines = fitting((f"- {describe(record)}" for record in notable), tokens)
    left = tokens - count_tokens("\n".join(lines))
    lines += fitting(
        (f"- {describe(record)}" for record in records[len(notable) :]), min(left, max(tokens // 4, FAILURES_FLOOR))
    )
    if rest := len(records) + len(unlisted) - len(lines):
        lines.append(f"- and {rest} more" + ('; recall("failures") lists them' if recall else ""))
    return section("Open failures (do not repeat these calls unless something has changed)", lines)


def files_section(files: Sequence[FileRecord], tokens: int) -> str:
    # Changes come first: forgetting one means doing it again.
    ranked = [*files[:3], *(f for f in files[3:] if f.changes), *(f for f in files[3:] if not f.changes)]
    lines = fitting(map(_file_line, ranked), tokens)
    if lines and (rest := ranked[len(lines) :]):
        lines.append(f"- and {len(rest)} more, {sum(bool(f.changes) for f in rest)} of them changed")
    return section("Files in hand", lines)


def plan_section(objects: Sequence[HeapObject], hidden: set[str], tokens: int) -> str:
    """The latest to-do list, if it is out of sight, so that finished items do not come back as open ones."""
    for item in reversed(objects):
        for exchange in reversed(item.exchanges):
            entries = next((value for value in exchange.args.values() if isinstance(value, list)), None)
            if entries and exchange.action.kind == "plan" and exchange.succeeded:
                lines = (f"- {quote(' | '.join(strings_in(entry)), 400)}" for entry in entries)
                title = f"Your to-do list as of {item.address}"
                return section(title, fitting(lines, tokens)) if item.address in hidden else ""
    return ""


def _file_line(record: FileRecord) -> str:
    facts = []
    if record.changes:
        recent = list(dict.fromkeys(record.changed_in))[-_LISTED_CHANGES:]
        more = "…, " if record.changes > len(recent) and recent else ""
        facts.append(plural(record.changes, "change") + (f" ({more}{', '.join(recent)})" if recent else ""))
    if record.read_in:
        facts.append(f"read in {record.read_in}" + (" before the last change" if record.stale else ""))
    return f"- «{inline(record.path, 240)}»: {'; '.join(facts)}"
