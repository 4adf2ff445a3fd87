"""Undo commits and bring objects back, when the application has asked for it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from langgraph_ctxgc.core.markers import data
from langgraph_ctxgc.core.plan import Plan
from langgraph_ctxgc.core.state import Commit, Edit, Note, State, load_state
from langgraph_ctxgc.core.view import View
from langgraph_ctxgc.errors import BudgetError, InputError, StoreError
from langgraph_ctxgc.runtime.call import Extension, Site, Turn
from langgraph_ctxgc.runtime.past import Past
from langgraph_ctxgc.runtime.recall import Wanted, recall_text
from langgraph_ctxgc.store.audit import AuditLog, Event, Scope
from langgraph_ctxgc.store.database import lock_thread
from langgraph_ctxgc.store.store import Store

UNDO_DIRECTIVE = "undo"
"""The commits to undo, by `commit_key`. Naming them makes it safe for every node and fork to see the list."""
RESTORE_DIRECTIVE = "restore"
"""How many objects were ever asked for, and the latest of them as [namespace, address, newest object]."""
_HELD = "held"
_MOST_WAITING = 50


def commit_key(commit: Commit) -> str:
    return f"{commit.number} {commit.at} {commit.checksum}"


def snapshots(audit: AuditLog, scope: Scope) -> Iterator[tuple[Event, State]]:
    """Each commit with the state it left, newest first."""
    for record in reversed(audit.records(scope, kinds=["commit"])):
        if state := load_state(audit.state(scope, record.number)):
            yield record.event, state


def ask_to_undo(store: Store, scope: Scope, budget: int) -> Event:
    """Returns the commit that the next call in `scope` will undo."""
    with store.database.write() as tx:
        lock_thread(tx, scope.thread_id)
        undone = store.directives.of(scope.thread_id).get(UNDO_DIRECTIVE, [])
        events = [record.event for record in store.audit.records(scope, kinds=["call", "move", "rollback"])]
        applied = {event.detail["commit"] for event in events if event.kind == "rollback"}
        moved_at = max((event.time for event in events if event.kind == "move"), default=-math.inf)
        tokens = next(event.tokens_after or 0 for event in reversed(events) if event.kind == "call")
        for event, state in snapshots(store.audit, scope):
            assert state.commit
            key = commit_key(state.commit)
            tokens += 0 if key in applied else (event.tokens_before or 0) - (event.tokens_after or 0)
            if key in undone:
                continue
            if event.reason == "history changed" or moved_at >= event.time:
                raise InputError("Messages left the state with this commit, so it cannot be undone. Use restore().")
            if tokens > budget:
                raise BudgetError(
                    f"Without commit {state.commit.number} the request would have about {tokens} tokens, and the "
                    f"budget is {budget}. Raise the budget, or bring single objects back with restore()."
                )
            store.directives.put(scope.thread_id, UNDO_DIRECTIVE, [*undone, key])
            return event
    raise InputError(f"Thread {scope.thread_id!r} has no commit left to undo.")


def ask_to_restore(store: Store, site: Site, address: str, newest: str) -> None:
    """Only a history that holds `newest` gets it, and so no fork from an earlier point."""
    assert site.thread_id is not None
    with store.database.write() as tx:
        lock_thread(tx, site.thread_id)
        asked = store.directives.of(site.thread_id).get(RESTORE_DIRECTIVE, {"count": 0, "latest": []})
        latest = [*asked["latest"], [site.namespace, address.strip(), newest]][-_MOST_WAITING:]
        store.directives.put(site.thread_id, RESTORE_DIRECTIVE, {"count": asked["count"] + 1, "latest": latest})


class Rollback(Extension):
    def begin(self, turn: Turn) -> None:
        undone = turn.directives.get(UNDO_DIRECTIVE, ())
        try:
            while (commit := turn.state.commit) and commit_key(commit) in undone and self._undo(turn, commit):
                turn.rewritten = True
        except StoreError:
            turn.doubts.append("the store is unreachable")
        state = turn.state
        if state.extras.get(_HELD) == (state.commit.number if state.commit else 0):
            # The gate would make the same commit again at once. Now only a full budget or a request does.
            turn.state = replace(state, sent=replace(state.sent, replan_above=2**31))

    def _undo(self, turn: Turn, commit: Commit) -> bool:
        site, heap, state = turn.call.site, turn.heap, turn.state
        assert site.store and site.scope
        candidates = (
            snapshot
            for _, snapshot in snapshots(site.store.audit, site.scope)
            if snapshot.commit and snapshot.commit.number == commit.number - 1 and heap.get(snapshot.commit.at)
        )
        earlier = State() if commit.number == 1 else next(candidates, None)
        if earlier is None or earlier.relics != state.relics:
            return False
        since = heap.get(earlier.commit.at) if earlier.commit else None
        edits = {edit.address: edit for edit in earlier.edits}
        # What was trimmed on arrival was never sent whole.
        for event in (record.event for record in site.store.audit.records(site.scope, kinds=["trim"])):
            if (item := heap.get(event.addresses[0])) and (since is None or item.index > since.index):
                edits[event.addresses[0]] = Edit("trim", event.addresses[0], event.reason, event.tokens_after or 0)
        turn.state = replace(
            state,
            commit=earlier.commit,
            edits=tuple(edits.values()),
            attachments=(),
            unsigned_through=heap.objects[-1].address,
            failed_at={**state.failed_at, **earlier.failed_at},
            extras={**state.extras, _HELD: commit.number - 1},
        )
        turn.events.append(Event(turn.now, "rollback", "requested", detail={"commit": commit_key(commit)}))
        return True


class Restore(Extension):
    """An object comes back at the newest position, which keeps the cache, and stays until the next commit."""

    def notes(self, turn: Turn, view: View) -> Iterator[Note]:
        for slot, address in self._waiting(turn):
            with suppress(InputError, StoreError):  # `end` logs the refusal.
                text = recall_text(turn.heap, turn.state, Wanted(address), Past.at(turn.call.site))
                yield Note(slot, f"The application restored {address}:\n{data(text)}", "L2")

    def end(self, turn: Turn, view: View, plan: Plan | None) -> None:
        for slot, address in self._waiting(turn):
            outcome = (
                ("restore", "requested") if slot in view.notes else ("refusal", "it could not be found, or did not fit")
            )
            turn.events.append(Event(turn.now, *outcome, [address]))
        if RESTORE_DIRECTIVE in turn.directives:
            count = turn.directives[RESTORE_DIRECTIVE]["count"]
            turn.state = replace(turn.state, extras={**turn.state.extras, RESTORE_DIRECTIVE: count})

    def _waiting(self, turn: Turn) -> Iterator[tuple[str, str]]:
        if asked := turn.directives.get(RESTORE_DIRECTIVE):
            first = asked["count"] - len(asked["latest"]) + 1
            for number, (namespace, address, newest) in enumerate(asked["latest"], first):
                here = namespace == turn.call.site.namespace and turn.heap.get(newest)
                if here and number > turn.state.extras.get(RESTORE_DIRECTIVE, 0):
                    yield f"restored {number}", address
