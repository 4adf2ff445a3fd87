"""The jobs that each conversation has given the helper model: their results and their bills."""

import threading
import weakref
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from cachetools import FIFOCache
from langchain_core.language_models import BaseChatModel

from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.facts.access import FactEngines
from langgraph_ctxgc.helper.helper_model import Helper, Owner
from langgraph_ctxgc.helper.meter import HelperUsage
from langgraph_ctxgc.helper.quoted_steps import Step
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.state import Commit
from langgraph_ctxgc.storage.audit import AuditEntry, Event
from langgraph_ctxgc.usage.metering import HelperBills
from langgraph_ctxgc.view.lookup import whole_text

MOST_STEPS = 300
_MOST_REMEMBERED = 4000
_CLOSE_SECONDS = 20

JobKey = tuple[Hashable, ...]


class Jobs:
    def __init__(self, model: BaseChatModel, engines: FactEngines, bills: HelperBills) -> None:
        self._engines, self._bills = engines, bills
        self.helper = Helper(model, engines.clock, engines.memory.helper_timeout, self._bill)
        self._owners: weakref.WeakValueDictionary[Hashable, Owner] = weakref.WeakValueDictionary()
        self._results: FIFOCache[JobKey, Any] = FIFOCache(_MOST_REMEMBERED)
        self._lock = threading.Lock()

    def was_given(self, key: JobKey) -> bool:
        return key in self._results

    def result(self, key: JobKey) -> Any:
        return self._results.get(key)

    def remember(self, owner: Owner, key: JobKey, result: object) -> None:
        """Keep a job's result. None only notes that the job was given, and keeps a result that came first."""
        with self._lock:
            if not owner.deleted:
                self._results[key] = result or self._results.get(key)

    def owner(self, origin: CallOrigin) -> Owner:
        if origin.scope is None:
            return Owner(origin)
        with self._lock:
            return self._owners.setdefault(
                (origin.scope, id(origin.store), self._engines.namespace(origin)), Owner(origin)
            )

    def forget(self, thread_id: str) -> None:
        """Drop a deleted thread's results, and those of its jobs that are still running."""
        with self._lock:
            for key, owner in list(self._owners.items()):
                if owner.origin.thread_id == thread_id:
                    owner.deleted = True
                    del self._owners[key]
            for job in [job for job in self._results if job[0] == thread_id]:
                del self._results[job]

    def close(self) -> None:
        if not self.helper.wait(_CLOSE_SECONDS):
            for owner in list(self._owners.values()):
                owner.deleted = True  # The store is about to close, so what comes later is dropped.

    def _bill(self, owner: Owner, usage: HelperUsage) -> None:
        origin, event = owner.origin, Event(self._engines.clock(), "helper", detail=asdict(usage))
        self._bills.add(origin, event)
        if origin.store and origin.scope and not owner.deleted:
            with suppress(StoreError):  # The next model call warns of it.
                origin.store.audit.append(origin.scope, [AuditEntry(event)])


def job_key(origin: CallOrigin, job: str, item: HeapObject) -> JobKey:
    """Identifies a job by a hash of the history up to `item`, so that a fork never gets another's result."""
    return (origin.thread_id, origin.namespace, job, item.address, item.chain)


def last_commit(heap: Heap, commit: Commit | None) -> HeapObject:
    """The object at which the latest commit was made, or else the first."""
    return (heap.get(commit.at) if commit else None) or heap.objects[0]


def as_steps(objects: Sequence[HeapObject]) -> list[Step]:
    return [(o.address, f"[the user said]\n{o.text}" if o.kind == "user" else whole_text(o)) for o in objects]
