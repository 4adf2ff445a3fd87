"""Which store a call uses: the user's, else that of the graph's GCSaver, else one in memory."""

import threading
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from langgraph_ctxgc.store.database import Location, open_database
from langgraph_ctxgc.store.store import Store


class HasStore(Protocol):
    """A GCSaver."""

    store: Store


class Stores:
    def __init__(self, location: Location | Store | HasStore | None) -> None:
        self.on_first_use: list[Callable[[Store], None]] = []
        """Called once with each store."""
        self.chosen = location is not None
        given: Any = getattr(location, "store", location)
        self._owned = None if given is None or isinstance(given, Store) else Store(open_database(given))
        self._current: Store | None = given if isinstance(given, Store) else self._owned
        self._known: weakref.WeakSet[Store] = weakref.WeakSet()
        self._lock = threading.RLock()

    def use(self, offered: Store | None = None) -> Store:
        """`offered` is the store of the running graph's GCSaver. Outside a run, the latest one is meant."""
        with self._lock:
            if offered and not self.chosen and offered is not self._current:
                if self._owned:  # Pins that were set before the first run revealed the saver.
                    self._owned.directives.move_to(offered.directives)
                self._current = offered
            elif offered and self._current is self._owned and self._owned and _same_place(self._owned, offered):
                self._current = offered
            if self._current is None:
                self._current = self._owned = Store(open_database(None))
            store = self._current
            if offered:
                for other in filter(None, [store, self._owned]):
                    other.database.encrypt_with(offered.database.codec)
            if store not in self._known:
                self._known.add(store)
                for listener in self.on_first_use:
                    listener(store)
            return store

    def close(self) -> None:
        if self._owned:
            self._owned.database.close()


def _same_place(one: Store, other: Store) -> bool:
    first, second = one.database, other.database
    return first.durable and (first.path, first.url) == (second.path, second.url)
