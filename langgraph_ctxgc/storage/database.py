"""The one interface to SQL, and what both databases share: transactions that nest, schema versions, thread deletion."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.storage.codec import Codec, MissingKey
from langgraph_ctxgc.storage.process import Yields, interrupt_safe

Location = str | os.PathLike[str]
Row = tuple[Any, ...]
Mode = Literal["read", "snapshot", "write", "write unflushed"]

_CATALOGUE = (
    "CREATE TABLE IF NOT EXISTS ctxgc_schema (component TEXT PRIMARY KEY, version INTEGER NOT NULL)",
    "CREATE TABLE IF NOT EXISTS ctxgc_thread_tables (name TEXT PRIMARY KEY)",
)
# A component without tables: its presence marks the store as encrypted.
ENCRYPTION = "encryption"

IS_PATIENT = ContextVar("is_patient", default=False)


@contextmanager
def patiently() -> Iterator[None]:
    """Gives long deadlines to work that may take long, such as a migration or an erasure."""
    token = IS_PATIENT.set(True)
    try:
        yield
    finally:
        IS_PATIENT.reset(token)


class Transaction(Protocol):
    """Runs SQL on either database. Statements use `?` placeholders, and no other question mark.

    PostgreSQL gets them in batches: one that gives no rows waits for the next that does, or for the commit, and its
    error comes then. A write that reads nothing is one round trip. It is sent again if the connection turns out to be
    lost, so it must be safe to repeat.
    """

    def execute(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        """Run one statement and return all its rows. To count changed rows, use RETURNING."""

    def queue(self, sql: str, params: Sequence[Any] = ()) -> Callable[[], list[Row]]:
        """Like `execute`, for rows that are needed only later. Asked for after the block, they come with the commit."""

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def lock(self, name: str) -> None:
        """In a write transaction: keep out, until it ends, every other that locks this name."""


class Outdated(StoreError):
    """A write relied on content that has since been pruned. Its SQL reports that by dividing by zero."""


class Residue(NamedTuple):
    """Why a store's files may still hold something of deleted rows."""

    cause: str
    routine: bool = False
    """It comes with this kind or size of store, so deleting again would not help."""


class Keeper(Protocol):
    """Deletes and copies what a thread has outside the registered `thread_tables`, such as the vectors of facts."""

    def deleted(self, database: "Database", thread_ids: Sequence[str]) -> None:
        """Called once the threads' rows are gone."""

    def copy(self, database: "Database", source: str, target: str, namespaces: Collection[str]) -> None:
        """Called inside the transaction that copies a thread."""


class _Open(threading.local):
    """The transactions that the current thread has open."""

    writer: Transaction | None = None
    reader: Transaction | None = None
    after_commit: list[Callable[[], None]]


