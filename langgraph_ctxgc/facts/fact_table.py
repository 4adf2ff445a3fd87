"""Stores facts in SQL. Rows are added and ended, never changed, so every version of a scope can be had again."""

import json
import threading
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import LRUCache
from langchain_core.utils.iter import batch_iterate

from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.facts.fact import Fact, Scope, canonical, short_hash
from langgraph_ctxgc.facts.fulltext import FullText, Postings
from langgraph_ctxgc.storage.database import Database, Transaction, lock_thread
from langgraph_ctxgc.storage.opening import open_database
from langgraph_ctxgc.storage.process import Yields, interrupt_safe

_SCHEMA = [
    "CREATE TABLE ctxgc_facts (seq INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT NOT NULL, thread_id TEXT, "
    "id TEXT NOT NULL, subject TEXT, expires REAL, added INTEGER NOT NULL, ended INTEGER, body BLOB NOT NULL)",
    "CREATE INDEX ctxgc_facts_id ON ctxgc_facts (id, scope)",
    "CREATE INDEX ctxgc_facts_added ON ctxgc_facts (scope, added)",
    "CREATE INDEX ctxgc_facts_ended ON ctxgc_facts (scope, ended) WHERE ended IS NOT NULL",
    "CREATE INDEX ctxgc_facts_subject ON ctxgc_facts (subject, scope) WHERE subject IS NOT NULL",
    "CREATE INDEX ctxgc_facts_expires ON ctxgc_facts (scope, expires) WHERE expires IS NOT NULL",
    "CREATE INDEX ctxgc_facts_thread ON ctxgc_facts (thread_id) WHERE thread_id IS NOT NULL",
    "CREATE TABLE ctxgc_fact_versions (scope TEXT NOT NULL, version INTEGER NOT NULL, ts REAL NOT NULL, "
    "change TEXT NOT NULL, facts INTEGER NOT NULL, token TEXT NOT NULL, thread_id TEXT, PRIMARY KEY (scope, version))",
    "CREATE INDEX ctxgc_fact_versions_thread ON ctxgc_fact_versions (thread_id)",
    "CREATE TABLE ctxgc_fact_store (one INTEGER PRIMARY KEY, id TEXT NOT NULL)",
]
_VERSIONS = "SELECT version, ts, change, facts, token FROM ctxgc_fact_versions WHERE scope = ? ORDER BY version"
_MOST_PARAMETERS = 500
_REMEMBERED_ROWS = 5000


@dataclass(frozen=True)
class Version:
    """One change to the facts of a scope."""

    number: int
    ts: float
    change: str
    facts: int
    """How many facts it left."""
    token: str = field(repr=False)
    """Tells it from a version of the same number in a thread since deleted, or a store since restored."""


_known_heads: ContextVar[dict[Scope, Version] | None] = ContextVar("known_heads", default=None)


