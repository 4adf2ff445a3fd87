"""What the guards keep in a thread's state: a model call writes it, and the tool calls that follow read it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import Any, Literal

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.guards.declarations import Guards, effect_of
from langgraph_ctxgc.guards.doubts import Doubt, is_check
from langgraph_ctxgc.guards.limits import counted_calls
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.history.turns import newest_first, this_turn
from langgraph_ctxgc.state import State, load_state
from langgraph_ctxgc.state_keys import Entries, StateKey

_CALLS = StateKey("calls", int)
"""Those of this turn that count towards its limit."""
_DOUBTS = StateKey("doubts", dict[str, str | None])
"""Each open doubt's reason, and the newest object when it arose."""
_TIMES = StateKey("repeated_at", dict[str, float])
"""When the results of recent steps arrived, while calls repeat."""
_TIMED_STEPS, _LOOKED_BACK = 12, 60
_KEY = attrgetter("action.key")


def count_calls(context: CallContext, max_steps: int | Literal["auto"]) -> Entries:
    """The history cannot tell, once old messages have been deleted from it."""
    objects, arrivals, count = context.heap.objects, context.arrivals, _CALLS.get(context.state)
    turn = this_turn(objects)
    if count is None or len(arrivals) == len(objects) or len(turn) < len(arrivals):
        return _CALLS.set(counted_calls(max_steps, turn, newest_first(turn)))
    return _CALLS.set(counted_calls(max_steps, turn, newest_first(arrivals), count))


def time_repeats(context: CallContext) -> tuple[dict[str, float], Entries]:
    """The times of recent steps. None are stored for a run in which no call repeats."""
    objects, sent = context.heap.objects, context.state.sent
    known, newest = _TIMES.get(context.state) or {}, objects[-1]
    if not context.arrivals:
        return known, {}
    times = dict(known) if newest.exchanges else {}
    earlier = map(_KEY, islice(newest_first(objects[-_LOOKED_BACK:-1]), _LOOKED_BACK))
    if not set(map(_KEY, newest.exchanges)).isdisjoint(earlier):
        times |= {**({sent.newest: round(sent.at, 1)} if sent.newest else {}), newest.address: round(context.now, 1)}
    recent = {item.address for item in objects[-_LOOKED_BACK:]} if times else set()
    times = dict(sorted((pair for pair in times.items() if pair[0] in recent), key=lambda p: p[1])[-_TIMED_STEPS:])
    return times, _TIMES.set(times or None)


def carry_doubts(context: CallContext, guards: Guards, *, needs_person: bool) -> Entries:
    """A doubt about one request stays open until a check follows it, and keeps its start while it recurs."""
    state = context.state
    if not (held := {doubt.reason: doubt.since for doubt in _open_doubts(state)}):
        return {}
    calls = (x for item in context.arrivals for x in item.exchanges)
    checked = any(is_check(x, effect_of(x.tool, None, guards), needs_person=needs_person) for x in calls)
    lifted = {reason for reason in held if checked and reason not in state.sent.doubts}
    return _DOUBTS.set({reason: since for reason, since in held.items() if reason not in lifted} or None)


class StoredState:
    """The state as a tool call finds it. What every call needs is read without validating the whole."""

    def __init__(self, entries: object, before: Sequence[HeapObject]) -> None:
        self._entries, self._before = entries, before
        self._own: Mapping[str, Any] = {}
        """The entry of the model call that asked for the tool."""
        for stored in entries.values() if isinstance(entries, Mapping) and before else ():
            with suppress(KeyError, TypeError):
                if stored["sent"]["newest"] == before[-1].address and isinstance(stored.get("extras", {}), Mapping):
                    self._own = stored

    def counted_calls(self, max_steps: int | Literal["auto"]) -> int:
        counted = _CALLS.parse(self._own.get("extras", {}).get(_CALLS.name))
        turn = this_turn(self._before)
        return counted_calls(max_steps, turn, newest_first(turn)) if counted is None else counted

    @property
    def times(self) -> Mapping[str, float]:
        return _TIMES.parse(self._own.get("extras", {}).get(_TIMES.name)) or {}

    @cached_property
    def state(self) -> State | None:
        return load_state(self._own) if self._own else None

    @cached_property
    def doubts(self) -> list[Doubt]:
        """Those of every model node."""
        states = map(load_state, self._entries.values()) if isinstance(self._entries, Mapping) else [None]
        damaged = [Doubt("the collector's state is damaged")]
        return [doubt for state in states for doubt in (_open_doubts(state) if state else damaged)]


def _open_doubts(state: State) -> list[Doubt]:
    held = {**dict.fromkeys(state.sent.doubts, state.sent.newest), **(_DOUBTS.get(state) or {})}
    return [Doubt(reason, since) for reason, since in held.items()]
