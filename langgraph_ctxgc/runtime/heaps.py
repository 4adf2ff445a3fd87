"""The heaps of recent threads. Only a cache: each use checks its heap against the history."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import is_

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.core.heap import Heap
from langgraph_ctxgc.runtime.call import Site
from langgraph_ctxgc.runtime.sessions import any_stamped, without_foreign

_MOST_HEAPS = 256
_MOST_CHARACTERS = 64_000_000


@dataclass
class _Slot:
    heap: Heap
    lock: threading.RLock = field(default_factory=threading.RLock)
    characters: int = 0
    unstamped: bool = False
    """No message of the heap names a session, so only new ones need a look."""


class Heaps:
    def __init__(self, new_heap: Callable[[], Heap]) -> None:
        self._new_heap = new_heap
        self._slots: OrderedDict[tuple[str | None, Hashable], _Slot] = OrderedDict()
        self._characters = 0
        self._lock = threading.Lock()

    @contextmanager
    def open(self, site: Site, history: Sequence[BaseMessage]) -> Iterator[Heap]:
        opening = next((m.text for m in history if m.type != "system"), "") if site.thread_id is None else ""
        key = (site.thread_id, (site.namespace, hash(opening)))
        with self._lock:
            if key not in self._slots:
                self._slots[key] = _Slot(self._new_heap())
            self._slots.move_to_end(key)
            slot = self._slots[key]
        with slot.lock:
            try:
                known = slot.heap.history if slot.unstamped else ()
                checked = len(known) if len(known) <= len(history) and all(map(is_, known, history)) else 0
                slot.unstamped = not any_stamped(history[checked:])
                slot.heap.sync(history if slot.unstamped else without_foreign(history, site))
            except BaseException:
                slot.heap = self._new_heap()
                raise
            with self._lock:
                if self._slots.get(key) is slot:
                    self._characters += slot.heap.characters - slot.characters
                    slot.characters = slot.heap.characters
                while len(self._slots) > (_MOST_HEAPS if self._characters <= _MOST_CHARACTERS else 1):
                    self._characters -= self._slots.popitem(last=False)[1].characters
            yield slot.heap

    def forget(self, thread_id: str) -> None:
        with self._lock:
            for key in [key for key in self._slots if key[0] == thread_id]:
                self._characters -= self._slots.pop(key).characters