class Database(ABC):
    """A SQL database that threads and processes can share. Every failure of the driver is a StoreError."""

    dialect: Literal["sqlite", "postgres"]
    path: Path | None = None
    """The file of a SQLite database."""
    durable = True
    url: str | None = None

    def __init__(self) -> None:
        self.codec = Codec()
        self.on_thread_deleted: list[Callable[[str], None]] = []
        """Called with the id of each thread that this object deletes, to clear caches and outside indexes."""
        self.keepers: dict[str, Keeper] = {}
        self._open = _Open()
        with patiently(), self.write() as tx:  # Another process may be migrating.
            tx.lock("schema")
            for statement in _CATALOGUE:
                tx.execute(statement)
        if self.has_component(ENCRYPTION):
            self.codec = Codec(MissingKey())
        self.took_plain_text = not self.codec.encrypted

    @abstractmethod
    def _transaction(self, mode: Mode) -> AbstractContextManager[Transaction]: ...

    @abstractmethod
    def tables(self) -> set[str]: ...

    def scrub(self, *, thorough: bool = False) -> Residue | None:
        """Overwrite what the files still hold of deleted rows; if `thorough`, however long that takes."""
        return None

    @abstractmethod
    def close(self) -> None: ...

    def _definition(self, statement: str) -> str:
        """A schema statement in this database's own types."""
        return statement

    @interrupt_safe
    def read(self, *, snapshot: bool = False) -> Yields[Transaction]:
        """A transaction for reading. Inside `write()`, it sees that transaction's changes.

        With `snapshot`, all statements see the same moment. On PostgreSQL that costs a round trip.
        """
        if joined := self._open.writer or (None if snapshot else self._open.reader):
            yield joined
            return
        with self._transaction("snapshot" if snapshot else "read") as tx:
            outer = self._open.reader
            try:
                self._open.reader = tx
                yield tx
            finally:
                self._open.reader = outer

    @interrupt_safe
    def write(self, *, flush: bool = True) -> Yields[Transaction]:
        """A transaction for writing. Inside another `write()` of this thread, it joins that one. Never await inside.

        Without `flush` the commit does not wait for the disk: it survives a killed process, but maybe not a power cut.
        PostgreSQL runs writers side by side, so take `tx.lock(name)` before reading what you will change.
        """
        if self._open.writer:
            yield self._open.writer
            return
        waiting = self._open.after_commit = []
        with self._transaction("write" if flush else "write unflushed") as tx:
            try:
                self._open.writer = tx
                yield tx
            finally:
                self._open.writer = None
        for action in waiting:
            action()

    @property
    def is_writing(self) -> bool:
        """Whether this thread is inside `write()`."""
        return self._open.writer is not None

    def after_commit(self, action: Callable[[], None]) -> None:
        """Do this once the outermost `write()` has committed, or now if there is none."""
        if self.is_writing:
            self._open.after_commit.append(action)
        else:
            action()

    def migrate(self, component: str, steps: Sequence[Sequence[str]], *, thread_tables: Sequence[str] = ()) -> None:
        """Bring a component's tables to version `len(steps)`; each step is a list of statements.

        Write SQLite's types: TEXT, INTEGER, REAL, BLOB and INTEGER PRIMARY KEY AUTOINCREMENT are translated.
        `thread_tables` have a `thread_id` column. They are recorded in the database, so that any process that
        deletes a thread clears them.
        """
        with self.read() as tx:
            if (version := _version(tx, component)) == len(steps):
                return
        # New tables are made on first use, even within a model call. Only changing old ones takes long.
        with patiently() if version else nullcontext(), self.write() as tx:
            tx.lock("schema")
            version = _version(tx, component)
            if version > len(steps):
                raise StoreError(
                    f"{self} was written by a newer release: its {component} schema is version {version}, "
                    f"and this release knows {len(steps)}. Upgrade langgraph-ctxgc."
                )
            if version == len(steps):
                return
            for step in steps[version:]:
                for statement in step:
                    tx.execute(self._definition(statement))
            tx.executemany(
                "INSERT INTO ctxgc_thread_tables VALUES (?) ON CONFLICT DO NOTHING", [(t,) for t in thread_tables]
            )
            tx.execute(
                "INSERT INTO ctxgc_schema VALUES (?, ?) ON CONFLICT (component) DO UPDATE SET version = ?",
                (component, len(steps), len(steps)),
            )

    def has_component(self, component: str) -> bool:
        with self.read() as tx:
            return _version(tx, component) > 0

    def delete_thread(self, thread_id: str) -> None:
        """Remove a thread's rows from the tables of every component."""
        with self.write() as tx:
            lock_thread(tx, thread_id)
            for (table,) in tx.execute("SELECT name FROM ctxgc_thread_tables ORDER BY name"):
                quoted = table.replace('"', '""')
                tx.execute(f'DELETE FROM "{quoted}" WHERE thread_id = ?', (thread_id,))
            for listener in self.on_thread_deleted:
                self.after_commit(partial(listener, thread_id))


def lock_thread(tx: Transaction, thread_id: str) -> None:
    tx.lock(f"thread {thread_id}")


def copy_rows(tx: Transaction, table: str, columns: str, source: str, target: str, order: str = "1") -> None:
    """Give thread `target` a copy of the rows that thread `source` has in a table."""
    tx.execute(
        f"INSERT INTO {table} (thread_id, {columns}) SELECT ?, {columns} FROM {table} "
        f"WHERE thread_id = ? ORDER BY {order} ON CONFLICT DO NOTHING",
        (target, source),
    )


def _version(tx: Transaction, component: str) -> int:
    rows = tx.execute("SELECT version FROM ctxgc_schema WHERE component = ?", (component,))
    return int(rows[0][0]) if rows else 0
