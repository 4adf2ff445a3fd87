"""Stores values by hash, as a graph of small immutable nodes, so that a thread has equal parts only once.

A stored node always has all its descendants stored. So saving stops at the first node it finds. Threads share no node,
which makes deleting one exact.
"""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import TypeVar

from cachetools import LRUCache
from langchain_core.utils.iter import batch_iterate

from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.storage.database import Database, Outdated, Row, Transaction, copy_rows, lock_thread

T = TypeVar("T")

HASH_BYTES = 16
TEXT = b"t"
_BATCH = 500
_SCHEMA = [
    [
        """CREATE TABLE ctxgc_content (
            thread_id TEXT NOT NULL, hash BLOB NOT NULL, children BLOB NOT NULL, body BLOB NOT NULL,
            PRIMARY KEY (thread_id, hash))""",
        """CREATE TABLE ctxgc_holds (
            thread_id TEXT NOT NULL, owner TEXT NOT NULL, hashes BLOB NOT NULL,
            PRIMARY KEY (thread_id, owner, hashes)) WITHOUT ROWID""",
    ]
]
# PostgreSQL indexes at most some 2,700 bytes a row.
_HASHES_PER_HOLD = 64
_REMEMBERED_HASHES = 500_000
_STILL_STORED = (
    "SELECT 1 / (count(*) = ?)::int /* harmless if it fails: content was pruned, and the write is made again */ "
    "FROM ctxgc_content WHERE thread_id = ? AND hash = ANY(?)"
)
# LIMIT makes each look-up go by the primary key, whatever the planner believes of a thread's size.
_WITH_DESCENDANTS = f"""
    WITH RECURSIVE reached (hash) AS (
        SELECT unnest(?::bytea[])
        UNION
        SELECT substring(children FROM start FOR {HASH_BYTES}) FROM reached,
        LATERAL (SELECT children FROM ctxgc_content WHERE thread_id = ? AND hash = reached.hash LIMIT 1) AS node,
        generate_series(1, length(children), {HASH_BYTES}) AS start)
    SELECT hash, children, body FROM reached,
    LATERAL (SELECT children, body FROM ctxgc_content WHERE thread_id = ? AND hash = reached.hash LIMIT 1) AS node"""


def content_hash(*parts: bytes) -> bytes:
    hasher = sha256()
    for part in parts:
        hasher.update(len(part).to_bytes(8))
        hasher.update(part)
    return hasher.digest()[:HASH_BYTES]


def split_hashes(joined: bytes) -> list[bytes]:
    return [joined[start : start + HASH_BYTES] for start in range(0, len(joined), HASH_BYTES)]


def _encoded(body: bytes | str) -> bytes:
    return TEXT + body.encode("utf-8", "surrogatepass") if isinstance(body, str) else body


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """A piece of content to store. A text stays a string, so that a cached node shares its message's memory."""

    hash: bytes
    links: bytes
    children: Sequence["Node"]
    body: bytes | str

    @classmethod
    def of(cls, body: bytes | str, children: Sequence["Node"] = ()) -> "Node":
        links = b"".join([child.hash for child in children])
        return cls(content_hash(links, _encoded(body)), links, children, body)


Loaded = dict[bytes, tuple[list[bytes], bytes]]
"""The children and the body of each node, by hash."""


