"""Describe what the collector did, for the audit log, logging, streams and callbacks."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from langgraph_ctxgc.formats.unicode import sha256
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.state import Edit, Note, State
from langgraph_ctxgc.storage.audit import Event
from langgraph_ctxgc.view.lookup import text_at
from langgraph_ctxgc.view.view import View

if TYPE_CHECKING:
    from langgraph_ctxgc.planning.plan import Plan


def trim_events(view: View, edits: Sequence[Edit]) -> Iterable[Event]:
    for edit in edits:
        item, exchange = view.heap.get(edit.address), view.heap.exchange(edit.address)
        assert item and exchange
        records = (
            part.response_metadata.get("ctxgc") for part in view.rendering(item).parts if not isinstance(part, int)
        )
        record = next((r for r in records if r and r["address"] == edit.address), None)
        if record:
            sizes = (exchange.result.tokens, edit.tokens)
            yield Event(view.inputs.now, "trim", edit.reason, [edit.address], [record["sha256"]], *sizes, record)


def plan_events(view: View, plan: "Plan", reason: str, *, committed: bool) -> Iterable[Event]:
    now, sizes = view.inputs.now, (plan.tokens_before, plan.tokens_after)
    addresses = [edit.address for edit in plan.edits]
    figures = {"expected_loss": round(plan.expected_loss, 3), "cache_cost": round(plan.cache_cost)}
    yield Event(now, "plan", reason, addresses, (), *sizes, {**figures, "violations": list(plan.violations)})
    if plan.deferred:
        yield Event(now, "deferral", "in active use", [edit.address for edit in plan.deferred])
    if committed and (commit := plan.state.commit):
        hashes = [sha256(text_at(view.heap, address) or "") for address in addresses]
        edits = [[edit.kind, edit.reason] for edit in plan.edits]
        detail = {"number": commit.number, "emergency": commit.emergency, "edits": edits}
        yield Event(now, "commit", reason, addresses, hashes, *sizes, detail)


def move_event(now: float, reason: str, leaving: Sequence[HeapObject], before: State, after: State) -> Event:
    detail = {"trail": after.evicted.trail, "after": before.evicted.trail}
    return Event(now, "move", reason, [item.address for item in leaving], detail=detail)


def injection_event(before: View, after: View, notes: Sequence[Note]) -> Event:
    anchor, hashes = [after.heap.objects[-1].address], [sha256(note.text) for note in notes]
    slots = [note.slot for note in notes]
    return Event(after.inputs.now, "injection", ", ".join(slots), anchor, hashes, before.tokens, after.tokens)


def call_event(view: View, channel: str, *, amends: bool) -> Event:
    """`amends`: the retriever node added to the request that the collector node logged just before."""
    detail = {"layers": dict(view.layers), "budget": view.inputs.budget, **({"amends": True} if amends else {})}
    if channel != "messages":
        detail["messages_key"] = channel
    return Event(view.inputs.now, "call", "", [view.heap.objects[-1].address], (), None, view.tokens, detail)
