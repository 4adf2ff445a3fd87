"""What is known when a model call begins: the history, the stored state, and what the application has asked for."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph_ctxgc.core.heap import Heap
from langgraph_ctxgc.core.objects import HeapObject
from langgraph_ctxgc.core.state import State
from langgraph_ctxgc.errors import Alerts, StoreError
from langgraph_ctxgc.pipeline.call import ModelCall
from langgraph_ctxgc.providers.catalog import Provider

STORE_UNREACHABLE = "the store is unreachable"


@dataclass(frozen=True)
class CallContext:
    call: ModelCall
    heap: Heap
    state: State
    provider: Provider
    now: float
    arrivals: Sequence[HeapObject]
    """New since the last request; everything, if that request's end is not in the history."""
    directives: Mapping[str, Any]
    """What the application has asked of this thread, through the store."""
    doubts: tuple[str, ...] = ()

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
