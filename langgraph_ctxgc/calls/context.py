"""The working data of one model call: the history, the stored state, and what was decided so far."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.calls.model_call import Errand, ModelCall
from langgraph_ctxgc.errors import Alerts, StoreError
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.providers.catalog import Provider
from langgraph_ctxgc.state import Note, State
from langgraph_ctxgc.state_keys import Entries, with_entries
from langgraph_ctxgc.storage.audit import Event

STORE_UNREACHABLE = "the store is unreachable"


@dataclass
class CallContext:
    """It lives for one `Collector.prepare`, under the heap's lock."""

    call: ModelCall
    heap: Heap
    state: State
    """As the last call left it, plus what has arrived since. Commits and notes change only the view's."""
    provider: Provider
    now: float
    arrivals: Sequence[HeapObject]
    """New since the last request; everything, if that request's end is not in the history."""
    directives: Mapping[str, Any]
    """What the application has asked of this thread, through the store."""
    doubts: list[str] = field(default_factory=list)
    """Why the collector cannot vouch for this request."""
    events: list[Event] = field(default_factory=list)
    notices: list[Note] = field(default_factory=list)
    """Notes that are sent once."""
    commit_requested: bool = False
    rewritten: bool = False
    """Messages that were already sent have changed, so the cache breaks."""
    salvaged: bool = False
    """Someone deleted old messages, and a digest must take over what they held."""
    errand: Errand | None = None
    """The commit waits for a note, so nothing more is decided."""
    committed: bool = False
    removals: tuple[str, ...] = ()
    """The ids of messages to delete from the graph's state."""

    def keep(self, entries: Entries) -> None:
        self.state = with_entries(self.state, entries)

    @property
    def system_messages(self) -> list[BaseMessage]:
        """Those that lead the request."""
        return [*filter(None, [self.call.system]), *self.heap.history[: self.heap.head]]

    @property
    def just_happened(self) -> Sequence[HeapObject]:
        """Of a history that is handed over whole, only the end is known to be new."""
        return self.arrivals if len(self.arrivals) < len(self.heap.objects) else self.arrivals[-1:]


def outage(alerts: Alerts, error: StoreError) -> str:
    """Warns, and returns the doubt to record. The prompt comes from the history alone, so the call can go on."""
    message = f"Model calls go on without new pins or an audit trail: {error}"
    logging.getLogger("langgraph_ctxgc").warning(message)  # The warning comes once, and there may be more outages.
    alerts.once("store", message)
    return STORE_UNREACHABLE
