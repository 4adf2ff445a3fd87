"""Writes, reads and verifies the audit log: what the collector did and why, and exactly what the model was sent.

Each scope has a chain of events, in which every hash covers the one before. An event refers to its request and to its
snapshot of the collector's state by content hash, so the chain protects those too. Requests share their messages with
each other and with the checkpoints.
"""

import json
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from cachetools import LRUCache
from langchain_core.messages import BaseMessage

from langgraph_ctxgc.errors import InputError, StoreError
from langgraph_ctxgc.storage.audit import AuditEntry, AuditScope, Event, Record
from langgraph_ctxgc.storage.content import Content, Node, content_hash
from langgraph_ctxgc.storage.database import Database, Row, Transaction, copy_rows
from langgraph_ctxgc.storage.packed_request import PackedRequest
from langgraph_ctxgc.storage.packer import Packer

_SCHEMA = [
    [
        """CREATE TABLE ctxgc_events (
            thread_id TEXT NOT NULL, namespace TEXT NOT NULL, node TEXT NOT NULL, number INTEGER NOT NULL,
            kind TEXT NOT NULL, body BLOB NOT NULL, request BLOB NOT NULL, state BLOB NOT NULL, hash BLOB NOT NULL,
            PRIMARY KEY (thread_id, namespace, node, number))""",
        # Without the head, a chain that lost its last events would still look whole.
        """CREATE TABLE ctxgc_chains (
            thread_id TEXT NOT NULL, namespace TEXT NOT NULL, node TEXT NOT NULL, length INTEGER NOT NULL,
            head BLOB NOT NULL, PRIMARY KEY (thread_id, namespace, node))""",
    ],
    [
        "ALTER TABLE ctxgc_events ADD COLUMN sequence INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE ctxgc_chains ADD COLUMN sequence INTEGER NOT NULL DEFAULT 0",
    ],
    # A copy of the time in the sealed body. Older events get theirs when a period is first asked for.
    ["ALTER TABLE ctxgc_events ADD COLUMN time REAL", "CREATE INDEX ctxgc_events_by_time ON ctxgc_events (time)"],
]
SCHEMA_VERSION = len(_SCHEMA)
_ONE_SCOPE = "thread_id = ? AND namespace = ? AND node = ?"
_REMEMBERED_REQUESTS, _REMEMBERED_ENDS = 64, 4096
_END = f"SELECT length, head FROM ctxgc_chains WHERE {_ONE_SCOPE}"
_NEXT_IN_THREAD = "(SELECT coalesce(max(sequence), 0) + 1 FROM ctxgc_chains WHERE thread_id = ?)"
_IF_IT_ENDS_AT = f"WHERE coalesce((SELECT head FROM ctxgc_chains WHERE {_ONE_SCOPE}), ?) = ?"
_COLUMNS = "number, kind, body, request, state, hash"
_SAME_SCOPE = "e.thread_id = part.thread_id AND e.namespace = part.namespace AND e.node = part.node"
_IN_PERIOD = f"""
    WITH part AS (
        SELECT thread_id, namespace, node, min(number) AS opening, max(number) AS closing
        FROM ctxgc_events WHERE time >= ? AND time < ? GROUP BY thread_id, namespace, node)
    SELECT e.thread_id, e.namespace, e.node, {_COLUMNS}, sequence
    FROM part CROSS JOIN ctxgc_events e
    WHERE {_SAME_SCOPE} AND number >= opening AND number <= coalesce(
        (SELECT min(number) FROM ctxgc_events e WHERE {_SAME_SCOPE} AND number > closing AND kind = 'call'), closing)
"""
_DATED_AT_ONCE = 2_000
_compact_json = json.JSONEncoder(separators=(",", ":")).encode

_End = tuple[int, bytes]
"""The length of a chain, and its last hash."""
_Packed = tuple[Event, Node | None, Node | None]
"""An event with its request and its state."""
_NO_REQUEST = PackedRequest()


def _link(
    previous: bytes, scope: AuditScope, number: int, kind: str, body: bytes, request: bytes, state: bytes
) -> bytes:
    place = json.dumps([scope.namespace, scope.node, number, kind]).encode()
    return content_hash(previous, place, body, request, state)


