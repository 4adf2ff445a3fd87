"""Tell the agent when it has just repeated a call that failed before."""

from collections.abc import Iterator

from langgraph_ctxgc.core.ledgers.failures import describe, open_failures
from langgraph_ctxgc.core.state import Note
from langgraph_ctxgc.core.view import View
from langgraph_ctxgc.runtime.call import Extension, Turn

_MOST = 3


class Repeats(Extension):
    def notes(self, turn: Turn, view: View) -> Iterator[Note]:
        newest = turn.heap.objects[-1]
        failed = {x.action.key for x in newest.exchanges if x.failure}
        if not failed or newest not in turn.arrivals[-1:]:
            return
        earlier = open_failures(turn.heap.objects[:-1], turn.state.failed_at, turn.state.relics.failures)
        for record in [record for record in earlier if record.key in failed][:_MOST]:
            yield Note(f"repeat {record.key}", f"This same call failed before: {describe(record)}")
