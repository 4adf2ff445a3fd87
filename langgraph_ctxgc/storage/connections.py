"""A pool of PostgreSQL connections that fails at once while the server is away, and survives interrupts and forks."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

import psycopg
from psycopg.pq import PipelineStatus, TransactionStatus
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from langgraph_ctxgc.storage import deadlines
from langgraph_ctxgc.storage.pipelining import Connection, Silence, SqlStatement, run_batch
from langgraph_ctxgc.storage.process import ForkAware, inherited

_POOL_SIZE = 10
_WAIT_SECONDS = 10
_CLOSE_SECONDS = _RETRY_SECONDS = 1
# Keepalives find a host that has vanished, also under a patient statement. The URL's own values come first.
_DEFAULTS = {"connect_timeout": _WAIT_SECONDS, "keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}

Pool = ConnectionPool[Connection]


class _Outage:
    def __init__(self, cause: str) -> None:
        self.cause = cause
        self.asked, self.over = threading.Event(), threading.Event()


class Connections(ForkAware):
    """The pool. During an outage, a background thread waits for the server, so that no caller has to."""

    def __init__(self, url: str, given: Mapping[str, Any]) -> None:
        self._url = url
        self._options: dict[str, Any] = {"autocommit": True} | {k: given.get(k, v) for k, v in _DEFAULTS.items()}
        self._outage: _Outage | None = None
        self._lock = threading.Lock()
        self._pool: Pool | None = None
        self._closed = False
        self._reach()
        self.watch_forks()

    def pool(self) -> Pool:
        if (outage := self._outage) and not self._closed:
            outage.asked.set()
            if not outage.over.wait(deadlines.GLANCE_SECONDS):
                raise psycopg.OperationalError(outage.cause)
        with self._lock:
            if self._closed:
                raise psycopg.InterfaceError("it is closed. Open it again")
            if (pool := self._pool) is None:
                pool = self._pool = ConnectionPool(
                    self._url, kwargs=self._options, min_size=1, max_size=_POOL_SIZE, timeout=_WAIT_SECONDS, open=True
                )
            return pool

    def discard(self, pool: Pool | None) -> None:
        """Go on with a new pool. Transactions on the old one finish undisturbed."""
        if self._pool is pool:
            self._pool = None
        if pool:  # An interrupt may have left one of its locks held.
            threading.Thread(target=pool.close, name="ctxgc-close", daemon=True).start()

    def probe(self) -> None:
        """Raise the reason why the server cannot be reached, if so. The pool would hide it behind a time-out."""
        try:
            self._reach()
        except psycopg.Error as error:
            with self._lock:
                if self._outage is None:
                    outage = _Outage(str(error))
                    threading.Thread(target=self._await_end, args=[outage], name="ctxgc-outage", daemon=True).start()
                    self._outage = outage
            raise

    def _reach(self) -> None:
        """Connect and run a query. A pooler accepts connections even while its server is down."""
        with closing(psycopg.connect(self._url, **self._options)) as connection:
            run_batch(connection, [SqlStatement("SELECT 1")], deadlines.SILENCE_SECONDS)

    def _await_end(self, outage: _Outage) -> None:
        while not self._closed and not outage.over.is_set():
            outage.asked.wait(_RETRY_SECONDS)
            outage.asked.clear()
            with suppress(psycopg.Error):
                self._reach()
                with self._lock:
                    self.discard(self._pool)  # It waits ever longer between its own attempts.
                    self._outage = None
                outage.over.set()

    def close(self) -> None:
        self._closed = True
        if pool := self._pool:
            pool.close(_CLOSE_SECONDS)

    def after_fork_in_child(self) -> None:
        inherited.append(self._pool)
        self._pool, self._outage, self._lock = None, None, threading.Lock()


class Lease:
    """A connection for one transaction. It is taken with the first batch."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._pool: Pool | None = None
        self._connection: Connection | None = None

    def run(self, batch: Sequence[SqlStatement]) -> None:
        """Send a batch, passing over connections that died while idle, as after a restart of the server."""
        patient = any(statement.patient for statement in batch)
        seconds = deadlines.PATIENT_SECONDS if patient else deadlines.SILENCE_SECONDS
        if self._connection:
            return run_batch(self._connection, batch, seconds)
        for _ in range(_POOL_SIZE):
            with suppress(PoolClosed):
                connection = self._take()
                try:
                    return run_batch(connection, batch, seconds)
                except Silence:
                    # The pool's other connections went the same way, and each would cost as long to find out.
                    pool = self._pool
                    connection.close()
                    self.release()
                    self._connections.discard(pool)
                    self._connections.probe()
                    break
                except psycopg.Error:
                    if not connection.closed:
                        raise
                self.release()
                self._connections.probe()
        return run_batch(self._take(), batch, seconds)

    def release(self) -> None:
        connection, self._connection = self._connection, None
        if connection and self._pool:
            self._pool.putconn(connection)
        self._pool = None

    def abandon(self, error: BaseException) -> None:
        """Roll back and let go, wherever `error` struck."""
        if (connection := self._connection) is None:
            if self._pool:  # Inside the pool's own code, which may have lost count of a connection.
                self._connections.discard(self._pool)
            return
        wire = connection.pgconn
        try:
            if isinstance(error, Exception) and wire.pipeline_status == PipelineStatus.OFF:
                with suppress(psycopg.Error):
                    if wire.transaction_status != TransactionStatus.IDLE:
                        run_batch(connection, [SqlStatement("ROLLBACK")], deadlines.SILENCE_SECONDS)
        finally:
            if wire.pipeline_status != PipelineStatus.OFF or wire.transaction_status != TransactionStatus.IDLE:
                connection.close()
            self.release()

    def _take(self) -> Connection:
        self._pool = self._connections.pool()
        try:
            self._connection = self._pool.getconn()
        except PoolTimeout:
            self._pool = None
            self._connections.probe()
            raise
        return self._connection
