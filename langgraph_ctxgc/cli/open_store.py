"""Open the database that a command names."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from langgraph_ctxgc import ContextGC, GCSaver
from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.formats.sqlite_files import read_only, temporary_copy
from langgraph_ctxgc.saver.references import packer_for
from langgraph_ctxgc.storage import audit_log
from langgraph_ctxgc.storage.opening import open_database
from langgraph_ctxgc.storage.store import Store


class Opened:
    """A store, its saver if it holds checkpoints, and a collector to read them with."""

    def __init__(self, store: Store, saver: GCSaver | None) -> None:
        self.store, self.saver = store, saver
        self.gc = ContextGC(store=self)


@contextmanager
def opened(location: str, *, writes: bool = False, migrates: bool = False, create: bool = False) -> Iterator[Opened]:
    """Open a path or a URL. Unless the command `migrates`, an older release's store is read from a copy or refused."""
    serde = JsonPlusSerializer(allowed_msgpack_modules=None)  # It may be a stranger's: import no class that it names.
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
            try:
                location = str(stack.enter_context(temporary_copy(Path(location).expanduser())))
            except sqlite3.Error as error:
                raise InputError(
                    f"An older release's store is read from a copy, which failed: {error}. "
                    "Point TMPDIR at a folder with room for it."
                ) from error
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
    return any(version < audit_log.SCHEMA_VERSION for version in versions)


def _column(location: str, sql: str) -> list[Any]:
    """The one column of a query, read without changing the database."""
    if "://" in location:
        with closing(open_database(location)) as database, database.read() as tx:
            return [value for (value,) in tx.execute(sql)]
    path = Path(location).expanduser()
    try:
        with read_only(path) as connection:
            return [value for (value,) in connection.execute(sql)]
    except (sqlite3.Error, ValueError) as error:
        raise InputError(f"{path}: {error}. Give a SQLite store; for a log, use `ctxgc replay`.") from error
