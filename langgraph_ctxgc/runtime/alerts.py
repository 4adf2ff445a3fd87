"""Warnings that are given once for each ContextGC, however many calls follow."""

import threading
import warnings

from langgraph_ctxgc.errors import ContextGCWarning


class Alerts:
    def __init__(self) -> None:
        self._given: set[str] = set()
        self._lock = threading.Lock()

    def once(self, topic: str, message: str) -> None:
        with self._lock:
            if topic in self._given:
                return
            self._given.add(topic)
        warnings.warn(message, ContextGCWarning, stacklevel=2)
