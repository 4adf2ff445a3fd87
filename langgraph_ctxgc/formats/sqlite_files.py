"""Look into a SQLite file without changing it. Opening it as a store or a saver would add or migrate tables."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from langgraph_ctxgc.formats.files import read_bytes

MAGIC = b"SQLite format 3\x00"


def read_only(path: Path) -> AbstractContextManager[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True))


@contextmanager
def temporary_copy(path: Path) -> Iterator[Path]:
    """A consistent copy of a database, which may be gzipped or in use."""
    with path.open("rb") as file:
        is_plain = file.read(len(MAGIC)) == MAGIC
    with TemporaryDirectory(prefix="ctxgc-") as folder:
        copy = Path(folder, path.name)
        if is_plain:
            with read_only(path) as source, closing(sqlite3.connect(copy)) as target:
                source.execute("SELECT 1 FROM sqlite_master")  # Fails on a locked file, where a backup would hang.
                source.backup(target)
        else:
            copy.write_bytes(read_bytes(path))
        yield copy
