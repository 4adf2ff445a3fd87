"""Notice a model node that does not send the view which the collector node prepared for it."""

import threading
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from cachetools import LRUCache
from langchain_core.messages import BaseMessage

from langgraph_ctxgc.calls.model_call import CallOrigin, ModelCall, Request
from langgraph_ctxgc.errors import Alerts, StoreError
from langgraph_ctxgc.storage.audit import AuditEntry, Event
from langgraph_ctxgc.usage.figures import CallFigures

_MOST_WAITING = 1_000


@dataclass(frozen=True)
class _Waiting:
    graph: Hashable
    call: Event
    system: BaseMessage | None
    logged_as_unused: bool


class ViewUse:
    """Until a graph has been seen to ask for its view, a call that would claim a saving is logged as uncollected.

    `gc.view()` then corrects the log. A graph that asks every time needs neither write after its first call.
    """

    def __init__(self) -> None:
        self._waiting: LRUCache[Hashable, _Waiting] = LRUCache(_MOST_WAITING)
        self._always_asks: dict[Hashable, bool] = {}
        self._lock = threading.Lock()

    def check(self, call: ModelCall, alerts: Alerts) -> None:
        """Before the collector node prepares a call: was the latest reply written from a view?"""
        history, key = call.history, call.origin.channel
        reply = next((place for place in range(len(history) - 1, 0, -1) if history[place].type == "ai"), 0)
        if not (waiting := self._take(call.origin, history[:reply])):
            return
        self._always_asks[waiting.graph] = False
        if not waiting.logged_as_unused:
            _amend(call.origin, _unused(waiting.call), waiting.system, history[:reply])
        view = "gc.view(state)" if key == "messages" else f"gc.view(state, messages_key={key!r})"
        alerts.once(
            "view unused",
            "The model node did not use the collector node's view, so nothing is collected and no pin is sent. In that "
            f"node, change model.invoke(state[{key!r}]) to model.invoke({view}). Or use gc.attach(), or for "
            "create_react_agent gc.pre_model_hook(), in place of the collector node.",
        )

    def prepared(self, graph: Hashable, request: Request) -> Request:
        """A graph goes by its collector node. Returns the request as the trace should show it."""
        call, logged = request.call, next((event for event in request.events if event.kind == "call"), None)
        if logged is None:
            return request
        key, figures = _key(call.origin, call.history), CallFigures.in_detail(logged.detail) or CallFigures()
        if call.stage == "retrieve" and (collected := self._take(call.origin, call.history)):
            graph = collected.graph
        asks = self._always_asks.get(graph)
        doubted = figures.uncollected > request.tokens if asks is None else not asks
        with self._lock:
            self._waiting[key] = _Waiting(graph, logged, call.system, doubted)
        if doubted:
            _amend(call.origin, _unused(logged), call.system, call.history)
        if asks is False:
            return replace(request, events=[_unused(event) if event is logged else event for event in request.events])
        return request

    def used(self, call: ModelCall, view: Sequence[BaseMessage]) -> None:
        if waiting := self._take(call.origin, call.history):
            self._always_asks.setdefault(waiting.graph, True)
            if waiting.logged_as_unused:
                _amend(call.origin, waiting.call, waiting.system, view)

    def _take(self, origin: CallOrigin, history: Sequence[BaseMessage]) -> _Waiting | None:
        with self._lock:
            return self._waiting.pop(_key(origin, history), None) if history else None


def _key(origin: CallOrigin, history: Sequence[BaseMessage]) -> Hashable:
    """Without a thread, only the message itself tells runs apart that go on at the same time."""
    last = history[-1]
    return origin.thread_id, last.id or (len(history), hash(last.text), origin.thread_id or id(last))


def _unused(call: Event) -> Event:
    """The event of a call that sent the whole history, and our tools' schemas with it."""
    figures = CallFigures.in_detail(call.detail) or CallFigures()
    tokens = max(figures.uncollected, call.tokens_after or 0)
    figures = replace(figures, uncollected=tokens, prefix=figures.uncollected_prefix, extends=True, view_unused=True)
    return replace(call, tokens_after=tokens, detail={**call.detail, **figures.as_detail()})


def _amend(origin: CallOrigin, call: Event, system: BaseMessage | None, messages: Sequence[BaseMessage]) -> None:
    if origin.store and origin.scope:
        entry = AuditEntry(replace(call, detail={**call.detail, "amends": True}), [*filter(None, [system]), *messages])
        with suppress(StoreError):  # It was reported when the request was logged.
            origin.store.audit.append(origin.scope, [entry])