class AuditLog:
    def __init__(
        self, database: Database, content: Content, packer: Packer, on_write: Callable[[str, int], None]
    ) -> None:
        self._database, self._content, self._packer, self._on_write = database, content, packer, on_write
        self._latest: LRUCache[AuditScope, PackedRequest] = LRUCache(_REMEMBERED_REQUESTS)
        self._ends: LRUCache[AuditScope, _End] = LRUCache(_REMEMBERED_ENDS)
        self._lock = threading.Lock()
        database.migrate("audit", _SCHEMA, thread_tables=["ctxgc_events", "ctxgc_chains"])

    def append(self, scope: AuditScope, entries: Sequence[AuditEntry], edition: object = None) -> int:
        """Log all of one model call in one transaction. Returns the number of the last entry.

        While `edition` is the same object as last time, no message of the history has been edited in place since.
        """
        with self._lock:
            earlier = latest = self._latest.get(scope, _NO_REQUEST)
            end = self._ends.get(scope)
        packed: list[_Packed] = []
        for entry in entries:
            request = None
            if entry.request is not None:
                latest = latest.followed_by(entry.request, edition, self._packer)
                request = latest.root
            packed.append((entry.event, request, None if entry.state is None else self._packer.pack(dict(entry.state))))
        # The second attempt asks where the chain ends, and holds the thread's lock from then on.
        for guess in (end, None):
            extend = partial(self._extend, scope, packed, earlier.root, guess)
            if end := self._content.optimistically(scope.thread_id, extend):
                with self._lock:
                    self._ends[scope] = end
                    if latest is not earlier:
                        self._latest[scope] = latest
                return end[0]
        raise StoreError(f"The audit log of thread {scope.thread_id!r} was changed by a writer that took no lock.")

    def _extend(
        self, scope: AuditScope, packed: Sequence[_Packed], earlier: Node | None, guess: _End | None, trusting: bool
    ) -> _End | None:
        """Write the events and return the chain's new end, or None if it did not end at `guess`.

        With a guess, nothing is read beforehand, so PostgreSQL needs only one round trip.
        """
        nodes = [node for _, *attached in packed for node in attached if node]
        # The checkpoint that follows the call flushes this too.
        with self._database.write(flush=False) as tx:
            size = self._content.save(tx, scope.thread_id, nodes, earlier=earlier, trusting=trusting)
            number, head = guess or next(iter(tx.execute(_END, scope)), (0, b""))
            tail = (scope.thread_id, *scope, b"", head)
            # Another writer may have logged the very same event, and the new end alone would pass for ours.
            before = tx.queue(_END, scope) if guess else None
            for event, *attached in packed:
                number += 1
                body = _compact_json(vars(event)).encode()
                request, state = (node.hash if node else b"" for node in attached)
                head = _link(head, scope, number, event.kind, body, request, state)
                sealed = self._database.codec.seal(body)
                tx.execute(
                    f"INSERT INTO ctxgc_events (thread_id, namespace, node, {_COLUMNS}, time, sequence) "
                    f"SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, {_NEXT_IN_THREAD} {_IF_IT_ENDS_AT}",
                    (*scope, number, event.kind, sealed, request, state, head, float(event.time), *tail),
                )
                size += len(body)
            tx.execute(
                f"INSERT INTO ctxgc_chains SELECT ?, ?, ?, ?, ?, {_NEXT_IN_THREAD} {_IF_IT_ENDS_AT} "
                "ON CONFLICT (thread_id, namespace, node) "
                "DO UPDATE SET length = excluded.length, head = excluded.head, sequence = excluded.sequence",
                (*scope, number, head, *tail),
            )
            now = tx.queue(_END, scope)
        self._on_write(scope.thread_id, size)
        return (number, head) if now() == [(number, head)] and (before is None or before() == [guess]) else None

    def forget(self, thread_id: str) -> None:
        """Let go of what memory holds of a deleted thread."""
        with self._lock:
            for cache in (self._latest, self._ends):
                for scope in [scope for scope in cache if scope.thread_id == thread_id]:
                    del cache[scope]

    def scopes(self, thread_id: str | None = None) -> list[AuditScope]:
        """The chains of one thread, or of all."""
        where, params = ("", ()) if thread_id is None else ("WHERE thread_id = ?", (thread_id,))
        with self._database.read() as tx:
            rows = tx.execute(f"SELECT thread_id, namespace, node FROM ctxgc_chains {where}", params)
        return [AuditScope(*row) for row in sorted(rows)]

    def records(self, scope: AuditScope, *, kinds: Sequence[str] = ()) -> list[Record]:
        """A chain's events, oldest first; with `kinds`, only those."""
        of_kind = f"AND kind IN ({','.join('?' * len(kinds))})" if kinds else ""
        with self._database.read() as tx:
            rows = tx.execute(
                f"SELECT {_COLUMNS}, sequence FROM ctxgc_events WHERE {_ONE_SCOPE} {of_kind} ORDER BY number",
                (*scope, *kinds),
            )
        return [self._record(row) for row in rows]

    def between(self, since: float, until: float, kinds: Sequence[str]) -> dict[AuditScope, list[Record]]:
        """Each chain's events of a period, and on to its next call, which has the usage of the period's last."""
        self._date_old_events()
        with self._database.read() as tx:
            rows = tx.execute(f"{_IN_PERIOD} AND kind IN ({','.join('?' * len(kinds))})", (since, until, *kinds))
        chains: dict[AuditScope, list[Record]] = {}
        for row in sorted(rows, key=lambda row: row[:4]):
            chains.setdefault(AuditScope(*row[:3]), []).append(self._record(row[3:]))
        return chains

    def _date_old_events(self) -> None:
        """Fill in the column `time` of events that an earlier release wrote."""
        undated = f"SELECT thread_id, namespace, node, {_COLUMNS}, sequence FROM ctxgc_events WHERE time IS NULL"
        while True:
            with self._database.read() as tx:
                rows = tx.execute(f"{undated} LIMIT {_DATED_AT_ONCE}")
            if not rows:
                return
            dated = [(float(self._record(row[3:]).event.time), *row[:4]) for row in rows]
            with self._database.write(flush=False) as tx:
                tx.executemany(f"UPDATE ctxgc_events SET time = ? WHERE {_ONE_SCOPE} AND number = ?", dated)

    def _record(self, row: Row) -> Record:
        number, _, sealed, _, _, hash_, sequence = row
        try:
            fields = json.loads(self._database.codec.unseal(sealed))
            event = Event(**fields | {"addresses": tuple(fields["addresses"]), "hashes": tuple(fields["hashes"])})
        except (ValueError, TypeError, KeyError) as error:
            raise StoreError(f"Event {number} of the audit log is damaged. Restore the store from a backup.") from error
        return Record(number, event, hash_.hex(), sequence)

    def request(self, scope: AuditScope, number: int) -> list[BaseMessage]:
        """The messages that the model was sent at an event."""
        return list(self._attachment(scope, number, "request"))

    def latest_request(self, scope: AuditScope) -> list[BaseMessage]:
        """The messages of a chain's latest call. Empty if there has been none."""
        sql = f"SELECT number FROM ctxgc_events WHERE {_ONE_SCOPE} AND kind = 'call' ORDER BY number DESC LIMIT 1"
        with self._database.read() as tx:
            rows = tx.execute(sql, scope)
        return self.request(scope, rows[0][0]) if rows else []

    def state(self, scope: AuditScope, number: int) -> dict[str, Any]:
        """The snapshot of the collector's state at an event."""
        return dict(self._attachment(scope, number, "state"))

    def _attachment(self, scope: AuditScope, number: int, column: str) -> Any:
        with self._database.read() as tx:
            rows = tx.execute(f"SELECT {column} FROM ctxgc_events WHERE {_ONE_SCOPE} AND number = ?", (*scope, number))
        if not rows or not (root := rows[0][0]):
            raise InputError(f"Thread {scope.thread_id!r} has no {column} at event {number}. Pick one from its log.")
        return self._packer.unpack(root, self._content.load(scope.thread_id, [root]))

    def check(self, tx: Transaction, thread_id: str) -> list[str]:
        """The first fault in each of a thread's chains."""
        rows = tx.execute(
            "SELECT namespace, node FROM ctxgc_events WHERE thread_id = ? "
            "UNION SELECT namespace, node FROM ctxgc_chains WHERE thread_id = ?",
            (thread_id, thread_id),
        )
        faults = [(row, self._first_fault(tx, AuditScope(thread_id, *row))) for row in sorted(rows)]
        return [f"Audit log of node {node!r} in namespace {ns!r}: {fault}" for (ns, node), fault in faults if fault]

    def _first_fault(self, tx: Transaction, scope: AuditScope) -> str | None:
        rows = tx.execute(f"SELECT {_COLUMNS} FROM ctxgc_events WHERE {_ONE_SCOPE} ORDER BY number", scope)
        head = b""
        for expected, (number, kind, sealed, request, state, hash_) in enumerate(rows, 1):
            if number != expected:
                return f"event {expected} is missing."
            try:
                head = _link(head, scope, number, kind, self._database.codec.unseal(sealed), request, state)
            except StoreError as error:
                return f"event {number}: {error}"
            if head != hash_:
                return f"event {number} was altered."
        if tx.execute(_END, scope) != [(len(rows), head)]:
            return f"it ends at event {len(rows)}, which is not where it was left."
        return None

    def roots(self, tx: Transaction, thread_id: str) -> Iterable[bytes]:
        rows = tx.execute("SELECT request, state FROM ctxgc_events WHERE thread_id = ?", (thread_id,))
        return [root for row in rows for root in row if root]

    def copy(self, tx: Transaction, source: str, target: str) -> None:
        copy_rows(tx, "ctxgc_events", f"namespace, node, {_COLUMNS}, sequence, time", source, target)
        copy_rows(tx, "ctxgc_chains", "namespace, node, length, head, sequence", source, target)
