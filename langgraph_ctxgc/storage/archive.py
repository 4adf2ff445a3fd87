"""The archive: every message that a thread ever held, in order of arrival, even if its state has dropped it."""

import heapq
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from langchain_core.messages import BaseMessage
from langchain_core.utils.iter import batch_iterate

from langgraph_ctxgc.search.messages import best_first, searchable
from langgraph_ctxgc.search.signatures import fingerprint, signature, terms
from langgraph_ctxgc.storage.content import Content, Node
from langgraph_ctxgc.storage.database import Database, Transaction, copy_rows, lock_thread
from langgraph_ctxgc.storage.packer import Packer

_SCHEMA = [
    [
        """CREATE TABLE ctxgc_archive (
            position INTEGER PRIMARY KEY AUTOINCREMENT, thread_id TEXT NOT NULL, namespace TEXT NOT NULL,
            channel TEXT NOT NULL, hash BLOB NOT NULL, occurrence INTEGER NOT NULL, origin TEXT NOT NULL, terms BLOB,
            label TEXT, UNIQUE (thread_id, namespace, channel, hash, occurrence))"""
    ]
]
_ONE_LIST = "thread_id = ? AND namespace = ? AND channel = ?"
_INDEX_BATCH = 200
_MAX_QUERY_TERMS = 64

MessageKey = tuple[bytes, int]
"""A message's hash, and how many equal ones came before it in its list: messages without ids can be equal."""


class ArchiveKey(NamedTuple):
    """Names one list of messages: a state key in one namespace of one thread. No read goes beyond it."""

    thread_id: str
    namespace: str = ""
    channel: str = "messages"


def keys_of(hashes: Iterable[bytes]) -> Iterator[MessageKey]:
    """The keys of a list's messages, from their hashes."""
    counts: dict[bytes, int] = {}
    for hash_ in hashes:
        counts[hash_] = occurrence = counts.get(hash_, -1) + 1
        yield hash_, occurrence


def keyed(nodes: Sequence[Node]) -> dict[MessageKey, Node]:
    return dict(zip(keys_of(node.hash for node in nodes), nodes, strict=True))


