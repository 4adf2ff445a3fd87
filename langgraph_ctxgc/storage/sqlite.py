"""SQLite: a file in WAL mode that threads and processes share, or a database in memory."""

from __future__ import annotations

import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.storage.database import IS_PATIENT, Database, Mode, Residue, Row, Transaction
from langgraph_ctxgc.storage.process import ForkAware, Yields, inherited, interrupt_safe

_BUSY_SECONDS = 30
_PATIENT_SECONDS = 60  # This process's other writers queue behind the one that waits.
_GLANCE_SECONDS = 0.1
_SCRUB_SECONDS = _FORK_SECONDS = 5
_QUICKLY_REWRITTEN = 16 * 2**20
_CURES = {
    "SQLITE_FULL": "Free some disk space and try again; what was stored before is intact.",
    "SQLITE_IOERR": "Check that the disk has space and is healthy.",
    "SQLITE_CORRUPT": "The file is damaged: restore it from a backup.",
    "SQLITE_NOTADB": "Check the path, or restore the file from a backup.",
    "SQLITE_BUSY": "Another process holds the write lock. Use PostgreSQL for many busy writers.",
    "SQLITE_CANTOPEN": "Check that the path names a file in a folder that you may write to.",
    "SQLITE_READONLY": "Check that you may write to the file and its folder.",
}


def explain(error: Exception, store: object) -> StoreError:
    kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
    return StoreError(f"{store} failed: {error}. {_CURES.get(kind, '')}".rstrip())


