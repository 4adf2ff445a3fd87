"""Which store a call uses: the user's, else that of the graph's GCSaver, else one in memory."""

import threading
import weakref
from collections.abc import Callable

from langgraph_ctxgc.store.database import Location, open_database
from langgraph_ctxgc.store.store import Store


class Stores:
    def __init__(self, location: Location | Store | None) -> None:
        self.on_first_use: list[Callable[[Store], None]] = []
        """Called once with each store."""
        self.chosen = location is not None
        self._owned = None if location is None or isinstance(location, Store) else Store(open_database(location))
        self._current = location if isinstance(location, Store) else self._owned
        self._known: weakref.WeakSet[Store] = weakref.WeakSet()
        self._lock = threading.RLock()

    def use(self, offered: Store | None = None) -> Store:
        """`offered` is the store of the running graph's GCSaver. Outside a run, the latest one is meant."""
        with self._lock:
            if offered and not self.chosen and offered is not self._current:
                if self._owned:  # Pins that were set before the first run revealed the saver.
                    self._owned.directives.move_to(offered.directives)
                self._current = offered
            if self._current is None:
                self._current = self._owned = Store(open_database(None))
            store = self._current
            if offered and offered is not store and offered.database.codec.encrypted:
                store.database.encrypt_with(offered.packer._serde)
            if store not in self._known:
                self._known.add(store)
                for listener in self.on_first_use:
                    listener(store)
            return store

    def close(self) -> None:
        if self._owned:
            self._owned.database.close()