class Content:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._remote = database.dialect == "postgres"
        self._stored: LRUCache[str, set[bytes]] = LRUCache(_REMEMBERED_HASHES, _weight)
        """For a database across the network, the hashes that each thread is believed to have."""
        self._lock = threading.Lock()
        database.migrate("content", _SCHEMA, thread_tables=["ctxgc_content", "ctxgc_holds"])

    def optimistically(self, thread_id: str, write: Callable[[bool], T]) -> T:
        """Run `write(trusting=True)`, which saves round trips, and again with False if content has been pruned."""
        if self._remote and not self._database.is_writing:
            try:
                return write(True)
            except Outdated:
                self.forget(thread_id)
        return write(False)

    def save(
        self,
        tx: Transaction,
        thread_id: str,
        roots: Iterable[Node],
        *,
        earlier: Node | None = None,
        trusting: bool = False,
    ) -> int:
        """Store what is missing and return its size. Refer to the roots in the same transaction, or they are swept.

        `earlier` is a list that one of the roots continues. If it is stored, what they share is not looked up.
        If `trusting`, it goes by what this process remembers instead of asking, and the database checks that.
        """
        lock_thread(tx, thread_id)
        with self._lock:
            believed = self._stored.get(thread_id) if trusting else None
        missing: dict[bytes, Node] = {}
        present: set[bytes] = set()
        if earlier and not believed and any(_select(tx, "hash", thread_id, [earlier.hash])):
            present = _along_the_end(earlier)
        level = {node.hash: node for node in roots}
        while level:
            if believed:
                present.update(filter(believed.__contains__, level))
            else:
                present.update(found for (found,) in _select(tx, "hash", thread_id, level.keys() - present))
            level = {hash_: node for hash_, node in level.items() if hash_ not in present}
            missing |= level
            level = {c.hash: c for node in level.values() for c in node.children if c.hash not in missing}
        if believed and present:
            tx.queue(_STILL_STORED, (len(present), thread_id, list(present)))
        seal = self._database.codec.seal
        rows = [(thread_id, node.hash, node.links, seal(_encoded(node.body))) for node in missing.values()]
        tx.executemany("INSERT INTO ctxgc_content VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)
        if self._remote:
            self._database.after_commit(partial(self._remember, thread_id, present | missing.keys()))
        return sum(len(links) + len(body) for _, _, links, body in rows)

    def load(self, thread_id: str, roots: Iterable[bytes]) -> Loaded:
        """The roots and all below them, each checked against its hash."""
        loaded: Loaded = {}
        wanted = set(roots)
        if not wanted:
            return loaded
        with self._database.read() as tx:
            for hash_, links, sealed in self._with_descendants(tx, thread_id, list(wanted)):
                body = self._database.codec.unseal(sealed)
                if content_hash(links, body) != hash_:
                    raise StoreError(self._complaint(thread_id, hash_, "was altered"))
                children = split_hashes(links)
                loaded[hash_] = (children, body)
                wanted.update(children)
        if absent := wanted - loaded.keys():
            raise StoreError(self._complaint(thread_id, min(absent), "is missing"))
        if self._remote:
            self._remember(thread_id, wanted)
        return loaded

    def forget(self, thread_id: str) -> None:
        """Drop what this process remembers of a thread's hashes."""
        with self._lock:
            self._stored.pop(thread_id, None)

    def _remember(self, thread_id: str, hashes: Collection[bytes]) -> None:
        with self._lock:
            stored = self._stored.pop(thread_id, set())
            stored.update(hashes)
            self._stored[thread_id] = stored if len(stored) < _REMEMBERED_HASHES else set()

    def _with_descendants(self, tx: Transaction, thread_id: str, level: list[bytes]) -> Iterator[Row]:
        if self._remote:
            # The planner takes the query for a huge one, and would spend longer compiling than running it.
            tx.queue("SELECT set_config('jit', 'off', true)")
            yield from tx.execute(_WITH_DESCENDANTS, (level, thread_id, thread_id))
            return
        seen = set(level)
        while level:
            rows = list(_select(tx, "hash, children, body", thread_id, level))
            yield from rows
            level = list(set(split_hashes(b"".join([links for _, links, _ in rows]))) - seen)
            seen.update(level)

    def check(self, tx: Transaction, thread_id: str, roots: Iterable[bytes]) -> list[str]:
        """What is altered among a thread's nodes, or missing below the roots."""
        problems, wanted = [], set(roots)
        present = [h for (h,) in tx.execute("SELECT hash FROM ctxgc_content WHERE thread_id = ?", (thread_id,))]
        for hash_, links, sealed in _select(tx, "hash, children, body", thread_id, present):
            try:
                if content_hash(links, self._database.codec.unseal(sealed)) == hash_:
                    wanted.update(split_hashes(links))
                else:
                    problems.append(f"Content {hash_.hex()} was altered.")
            except StoreError as error:
                problems.append(f"Content {hash_.hex()}: {error}")
        return problems + [f"Content {hash_.hex()} is missing." for hash_ in sorted(wanted.difference(present))]

    def hold(self, tx: Transaction, thread_id: str, owner: str, hashes: Iterable[bytes]) -> None:
        """Keep content alive for an owner that lives outside the store, such as a checkpoint."""
        rows = [(thread_id, owner, b"".join(batch)) for batch in batch_iterate(_HASHES_PER_HOLD, sorted(set(hashes)))]
        tx.executemany("INSERT INTO ctxgc_holds VALUES (?, ?, ?) ON CONFLICT DO NOTHING", rows)

    def release(self, tx: Transaction, thread_id: str, owners: Iterable[str]) -> None:
        tx.executemany("DELETE FROM ctxgc_holds WHERE thread_id = ? AND owner = ?", [(thread_id, o) for o in owners])

    def held(self, tx: Transaction, thread_id: str) -> set[bytes]:
        rows = tx.execute("SELECT hashes FROM ctxgc_holds WHERE thread_id = ?", (thread_id,))
        return {hash_ for (joined,) in rows for hash_ in split_hashes(joined)}

    def unreachable(self, tx: Transaction, thread_id: str, roots: Iterable[bytes]) -> set[bytes]:
        links: dict[bytes, bytes] = dict(
            tx.execute("SELECT hash, children FROM ctxgc_content WHERE thread_id = ?", (thread_id,))
        )
        pending = list(roots)
        while pending:
            pending += split_hashes(links.pop(pending.pop(), b""))
        return set(links)

    def sweep(self, tx: Transaction, thread_id: str, roots: Iterable[bytes]) -> None:
        """Delete the nodes that the roots do not reach. Lock the thread before gathering the roots."""
        dead = [(thread_id, hash_) for hash_ in self.unreachable(tx, thread_id, roots)]
        tx.executemany("DELETE FROM ctxgc_content WHERE thread_id = ? AND hash = ?", dead)
        self.forget(thread_id)

    def copy(self, tx: Transaction, source: str, target: str) -> None:
        copy_rows(tx, "ctxgc_content", "hash, children, body", source, target)
        copy_rows(tx, "ctxgc_holds", "owner, hashes", source, target)

    def _complaint(self, thread_id: str, hash_: bytes, fault: str) -> str:
        return (
            f"{self._database} cannot give thread {thread_id!r} back: content {hash_.hex()} {fault}. "
            "Check that this is the store the thread was written with, or restore it from a backup."
        )


def _along_the_end(node: Node) -> set[bytes]:
    """The children of a node, of its last child, and so on: all that a longer version of a list refers to."""
    hashes: set[bytes] = set()
    while node.children:
        hashes.update([child.hash for child in node.children])
        node = node.children[-1]
    return hashes


def _weight(hashes: set[bytes]) -> int:
    return max(len(hashes), 100)  # which also bounds the number of threads


def _select(tx: Transaction, columns: str, thread_id: str, hashes: Iterable[bytes]) -> Iterator[Row]:
    for batch in batch_iterate(_BATCH, hashes):
        marks = ",".join("?" * len(batch))
        yield from tx.execute(
            f"SELECT {columns} FROM ctxgc_content WHERE thread_id = ? AND hash IN ({marks})", (thread_id, *batch)
        )
