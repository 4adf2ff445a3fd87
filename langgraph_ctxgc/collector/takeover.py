"""Reads a long thread's digest back from the audit log after a restart, which is quicker than writing it again."""

from contextlib import suppress

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.view.view import adopt_digest, has_digest

_LONG = 200  # objects


def recover_digest(context: CallContext) -> None:
    """Only if the history still begins with all that the last request was made from."""
    origin, heap, state = context.call.origin, context.heap, context.state
    if not (state.commit and origin.store and origin.scope) or len(heap.objects) < _LONG or has_digest(heap):
        return
    if heap.unchanged_through(state.sent.newest, state.sent.chain) and context.call.recall == state.sent.recall:
        with suppress(StoreError):
            adopt_digest(heap, state.commit, origin.store.audit.latest_request(origin.scope))
