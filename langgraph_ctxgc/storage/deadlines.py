"""How long to wait for PostgreSQL."""

import threading
from collections.abc import Sequence

from cachetools import TTLCache

from langgraph_ctxgc.storage.pipelining import SqlStatement
from langgraph_ctxgc.storage.process import ForkAware

LOCK_SECONDS = 10.0
SILENCE_SECONDS = 15.0
"""A connection that neither gives nor takes a byte for so long counts as dead."""
GLANCE_SECONDS = 0.1
"""For what has already been waited for in vain: long enough to find that it is back."""
PATIENT_SECONDS = 6 * 3600.0
"""For migrations and upkeep, which may work in silence and wait for each other."""


class LockWaits(ForkAware):
    """How long a statement waits for a lock: only briefly after a time-out, until the failed one succeeds.

    Refusing outright would also stop the threads and tables that nobody has locked, and outlast the lock.
    """

    def __init__(self) -> None:
        self._failed: TTLCache[str, str] = TTLCache(1024, ttl=600)
        """The SQL that timed out, by the name of its lock."""
        self._guard = threading.Lock()
        self.watch_forks()

    def after_fork_in_child(self) -> None:
        self._guard = threading.Lock()

    def seconds_for(self, statement: SqlStatement) -> float:
        if statement.patient:
            return PATIENT_SECONDS
        with self._guard:
            return GLANCE_SECONDS if statement.lock in self._failed else LOCK_SECONDS

    def ran_out(self, statement: SqlStatement) -> None:
        with self._guard:
            self._failed[statement.lock] = statement.sql

    def succeeded(self, batch: Sequence[SqlStatement]) -> None:
        with self._guard:
            for statement in batch if self._failed else ():
                if self._failed.get(statement.lock) == statement.sql:
                    self._failed.pop(statement.lock, None)