class Archive:
    def __init__(self, database: Database, content: Content, packer: Packer) -> None:
        self._database, self._content, self._packer = database, content, packer
        database.migrate("archive", _SCHEMA, thread_tables=["ctxgc_archive"])

    def add(self, tx: Transaction, archive_key: ArchiveKey, messages: dict[MessageKey, Node], origin: str = "") -> int:
        """Append the messages that the archive lacks, and return their size. `origin` is their checkpoint."""
        size = self._content.save(tx, archive_key.thread_id, messages.values())
        self.enter(tx, archive_key, messages, origin)
        return size

    def enter(self, tx: Transaction, archive_key: ArchiveKey, messages: Iterable[MessageKey], origin: str) -> None:
        """Like `add`, for messages whose content this transaction has saved."""
        tx.executemany(
            "INSERT INTO ctxgc_archive (thread_id, namespace, channel, hash, occurrence, origin) "
            "VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            [(*archive_key, *key, origin) for key in messages],
        )

    def channels(self, thread_id: str, namespace: str) -> list[str]:
        sql = "SELECT DISTINCT channel FROM ctxgc_archive WHERE thread_id = ? AND namespace = ? ORDER BY channel"
        with self._database.read() as tx:
            return [channel for (channel,) in tx.execute(sql, (thread_id, namespace))]

    def labels(self, archive_key: ArchiveKey) -> list[tuple[int, bytes, str | None]]:
        """The position, hash and label of each message. Recall sets labels to find it again; they are not encrypted."""
        with self._database.read() as tx:
            return tx.execute(
                f"SELECT position, hash, label FROM ctxgc_archive WHERE {_ONE_LIST} ORDER BY position",
                archive_key,
            )

    def label(self, archive_key: ArchiveKey, labels: Mapping[int, str]) -> None:
        with self._database.write(flush=False) as tx:
            lock_thread(tx, archive_key.thread_id)
            rows = [(label, position) for position, label in labels.items()]
            tx.executemany("UPDATE ctxgc_archive SET label = ? WHERE position = ?", rows)

    def keys(self, archive_key: ArchiveKey) -> list[MessageKey]:
        with self._database.read() as tx:
            return tx.execute(
                f"SELECT hash, occurrence FROM ctxgc_archive WHERE {_ONE_LIST} ORDER BY position", archive_key
            )

    def messages(self, archive_key: ArchiveKey, *, edits: bool = False) -> list[BaseMessage]:
        """Each message as it first arrived; with `edits`, its later versions too, where they arrived."""
        messages = self.load(archive_key, [hash_ for hash_, _ in self.keys(archive_key)])
        if edits:
            return messages
        first: dict[object, BaseMessage] = {}
        for position, message in enumerate(messages):
            first.setdefault(message.id or position, message)
        return list(first.values())

    def search(self, archive_key: ArchiveKey, query: str, k: int = 5) -> list[BaseMessage]:
        return self.load(archive_key, self.matches(archive_key, query, k))

    def matches(self, archive_key: ArchiveKey, query: str, k: int) -> list[bytes]:
        """The messages with the most of the query's rarest words; the very phrase first, and the newer of equals."""
        wanted = sorted(terms(query), key=lambda term: (-len(term), term))[:_MAX_QUERY_TERMS]
        index = self._index(archive_key)
        scores: dict[int, float] = {}
        for mark in map(fingerprint, wanted):
            holders = [number for number, (_, signed) in enumerate(index) if mark in signed]
            for number in holders:
                scores[number] = scores.get(number, 0) + math.log(1 + len(index) / len(holders))
        best = heapq.nlargest(4 * k, scores, key=lambda number: (scores[number], number))
        hashes = [index[number][0] for number in best]
        texts = dict(zip(hashes, map(searchable, self.load(archive_key, hashes)), strict=True))
        hashes = [hashes[place] for place in best_first([texts[hash_] for hash_ in hashes], query)]
        return [hash_ for hash_ in hashes if not terms(texts[hash_]).isdisjoint(wanted)][:k]

    def _index(self, archive_key: ArchiveKey) -> list[tuple[bytes, bytes]]:
        """The search index: each message's hash and the signature of its words, made when first needed."""
        codec = self._database.codec
        with self._database.read() as tx:
            rows = tx.execute(f"SELECT hash, terms FROM ctxgc_archive WHERE {_ONE_LIST} ORDER BY position", archive_key)
        index = {hash_: codec.unseal(sealed) if sealed else None for hash_, sealed in rows}
        unsigned = [hash_ for hash_, signed in index.items() if signed is None]
        for batch in batch_iterate(_INDEX_BATCH, unsigned):
            signed = {h: signature(searchable(m)) for h, m in zip(batch, self.load(archive_key, batch), strict=True)}
            index.update(signed)
            with self._database.write(flush=False) as tx:
                lock_thread(tx, archive_key.thread_id)
                tx.executemany(
                    f"UPDATE ctxgc_archive SET terms = ? WHERE {_ONE_LIST} AND hash = ?",
                    [(codec.seal(marks), *archive_key, hash_) for hash_, marks in signed.items()],
                )
        return [(hash_, marks) for hash_, marks in index.items() if marks]

    def load(self, archive_key: ArchiveKey, hashes: Sequence[bytes]) -> list[BaseMessage]:
        loaded = self._content.load(archive_key.thread_id, hashes)
        return [self._packer.unpack(hash_, loaded) for hash_ in hashes]

    def forget(self, tx: Transaction, thread_id: str, origins: Collection[str], hashes: Collection[bytes]) -> None:
        """Remove the messages among `hashes` that came from one of `origins`."""
        rows = tx.execute("SELECT position, origin, hash FROM ctxgc_archive WHERE thread_id = ?", (thread_id,))
        gone = [(position,) for position, origin, hash_ in rows if origin in origins and hash_ in hashes]
        tx.executemany("DELETE FROM ctxgc_archive WHERE position = ?", gone)

    def roots(self, tx: Transaction, thread_id: str) -> Iterable[bytes]:
        return [hash_ for (hash_,) in tx.execute("SELECT hash FROM ctxgc_archive WHERE thread_id = ?", (thread_id,))]

    def copy(self, tx: Transaction, source: str, target: str) -> None:
        columns = "namespace, channel, hash, occurrence, origin, terms, label"
        copy_rows(tx, "ctxgc_archive", columns, source, target, order="position")
