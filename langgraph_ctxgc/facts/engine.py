"""Adds and searches the facts of one store. Every method is told which scopes to use."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from langgraph_ctxgc.facts import ranking
from langgraph_ctxgc.facts.candidates import about, search
from langgraph_ctxgc.facts.embedder import OnnxEmbeddings
from langgraph_ctxgc.facts.fact import Fact, Scope
from langgraph_ctxgc.facts.fact_table import FactTable, Version
from langgraph_ctxgc.facts.ranking import Match
from langgraph_ctxgc.facts.redact import redact
from langgraph_ctxgc.facts.vectors import CLOSE_SECONDS, Cosines, VectorIndex
from langgraph_ctxgc.storage.database import Database
from langgraph_ctxgc.storage.process import ForkAware, inherited

if TYPE_CHECKING:
    from chromadb.api import ClientAPI
    from langchain_core.embeddings import Embeddings

_POOL = 40
_QUERY_CHARS = 4000


@dataclass(frozen=True)
class Correction:
    """A fact that no longer holds, and the one that took its place, if any."""

    old: Fact
    new: Fact | None


class FactEngine(ForkAware):
    """A store's facts and indexes. It searches by full text alone until `search_by_meaning` is called."""

    def __init__(
        self,
        database: Database,
        *,
        clock: Callable[[], float] = time.time,
        embeddings: Embeddings | None = None,
        chroma: str | ClientAPI | None = None,
    ) -> None:
        self.table = FactTable(database, clock)
        self.clock = clock
        self._embeddings = OnnxEmbeddings() if embeddings is None else embeddings
        self._chroma = chroma
        self._vectors: VectorIndex | None = None
        self._shared: set[Scope] = set()
        self._lock = threading.Lock()
        self.watch_forks()

    def search_by_meaning(self) -> None:
        """Turn on the vector index. The embedder and Chroma start in the background once there is a fact."""
        with self._lock:
            self._vectors = self._vectors or VectorIndex(self.table, self._embeddings, self._chroma)

    def add(self, scope: Scope, facts: Iterable[Fact]) -> list[Fact]:
        stored = self.table.add(scope, facts)
        if scope.thread_id is None and not self.table.database.durable:
            self._shared.add(scope)
        if self._vectors:
            self._vectors.refresh(scope)
        return stored

    def search(self, scopes: Sequence[Scope], query: str, *, k: int) -> list[Fact]:
        """The best matches, however poor. It sees every earlier `add`, and so may wait for the embedder."""
        return [match.fact for match in self._matches(scopes, query, k, wait=True)[:k]]

    def relevant(self, scopes: Sequence[Scope], query: str, *, k: int, by_meaning: bool = True) -> list[Fact]:
        """Up to `k` facts that bear on the query. It never waits for the embedder to load or to catch up."""
        matches = self._matches(scopes, query, k, wait=False, by_meaning=by_meaning)
        return [match.fact for match in matches if match.relevant][:k]

    def is_indexed(self, heads: Mapping[Scope, Version]) -> bool:
        """Whether waiting would add nothing to what `relevant` finds."""
        return self._vectors is None or self._vectors.holds(heads)

    def copy_shared_to(self, other: FactEngine) -> None:
        """Copy the shared facts out of a store in memory, which stood in until the real one was known."""
        for scope in list(self._shared):
            other.add(scope, self.table.all(scope))

    def about(
        self, scopes: Sequence[Scope], *, files: Collection[str] = (), symbols: Collection[str] = ()
    ) -> list[Fact]:
        """The facts about any of these files or symbols, the weightiest first."""
        now = self.clock()
        found = about(self.table, list(self.heads(scopes)), files, symbols)
        distinct = {fact.id: fact for fact in found if fact.holds_at(now)}
        return sorted(distinct.values(), key=lambda fact: ranking.weight(fact, now), reverse=True)

    def corrections(self, scopes: Sequence[Scope], sent: Collection[str]) -> list[Correction]:
        """Of the facts with these ids, those that were superseded, removed or rolled back, or have expired."""
        now = self.clock()
        standing = {f.id for scope in scopes for f in self.table.by_id(scope, sent).values() if f.holds_at(now)}
        found = []
        for fact_id in sorted(set(sent) - standing):
            for scope in scopes:
                if old := self.table.latest_even_if_ended(scope, fact_id):
                    newer = self.table.by_subject(scope, [old.subject] if old.subject else [])
                    found.append(Correction(old, next((new for new in newer if new.holds_at(now)), None)))
                    break
        return found

    def heads(self, scopes: Sequence[Scope]) -> dict[Scope, Version]:
        """The latest version of each scope that has facts."""
        return {scope: head for scope, head in self.table.heads(scopes).items() if head.facts}

    def close(self, seconds: float = CLOSE_SECONDS) -> None:
        """Stop indexing and let go of Chroma. The database stays open: it belongs to the caller."""
        with self._lock:
            vectors, self._vectors = self._vectors, None
        if vectors:
            vectors.close(seconds)

    def after_fork_in_child(self) -> None:
        inherited.append(self._vectors)
        self._vectors, self._lock = None, threading.Lock()

    def _matches(
        self, scopes: Sequence[Scope], query: str, k: int, *, wait: bool, by_meaning: bool = True
    ) -> list[Match]:
        if not (heads := self.heads(scopes)):
            return []
        if len(query) > _QUERY_CHARS:
            query = f"{query[: _QUERY_CHARS // 2]}\n{query[-_QUERY_CHARS // 2 :]}"
        if not (query := redact(query).strip()):  # it may go to a hosted embedder
            return []
        k = min(k, sum(head.facts for head in heads.values()))
        pool, vectors = max(_POOL, 4 * k), self._vectors
        readable = not isinstance(self._embeddings, OnnxEmbeddings) or self._embeddings.can_read(query)

        def nearest(text: str) -> Cosines:
            return vectors.nearest(heads, text, pool, wait=wait) if vectors and readable and by_meaning else {}

        return search(self.table, heads, query, nearest, pool=pool, now=self.clock(), order_only=wait)
