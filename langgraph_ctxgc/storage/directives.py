"""What the application asks of a thread's collector, such as a pin or a commit, kept for its next model call."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from langgraph_ctxgc.storage.database import Database, Transaction, copy_rows, lock_thread

_SCHEMA = [
    [
        """CREATE TABLE ctxgc_directives (
            thread_id TEXT NOT NULL, name TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (thread_id, name))"""
    ]
]
UNDELIVERED = "undelivered"
"""The changes to other directives that no model call has read, and that may be meant for a new conversation."""


class Directives:
    """Named JSON values of a thread. Reading does not consume them: other model nodes and forks need them too."""

    def __init__(self, database: Database) -> None:
        self._database = database
        database.migrate("directives", _SCHEMA, thread_tables=["ctxgc_directives"])

    def put(self, thread_id: str, name: str, value: Any) -> None:
        with self._database.write() as tx:
            tx.execute(
                "INSERT INTO ctxgc_directives VALUES (?, ?, ?) "
                "ON CONFLICT (thread_id, name) DO UPDATE SET value = excluded.value",
                (thread_id, name, self._database.codec.seal(json.dumps(value).encode())),
            )

    def put_missing(self, thread_id: str, values: Mapping[str, Any]) -> None:
        if values:
            seal = self._database.codec.seal
            rows = [(thread_id, name, seal(json.dumps(values[name]).encode())) for name in sorted(values)]
            with self._database.write(flush=False) as tx:  # The next write that is flushed takes them along.
                tx.executemany("INSERT INTO ctxgc_directives VALUES (?, ?, ?) ON CONFLICT DO NOTHING", rows)

    def of(self, thread_id: str) -> dict[str, Any]:
        with self._database.read() as tx:
            rows = tx.execute("SELECT name, value FROM ctxgc_directives WHERE thread_id = ?", (thread_id,))
        return {name: json.loads(self._database.codec.unseal(value)) for name, value in sorted(rows)}

    def remove_if(self, thread_id: str, name: str, value: Any) -> None:
        """Remove a directive, unless it has been given another value meanwhile."""
        with self._database.write() as tx:
            lock_thread(tx, thread_id)
            if self.of(thread_id).get(name) == value:
                tx.execute("DELETE FROM ctxgc_directives WHERE thread_id = ? AND name = ?", (thread_id, name))

    def copy(self, tx: Transaction, source: str, target: str) -> None:
        copy_rows(tx, "ctxgc_directives", "name, value", source, target)

    def move_to(self, other: "Directives", *, stays: Callable[[str], bool]) -> None:
        with self._database.write() as tx:
            for (thread_id,) in tx.execute("SELECT DISTINCT thread_id FROM ctxgc_directives"):
                if not stays(thread_id):
                    for name, value in self.of(thread_id).items():
                        other.put(thread_id, name, value)
                    tx.execute("DELETE FROM ctxgc_directives WHERE thread_id = ?", (thread_id,))
