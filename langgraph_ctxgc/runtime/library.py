"""Which facts a call may read and write, and the engine of each store. Nothing is loaded until it is needed."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from langgraph_ctxgc.errors import SettingsError, StoreError
from langgraph_ctxgc.facts.fact import Scope
from langgraph_ctxgc.runtime.alerts import Alerts
from langgraph_ctxgc.runtime.call import Site
from langgraph_ctxgc.settings import require_type
from langgraph_ctxgc.store.store import Store

if TYPE_CHECKING:
    from chromadb.api import ClientAPI
    from langchain_core.embeddings import Embeddings

    from langgraph_ctxgc.facts.engine import FactEngine


@dataclass(frozen=True, kw_only=True)
class Memory:
    """Who shares facts, where their vectors are kept, and what the helper model may do."""

    namespace: str | None = None
    """Every thread of this collector shares its facts under this name. By default they belong to their thread."""
    namespace_from: str | None = None
    """The key of a run's `configurable`, such as "user_id", whose value is that run's namespace."""
    chroma: str | ClientAPI | None = None
    """The URL of a Chroma server, or a client. By default Chroma is embedded."""
    helper_edits: bool = False
    """Whether the helper model proposes what to prune, mask and fold."""
    helper_timeout: float = 60
    """Seconds until a call to the helper model counts as failed."""

    def __post_init__(self) -> None:
        for name in ("namespace", "namespace_from"):
            if (value := getattr(self, name)) is not None and not (isinstance(value, str) and value):
                raise SettingsError(f"Memory.{name} is {value!r}. Give a string that is not empty.")
        if self.namespace and self.namespace_from:
            raise SettingsError("Memory has both a namespace and namespace_from. Give one of them.")
        is_url = isinstance(self.chroma, str) and self.chroma.startswith(("http://", "https://"))
        if not (self.chroma is None or is_url or hasattr(self.chroma, "get_or_create_collection")):
            raise SettingsError("Memory.chroma is the URL of a server, such as http://localhost:8000, or a client.")
        require_type("Memory.helper_edits", self.helper_edits, bool)
        if not isinstance(self.helper_timeout, int | float) or not 0 < self.helper_timeout <= 86_400:
            raise SettingsError(f"Memory.helper_timeout is {self.helper_timeout!r}. Give seconds, up to a day.")


@dataclass(frozen=True)
class Reach:
    """The facts that belong to one call."""

    engine: FactEngine
    shared: Scope | None
    thread: Scope | None

    @property
    def home(self) -> Scope | None:
        """Where what is learned here goes."""
        return self.shared or self.thread

    @property
    def visible(self) -> list[Scope]:
        return [*filter(None, [self.shared, self.thread]), Scope()]

    def home_of(self, kind: str) -> Scope | None:
        """Another thread would take progress for its own."""
        return self.thread if kind == "progress" else self.home


class Library:
    def __init__(
        self, memory: Memory, embeddings: Embeddings | None, clock: Callable[[], float], *, asked: bool
    ) -> None:
        """`asked`: the user has asked for facts, so Chroma and the embedder may start."""
        if embeddings is not None and not all(hasattr(embeddings, m) for m in ("embed_documents", "embed_query")):
            raise SettingsError(f"embeddings is {embeddings!r:.80}. Give a LangChain Embeddings object.")
        self.memory, self.clock, self.asked = memory, clock, asked
        self._embeddings = embeddings
        self._engines: weakref.WeakKeyDictionary[Store, FactEngine] = weakref.WeakKeyDictionary()
        self._stand_in: FactEngine | None = None
        self._alerts = Alerts()
        self._lock = threading.Lock()

    def at(self, site: Site) -> Reach | None:
        """None where there can be no facts. A durable store may hold some from another process."""
        if site.store is None or not (self.asked or site.store.database.durable):
            return None
        thread = None if site.thread_id is None else Scope(thread_id=site.thread_id, agent=site.namespace)
        return Reach(self._engine(site.store), self.namespace(site), thread)

    def ask(self, site: Site) -> Reach:
        """For the application and the agent's tool."""
        self.asked = True
        reach = self.at(site)
        assert reach
        if not site.configurable and not reach.engine.table.database.durable:
            self._stand_in = reach.engine  # The first run may yet reveal a GCSaver, whose store takes over.
        return reach

    @contextmanager
    def tolerating_outage(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self._alerts.once("store", f"Model calls go on without facts: {error}")

    def close(self) -> None:
        for engine in list(self._engines.values()):
            engine.close()

    def _engine(self, store: Store) -> FactEngine:
        with self._lock:
            engine = self._engines.get(store) or self._engines.setdefault(store, self._open(store))
            if self.asked:
                engine.search_by_meaning()
            if self._stand_in and self._stand_in is not engine:
                self._stand_in.copy_shared_to(engine)
                # Closing waits for the embedder, and a model call must not.
                threading.Thread(target=self._stand_in.close, name="ctxgc-close").start()
                self._stand_in = None
            return engine

    def _open(self, store: Store) -> FactEngine:
        from langgraph_ctxgc.facts.engine import FactEngine
        from langgraph_ctxgc.facts.vectors import purge_thread

        database = store.database
        if not database.durable:  # It evicts idle threads by itself, with no saver to clear the index.
            database.on_thread_deleted.append(partial(purge_thread, database))
        return FactEngine(database, clock=self.clock, embeddings=self._embeddings, chroma=self.memory.chroma)

    def namespace(self, site: Site) -> Scope | None:
        key = self.memory.namespace_from
        name = site.configurable.get(key) if key else self.memory.namespace
        if name is not None and name != "":
            return Scope(str(name))
        if key and site.configurable:
            self._alerts.once("namespace", f"A run has no {key!r} in its `configurable`, so it shares no facts.")
        return None
