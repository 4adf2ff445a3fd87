"""Records which users a thread ran for, so that erasing one finds it.

Each owner is a directive whose name, called its mark, holds a hash of the user's namespace.
"""

import threading
from collections.abc import Callable, Collection, Mapping
from typing import Any

from cachetools import LRUCache

from langgraph_ctxgc.storage.database import Database
from langgraph_ctxgc.storage.directives import Directives

MARK_PREFIX = "namespace "
_REMEMBERED_THREADS = 50_000

Rule = Callable[[Mapping[str, Any]], Collection[str]]
"""From a run's `configurable` to its marks."""


class Owners:
    def __init__(self, database: Database, directives: Directives) -> None:
        self._database, self._directives = database, directives
        self._rules: LRUCache[str, Rule | None] = LRUCache(_REMEMBERED_THREADS)
        self._lock = threading.Lock()

    def mark(self, thread_id: str, marks: Collection[str]) -> None:
        self._directives.put_missing(thread_id, dict.fromkeys(marks, True))

    def set_rule(self, thread_id: str, rule: Rule | None) -> None:
        """Tell the checkpointer how the collector that runs this thread knows its owners."""
        with self._lock:
            self._rules[thread_id] = rule

    def marks_of_run(self, thread_id: str, configurable: Mapping[str, Any]) -> Collection[str]:
        with self._lock:
            rule = self._rules.get(thread_id)
        return rule(configurable) if rule else ()

    def threads_of(self, mark: str) -> set[str]:
        return self._threads("name = ?", mark)

    def marked(self, *, other_than: str) -> set[str]:
        return self._threads("name LIKE ? AND name <> ?", f"{MARK_PREFIX}%", other_than)

    def _threads(self, where: str, *params: str) -> set[str]:
        with self._database.read() as tx:
            return {row[0] for row in tx.execute(f"SELECT thread_id FROM ctxgc_directives WHERE {where}", params)}
