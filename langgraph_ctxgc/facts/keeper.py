"""What becomes of facts and their vectors when a thread is deleted or copied, or a namespace is erased.

A GCSaver without a collector uses this too, so the rest of the feature is loaded only for a store that has facts.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.facts.fact import Scope
from langgraph_ctxgc.storage.database import Database

if TYPE_CHECKING:
    from chromadb.api import ClientAPI


@dataclass(frozen=True)
class FactKeeper:
    chroma: str | ClientAPI | None = None

    def keep(self, database: Database) -> None:
        if self.chroma is not None or "facts" not in database.keepers:
            database.keepers["facts"] = self

    def deleted(self, database: Database, thread_ids: Sequence[str]) -> None:
        with suppress(StoreError):  # The vectors can no longer be found, and the next start sweeps them away.
            self.purge(database, thread_ids)

    def copy(self, database: Database, source: str, target: str, namespaces: Collection[str]) -> None:
        if database.has_component("facts"):
            from langgraph_ctxgc.facts.fact_table import copy_thread

            copy_thread(database, source, target, namespaces)

    def purge(self, database: Database, thread_ids: Sequence[str], namespace: Scope | None = None) -> str | None:
        """Remove vectors. Returns why some have to wait, and raises StoreError if Chroma fails."""
        if not (thread_ids or namespace) or not database.has_component("facts"):
            return None
        from langgraph_ctxgc.facts.vectors import purge

        return purge(database, thread_ids, namespace, self.chroma)

    def compact(self, database: Database) -> None:
        """Merge SQLite's full-text index, which until then only marks a deleted fact's terms as gone."""
        if database.dialect == "sqlite" and database.has_component("fact terms"):
            with database.write() as tx:
                tx.execute("INSERT INTO ctxgc_fact_terms (ctxgc_fact_terms) VALUES ('optimize')")

    def erase(self, database: Database, namespace: Scope, *, dry_run: bool) -> int:
        """Remove every version of a namespace's facts, and return how many distinct facts those held."""
        if not database.has_component("facts"):
            return 0
        from langgraph_ctxgc.facts.fact_table import erase_namespace

        return erase_namespace(database, namespace, dry_run=dry_run)
