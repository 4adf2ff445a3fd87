"""Keeps Chroma in step with SQL, in the background, and asks it without ever hanging on it."""

from __future__ import annotations

import atexit
import os
import threading
import time
import warnings
import weakref
from collections.abc import Mapping, Sequence
from concurrent import futures
from contextlib import closing
from typing import TYPE_CHECKING

from langgraph_ctxgc.calls.background import in_background
from langgraph_ctxgc.errors import ContextGCWarning, StoreError
from langgraph_ctxgc.facts.catch_up import catch_up
from langgraph_ctxgc.facts.chroma import Chroma, embedded_folder
from langgraph_ctxgc.facts.encoder import Encoder
from langgraph_ctxgc.facts.fact import Scope
from langgraph_ctxgc.facts.fact_table import FactTable, Version, store_id_of
from langgraph_ctxgc.facts.redact import cause_of
from langgraph_ctxgc.storage.database import Database

if TYPE_CHECKING:
    from chromadb.api import ClientAPI
    from langchain_core.embeddings import Embeddings

Cosines = dict[Scope, dict[str, float]]

_MOST_SCOPES = 2000
_MOST_QUERIES = 8
# Seconds: for catching up to make any progress, for one request, and for a request that a model call is waiting on.
_STALLED, _REQUEST, _MOMENT = 120.0, 15.0, 0.25
CLOSE_SECONDS = 3.0

_indexes: weakref.WeakSet[VectorIndex] = weakref.WeakSet()


class VectorIndex:
    def __init__(self, table: FactTable, embeddings: Embeddings, server: str | ClientAPI | None) -> None:
        self._table = table
        self._encoder = Encoder(embeddings)
        self._server = server
        self._chroma: Chroma | None = None
        self._state = threading.Condition()
        self._indexed: dict[Scope, Version] = {}
        self._behind: dict[Scope, object] = {}
        self._worker: threading.Thread | None = None
        self._queries = threading.Semaphore(_MOST_QUERIES)
        self._progress_at = self._retry_at = 0.0
        self._error: str | None = None
        self._warned = self._closed = False
        _indexes.add(self)

    def refresh(self, scope: Scope) -> None:
        """Start catching up with a scope, and return at once."""
        with self._state:
            if self._closed or time.monotonic() < self._retry_at:
                return
            self._behind[scope] = object()  # a new ticket: work that began before it does not count
            if not (self._worker and self._worker.is_alive()):
                self._progress_at = time.monotonic()
                self._worker = threading.Thread(target=self._work, name="ctxgc-index", daemon=True)
                self._worker.start()

    def nearest(self, heads: Mapping[Scope, Version], query: str, count: int, *, wait: bool) -> Cosines:
        """The facts closest in meaning. Scopes that cannot be asked just now are left out."""
        found: Cosines = {}
        # The first request may be what reveals that the index is lost. The second finds it rebuilt.
        for _ in range(2 if wait else 1):
            for scope, head in heads.items():
                if self._indexed.get(scope) != head:
                    self.refresh(scope)
            if wait:
                self._wait(heads)
            found = self._ask({s: head for s, head in heads.items() if s in self._indexed}, query, count, wait)
            if len(found) == len(heads) and all(scope in self._indexed for scope in heads):
                break
        self._warn_once()
        return found

    def holds(self, heads: Mapping[Scope, Version]) -> bool:
        return all(self._indexed.get(scope) == head for scope, head in heads.items())

    def running_for(self, store_id: str) -> Chroma | None:
        return self._chroma if store_id == self._table.store_id else None

    def forget(self, thread_ids: Sequence[str], namespace: Scope | None) -> None:
        gone = set(thread_ids)
        with self._state:
            self._indexed = {s: h for s, h in self._indexed.items() if s.thread_id not in gone and s != namespace}

    def close(self, seconds: float = CLOSE_SECONDS) -> None:
        """Stop indexing and close Chroma, waiting `seconds` at most. What is not indexed is caught up next time."""
        with self._state:
            self._closed, worker = True, self._worker

        def finish() -> None:
            if worker:
                worker.join()
            chroma, self._chroma = self._chroma, None
            if chroma:
                chroma.close()

        if worker or self._chroma:
            try:
                futures.wait([in_background(finish, "ctxgc-close")], seconds)
            except RuntimeError:  # From Python 3.12, no thread starts at exit.
                if worker:
                    worker.join(seconds)

    def _wait(self, heads: Mapping[Scope, Version]) -> None:
        with self._state:
            while any(scope in self._behind and not self._covers(scope, head) for scope, head in heads.items()):
                if time.monotonic() - self._progress_at > _STALLED:
                    self._error = f"no progress for {_STALLED:.0f} seconds"
                    return
                self._state.wait(1)

    def _covers(self, scope: Scope, head: Version) -> bool:
        indexed = self._indexed.get(scope)
        return indexed is not None and (indexed == head or (indexed.number > head.number and indexed.ts >= head.ts))

    def _ask(self, heads: Mapping[Scope, Version], query: str, count: int, wait: bool) -> Cosines:
        chroma, started = self._chroma, time.monotonic()
        if not heads or not chroma or not self._queries.acquire(timeout=_REQUEST if wait else 0):
            return {}

        def ask() -> Cosines:
            try:
                vector, scaled = self._encoder.query(query), self._encoder.calibrated
                return {s: {key: scaled(cos) for key, cos in chroma.nearest(s, vector, count).items()} for s in heads}
            finally:
                self._queries.release()

        request = in_background(ask, "ctxgc-query")
        try:
            found = request.result(_REQUEST if wait else _MOMENT)
        except Exception as error:
            if wait or request.done():
                self._fail(error, 0 if request.done() else time.monotonic() - started)
            return {}
        with self._state:
            for scope, cosines in found.items():
                indexed = self._indexed.get(scope)
                if indexed == heads[scope] and len(cosines) < min(chroma.surely_found(count), heads[scope].facts):
                    del self._indexed[scope]  # vectors have gone missing
            self._error, self._warned = None, False
        return found

    def _work(self) -> None:
        while True:
            with self._state:
                self._state.notify_all()
                if self._closed or not self._behind:
                    self._behind.clear()
                    self._worker = None
                    return
                scope, ticket = next(iter(self._behind.items()))
                self._progress_at = time.monotonic()
            try:
                self._catch_up(scope)
            except BaseException as error:  # Chroma's panics are no Exception.
                self._fail(error, time.monotonic() - self._progress_at)
            with self._state:
                if (latest := self._behind.pop(scope, ticket)) is not ticket:
                    self._behind[scope] = latest

    def _catch_up(self, scope: Scope) -> None:
        table, head, indexed = self._table, self._table.head(scope), self._indexed.get(scope)
        if head is None or head == indexed:
            return
        if self._chroma is None:
            self._chroma = Chroma(table.store_id, self._server, embedded_folder(table.database))
            weakref.finalize(self, self._chroma.close).atexit = False
            self._chroma.sweep(table.has_scope)
        chroma = self._chroma
        for _ in catch_up(chroma, table, self._encoder, scope, indexed):
            if self._closed:
                return
            self._progress_at = time.monotonic()
        if table.head(scope) is None:  # deleted while it was being embedded
            _purge(chroma, [] if scope.thread_id is None else [scope.thread_id], scope if scope.namespace else None)
            return
        with self._state:
            self._indexed.pop(scope, None)
            self._indexed[scope] = head
            if len(self._indexed) > _MOST_SCOPES:
                del self._indexed[next(iter(self._indexed))]

    def _fail(self, error: BaseException, seconds: float) -> None:
        """Note an error and drop the work in hand. After one that was slow to show, pause before trying again."""
        with self._state:
            self._error = cause_of(error)
            self._retry_at = time.monotonic() + min(10 * seconds, 60) * (seconds > 2)
            self._indexed.clear()
            self._behind.clear()
            self._state.notify_all()

    def _warn_once(self) -> None:
        with self._state:
            error = None if self._warned else self._error
            self._warned |= error is not None
        if error:
            warnings.warn(
                f"Facts are searched by full text alone until the embedder and Chroma work again ({error}). Check that "
                "they can be reached, or pass `embeddings=`. No fact is lost: the index is caught up from the store.",
                ContextGCWarning,
                stacklevel=5,
            )