class FactTable:
    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self.database = database
        self._clock = clock
        with database.write() as tx:
            database.migrate("facts", [_SCHEMA], thread_tables=["ctxgc_facts", "ctxgc_fact_versions"])
            self._text = FullText(database, beside_facts=True)
            tx.execute("INSERT INTO ctxgc_fact_store VALUES (1, ?) ON CONFLICT DO NOTHING", [uuid.uuid4().hex[:16]])
            self.store_id: str = tx.execute("SELECT id FROM ctxgc_fact_store")[0][0]
        self._private_text: FullText | None = None
        self._private_rows: dict[Scope, tuple[Version, set[int]]] = {}
        self._private_lock = threading.Lock()
        self._answers: LRUCache[object, list[Any]] = LRUCache(_REMEMBERED_ROWS, lambda rows: len(rows) + 1)
        self._answers_lock = threading.Lock()

    @interrupt_safe
    def as_of_now(self, scopes: Sequence[Scope]) -> Yields[Mapping[Scope, Version]]:
        """Caches reads within the block, which may use only these scopes. It gives their latest versions."""
        heads = self.heads(scopes)
        try:
            _known_heads.set(heads)
            yield heads
        finally:
            _known_heads.set(None)

    def add(self, scope: Scope, facts: Iterable[Fact]) -> list[Fact]:
        """Store facts as one new version. Returns for each what now stands: itself, merged, or a newer fact."""
        facts = [fact.redacted() for fact in facts]
        with self.database.write() as tx:
            number, count = self._next_version(tx, scope)
            standing, changed = [], False
            for fact in facts:
                column, key = ("subject", _subject(fact.subject)) if fact.subject else ("id", fact.id)
                rivals = self._current(scope, column, [key])
                rival = next(iter(rivals.values()), None)
                if rival and rival.id == fact.id:
                    fact = rival.merged(fact)
                if rival and (rival == fact or rival.ts > fact.ts):
                    standing.append(rival)
                    continue
                self._end(tx, rivals, number)
                standing.append(self._insert(tx, scope, fact, number))
                count, changed = count + 1 - len(rivals), True
            if changed:
                self._record_version(tx, scope, number, "add", count)
        return standing

    def remove(self, scope: Scope, fact_id: str) -> bool:
        with self.database.write() as tx:
            number, count = self._next_version(tx, scope)
            if rows := self.by_id(scope, [fact_id]):
                self._end(tx, rows, number)
                self._record_version(tx, scope, number, "remove", count - len(rows))
            return bool(rows)

    def roll_back(self, scope: Scope, to: int) -> None:
        """Make the facts of an earlier version current again, as a new version."""
        with self.database.write() as tx:
            number, count = self._next_version(tx, scope)
            if isinstance(to, bool) or not isinstance(to, int) or not 0 <= to < number:
                raise InputError(f"These facts have no version {to!r}. Choose one from 0 (none) to {number - 1}.")
            later = self._select(scope, "scope = ? AND added > ? AND ended IS NULL", [scope.key, to])
            lost = self._select(scope, "scope = ? AND added <= ? AND ended > ?", [scope.key, to, to])
            self._end(tx, later, number)
            for fact in lost.values():
                self._insert(tx, scope, fact, number)
            self._record_version(tx, scope, number, f"rollback to {to}", count - len(later) + len(lost))

    def head(self, scope: Scope) -> Version | None:
        return self.heads([scope]).get(scope)

    def heads(self, scopes: Sequence[Scope]) -> dict[Scope, Version]:
        """The latest version of each scope that has one, in a single statement: every model call asks."""
        if (known := _known_heads.get()) is not None:
            return {scope: known[scope] for scope in scopes if scope in known}
        parts = (f"SELECT {n}, v.* FROM ({_VERSIONS} DESC LIMIT 1) AS v" for n in range(len(scopes)))
        rows = self._read(" UNION ALL ".join(parts), [scope.key for scope in scopes])
        return {scopes[n]: Version(*version) for n, *version in sorted(rows)}

    def versions(self, scope: Scope) -> list[Version]:
        return [Version(*row) for row in self._read(_VERSIONS, [scope.key])]

    def has_scope(self, key: str) -> bool:
        return bool(self._read("SELECT 1 FROM ctxgc_fact_versions WHERE scope = ? LIMIT 1", [key]))

    def all(self, scope: Scope) -> list[Fact]:
        return list(self._select(scope, "scope = ? AND ended IS NULL", [scope.key]).values())

    def by_row(self, scope: Scope, rows: Collection[int]) -> dict[int, Fact]:
        return self._current(scope, "seq", rows)

    def by_id(self, scope: Scope, ids: Collection[str]) -> dict[int, Fact]:
        return self._current(scope, "id", ids)

    def by_subject(self, scope: Scope, subjects: Iterable[str]) -> list[Fact]:
        return list(self._current(scope, "subject", map(_subject, subjects)).values())

    def latest_subjects(self, scope: Scope, count: int) -> list[str]:
        where = "scope = ? AND subject IS NOT NULL AND ended IS NULL ORDER BY added DESC LIMIT ?"
        return [fact.subject for fact in self._select(scope, where, [scope.key, count]).values() if fact.subject]

    def latest_even_if_ended(self, scope: Scope, fact_id: str) -> Fact | None:
        """A fact as it last stood, even if it has ended."""
        return next(reversed(self._select(scope, "id = ? AND scope = ?", [fact_id, scope.key]).values()), None)

    def expired(self, scope: Scope, now: float) -> set[int]:
        sql = "SELECT seq FROM ctxgc_facts WHERE scope = ? AND expires <= ? AND ended IS NULL"
        return {seq for (seq,) in self._read(sql, [scope.key, now])}

    def current_ids(self, scope: Scope) -> dict[str, int]:
        return dict(self._read("SELECT id, seq FROM ctxgc_facts WHERE scope = ? AND ended IS NULL", [scope.key]))

    def changes(self, scope: Scope, since: Version) -> dict[int, str] | None:
        """The rows added or ended after a version, with their ids; None if this store never had that version."""
        sql = "SELECT token FROM ctxgc_fact_versions WHERE scope = ? AND version = ?"
        if self._read(sql, [scope.key, since.number]) != [(since.token,)]:
            return None
        sql = "SELECT seq, id FROM ctxgc_facts WHERE scope = ? AND {} > ?"
        return dict(self._read(f"{sql.format('added')} UNION {sql.format('ended')}", [scope.key, since.number] * 2))

    def find(self, scope: Scope, groups: Sequence[Sequence[str]]) -> list[Postings]:
        if not self.database.codec.encrypted:
            return self._text.find(scope, groups)
        with self._private_lock:
            return self._private_index(scope).find(scope, groups)

    def _private_index(self, scope: Scope) -> FullText:
        """An encrypted store's full-text index, which is kept in memory and brought up to date here."""
        text = self._private_text = self._private_text or FullText(open_database(None), beside_facts=False)
        head = self.head(scope)
        seen, rows = self._private_rows.get(scope, (None, set[int]()))
        if head and head != seen:
            changes = self.changes(scope, seen) if seen else None
            stale = rows | set(self.current_ids(scope).values()) if changes is None else set(changes)
            current = self.by_row(scope, stale)
            text.remove(stale)
            text.add(scope, current)
            self._private_rows[scope] = (head, (rows - stale) | current.keys())
        return text

    def _next_version(self, tx: Transaction, scope: Scope) -> tuple[int, int]:
        """Lock the scope. Returns the number of its next version, and how many facts it has."""
        if scope.thread_id is None:
            tx.lock(f"facts {scope.key}")
        else:
            lock_thread(tx, scope.thread_id)
        head = self.head(scope)
        return (head.number + 1, head.facts) if head else (1, 0)

    def _record_version(self, tx: Transaction, scope: Scope, number: int, change: str, count: int) -> None:
        row = [scope.key, number, self._clock(), change, count, uuid.uuid4().hex[:12], scope.thread_id]
        tx.execute("INSERT INTO ctxgc_fact_versions VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def _insert(self, tx: Transaction, scope: Scope, fact: Fact, version: int) -> Fact:
        body = self.database.codec.seal(json.dumps(fact.to_record()).encode())
        [(seq,)] = tx.execute(
            "INSERT INTO ctxgc_facts (scope, thread_id, id, subject, expires, added, body) "
            "VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING seq",
            [scope.key, scope.thread_id, fact.id, _subject(fact.subject), fact.expires, version, body],
        )
        if not self.database.codec.encrypted:
            self._text.add(scope, {seq: fact})
        return replace(fact, scope=scope, version=version)

    def _end(self, tx: Transaction, rows: Collection[int], version: int) -> None:
        if rows:
            tx.executemany("UPDATE ctxgc_facts SET ended = ? WHERE seq = ?", [(version, seq) for seq in rows])
            self._text.remove(rows)

    def _current(self, scope: Scope, column: str, values: Iterable[object]) -> dict[int, Fact]:
        found: dict[int, Fact] = {}
        for batch in batch_iterate(_MOST_PARAMETERS, values):
            # The concatenation keeps the planner off the index by scope, which would read all of a large scope.
            where = f"{column} IN ({', '.join('?' * len(batch))}) AND scope || '' = ? AND ended IS NULL"
            found |= self._select(scope, where, [*batch, scope.key])
        return found

    def _select(self, scope: Scope, where: str, params: Sequence[object]) -> dict[int, Fact]:
        rows = sorted(self._read(f"SELECT seq, added, body FROM ctxgc_facts WHERE {where}", params))
        unseal = self.database.codec.unseal
        return {seq: Fact.from_record(json.loads(unseal(body)), scope, added) for seq, added, body in rows}

    def _read(self, sql: str, params: Sequence[object]) -> list[Any]:
        heads = _known_heads.get()
        question = (*(head.token for head in heads.values()), sql, *params) if heads else None
        with self._answers_lock:
            rows = self._answers.get(question)
        if rows is None:
            with self.database.read() as tx:
                rows = tx.execute(sql, params)
            if question and len(rows) < _REMEMBERED_ROWS:
                with self._answers_lock:
                    self._answers[question] = rows
        return rows


def store_id_of(database: Database) -> str | None:
    """The id that names a store's vectors. None if it has never had facts; no table is made for it."""
    if not database.has_component("facts"):
        return None
    with database.read() as tx:
        return str(tx.execute("SELECT id FROM ctxgc_fact_store")[0][0])


def copy_thread(database: Database, source: str, target: str, agents: Iterable[str]) -> None:
    """Copy the current facts of one thread into another, as its first version."""
    facts: list[Fact] = []
    table = FactTable(database, clock=lambda: max(fact.ts for fact in facts))
    for agent in agents:
        if facts := table.all(Scope(thread_id=source, agent=agent)):
            table.add(Scope(thread_id=target, agent=agent), facts)


def erase_namespace(database: Database, scope: Scope, *, dry_run: bool) -> int:
    """Remove all versions, with their rows in the full-text index. Returns how many distinct facts they held."""
    with database.write() as tx:
        tx.lock(f"facts {scope.key}")
        [(count,)] = tx.execute("SELECT count(DISTINCT id) FROM ctxgc_facts WHERE scope = ?", [scope.key])
        if not dry_run:
            for table in ("ctxgc_facts", "ctxgc_fact_versions"):
                tx.execute(f"DELETE FROM {table} WHERE scope = ?", [scope.key])
    return int(count)


def _subject(subject: str | None) -> str | None:
    return subject and short_hash(canonical(subject))
