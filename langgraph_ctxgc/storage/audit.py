"""The audit log: what the collector did and why, and exactly what the model was sent.

Each scope has a chain of events, in which every hash covers the one before. An event refers to its request and to
its snapshot of the collector's state by content hash, so the chain vouches for those too. Requests share their
messages and slices with each other and with the checkpoints, whichever fork they belong to.
"""

import heapq
import json
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, count
from operator import is_not
from typing import Any

from cachetools import LRUCache
from langchain_core.messages import BaseMessage

from langgraph_ctxgc.errors import InputError, StoreError
from langgraph_ctxgc.storage.content import Content, Node, digest
from langgraph_ctxgc.storage.database import Database, Row, Transaction, copy_rows
from langgraph_ctxgc.storage.memo import are_equal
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


@dataclass(frozen=True)
class AuditScope:
    """One model node, in one namespace of one thread."""

    thread_id: str
    namespace: str = ""
    node: str = ""

    @property
    def params(self) -> tuple[str, str, str]:
        return (self.thread_id, self.namespace, self.node)


@dataclass(frozen=True)
class Event:
    """One entry of a thread's audit log."""

    time: float
    """Epoch seconds."""
    kind: str
    reason: str = ""
    addresses: Sequence[str] = ()
    """Of what it concerns."""
    hashes: Sequence[str] = ()
    """SHA-256 of the texts that it concerns."""
    tokens_before: int | None = None
    tokens_after: int | None = None
    detail: Mapping[str, Any] = field(default_factory=dict)
    """Anything else, as plain JSON."""


@dataclass(frozen=True)
class AuditEntry:
    """An event to log, with the request it sent or the collector's state it left."""

    event: Event
    request: Sequence[BaseMessage] | None = None
    state: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Record:
    """An event in its chain. Numbers start at 1."""

    number: int
    event: Event
    hash: str
    sequence: int = 0
    """Orders the chains of a thread among each other, whatever the clocks say. 0 in what release 0.1.0 wrote."""

    @property
    def order(self) -> tuple[int, float]:
        """The same for all events of one model call, and greater for those of a later one."""
        return self.sequence, 0 if self.sequence else self.event.time


def in_order(chains: Mapping[AuditScope, Sequence[Record]]) -> list[tuple[AuditScope, Record]]:
    """The records of a thread's chains as they were written. Only those without a sequence go by the clock."""
    pairs = ([(scope, record) for record in records] for scope, records in chains.items())
    return list(heapq.merge(*pairs, key=lambda pair: pair[1].order))


_End = tuple[int, bytes]
"""The length of a chain, and its last hash."""
_Packed = tuple[Event, Node | None, Node | None]


def _link(
    previous: bytes, scope: AuditScope, number: int, kind: str, body: bytes, request: bytes, state: bytes
) -> bytes:
    place = json.dumps([scope.namespace, scope.node, number, kind]).encode()
    return digest(previous, place, body, request, state)


