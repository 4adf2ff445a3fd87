"""Erasing a namespace: its facts, and the threads that ran under it."""

from dataclasses import dataclass

from langgraph_ctxgc.adapters.saver.backends import Embedded
from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.features.facts.fact import Scope
from langgraph_ctxgc.features.facts.upkeep import FactKeeper
from langgraph_ctxgc.storage.database import patiently
from langgraph_ctxgc.storage.store import Store
from langgraph_ctxgc.storage.stores import Stores


@dataclass(frozen=True)
class Erasure:
    """What `erase` removed, or in a dry run would remove."""

    threads: tuple[str, ...]
    """Their ids, by which another kind of checkpointer can be told to delete them."""
    facts: int
    """The distinct facts in all versions of the namespace. The threads' own facts went with them."""
    remains: tuple[str, ...]
    """What is known to be left, each with its cause and its cure."""


@patiently()
def erase(stores: Stores, name: str, keeper: FactKeeper, *, dry_run: bool) -> Erasure:
    """What tells that a thread belongs to the namespace goes last, so a second run finds all that a crash left."""
    if name is None:  # which elsewhere stands for the facts of everyone
        raise InputError("Name the namespace to erase, such as a user's id.")
    namespace, threads, facts = Scope(name), set[str](), 0
    remains: list[str | None] = []
    for store, beside in stores.in_use():
        own = keeper.threads_of(store, namespace)
        threads.update(own)
        holders = [_with_its_checkpoints(holder) for holder in (*beside, store)]
        if own and not any(holder.has_saver for holder in holders):
            remains.append(
                "If these threads have a checkpointer, it still holds them. Call its delete_thread for each."
            )
        if dry_run:
            facts += keeper.erase(store.database, namespace, dry_run=True)
            continue
        keeper.purge(store.database, own, namespace)
        facts += keeper.erase(store.database, namespace, dry_run=False)
        for holder in holders:
            holder.delete_threads(own)
        keeper.compact(store.database)
        remains.append(keeper.purge(store.database, own, namespace))  # again, for what was being embedded meanwhile
        remains += [left.cause for holder in holders if (left := holder.database.scrub(thorough=True))]
    return Erasure(tuple(sorted(threads)), facts, tuple(dict.fromkeys(filter(None, remains))))


def _with_its_checkpoints(store: Store) -> Store:
    """A collector may have opened a GCSaver's database by its path or URL."""
    if store.has_saver or "checkpoints" not in store.database.tables():
        return store
    return Store(store.database, checkpointer=Embedded(store.database, None))
