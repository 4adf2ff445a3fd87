"""Open the database that a command names."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from langgraph_ctxgc import ContextGC, GCSaver
from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.saver.references import packer_for
from langgraph_ctxgc.storage import audit
from langgraph_ctxgc.storage.opening import open_database
from langgraph_ctxgc.storage.store import Store


class Opened:
    def __init__(self, store: Store, saver: GCSaver | None) -> None:
        self.store, self.saver = store, saver
        self.gc = ContextGC(store=self)


@contextmanager
def opened(location: str, *, writes: bool = False, migrates: bool = False, create: bool = False) -> Iterator[Opened]:
    """The database may be a stranger's, so no class that it names is imported."""
    serde = JsonPlusSerializer(allowed_msgpack_modules=None)
    tables = _tables(location, create=create)
    if not create and not any(table.startswith("ctxgc_") for table in tables):
        raise InputError("The collector has not written to this database. For a plain checkpoint file, use `replay`.")
    with ExitStack() as stack:
        if not migrates and "ctxgc_schema" in tables and _is_older(location):
            if writes or "://" in location:
                raise InputError(
                    "An older release wrote this store, and migrating it would lock out that release's workers. "
                    "Use that release's ctxgc, or start your application on this release first."
                )
            location = stack.enter_context(_copy_of(location))
        saver = GCSaver(location, serde=serde) if "checkpoints" in tables else None
        store = saver.store if saver else Store(open_database(location), packer_for(serde))
        database = Opened(store, saver)
        with closing(saver or store.database), database.gc:
            yield database


def _tables(location: str, *, create: bool) -> set[str]:
    if "://" in location:
        return set(_column(location, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema"))
    if (path := Path(location).expanduser()).is_file():
        return set(_column(location, "SELECT name FROM sqlite_master"))
    if create:
        return set()
    raise InputError(f"{path}: there is no such file. Give the path or URL of a GCSaver's or a collector's store.")


def _is_older(location: str) -> bool:
    versions = _column(location, "SELECT version FROM ctxgc_schema WHERE component = 'audit'")
    return any(version < audit.SCHEMA_VERSION for version in versions)


def _column(location: str, sql: str) -> list[Any]:
    """Opening a store would add our tables to a file, so a file is only looked into."""
    if "://" in location:
        with closing(open_database(location)) as database, database.read() as tx:
            return [value for (value,) in tx.execute(sql)]
    with _read_only(location) as connection:
        return [value for (value,) in connection.execute(sql)]


@contextmanager
def _copy_of(location: str) -> Iterator[str]:
    with TemporaryDirectory(prefix="ctxgc-") as folder:
        copy = Path(folder, Path(location).name)
        with _read_only(location) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
        yield str(copy)


@contextmanager
def _read_only(location: str) -> Iterator[sqlite3.Connection]:
    path = Path(location).expanduser()
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            yield connection
    except (sqlite3.Error, ValueError) as error:
        raise InputError(f"{path}: {error}. Give a SQLite store; for a log, use `ctxgc replay`.") from error
