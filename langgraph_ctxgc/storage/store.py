"""The store: one database with its content, its archive and its audit log."""

import logging
import math
import threading
import uuid
import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Protocol

from cachetools import LRUCache
from langchain_core.messages import BaseMessage
from langchain_core.utils.iter import batch_iterate
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from langgraph_ctxgc.errors import ContextGCWarning
from langgraph_ctxgc.storage.archive import Archive, ArchiveKey, keyed
from langgraph_ctxgc.storage.audit_log import AuditLog
from langgraph_ctxgc.storage.content import Content
from langgraph_ctxgc.storage.database import Database, Transaction, lock_thread
from langgraph_ctxgc.storage.directives import Directives
from langgraph_ctxgc.storage.owners import Owners
from langgraph_ctxgc.storage.packer import Packer
from langgraph_ctxgc.storage.subgraph_states import SubgraphStates

MAX_THREADS_IN_MEMORY = 1_000
MAX_BYTES_IN_MEMORY = 64 * 2**20
_SET_BY_APPLICATION = {"pins", "milestone"}
_DELETED_AT_ONCE = 50  # Each takes one of PostgreSQL's locks, of which a transaction can count on 64.

_log = logging.getLogger("langgraph_ctxgc")


class Checkpointer(Protocol):
    """Where a GCSaver keeps the checkpoints that refer to a store's content."""

    def atomic(self, *thread_ids: str) -> AbstractContextManager[object]: ...
    def delete_thread(self, thread_id: str) -> None: ...


class Store:
    """All that is kept of threads outside the graph's state.

    In memory, it forgets the threads that were idle longest, unless a GCSaver depends on it.
    """

    def __init__(
        self, database: Database, packer: Packer | None = None, *, checkpointer: Checkpointer | None = None
    ) -> None:
        self.database, self.checkpointer, self.has_saver = database, checkpointer, checkpointer is not None
        self.packer = packer or Packer(JsonPlusSerializer())
        self._told_of_residue = self._told_of_forgetting = False
        self.content = Content(database)
        self.directives = Directives(database)
        self.owners = Owners(database, self.directives)
        self.subgraph_states = SubgraphStates(database)
        self.archive = Archive(database, self.content, self.packer)
        self._memory_limit = _MemoryLimit(self._forget_idle, bounded=not (self.has_saver or database.durable))
        self.audit = AuditLog(database, self.content, self.packer, self._memory_limit.wrote)

    def archive_messages(self, archive_key: ArchiveKey, messages: Sequence[BaseMessage], *, flush: bool) -> None:
        """Add messages to the archive, where no GCSaver does so or it may be behind."""
        nodes = keyed(list(map(self.packer.pack_any, messages)))
        with self.database.write(flush=flush) as tx:
            size = self.archive.add(tx, archive_key, nodes)
            if flush:  # A transaction that changes nothing would not flush what earlier ones left pending.
                self.directives.put(archive_key.thread_id, "flushed", uuid.uuid4().hex)
        self._memory_limit.wrote(archive_key.thread_id, size)

    def threads(self) -> list[str]:
        with self.database.read() as tx:
            rows = tx.execute("SELECT thread_id FROM ctxgc_chains UNION SELECT thread_id FROM ctxgc_holds")
        return sorted(thread_id for (thread_id,) in rows)

    def knows(self, thread_id: str) -> bool:
        with self.database.read() as tx:
            return bool(tx.execute("SELECT 1 FROM ctxgc_content WHERE thread_id = ? LIMIT 1", (thread_id,)))

    def verify(self, thread_id: str) -> list[str]:
        """What is altered or missing in a thread's audit log and content. Empty if all is well."""
        with self.database.read(snapshot=True) as tx:
            problems, roots = self.audit.check(tx, thread_id), self._roots(tx, thread_id)
            return problems + self.content.check(tx, thread_id, roots)

    def sweep(self, thread_id: str) -> None:
        """Remove the content that nothing refers to. Writers hold the same lock, so none is caught half-way."""
        with self.database.write() as tx:
            lock_thread(tx, thread_id)
            self.content.sweep(tx, thread_id, self._roots(tx, thread_id))

    def delete_threads(self, thread_ids: Sequence[str], only_if: Callable[[str], bool] | None = None) -> list[str]:
        """Remove all there is of these threads, and return those removed. `only_if` is asked with the thread locked.

        Checkpoints go first, so a crash leaves garbage, never a dangling reference. Follow it with `scrub`.
        """
        deleted: list[str] = []
        for batch in map(sorted, batch_iterate(_DELETED_AT_ONCE, thread_ids)):
            with self.checkpointer.atomic(*batch) if self.checkpointer else nullcontext():
                batch = list(filter(only_if or (lambda _: True), batch))
                for thread_id in batch:
                    if self.checkpointer:
                        self.checkpointer.delete_thread(thread_id)
                    self.database.delete_thread(thread_id)
                    self.content.forget(thread_id)
                    self.audit.forget(thread_id)
            for keeper in self.database.keepers.values():
                self.database.after_commit(partial(keeper.deleted, self.database, batch))
            deleted += batch
        return deleted

    def scrub(self) -> None:
        """Clear the store's files of deleted text, or say why not."""
        if (residue := self.database.scrub()) and not residue.routine:
            warnings.warn(residue.cause, ContextGCWarning, stacklevel=4)
        elif residue and not self._told_of_residue:
            self._told_of_residue = True
            _log.warning(residue.cause)

    def copy_thread(self, source: str, target: str, namespaces: Collection[str] = ("",)) -> None:
        with self.database.write() as tx:
            for thread_id in sorted((source, target)):
                lock_thread(tx, thread_id)
            for part in (self.content, self.archive, self.audit, self.directives):
                part.copy(tx, source, target)
            for keeper in self.database.keepers.values():
                keeper.copy(self.database, source, target, namespaces)

    def _forget_idle(self, thread_id: str) -> None:
        """Delete a thread to free memory, except for its pins and milestone, which nothing could bring back."""
        if not self._told_of_forgetting:
            self._told_of_forgetting = True
            _log.warning(
                "The store in memory is full, and forgets the audit log, archive and facts of the longest idle "
                'threads. To keep them, pass ContextGC(store="agent.db").'
            )
        with self.database.write():
            directives = self.directives.of(thread_id)
            self.delete_threads([thread_id])
            for name, value in directives.items() if directives.keys() & _SET_BY_APPLICATION else ():
                self.directives.put(thread_id, name, value)

    def _roots(self, tx: Transaction, thread_id: str) -> set[bytes]:
        return self.content.held(tx, thread_id).union(
            self.archive.roots(tx, thread_id), self.audit.roots(tx, thread_id)
        )


class _MemoryLimit:
    """Keeps a store in memory within its limits, by having it forget the longest idle threads."""

    def __init__(self, forget: Callable[[str], None], *, bounded: bool) -> None:
        self._forget, self._bounded = forget, bounded
        self._sizes: LRUCache[str, int] = LRUCache(math.inf, getsizeof=int)
        self._lock = threading.Lock()

    def wrote(self, thread_id: str, size: int) -> None:
        if not self._bounded:
            return
        evicted = []
        with self._lock:
            self._sizes[thread_id] = self._sizes.pop(thread_id, 0) + size
            while len(self._sizes) > (MAX_THREADS_IN_MEMORY if self._sizes.currsize <= MAX_BYTES_IN_MEMORY else 1):
                evicted.append(self._sizes.popitem()[0])
        for idle in evicted:
            self._forget(idle)
