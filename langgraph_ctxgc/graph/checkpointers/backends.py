"""The saver that keeps the checkpoints themselves: an official one inside our database, or the user's own."""

import asyncio
import inspect
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Collection, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_ctxgc.errors import SettingsError, StoreError
from langgraph_ctxgc.graph.checkpointers.removal import Removal, remove_from
from langgraph_ctxgc.storage.database import Database, Location, lock_thread, patiently
from langgraph_ctxgc.storage.opening import open_database
from langgraph_ctxgc.storage.process import Yields, interrupt_safe

Saver = BaseCheckpointSaver[Any]

CALLER_LOOP: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("caller_loop", default=None)
"""In a worker thread, the event loop on whose behalf it works."""

_METADATA_VALUES = {
    "sqlite": "SELECT DISTINCT thread_id, value FROM checkpoints, json_each(CAST(metadata AS TEXT)) "
    "WHERE json_valid(CAST(metadata AS TEXT)) AND key = ?",
    "postgres": "SELECT DISTINCT thread_id, metadata ->> ?::text FROM checkpoints",
}


class Backend(ABC):
    """A checkpointer behind one blocking interface, whether it is synchronous or not."""

    saver: Saver
    """For its serializer, versions and config specs."""

    @abstractmethod
    def call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        """Call a method of the saver by its synchronous name. `list` gives a list."""

    @abstractmethod
    def atomic(self, *thread_ids: str) -> AbstractContextManager[object]:
        """Join the store's writes and the saver's into one transaction where possible, with these threads locked."""

    @abstractmethod
    def remove(self, removal: Removal) -> bool:
        """Delete single checkpoints, which the savers' interface cannot. False for a saver of unknown make."""

    @abstractmethod
    def with_allowlist(self, allowed: Collection[tuple[str, ...]]) -> "Backend": ...

    def get(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved: CheckpointTuple | None = self.call("get_tuple", config)
        return saved

    def delete_thread(self, thread_id: str) -> None:
        self.call("delete_thread", thread_id)

    def threads(self) -> list[str]:
        """The threads that it can list without reading every checkpoint."""
        return []

    def metadata_values(self, key: str, thread_ids: Collection[str]) -> set[tuple[str, str]]:
        """Each of these threads, with each value that its checkpoints have under `key`."""
        found = ((thread_id, saved.metadata.get(key)) for thread_id in thread_ids for saved in self.thread(thread_id))
        return {(thread_id, str(value)) for thread_id, value in found if value is not None}

    def thread(self, thread_id: str) -> list[CheckpointTuple]:
        """A thread's checkpoints in all namespaces, oldest first."""
        found = self.call("list", {"configurable": {"thread_id": thread_id}})
        return sorted(found, key=lambda saved: saved.checkpoint["id"])


def _invoke(saver: Saver, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = getattr(saver, method)(*args, **kwargs)
    return list(result) if method == "list" else result


class _SqliteInTransaction(SqliteSaver):
    @contextmanager
    def cursor(self, transaction: bool = True) -> Iterator[sqlite3.Cursor]:
        """A cursor that leaves the commit to the transaction's owner."""
        with closing(self.conn.cursor()) as cursor:
            yield cursor


@dataclass(frozen=True)
class _Explaining:
    """A serializer whose failure to read says what to do about it."""

    serde: SerializerProtocol
    database: Database

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return self.serde.dumps_typed(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        try:
            return self.serde.loads_typed(data)
        except Exception as error:  # A user's cipher may raise anything.
            raise StoreError(
                f"{self.database} has a checkpoint that cannot be read ({error!r}). Use the serializer and key "
                "it was written with, or restore the database from a backup."
            ) from error


class Embedded(Backend):
    """The official saver for the store's database, run inside the store's transactions."""

    def __init__(self, database: Database, serde: SerializerProtocol | None) -> None:
        self._database = database
        with patiently(), database.write() as tx:  # The saver may have indexes to build.
            tx.lock("schema")
            self.saver = self._saver_in(tx, serde)
            self.saver.setup()  # type: ignore[attr-defined]

    def _saver_in(self, tx: Any, serde: SerializerProtocol | None) -> Saver:
        if self._database.dialect == "sqlite":
            return _SqliteInTransaction(tx.connection, serde=serde)
        from langgraph_ctxgc.graph.checkpointers.batched_postgres import PostgresInTransaction

        return PostgresInTransaction(tx, serde)

    def call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        reads, pages = method.startswith(("get", "list")), method == "get_delta_channel_history"
        with self._database.read(snapshot=pages) if reads else self._database.write() as tx:
            return _invoke(self._saver_in(tx, _Explaining(self.saver.serde, self._database)), method, args, kwargs)

    @interrupt_safe
    def atomic(self, *thread_ids: str) -> Yields[None]:
        with self._database.write() as tx:
            for thread_id in sorted(thread_ids):
                lock_thread(tx, thread_id)
            yield

    def threads(self) -> list[str]:
        with self._database.read() as tx:
            return [thread_id for (thread_id,) in tx.execute("SELECT DISTINCT thread_id FROM checkpoints")]

    def metadata_values(self, key: str, thread_ids: Collection[str]) -> set[tuple[str, str]]:
        """Reads the metadata in SQL. It is not encrypted, so this needs no key."""
        if not thread_ids:
            return set()
        with self._database.read() as tx:
            rows = tx.execute(_METADATA_VALUES[self._database.dialect], [key])
        return {(thread_id, str(value)) for thread_id, value in rows if thread_id in thread_ids and value is not None}

    def remove(self, removal: Removal) -> bool:
        with self._database.write() as tx:
            for statement, rows in removal.statements(self._database.dialect):
                tx.executemany(statement, rows)
        return True

    def with_allowlist(self, allowed: Collection[tuple[str, ...]]) -> Backend:
        return Embedded(self._database, self.saver.with_allowlist(allowed).serde)


class Wrapped(Backend):
    """The user's saver. It is called in the caller's style, or in the other if it has only that."""

    def __init__(self, saver: Saver) -> None:
        self.saver = saver
        writers = (saver.put_writes, saver.aput_writes)
        self._takes_task_path = all(len(inspect.signature(method).parameters) != 3 for method in writers)

    @property
    def volatile(self) -> bool:
        if isinstance(self.saver, SqliteSaver):
            with self.saver.lock:
                return not self.saver.conn.execute("PRAGMA database_list").fetchone()[2]
        return isinstance(self.saver, InMemorySaver) and not hasattr(self.saver.storage, "filename")

    def call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "put_writes" and not self._takes_task_path:
            args = args[:3]
        styles = [lambda: _invoke(self.saver, method, args, kwargs), lambda: self._run(self._ask(method, args, kwargs))]
        first, second = reversed(styles) if CALLER_LOOP.get() else styles
        try:
            return first()
        except NotImplementedError:
            return second()

    async def _ask(self, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = getattr(self.saver, f"a{method}")(*args, **kwargs)
        return [saved async for saved in result] if method == "list" else await result

    def _run(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Wait for a coroutine on the loop that owns the saver's connections: its own, or else the caller's."""
        loop = getattr(self.saver, "loop", None) or CALLER_LOOP.get()
        if loop is None:
            with ThreadPoolExecutor(1) as executor:  # This thread may be running a loop already.
                return executor.submit(asyncio.run, work).result()
        if asyncio._get_running_loop() is loop or not loop.is_running():
            work.close()
            raise StoreError(
                f"{type(self.saver).__name__} needs its event loop, which is stopped or would be blocked by this call. "
                "Use the async methods inside that loop."
            )
        future = asyncio.run_coroutine_threadsafe(work, loop)
        while not wait([future], timeout=1).done:
            if loop.is_closed():
                raise StoreError("The event loop was closed before the checkpointer finished.")
        return future.result()

    def atomic(self, *thread_ids: str) -> AbstractContextManager[object]:
        return nullcontext()

    def remove(self, removal: Removal) -> bool:
        return remove_from(self.saver, removal, self._run)

    def with_allowlist(self, allowed: Collection[tuple[str, ...]]) -> Backend:
        return Wrapped(self.saver.with_allowlist(allowed))


def open_backend(
    saver: Location | Saver, store: Location | None, serde: SerializerProtocol | None
) -> tuple[Database, Backend]:
    """Check GCSaver's arguments, and open the database and the backend that they name."""
    if not isinstance(saver, BaseCheckpointSaver):
        if isinstance(saver, type):
            raise SettingsError(f"GCSaver needs a checkpointer, not its class. Write {saver.__name__}(...).")
        if serde is not None and (isinstance(serde, type) or not hasattr(serde, "dumps_typed")):
            raise SettingsError(f"serde is {serde!r}. Give a serializer, such as JsonPlusSerializer().")
        if (hasattr(saver, "__enter__") and not hasattr(saver, "__fspath__")) or hasattr(saver, "__aenter__"):
            raise SettingsError("GCSaver needs the checkpointer itself: pass what the `with` statement gives you.")
        if saver is None:
            raise SettingsError("GCSaver needs a SQLite path, a PostgreSQL URL or a checkpointer to wrap.")
        if store is not None:
            raise SettingsError("GCSaver(path or URL) is its own store. Drop store=, or wrap a checkpointer.")
        database = open_database(saver)
        return database, Embedded(database, serde)
    if serde is not None:
        raise SettingsError("A wrapped checkpointer brings its own serializer. Give serde= to that one.")
    wrapped, database = Wrapped(saver), open_database(store)
    if not database.durable and not wrapped.volatile:
        raise SettingsError(
            f"{type(saver).__name__} outlives this process, but its messages would be kept in memory and lost. "
            "Pass store= with a SQLite path or a PostgreSQL URL."
        )
    return database, wrapped