class AuditLog:
    def __init__(
        self, database: Database, content: Content, packer: Packer, on_write: Callable[[str, int], None]
    ) -> None:
        self._database, self._content, self._packer, self._on_write = database, content, packer, on_write
        self._latest: LRUCache[AuditScope, tuple[list[BaseMessage], object]] = LRUCache(_REMEMBERED_REQUESTS)
        self._ends: LRUCache[AuditScope, _End] = LRUCache(_REMEMBERED_ENDS)
        self._lock = threading.Lock()
        database.migrate("audit", _SCHEMA, thread_tables=["ctxgc_events", "ctxgc_chains"])

    def append(self, scope: AuditScope, entries: Sequence[AuditEntry], edition: object = None) -> int:
        """Log all of one model call in one transaction. Returns the number of the last entry.

        While `edition` is the same object as last time, no message of the history has been edited in place since.
        """
        packed = [
            (
                entry.event,
                None if entry.request is None else self._pack_request(scope, entry.request, edition),
                None if entry.state is None else self._packer.pack(dict(entry.state)),
            )
            for entry in entries
        ]
        with self._lock:
            end = self._ends.get(scope)
        # The second attempt asks where the chain ends, and holds the thread's lock from then on.
        for guess in (end, None):
            if end := self._content.optimistically(scope.thread_id, partial(self._extend, scope, packed, guess)):
                with self._lock:
                    self._ends[scope] = end
                return end[0]
        raise StoreError(f"The audit log of thread {scope.thread_id!r} was changed by a writer that took no lock.")

    def _extend(self, scope: AuditScope, packed: Sequence[_Packed], guess: _End | None, trusting: bool) -> _End | None:
        """The chain's new end, or None if it did not end at `guess`. With a guess, nothing is read beforehand."""
        nodes = [node for _, *attached in packed for node in attached if node]
        # The checkpoint that follows the call flushes this too.
        with self._database.write(flush=False) as tx:
            size = self._content.save(tx, scope.thread_id, nodes, trusting=trusting)
            number, head = guess or next(iter(tx.execute(_END, scope.params)), (0, b""))
            tail = (scope.thread_id, *scope.params, b"", head)
            # Another writer may have logged the very same event, and the new end alone would pass for ours.
            before = tx.queue(_END, scope.params) if guess else None
            for event, *attached in packed:
                number += 1
                body = json.dumps(vars(event), separators=(",", ":")).encode()
                request, state = (node.hash if node else b"" for node in attached)
                head = _link(head, scope, number, event.kind, body, request, state)
                sealed = self._database.codec.seal(body)
                tx.execute(
                    f"INSERT INTO ctxgc_events (thread_id, namespace, node, {_COLUMNS}, time, sequence) "
                    f"SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, {_NEXT_IN_THREAD} {_IF_IT_ENDS_AT}",
                    (*scope.params, number, event.kind, sealed, request, state, head, float(event.time), *tail),
                )
                size += len(body)
            tx.execute(
                f"INSERT INTO ctxgc_chains SELECT ?, ?, ?, ?, ?, {_NEXT_IN_THREAD} {_IF_IT_ENDS_AT} "
                "ON CONFLICT (thread_id, namespace, node) "
                "DO UPDATE SET length = excluded.length, head = excluded.head, sequence = excluded.sequence",
                (*scope.params, number, head, *tail),
            )
            now = tx.queue(_END, scope.params)
        self._on_write(scope.thread_id, size)
        return (number, head) if now() == [(number, head)] and (before is None or before() == [guess]) else None

    def _pack_request(self, scope: AuditScope, messages: Sequence[BaseMessage], edition: object) -> Node:
        """A request holds fresh copies of edited messages. Their twins from the request before are packed already."""
        request = list(messages)
        with self._lock:
            previous, its_edition = self._latest.pop(scope, ([], None))
        same = len(previous) if edition is not None and edition is its_edition else 0
        for place in compress(count(), map(is_not, previous, messages)):
            if are_equal(previous[place], messages[place]):
                request[place] = previous[place]
            else:
                same = min(same, place)
        # An edition does not vouch for the messages ahead of the first reply.
        opening = next((place for place, message in enumerate(request) if message.type == "ai"), len(request))
        try:
            node = self._packer.pack_list(request, unedited=range(opening, same))
        except TypeError:
            node, edition = self._packer.pack([self._packer.storable(message) for message in request]), None
        with self._lock:
            self._latest[scope] = (request, edition)
        return node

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
                (*scope.params, *kinds),
            )
        return [self._record(row) for row in rows]

    def between(self, since: float, until: float, kinds: Sequence[str]) -> dict[AuditScope, list[Record]]:
        """Each chain's events of a period, and on to its next call, which carries the report on the one before."""
        self._date_old_events()
        with self._database.read() as tx:
            rows = tx.execute(f"{_IN_PERIOD} AND kind IN ({','.join('?' * len(kinds))})", (since, until, *kinds))
        chains: dict[AuditScope, list[Record]] = {}
        for row in sorted(rows, key=lambda row: row[:4]):
            chains.setdefault(AuditScope(*row[:3]), []).append(self._record(row[3:]))
        return chains

    def _date_old_events(self) -> None:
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
        """Empty if there has been none."""
        sql = f"SELECT number FROM ctxgc_events WHERE {_ONE_SCOPE} AND kind = 'call' ORDER BY number DESC LIMIT 1"
        with self._database.read() as tx:
            rows = tx.execute(sql, scope.params)
        return self.request(scope, rows[0][0]) if rows else []

    def state(self, scope: AuditScope, number: int) -> dict[str, Any]:
        """The snapshot of the collector's state at an event."""
        return dict(self._attachment(scope, number, "state"))

    def _attachment(self, scope: AuditScope, number: int, column: str) -> Any:
        with self._database.read() as tx:
            rows = tx.execute(
                f"SELECT {column} FROM ctxgc_events WHERE {_ONE_SCOPE} AND number = ?", (*scope.params, number)
            )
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
        rows = tx.execute(f"SELECT {_COLUMNS} FROM ctxgc_events WHERE {_ONE_SCOPE} ORDER BY number", scope.params)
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
        if tx.execute(_END, scope.params) != [(len(rows), head)]:
            return f"it ends at event {len(rows)}, which is not where it was left."
        return None

    def roots(self, tx: Transaction, thread_id: str) -> Iterable[bytes]:
        rows = tx.execute("SELECT request, state FROM ctxgc_events WHERE thread_id = ?", (thread_id,))
        return [root for row in rows for root in row if root]

    def copy(self, tx: Transaction, source: str, target: str) -> None:
        copy_rows(tx, "ctxgc_events", f"namespace, node, {_COLUMNS}, sequence, time", source, target)
        copy_rows(tx, "ctxgc_chains", "namespace, node, length, head, sequence", source, target)