@dataclass(frozen=True)
class SQLiteTransaction:
    connection: sqlite3.Connection

    def execute(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        return self.connection.execute(sql, params).fetchall()

    def queue(self, sql: str, params: Sequence[Any] = ()) -> Callable[[], list[Row]]:
        return self.execute(sql, params).copy

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.connection.executemany(sql, rows)

    def lock(self, name: str) -> None:
        """Does nothing, as SQLite has one writer at a time."""


@dataclass(eq=False)
class _Slot:
    """A place in the pool. Its connection is opened when needed."""

    connection: sqlite3.Connection | None = None
    in_use: threading.Lock = field(default_factory=threading.Lock)

    def close(self) -> None:
        connection, self.connection = self.connection, None
        if connection:
            connection.close()


def _close_all(slots: list[_Slot]) -> None:
    while slots:
        slots.pop().close()


class _SQLite(Database):
    dialect = "sqlite"

    def tables(self) -> set[str]:
        with self.read() as tx:
            return {name for (name,) in tx.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


class SQLiteDatabase(_SQLite, ForkAware):
    """A SQLite file with a pool of connections.

    Locks and transactions are held by `with` on objects that are written in C, so no interrupt can skip their release.
    """

    path: Path

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self._idle: list[_Slot] = []
        self._slots: weakref.WeakSet[_Slot] = weakref.WeakSet()
        self._paused: list[threading.Lock] = []
        self._closed = False
        self._locked_out = False
        """The last writer waited in vain, so the next only looks whether the lock is gone."""
        # Threads queue here, because SQLite's own waiting sleeps for milliseconds.
        self._writing = threading.Lock()
        self._growing = threading.Lock()
        weakref.finalize(self, _close_all, self._idle)
        self.watch_forks()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except (OSError, ValueError) as error:
            raise StoreError(f"{self} cannot be created: {error}. {_CURES['SQLITE_CANTOPEN']}") from error
        super().__init__()

    def __str__(self) -> str:
        return f"The store at {self.path}"

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                connection.execute("PRAGMA foreign_keys = ON")
                connection.execute("PRAGMA secure_delete = ON")
                return connection
            except sqlite3.Error as error:
                # Entering WAL mode does not wait for other processes that are creating the same file.
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    connection.close()
                    raise
                time.sleep(0.01)

    def _slot(self) -> _Slot:
        if self._closed:
            raise StoreError(f"{self} is closed. Open it again.")
        try:
            return self._idle.pop()
        except IndexError:
            with self._growing:
                self._slots.add(slot := _Slot())
            return slot

    @interrupt_safe
    def _transaction(self, mode: Mode) -> Yields[Transaction]:
        write = mode.startswith("write")
        try:
            with self._writing if write else nullcontext():
                slot = self._slot()
                try:
                    with slot.in_use:
                        connection = slot.connection = slot.connection or self._connect()
                        if write:
                            connection.execute(f"PRAGMA synchronous = {'FULL' if mode == 'write' else 'NORMAL'}")
                        with connection:
                            if write:
                                self._begin_writing(connection)
                            else:
                                connection.execute("BEGIN")
                            yield SQLiteTransaction(connection)
                finally:
                    self._idle.append(slot)
        except (sqlite3.Error, UnicodeEncodeError) as error:
            raise explain(error, self) from error

    def _begin_writing(self, connection: sqlite3.Connection) -> None:
        seconds = _PATIENT_SECONDS if IS_PATIENT.get() else _GLANCE_SECONDS if self._locked_out else _BUSY_SECONDS
        connection.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")
        try:
            connection.execute("BEGIN IMMEDIATE")
            self._locked_out = False
        except sqlite3.OperationalError:
            self._locked_out = True
            raise
        finally:
            connection.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000:.0f}")

    def scrub(self, *, thorough: bool = False) -> Residue | None:
        """Clear the files of deleted rows, by emptying the write-ahead log and rewriting the database.

        Deleting zeroes a row where it stands. But the log has the page as it was, and a copy may lie in the free part
        of a page that the row was moved from.
        """
        try:
            if residue := self._empty_log():
                return residue
            if not thorough and self.path.stat().st_size > _QUICKLY_REWRITTEN:
                return Residue(
                    f"{self} is too large to rewrite at each deletion. Deleted rows are overwritten, but a stray copy "
                    "of one may stay in the free part of a page until VACUUM or ContextGC.erase rewrites the file.",
                    routine=True,
                )
            with self._writing, closing(self._connect()) as connection:
                connection.execute("VACUUM")
            return self._empty_log()
        except (sqlite3.Error, OSError) as error:
            return Residue(f"Deleted text may still be read in the store's files. {explain(error, self)}")

    def _empty_log(self) -> Residue | None:
        deadline = time.monotonic() + _SCRUB_SECONDS
        while True:
            with self._writing, closing(self._connect()) as connection:
                connection.execute("PRAGMA busy_timeout = 200")  # Writers are held up while it waits for readers.
                if not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
                    return None
            if time.monotonic() > deadline:
                return Residue(
                    f"Deleted text can still be read in {self.path} or its log, because another connection is in the "
                    "middle of a transaction. Delete again once that has ended."
                )
            time.sleep(0.05)

    def close(self) -> None:
        self._closed = True
        _close_all(self._idle)

    def before_fork(self) -> None:
        """Close all connections, or the child would believe that it holds the parent's locks on the file."""
        deadline = time.monotonic() + _FORK_SECONDS

        def pause(lock: threading.Lock) -> bool:
            if taken := lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
                self._paused.append(lock)
            return taken

        pause(self._writing)
        pause(self._growing)
        for slot in list(self._slots):
            if pause(slot.in_use):
                slot.close()

    def after_fork_in_parent(self) -> None:
        paused, self._paused = self._paused, []
        for lock in paused:
            lock.release()

    def after_fork_in_child(self) -> None:
        inherited.extend(self._slots)
        self._idle.clear()
        self._slots, self._paused = weakref.WeakSet(), []
        self._writing, self._growing = threading.Lock(), threading.Lock()


class MemoryDatabase(_SQLite, ForkAware):
    """A SQLite database in memory. It writes no file, and ends with the process."""

    durable = False

    def __init__(self) -> None:
        self._connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self._connection.execute("PRAGMA temp_store = MEMORY")
        self._connection.execute("PRAGMA foreign_keys = ON")
        self._turn = threading.RLock()
        weakref.finalize(self, self._connection.close)
        self._paused = False
        self.watch_forks()
        super().__init__()

    def __str__(self) -> str:
        return "The store in memory"

    @interrupt_safe
    def _transaction(self, mode: Mode) -> Yields[Transaction]:
        try:
            with self._turn:
                # Holding the turn is all that a read needs. An open transaction is this thread's own.
                if mode == "read" or self._connection.in_transaction:
                    yield SQLiteTransaction(self._connection)
                    return
                with self._connection:
                    self._connection.execute("BEGIN")
                    yield SQLiteTransaction(self._connection)
        except (sqlite3.Error, UnicodeEncodeError) as error:
            raise explain(error, self) from error

    def close(self) -> None:
        with self._turn:
            self._connection.close()

    def before_fork(self) -> None:
        """Hold off transactions, so that the child's copy is not caught half-way through one."""
        self._paused = self._turn.acquire(timeout=_FORK_SECONDS)

    def after_fork_in_parent(self) -> None:
        if self._paused:
            self._paused = False
            self._turn.release()

    def after_fork_in_child(self) -> None:
        self._turn, self._paused = threading.RLock(), False
