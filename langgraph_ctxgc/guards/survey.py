"""Where the guards would have fired in a recorded history."""

from collections.abc import Iterator, Sequence

from langgraph_ctxgc.core.objects import Exchange, HeapObject
from langgraph_ctxgc.guards.loops import find_loop
from langgraph_ctxgc.guards.marks import Objection
from langgraph_ctxgc.guards.milestones import redone
from langgraph_ctxgc.guards.retries import repeated_failure
from langgraph_ctxgc.guards.settings import Guards
from langgraph_ctxgc.guards.turns import calls_made


def survey(objects: Sequence[HeapObject], max_steps: int = 500) -> Iterator[tuple[Exchange, Objection]]:
    """`loop` and `limit` would have been refusals; `retry` and `drift`, notices. The run is taken as it went."""
    before: list[HeapObject] = []
    repeats, made = Guards().repeats, 0
    for item in objects:
        for number, call in enumerate(item.exchanges, made + 1):
            if number == max_steps + 1:
                yield call, Objection("limit", f"This run has reached its limit of {max_steps} tool calls.")
            elif found := (
                find_loop(before, call, repeats)
                or repeated_failure(before, call, repeats)
                or redone(before, call, None)
            ):
                yield call, found
        before.append(item)
        made = calls_made([item], made)
