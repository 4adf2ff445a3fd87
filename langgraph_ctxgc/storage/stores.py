"""Which store a call uses: the user's, else that of the graph's GCSaver, else one in memory."""

import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from langgraph_ctxgc.errors import SettingsError, StoreError
from langgraph_ctxgc.storage.codec import Codec, Serializer
from langgraph_ctxgc.storage.database import Location, patiently
from langgraph_ctxgc.storage.encryption import encrypt_with
from langgraph_ctxgc.storage.opening import open_database
from langgraph_ctxgc.storage.store import Store


class HasStore(Protocol):
    """A GCSaver."""

    store: Store


class Stores:
    def __init__(self, location: Location | Store | HasStore | None, serde: Serializer | None = None) -> None:
        if serde is not None and (isinstance(serde, type) or not hasattr(serde, "dumps_typed")):
            raise SettingsError(f"serde is {serde!r}. Give the checkpointer's serializer.")
        if serde is not None and (location is None or hasattr(location, "store")):
            raise SettingsError("serde= goes with a path or URL as store=. A GCSaver takes its own serde=.")
        self.on_first_use: list[Callable[[Store], None]] = []
        """Called once with each store."""
        self.chosen = location is not None
        given: Any = getattr(location, "store", location)
        self._owned = None if given is None or isinstance(given, Store) else Store(open_database(given))
        self._current: Store | None = given if isinstance(given, Store) else self._owned
        self._known: weakref.WeakSet[Store] = weakref.WeakSet()
        self._followed: weakref.WeakSet[Store] = weakref.WeakSet()
        self._closed = False
        self._lock = threading.RLock()
        if serde is not None and self._owned:
            encrypt_with(self._owned.database, Codec.of(serde))

    def use(self, offered: Store | None = None) -> Store:
        """The store for a call. `offered` is that of the graph's GCSaver; without it, the latest store is meant."""
        with self._lock:
            if offered and not self.chosen and offered is not self._current:
                if self._owned:  # Pins that were set before the first run revealed the saver.
                    self._owned.directives.move_to(offered.directives, stays=self._owned.knows)
                self._current = offered
            elif offered and self._current is self._owned and self._owned and same_place(self._owned, offered):
                self._current = offered
            if self._current is None:
                self._current = self._owned = Store(open_database(None))
            store = self._current
            if offered and store is not offered and offered not in self._followed:
                self._followed.add(offered)
                offered.database.on_thread_deleted.append(partial(self._follow_deletion, store))
            if store not in self._known:
                self._known.add(store)
                for listener in self.on_first_use:
                    listener(store)
            return store

    def protect_like(self, serde: Serializer) -> None:
        """Encrypt and redact in the store whatever a checkpointer with this serializer would."""
        if not self.chosen:  # Then it is in memory, or that checkpointer's own.
            return
        with self._lock:
            for store in filter(None, {self._current, self._owned}):
                if store.database.durable:
                    store.packer.screen_with(serde)
                    with suppress(StoreError):  # The model call reports an outage, and the next one tries again.
                        encrypt_with(store.database, Codec.of(serde))

    def own(self) -> Store:
        """The store for a graph with another kind of checkpointer, whose threads are not those of any GCSaver."""
        with self._lock:
            if not self.chosen:
                self._current = self._owned = self._owned or Store(open_database(None))
            return self.use()

    def of_thread(self, thread_id: str) -> Store:
        """The store that has a thread, asked outside a run. Graphs with different savers may share a collector."""
        latest = self.use()
        if self.chosen or len(self._known) < 2:
            return latest
        others: list[Store] = []
        with self._lock:
            known = [latest, *(store for store in self._known if store is not latest)]
        for store in known:
            with suppress(StoreError):  # It is closed.
                if store.knows(thread_id):
                    return store
                others.append(store)
        if any(store.has_saver and store is not others[0] and not same_place(store, others[0]) for store in others):
            raise SettingsError(
                f"Thread {thread_id!r} has not run yet, and this collector serves several stores. "
                "Name one with ContextGC(store=...), or give each graph a ContextGC of its own."
            )
        return latest

    def in_use(self) -> list[tuple[Store, list[Store]]]:
        """Each store, with those of the GCSavers that hold the checkpoints of its threads."""
        if not self.chosen and not self._known:
            raise SettingsError(
                "This collector has not run yet, so it knows no store. Name one with ContextGC(store=...)."
            )
        self.use()
        with self._lock:
            return [(store, list(self._followed)) for store in self._known]

    def _follow_deletion(self, store: Store, thread_id: str) -> None:
        if not self._closed:
            erase_thread(store, thread_id)

    def close(self) -> None:
        self._closed = True
        if self._owned:
            self._owned.database.close()


@patiently()
def erase_thread(store: Store, thread_id: str) -> None:
    """Delete all that a store, its files and its vector index hold of a thread."""
    store.delete_threads([thread_id])
    store.scrub()


def same_place(one: Store, other: Store) -> bool:
    first, second = one.database, other.database
    return first is second or (first.durable and (first.path, first.url) == (second.path, second.url))
