"""Opens the database that a path or a URL names."""

import os
import re
from pathlib import Path

from langgraph_ctxgc.errors import SettingsError
from langgraph_ctxgc.storage.database import Database, Location
from langgraph_ctxgc.storage.sqlite import MemoryDatabase, SQLiteDatabase


def open_database(location: Location | None) -> Database:
    """Open a PostgreSQL URL or a SQLite file, creating what is missing. None is a database in memory."""
    if location is None or location == ":memory:":
        return MemoryDatabase()
    if not isinstance(location, str | os.PathLike) or not (text := os.fspath(location)).strip():
        raise SettingsError(f"A store is the path of a SQLite file or a postgresql:// URL, not {location!r}.")
    scheme = re.match(r"([A-Za-z][\w+.-]{1,30})://", text)
    if scheme is None:
        return SQLiteDatabase(Path(text))
    if scheme[1] not in ("postgres", "postgresql"):
        raise SettingsError(f"{scheme[0]} is no kind of store. Give the path of a SQLite file or a postgresql:// URL.")
    try:
        from langgraph_ctxgc.storage.postgres import PostgresDatabase
    except ImportError as error:
        raise SettingsError("PostgreSQL needs an extra: pip install 'langgraph-ctxgc[postgres]'.") from error
    return PostgresDatabase(text)
