"""When each part of a conversation arrived. Messages carry no time, so the state keeps a few marks."""

from datetime import UTC, datetime

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.state import State
from langgraph_ctxgc.state_keys import Entries, StateKey

_MARKS = StateKey("times", list[tuple[str, int]])
"""An address, and the time from which it and the objects after it arrived."""
_APART, _MOST_MARKS = 300, 24


def mark_time(context: CallContext) -> Entries:
    marks, now = _MARKS.get(context.state) or [], int(context.now)
    if not context.arrivals or (marks and now - marks[-1][1] < _APART):
        return {}
    marks = [*marks, (context.arrivals[0].address, now)]
    if len(marks) > _MOST_MARKS:
        # The mark goes that says least for its age, so recent times stay the more exact.
        del marks[
            min(range(1, len(marks) - 1), key=lambda n: (marks[n][1] - marks[n - 1][1]) / (now - marks[n][1] + 1))
        ]
    return _MARKS.set(marks)


def time_of(item: HeapObject, heap: Heap, state: State) -> str:
    marks = _MARKS.get(state) or []
    here = heap.get(item.address)
    passed = [at for address, at in marks if here and ((o := heap.get(address)) is None or o.index <= here.index)]
    if not passed:
        first_in_heap = next((at for address, at in marks if heap.get(address)), int(state.sent.at))
        return f"before {_clock(first_in_heap)}"
    return _clock(passed[-1])


def _clock(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%MZ")
