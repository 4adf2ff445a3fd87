"""Show the model an object again, when the application has asked for it."""

from collections.abc import Iterator
from contextlib import suppress

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.errors import InputError, StoreError
from langgraph_ctxgc.markers import data
from langgraph_ctxgc.recall.answers import Wanted, recall_text
from langgraph_ctxgc.recall.archived import ArchivedHistory
from langgraph_ctxgc.state import Note
from langgraph_ctxgc.state_keys import Entries, StateKey
from langgraph_ctxgc.storage.audit import Event
from langgraph_ctxgc.storage.database import lock_thread
from langgraph_ctxgc.storage.store import Store
from langgraph_ctxgc.view.view import View

RESTORE_DIRECTIVE = "restore"
"""How many objects were ever asked for, and the latest of them as [namespace, address, newest object]."""
_SERVED = StateKey("restore", int)
_MOST_WAITING = 50


def ask_to_restore(store: Store, origin: CallOrigin, address: str, newest: str) -> None:
    """Only a history that holds `newest` gets it, and so no fork from an earlier point."""
    assert origin.thread_id is not None
    with store.database.write() as tx:
        lock_thread(tx, origin.thread_id)
        asked = store.directives.of(origin.thread_id).get(RESTORE_DIRECTIVE, {"count": 0, "latest": []})
        latest = [*asked["latest"], [origin.namespace, address.strip(), newest]][-_MOST_WAITING:]
        store.directives.put(origin.thread_id, RESTORE_DIRECTIVE, {"count": asked["count"] + 1, "latest": latest})


def restored_notes(context: CallContext) -> Iterator[Note]:
    """An object comes back at the newest position, which keeps the cache, and stays until the next commit."""
    for slot, address in _waiting(context):
        with suppress(InputError, StoreError):  # `log_restores` logs the refusal.
            text = recall_text(context.heap, context.state, Wanted(address), ArchivedHistory.at(context.call.origin))
            yield Note(slot, f"The application restored {address}:\n{data(text)}", "L2")


def log_restores(context: CallContext, view: View) -> Entries:
    if RESTORE_DIRECTIVE not in context.directives:
        return {}
    context.events += [
        Event(context.now, "restore", "requested", [address])
        if slot in view.notes
        else Event(context.now, "refusal", "it could not be found, or did not fit", [address])
        for slot, address in _waiting(context)
    ]
    return _SERVED.set(context.directives[RESTORE_DIRECTIVE]["count"])


def _waiting(context: CallContext) -> Iterator[tuple[str, str]]:
    if asked := context.directives.get(RESTORE_DIRECTIVE):
        first = asked["count"] - len(asked["latest"]) + 1
        for number, (namespace, address, newest) in enumerate(asked["latest"], first):
            here = namespace == context.call.origin.namespace and context.heap.get(newest)
            if here and number > (_SERVED.get(context.state) or 0):
                yield f"restored {number}", address
