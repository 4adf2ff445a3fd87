"""Erases a user: the facts of their namespace, and the threads that ran for them."""

from collections.abc import Sequence
from dataclasses import dataclass

from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.facts.fact import Scope
from langgraph_ctxgc.facts.keeper import FactKeeper
from langgraph_ctxgc.graph.checkpointers.backends import Backend, Embedded
from langgraph_ctxgc.graph.ownership import Ownership, mark_of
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
    """What is or may be left, each with its cause and its cure."""
    unowned: tuple[str, ...] = ()
    """The threads that name no user. They were left, and may be this user's."""


@patiently()
def erase(stores: Stores, name: str, keeper: FactKeeper, ownership: Ownership, *, dry_run: bool) -> Erasure:
    """Erase a user from every store. A thread's mark of ownership goes last, so a rerun finds what a crash left."""
    if name is None:  # which elsewhere stands for the facts of everyone
        raise InputError("Name the namespace to erase, such as a user's id.")
    namespace, threads, unowned, facts = Scope(name), set[str](), set[str](), 0
    remains: list[str | None] = []
    for store, beside in stores.in_use():
        holders = [_with_its_checkpoints(holder) for holder in (*beside, store)]
        own, nobodys = _find_threads(holders, name, ownership)
        threads.update(own)
        unowned.update(nobodys)
        if own and not any(holder.has_saver for holder in holders):
            remains.append(
                "If these threads have a checkpointer, it still holds them. Call its delete_thread for each."
            )
        if dry_run:
            facts += keeper.erase(store.database, namespace, dry_run=True)
            continue
        for thread_id in own:  # Some were found by their checkpoints, which go first.
            store.owners.mark(thread_id, [mark_of(name)])
        keeper.purge(store.database, own, namespace)
        facts += keeper.erase(store.database, namespace, dry_run=False)
        for holder in holders:
            holder.delete_threads(own)
        keeper.compact(store.database)
        remains.append(keeper.purge(store.database, own, namespace))  # again, for what was being embedded meanwhile
        remains += [left.cause for holder in holders if (left := holder.database.scrub(thorough=True))]
    if unowned:
        remains.append(
            f"Threads that name no user were left, and may be this user's: {len(unowned):,}, listed in `unowned`. "
            f"Delete those by their ids. So that erase finds a thread, pass {ownership.key!r} in each run's "
            "`configurable` or `context`, or name another key with Memory(namespace_from=...)."
        )
    if ownership.memory.store_namespace:
        remains.append("The graph's own store may hold memories of this user. Delete its items there.")
    return Erasure(tuple(sorted(threads)), facts, tuple(dict.fromkeys(filter(None, remains))), tuple(sorted(unowned)))


def _find_threads(holders: Sequence[Store], name: str, ownership: Ownership) -> tuple[list[str], set[str]]:
    """The user's threads, and those of which the user is unknown."""
    # A namespace that all of a collector's threads share says nothing of whose they are.
    shared = mark_of(ownership.memory.namespace or name)
    backends = [holder.checkpointer for holder in holders if isinstance(holder.checkpointer, Backend)]
    own = {thread_id for holder in holders for thread_id in holder.owners.threads_of(mark_of(name))}
    unowned = set[str]().union(*(each.threads() for each in holders), *(each.threads() for each in backends))
    unowned = unowned.difference(own, *(holder.owners.marked(other_than=shared) for holder in holders))
    # LangGraph copies a run's `configurable` into its checkpoints, also where no collector took part.
    for backend in backends:
        named = backend.metadata_values(ownership.key, unowned)
        own.update(thread_id for thread_id, value in named if value == name)
        unowned.difference_update(thread_id for thread_id, value in named if value.strip())
    return sorted(own), unowned


def _with_its_checkpoints(store: Store) -> Store:
    """A store that also deletes the checkpoints in its database, if a GCSaver keeps any there."""
    if store.has_saver or "checkpoints" not in store.database.tables():
        return store
    return Store(store.database, checkpointer=Embedded(store.database, None))
