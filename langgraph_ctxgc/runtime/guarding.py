"""The guards' part in a model call: notices, the latest milestone, and the doubts that are still open."""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langgraph_ctxgc.core.objects import HeapObject
from langgraph_ctxgc.core.plan import Plan
from langgraph_ctxgc.core.state import Note, State
from langgraph_ctxgc.core.view import View
from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.guards.done import work_done
from langgraph_ctxgc.guards.doubts import Doubt, is_check
from langgraph_ctxgc.guards.effects import effect_of
from langgraph_ctxgc.guards.gate import Gate
from langgraph_ctxgc.guards.notices import notices
from langgraph_ctxgc.guards.operations import OperationLog
from langgraph_ctxgc.guards.settings import Guards
from langgraph_ctxgc.guards.turns import calls_made
from langgraph_ctxgc.runtime.call import Extension, Site, Turn
from langgraph_ctxgc.runtime.collector import Collector
from langgraph_ctxgc.runtime.milestones import follow_milestones
from langgraph_ctxgc.settings import require_count, require_type
from langgraph_ctxgc.store.audit import Event
from langgraph_ctxgc.store.store import Store

_CALLS, _DOUBTS, _NOTICES = "calls", "doubts", "guard notices"
_MOST_NOTICES = 3


class Guarding(Extension):
    def __init__(self, guards: Guards, max_steps: int | None, *, enforce: bool, clock: Callable[[], float]) -> None:
        require_type("guards", guards, Guards)
        if max_steps is not None:
            require_count("max_steps", max_steps, least=1)
        self.guards, self.max_steps, self.enforce, self._clock = guards, max_steps, enforce, clock
        self._logs: weakref.WeakKeyDictionary[Store, OperationLog] = weakref.WeakKeyDictionary()

    def log(self, store: Store) -> OperationLog:
        return self._logs.setdefault(store, OperationLog(store.database, self._clock))

    def gate(self, site: Site) -> Gate:
        log = self.log(site.store) if site.store and site.scope else None
        return Gate(self.guards, log, self.max_steps, self.enforce)

    def begin(self, turn: Turn) -> None:
        self._count_calls(turn)
        self._carry_doubts(turn)
        reached = follow_milestones(turn)
        if reached:
            turn.standing.append(Note("milestone", reached.text()))
        notes = turn.heap.memo[_NOTICES] = []
        found = notices(turn.heap.objects, self.guards, reached, turn.state.relics.failures) if turn.arrivals else ()
        for call, objection in found:
            turn.events.append(
                Event(turn.now, "notice", objection.guard, [call.address], detail={"text": objection.reason})
            )
            again = f"\n{reached.text()}" if reached and objection.guard == "drift" else ""
            notes.append(Note(f"{objection.guard} {call.address}", objection.reason + again))

    def notes(self, turn: Turn, view: View) -> Iterator[Note]:
        yield from turn.heap.memo.get(_NOTICES, [])[:_MOST_NOTICES]
        commit = view.state.commit
        # Between commits the calls themselves are in view, so the list is restated only by a commit.
        if commit and commit != turn.state.commit and (lines := self._work_done(turn, view)):
            yield Note("work done", "Also done already:\n" + "\n".join(lines))

    def end(self, turn: Turn, view: View, plan: Plan | None) -> None:
        turn.heap.memo.pop(_NOTICES, None)

    def _work_done(self, turn: Turn, view: View) -> list[str]:
        site, logged = turn.call.site, []
        with suppress(StoreError):
            if site.store and site.scope:
                logged = self.log(site.store).effects(site.scope)
        return work_done(view, logged, {*self.guards.side_effects, *self.guards.idempotent})

    def _count_calls(self, turn: Turn) -> None:
        """The history cannot tell, once old messages have been deleted from it."""
        extras = turn.state.extras
        if self.enforce and self.max_steps is not None:
            known = isinstance(extras.get(_CALLS), int) and len(turn.arrivals) < len(turn.heap.objects)
            made = calls_made(turn.arrivals, extras[_CALLS]) if known else calls_made(turn.heap.objects)
            turn.state = replace(turn.state, extras={**extras, _CALLS: made})

    def _carry_doubts(self, turn: Turn) -> None:
        """A doubt about one request stays open until a check follows it, and keeps its start while it recurs."""
        state = turn.state
        if not (held := {doubt.reason: doubt.since for doubt in open_doubts(state)}):
            return
        calls = (x for item in turn.arrivals for x in item.exchanges)
        asks = self.gate(turn.call.site).asks
        checked = any(is_check(x, effect_of(x.tool, None, self.guards), needs_person=asks) for x in calls)
        lifted = {reason for reason in held if checked and reason not in state.sent.doubts}
        kept = {reason: since for reason, since in held.items() if reason not in lifted}
        extras = {name: value for name, value in {**state.extras, _DOUBTS: kept}.items() if value or name != _DOUBTS}
        turn.state = replace(state, extras=extras)


def open_doubts(state: State) -> list[Doubt]:
    carried: Any = state.extras.get(_DOUBTS)
    held = {**dict.fromkeys(state.sent.doubts, state.sent.newest), **(carried if isinstance(carried, Mapping) else {})}
    return [Doubt(reason, since) for reason, since in held.items()]


def counted_calls(entries: Any, before: Sequence[HeapObject]) -> int:
    """The calls of this run, by the stored state of the model call that followed `before`."""
    for stored in entries.values() if isinstance(entries, Mapping) and before else ():
        with suppress(KeyError, TypeError, ValueError):
            if stored["sent"]["newest"] == before[-1].address:
                return int(stored["extras"][_CALLS])
    return calls_made(before)


def guarding_of(collector: Collector) -> Guarding:
    return next(extension for extension in collector.extensions if isinstance(extension, Guarding))
