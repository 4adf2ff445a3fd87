"""A cache of parsed histories, one for each recent thread. Each use checks it against the real history."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import is_

from cachetools import LRUCache
from langchain_core.messages import BaseMessage

from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.calls.sessions import any_stamped, without_foreign
from langgraph_ctxgc.history.heap import Heap

_MOST_HEAPS = 256
_MOST_CHARACTERS = 64_000_000


@dataclass
class _Slot:
    heap: Heap
    lock: threading.RLock = field(default_factory=threading.RLock)
    unstamped: bool = False
    """No message of the heap names a session, so only new ones need a look."""

    def weight(self) -> int:
        """The floor bounds the number of heaps, and the ceiling lets the largest stay."""
        return min(max(self.heap.characters, _MOST_CHARACTERS // _MOST_HEAPS), _MOST_CHARACTERS)


class Heaps:
    def __init__(self, new_heap: Callable[[], Heap]) -> None:
        self._new_heap = new_heap
        self._slots: LRUCache[tuple[str | None, Hashable], _Slot] = LRUCache(_MOST_CHARACTERS, _Slot.weight)
        self._lock = threading.Lock()

    @contextmanager
    def open(self, origin: CallOrigin, history: Sequence[BaseMessage], *, quick: bool = False) -> Iterator[Heap]:
        """`quick` does not look for messages that were edited in place. The next model call will find them."""
        opening = next((m.text for m in history if m.type != "system"), "") if origin.thread_id is None else ""
        key = (origin.thread_id, (origin.namespace, hash(opening)))
        with self._lock:
            slot = self._slots.get(key) or self._slots.setdefault(key, _Slot(self._new_heap()))
        with slot.lock:
            try:
                known = slot.heap.history if slot.unstamped else ()
                checked = len(known) if len(known) <= len(history) and all(map(is_, known, history)) else 0
                slot.unstamped = not any_stamped(history[checked:])
                own = history if slot.unstamped else without_foreign(history, origin)
                slot.heap.sync(own, appended=quick and checked > 0 and slot.unstamped)
            except BaseException:
                slot.heap = self._new_heap()
                raise
            with self._lock:
                if self._slots.get(key) is slot:
                    del self._slots[key]
                    self._slots[key] = slot  # at its new weight
            yield slot.heap

    def forget(self, thread_id: str) -> None:
        with self._lock:
            for key in [key for key in self._slots if key[0] == thread_id]:
                del self._slots[key]
