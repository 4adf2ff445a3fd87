"""How we name a call, a step and a run of steps."""

import posixpath
from collections import Counter
from collections.abc import Sequence

from langgraph_ctxgc.history.objects import Exchange, HeapObject
from langgraph_ctxgc.history.stubs import outcome
from langgraph_ctxgc.markers import inline, plural, quote

_LISTED_TOOLS, _FOLDERS = 4, 1


def call_label(exchange: Exchange, limit: int) -> str:
    action = exchange.action
    on_file = action.kind in ("read", "write", "edit") and action.paths
    verb = action.kind if on_file else inline(exchange.tool, 60)
    what = posixpath.basename(action.paths[0]) if on_file else action.summary
    return f"{verb} {quote(what, limit)}" if what else verb


def call_with_arguments(exchange: Exchange) -> str:
    """A long path is cut to its end. The list of files has it whole."""
    action, summary = exchange.action, exchange.action.summary
    if action.kind in ("read", "write", "edit") and action.paths and action.paths[0].count("/") > _FOLDERS + 1:
        summary = summary.replace(action.paths[0], "/".join(["…", *action.paths[0].split("/")[-_FOLDERS - 1 :]]))
    return f"{exchange.address} {inline(exchange.tool, 60)}" + (f" {quote(summary)}" if summary else "")


def step_line(step: HeapObject) -> str:
    calls = [f"- {call_with_arguments(exchange)} → {outcome(exchange)}" for exchange in step.seen]
    speaker = "you" if step.kind == "step" else f"{step.kind} message"
    return "\n".join([f"- {step.address} {speaker}: {quote(step.text, 240)}"] * bool(step.text or not calls) + calls)


def count_line(steps: Sequence[HeapObject], calls: Sequence[Exchange]) -> str:
    """Stands for calls that are not listed, and for steps that only hold words."""
    tools = Counter(inline(x.tool, 60) for x in calls)
    counts = [f"{tool} ×{count}" for tool, count in tools.most_common(_LISTED_TOOLS)]
    counts += ["others"] * (len(tools) > _LISTED_TOOLS)
    if replies := sum(not step.exchanges for step in steps):
        counts.append(plural(replies, "message"))
    where = "..".join(dict.fromkeys([steps[0].address, steps[-1].address]))
    return f"{where} not listed: {', '.join(counts)}"
