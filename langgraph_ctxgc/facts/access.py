"""Which facts a call may read and write, and the engine of each store. Nothing is loaded until it is needed."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.errors import Alerts, SettingsError, StoreError
from langgraph_ctxgc.facts.fact import Scope
from langgraph_ctxgc.facts.keeper import FactKeeper
from langgraph_ctxgc.facts.memory import Memory
from langgraph_ctxgc.facts.start_up import StartUp
from langgraph_ctxgc.settings import require_type
from langgraph_ctxgc.storage.process import ForkAware
from langgraph_ctxgc.storage.store import Store

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

    from langgraph_ctxgc.facts.engine import FactEngine

_CLOSE_SECONDS = 3
_EVERYONE = Scope()


def run_value(origin: CallOrigin, key: str) -> str | None:
    """What a run's `configurable`, or else its `context`, has under `key`. None unless that can name somebody."""
    in_context = origin.context.get(key) if isinstance(origin.context, Mapping) else getattr(origin.context, key, None)
    for value in (origin.configurable.get(key), in_context):
        if value is None or isinstance(value, bool) or (isinstance(value, Sized) and not len(value)):
            continue
        # An object without a name of its own is shown by its address, which the next user's may get.
        return str(value) if str(value).strip() and str(value) != object.__repr__(value) else None
    return None


@dataclass(frozen=True)
class FactAccess:
    """The facts that belong to one call."""

    engine: FactEngine
    shared: Scope | None
    thread: Scope | None
    anonymous: bool = False
    """It is a run that should have named its namespace, and has not."""
    at_start_up: bool = False
    """It is the application's set-up code, which acts for everyone if it names nobody."""

    @property
    def home(self) -> Scope | None:
        """The scope in which a call stores its facts."""
        return self.shared or self.thread

    @property
    def visible(self) -> list[Scope]:
        return [*dict.fromkeys(filter(None, [self.shared, self.thread, _EVERYONE]))]

    def home_of(self, kind: str) -> Scope | None:
        """The scope for a type of fact. Progress stays in its thread, or another would take it for its own."""
        return self.thread if kind == "progress" else self.home


class FactEngines(ForkAware):
    """Opens one engine for each store, and tells which scopes a call may use."""

    def __init__(
        self,
        memory: Memory | None,
        embeddings: Embeddings | None,
        clock: Callable[[], float],
        *,
        has_helper: bool,
        has_store: bool,
    ) -> None:
        require_type("memory", memory, Memory, optional=True)
        if embeddings is not None and not all(hasattr(embeddings, m) for m in ("embed_documents", "embed_query")):
            raise SettingsError(f"embeddings is {embeddings!r:.80}. Give a LangChain Embeddings object.")
        self.memory, self.clock = memory or Memory(), clock
        self.in_use = has_helper or memory is not None or embeddings is not None
        """Whether the agent should pay for the schema of `remember` without the user naming that tool."""
        self.asked = self.in_use or has_store
        """The user has asked for facts, so Chroma and the embedder may start."""
        self.start_up = StartUp(serves_users=self.memory.namespace_from is not None)
        self._embeddings = embeddings
        self._engines: weakref.WeakKeyDictionary[Store, FactEngine] = weakref.WeakKeyDictionary()
        self._stand_in: FactEngine | None = None
        self._alerts = Alerts()
        self._lock = threading.Lock()
        self.keeper = FactKeeper(self.memory.chroma)
        self.watch_forks()

    def note_call(self, origin: CallOrigin) -> None:
        """The first model call of a run ends the application's start-up."""
        self.start_up.has_run |= bool(origin.configurable)

    def possible_at(self, origin: CallOrigin) -> bool:
        """Whether a call can have facts. A durable store may hold some from another process."""
        return origin.store is not None and (self.asked or origin.store.database.durable)

    def at(self, origin: CallOrigin) -> FactAccess | None:
        """The facts of a call, or None where it can have none."""
        if not (origin.store and self.possible_at(origin)):
            return None
        thread = None if origin.thread_id is None else Scope(thread_id=origin.thread_id, agent=origin.namespace)
        shared = self.namespace(origin)
        anonymous = bool(shared is None and self.memory.namespace_from and origin.configurable)
        return FactAccess(self._engine(origin.store), shared, thread, anonymous)

    def ask(self, origin: CallOrigin) -> FactAccess:
        """Like `at`, for the application and the agent's tool. Using either turns facts on."""
        self.asked = True
        access = self.at(origin)
        assert access
        if not origin.configurable and not access.engine.table.database.durable:
            self._stand_in = access.engine  # The first run may yet reveal a GCSaver, whose store takes over.
        return access if origin.configurable else replace(access, at_start_up=self.start_up.is_caller())

    @contextmanager
    def tolerating_outage(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self._alerts.once("store", f"Model calls go on without facts: {error}")

    def close(self) -> None:
        deadline = time.monotonic() + _CLOSE_SECONDS
        for engine in list(self._engines.values()):
            engine.close(max(deadline - time.monotonic(), 0))

    def after_fork_in_child(self) -> None:
        self._lock = threading.Lock()

    def _engine(self, store: Store) -> FactEngine:
        with self._lock:
            engine = self._engines.get(store) or self._engines.setdefault(store, self._open(store))
            if self.asked:
                engine.search_by_meaning()
            if self._stand_in and self._stand_in is not engine:
                self._stand_in.copy_shared_to(engine)
                # Closing waits for the embedder, and a model call must not.
                threading.Thread(target=self._stand_in.close, name="ctxgc-close", daemon=True).start()
                self._stand_in = None
            return engine

    def _open(self, store: Store) -> FactEngine:
        from langgraph_ctxgc.facts.engine import FactEngine

        return FactEngine(store.database, clock=self.clock, embeddings=self._embeddings, chroma=self.memory.chroma)

    def namespace(self, origin: CallOrigin) -> Scope | None:
        key = self.memory.namespace_from
        if name := run_value(origin, key) if key else self.memory.namespace:
            return Scope(name)
        if key and origin.configurable:
            self._alerts.once(
                "namespace",
                f"A run has no {key!r} in its `configurable` or `context`, so it shares no facts. "
                "They stay in its thread, and without a thread they are not stored.",
            )
        return None
