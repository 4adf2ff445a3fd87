"""Commit at the next call, when the application has asked for it."""

import uuid

from langgraph_ctxgc.calls.context import CallContext, outage
from langgraph_ctxgc.errors import Alerts, StoreError
from langgraph_ctxgc.state_keys import StateKey
from langgraph_ctxgc.storage.store import Store

_ASKED, _SERVED = "commit", "commit served"
_LATEST = StateKey("commit", str)


def ask_to_commit(store: Store, thread_id: str) -> None:
    store.directives.put(thread_id, _ASKED, uuid.uuid4().hex[:12])


def take_commit_request(context: CallContext, alerts: Alerts) -> bool:
    token, origin = context.directives.get(_ASKED), context.call.origin
    if token in (None, _LATEST.get(context.state)) or context.heap.links.open_turn():
        return False
    context.keep(_LATEST.set(token))
    here, served = [token, context.heap.objects[-1].chain], context.directives.get(_SERVED, [None])
    if served[0] == token:
        # A state that starts afresh, as a subgraph's does at each turn, cannot know that the request was served.
        return context.state.sent.newest is not None or served == here
    assert origin.store and origin.thread_id is not None
    try:
        origin.store.directives.put(origin.thread_id, _SERVED, here)
    except StoreError as error:
        context.doubts.append(outage(alerts, error))
    return True