def purge(
    database: Database, thread_ids: Sequence[str], namespace: Scope | None, server: str | ClientAPI | None
) -> str | None:
    """Take threads and a namespace out of every index within reach. Returns why one is not, if so.

    Chroma is not started for a store that has no index.
    """
    if (store_id := store_id_of(database)) is None:
        return None
    running = {index: chroma for index in list(_indexes) if (chroma := index.running_for(store_id))}
    folder = embedded_folder(database)

    def everywhere() -> str | None:
        for index, chroma in running.items():
            index.forget(thread_ids, namespace)
            _purge(chroma, thread_ids, namespace)
        places = [chroma.place for chroma in running.values()]
        if server is not None and server not in places:
            with closing(Chroma(store_id, server, None)) as chroma:
                _purge(chroma, thread_ids, namespace)
        if folder and folder.exists() and folder not in places:
            with closing(Chroma(store_id, None, folder)) as chroma:
                if chroma.volatile:
                    return f"Another process has the vectors in {folder} open. They go when it next starts."
                _purge(chroma, thread_ids, namespace)
        return None

    if not running and server is None and not (folder and folder.exists()):
        return None
    try:
        return in_background(everywhere, "ctxgc-query").result(_REQUEST + len(thread_ids) / 10)
    except Exception as error:
        cause = cause_of(error)
        raise StoreError(f"Chroma failed to remove vectors ({cause}). Try again once it can be reached.") from error


def _purge(chroma: Chroma, thread_ids: Sequence[str], namespace: Scope | None) -> None:
    for thread_id in thread_ids:
        chroma.purge_thread(thread_id)
    if namespace:
        chroma.purge_namespace(namespace)
    chroma.scrub()


if hasattr(os, "register_at_fork"):  # They are the parent's to close.
    os.register_at_fork(after_in_child=_indexes.clear)


@atexit.register
def _close_all() -> None:
    """Stop indexing at exit: a daemon thread that is still inside native code can abort the process."""
    for index in list(_indexes):
        index.close(_REQUEST)
