"""Keep a thread's messages in the store, and move the old generation out of the graph's state."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import takewhile

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.errors import Alerts, StoreError
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.history.turns import still_needed
from langgraph_ctxgc.view.view import View


def _mark(origin: CallOrigin, known: Collection[str] = ()) -> None:
    """Record whose conversation this is, and which. An erasure may have removed that while the thread went on."""
    marks = dict.fromkeys(origin.owners, True) | dict(origin.witness)
    if origin.store and origin.thread_id is not None:
        with suppress(StoreError):  # The audit log reports an outage.
            origin.store.directives.put_missing(origin.thread_id, {k: v for k, v in marks.items() if k not in known})


class Archiving:
    def __init__(self, keep: int | None, can_remove: Callable[[CallOrigin, BaseMessage], bool], alerts: Alerts) -> None:
        """`keep` is how many of the newest objects always stay in the state. None moves nothing out."""
        self._keep, self._can_remove, self._alerts = keep, can_remove, alerts

    def archive_arrivals(self, context: CallContext) -> None:
        origin, arrivals = context.call.origin, context.arrivals
        _mark(origin, context.directives)
        if not origin.store or origin.saver_has_store or origin.thread_id is None or not arrivals:
            return
        if origin.namespace and context.state.sent.newest is None:
            arrivals = arrivals[-1:]  # The rest is the parent's history, which each run of a subgraph brings again.
        with suppress(StoreError):  # The audit log, which is written next, reports an outage.
            origin.store.archive_messages(origin.archive_key, context.heap.history[arrivals[0].start :], flush=False)

    def mark_again(self, origin: CallOrigin) -> None:
        """The user may have been erased while the model answered, and the checkpointer now writes the thread back."""
        if origin.owners and not origin.saver_has_store:
            _mark(origin)

    def move_out(self, context: CallContext, view: View) -> Sequence[HeapObject]:
        """The oldest folded objects of a committed view, once they are safe outside the state."""
        if self._keep is None:
            return ()
        origin, heap, shown = context.call.origin, context.heap, set(view.shown)
        old = heap.objects[: max(len(heap.objects) - self._keep, 0)]
        # Records are carried over in order, so nothing may leave from behind a recent step that stays.
        held = view.state.commit.kept if view.state.commit else ()
        oldest = takewhile(lambda item: item.kind == "user" or item not in shown or item.address in held, old)
        leaving = [item for item in oldest if item not in shown and item.kind != "system"]
        needed = still_needed(heap.objects, leaving)
        free = heap.links.removable([item.index for item in leaving if item.address not in needed])
        leaving = [item for item in leaving if item.index in free]
        if not leaving:
            return ()
        messages = heap.history[: leaving[-1].end]
        if obstacle := self._obstacle(origin, messages) or self._make_safe(origin, messages):
            self._alerts.once("move out", f"Old messages stay in the graph's state, because {obstacle}")
            return ()
        return leaving

    def _obstacle(self, origin: CallOrigin, messages: Sequence[BaseMessage]) -> str | None:
        if not origin.store or not origin.store.database.durable:
            return 'the store is in memory. Use GCSaver("agent.db"), or pass ContextGC(store="agent.db").'
        if origin.thread_id is None:
            return "the run has no thread_id to file them under. Put one in its config."
        if not all(message.id for message in messages) or not self._can_remove(origin, messages[-1]):
            return "its reducer cannot remove them by id. Use add_messages."
        return None

    def _make_safe(self, origin: CallOrigin, messages: Sequence[BaseMessage]) -> str | None:
        """A GCSaver may be behind, or write only when the run ends."""
        assert origin.store
        try:
            origin.store.archive_messages(origin.archive_key, messages, flush=True)
        except StoreError as error:
            return f"they could not be archived: {error}"
        return None
