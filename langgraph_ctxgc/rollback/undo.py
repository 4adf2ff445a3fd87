"""Undo commits, when the application has asked for it."""

from collections.abc import Iterator
from dataclasses import replace

from langgraph_ctxgc.calls.context import STORE_UNREACHABLE, CallContext
from langgraph_ctxgc.errors import BudgetError, InputError, StoreError
from langgraph_ctxgc.state import Commit, Edit, State, load_state
from langgraph_ctxgc.state_keys import StateKey
from langgraph_ctxgc.storage.audit import AuditScope, Event, Record
from langgraph_ctxgc.storage.audit_log import AuditLog
from langgraph_ctxgc.storage.database import lock_thread
from langgraph_ctxgc.storage.store import Store

UNDO_DIRECTIVE = "undo"
"""The commits to undo, by `commit_key`. Naming them makes it safe for every node and fork to see the list."""
_HELD = StateKey("held", int)
"""The number of the commit that a rollback has returned to."""
_NEVER = 2**31


def commit_key(commit: Commit) -> str:
    return f"{commit.number} {commit.at} {commit.checksum}"


def snapshots(audit: AuditLog, scope: AuditScope) -> Iterator[tuple[Record, State]]:
    """Each commit with the state it left, newest first."""
    for record in reversed(audit.records(scope, kinds=["commit"])):
        if state := load_state(audit.state(scope, record.number)):
            yield record, state


def ask_to_undo(store: Store, scope: AuditScope, budget: int) -> Event:
    """Returns the commit that the next call in `scope` will undo."""
    with store.database.write() as tx:
        lock_thread(tx, scope.thread_id)
        undone = store.directives.of(scope.thread_id).get(UNDO_DIRECTIVE, [])
        events = [record.event for record in store.audit.records(scope, kinds=["call", "rollback"])]
        applied = {event.detail["commit"] for event in events if event.kind == "rollback"}
        moves = store.audit.records(scope, kinds=["move"])
        tokens = next(event.tokens_after or 0 for event in reversed(events) if event.kind == "call")
        for record, state in snapshots(store.audit, scope):
            event = record.event
            assert state.commit
            key = commit_key(state.commit)
            tokens += 0 if key in applied else (event.tokens_before or 0) - (event.tokens_after or 0)
            if key in undone:
                continue
            if event.reason == "history changed" or any(move.order >= record.order for move in moves):
                raise InputError("Messages left the state with this commit, so it cannot be undone. Use restore().")
            if tokens > budget:
                raise BudgetError(
                    f"Without commit {state.commit.number} the request would have about {tokens} tokens, and the "
                    f"budget is {budget}. Raise the budget, or bring single objects back with restore()."
                )
            store.directives.put(scope.thread_id, UNDO_DIRECTIVE, [*undone, key])
            return event
    raise InputError(f"Thread {scope.thread_id!r} has no commit left to undo.")


def undo_commits(context: CallContext) -> None:
    """Return the state to where it was before the commits that the application has named."""
    undone, at = context.directives.get(UNDO_DIRECTIVE, ()), context.state
    try:
        while at.commit and (key := commit_key(at.commit)) in undone and (earlier := _before(at, context)):
            context.events.append(Event(context.now, "rollback", "requested", detail={"commit": key}))
            at = earlier
    except StoreError:
        context.doubts.append(STORE_UNREACHABLE)
    number = at.commit.number if at.commit else 0
    if at is not context.state:
        context.state = replace(at, attachments=(), unsigned_through=context.heap.objects[-1].address)
        context.rewritten = True
        context.keep(_HELD.set(number))
    # The gate would make the same commit again at once, so it is held until there has been another.
    if _HELD.get(context.state) == number:
        context.state = replace(context.state, sent=replace(context.state.sent, replan_above=_NEVER))


def _before(at: State, context: CallContext) -> State | None:
    origin, heap = context.call.origin, context.heap
    assert at.commit and origin.store and origin.scope
    candidates = (
        snapshot
        for _, snapshot in snapshots(origin.store.audit, origin.scope)
        if snapshot.commit and snapshot.commit.number == at.commit.number - 1 and heap.get(snapshot.commit.at)
    )
    earlier = State() if at.commit.number == 1 else next(candidates, None)
    if earlier is None or earlier.evicted != context.state.evicted:
        return None
    since = heap.get(earlier.commit.at) if earlier.commit else None
    edits = {edit.address: edit for edit in earlier.edits}
    # What was trimmed on arrival was never sent whole.
    for event in (record.event for record in origin.store.audit.records(origin.scope, kinds=["trim"])):
        if (item := heap.get(event.addresses[0])) and (since is None or item.index > since.index):
            edits[event.addresses[0]] = Edit("trim", event.addresses[0], event.reason, event.tokens_after or 0)
    return replace(
        at, commit=earlier.commit, edits=tuple(edits.values()), failed_at={**at.failed_at, **earlier.failed_at}
    )
