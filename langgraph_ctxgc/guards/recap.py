"""What the agent has done so far: the finished work that each commit restates, and the answer to its `tried` tool."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.guards.marks import TRIED_TOOL, as_run
from langgraph_ctxgc.guards.milestones import does_work, forgotten_todos
from langgraph_ctxgc.guards.operations import Operation, OperationLog
from langgraph_ctxgc.history.failures import ran
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.history.turns import newest_first
from langgraph_ctxgc.markers import inline, plural, quote
from langgraph_ctxgc.storage.audit import AuditScope
from langgraph_ctxgc.tokens import fitting
from langgraph_ctxgc.view.view import View

_EFFECTS_SHARE, _OTHER_SHARE = 0.03, 0.005
_LEAST_TOKENS = 40
_LONGEST_CALL = 100
_MOST_TRIED = 10


def work_done(view: View, logged: Sequence[Operation], declared: Collection[str]) -> list[str]:
    """Side effects, finished to-dos and commands that were run once, each newest first and within its share."""
    objects = view.heap.objects
    calls = map(as_run, newest_first(objects))
    # The log also knows hinted tools, and calls whose messages are gone.
    seen = [(x.tool, x.action.summary) for x in calls if x.tool in declared and x.succeeded and ran(x)]
    effects = dict.fromkeys([*seen, *((operation.tool, operation.call) for operation in reversed(logged))])
    groups = (
        ([_line(*call) for call in effects], _EFFECTS_SHARE),
        ([_line("to-do", text) for text in forgotten_todos(objects)], _OTHER_SHARE),
        ([_line(*call) for call in _commands(view) if call not in effects], _OTHER_SHARE),
    )
    lines = []
    for group, share in groups:
        shown = fitting(group, max(int(view.inputs.budget * share), _LEAST_TOKENS))
        lines += shown + ([f"- and {len(group) - len(shown)} more"] if shown and len(shown) < len(group) else [])
    return lines


def tried(query: str, objects: Sequence[HeapObject], log: OperationLog | None, scope: AuditScope | None) -> str:
    """From the log, which outlives messages and knows of crashes; the history adds what was never logged."""
    outcomes: dict[tuple[str, str], list[str]] = {}
    for exchange in (as_run(x) for item in objects for x in item.exchanges if ran(x) or x.failure):
        outcome = f"failed: {quote(exchange.failure.cause)}" if exchange.failure else "succeeded"
        outcomes.setdefault((exchange.tool, exchange.action.summary), []).append(f"{outcome} ({exchange.address})")
    logged: dict[tuple[str, str], list[str]] = {}
    with suppress(StoreError):
        for operation in log.within(scope) if log and scope else ():
            cause = f": {quote(str(operation.result))}" if operation.status == "failed" else ""
            status = "has no known outcome" if operation.status in ("started", "unknown") else operation.status
            logged.setdefault((operation.tool, operation.call), []).append(status + cause)
    outcomes |= {call: known for call, known in logged.items() if len(known) > len(outcomes.get(call, ()))}
    words = query.casefold().split()
    lines = [
        f"{inline(tool, 60)} {quote(call)}: {plural(len(known), 'attempt')}, the last {known[-1]}"
        for (tool, call), known in outcomes.items()
        if tool != TRIED_TOOL and all(word in f"{tool} {call}".casefold() for word in words)
    ]
    more = [f"and {len(lines) - _MOST_TRIED} earlier; add words to narrow it"] if len(lines) > _MOST_TRIED else []
    return "\n".join(lines[-_MOST_TRIED:] + more) or "No earlier call holds these words."


def _commands(view: View) -> Iterator[tuple[str, str]]:
    """What was run again and again is a check, and a long command is a throwaway script."""
    digest, shown = view.digest.memory.text if view.digest else "", set(view.shown)
    runs = Counter(exchange.action.subject for exchange in newest_first(view.heap.objects))
    for exchange in newest_first([item for item in view.heap.objects if item not in shown]):
        action = exchange.action
        once = runs[action.subject] == 1 and len(action.summary) <= _LONGEST_CALL and not action.changed
        if once and does_work(exchange) and exchange.succeeded and quote(action.summary) not in digest:
            yield exchange.tool, action.summary


def _line(label: str, text: str) -> str:
    return f"- {inline(label, 60)} {quote(text, _LONGEST_CALL)}"
