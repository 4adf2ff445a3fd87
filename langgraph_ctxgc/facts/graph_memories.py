"""Brings memories from the graph's own store, where langmem keeps them, into the prompt. It only reads them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from langgraph_ctxgc.calls.background import in_background
from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.errors import Alerts
from langgraph_ctxgc.facts.access import run_value
from langgraph_ctxgc.facts.fact import MAX_CHARS, Fact, Scope
from langgraph_ctxgc.facts.redact import cause_of, redact
from langgraph_ctxgc.facts.retrieval import FOR_A_REQUEST, WITHDRAWN, in_sight, note_of
from langgraph_ctxgc.formats.unicode import encodable
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.markers import quote
from langgraph_ctxgc.state import Note
from langgraph_ctxgc.storage.opening import open_database
from langgraph_ctxgc.view.view import View

_SLOT = "memory "
_PAGE, _MOST_READ = 200, 2_000
_QUERY_CHARS = 4000
_CLOSE = 0.35  # the store's own score, mostly a cosine
_SECONDS = 5

Namespace = tuple[str, ...]


@dataclass(frozen=True)
class _Found:
    relevant: Mapping[str, Fact]
    """By slot, best first."""
    sent: Mapping[str, Fact | None]
    """Those that are in the prompt, as they stand now. None for one that was deleted."""


class GraphMemories:
    def __init__(self, template: Namespace, alerts: Alerts) -> None:
        self._template, self._alerts = template, alerts
        self._looked_up: WeakKeyDictionary[Heap, tuple[object, _Found]] = WeakKeyDictionary()

    def notes(self, context: CallContext, view: View) -> Iterator[Note]:
        origin, request = context.call.origin, view.heap.latest_user
        if not request or not (namespace := self._namespace(origin)):
            return
        sent = {
            slot: note
            for slot, note in view.notes.items()
            if slot.startswith(_SLOT) and not note.text.startswith(WITHDRAWN)
        }
        # The store is asked once for each request of the user's.
        basis, found = self._looked_up.get(view.heap, (None, _Found({}, {})))
        if basis != (basis := (request.chain, namespace)):
            found = self._ask(origin.graph_store, namespace, request.text, list(sent), context.now)
            self._looked_up[view.heap] = (basis, found)
        for slot, fact in found.sent.items():
            # Corrections are not held to L3's share: what was sent must not stay wrong for lack of room.
            if slot in sent and fact is None:
                yield Note(slot, WITHDRAWN + quote(sent[slot].text.partition("): ")[2][1:-1]))
            elif slot in sent and fact and encodable(note_of(fact, "L1").text) != sent[slot].text:
                yield replace(note_of(fact, "L1"), slot=slot)
        for slot, fact in found.relevant.items():
            if slot not in sent and not in_sight(fact, view):
                yield replace(note_of(fact, "L3"), slot=slot)

    def _namespace(self, origin: CallOrigin) -> Namespace | None:
        if not origin.configurable:
            return None
        if origin.graph_store is None:
            self._alerts.once("graph store", "Memory has a store_namespace, but the graph has no store. Pass store=.")
            return None
        parts = []
        for part in self._template:
            if not (value := run_value(origin, part[1:-1]) if part[0] + part[-1] == "{}" else part):
                self._alerts.once(
                    "store namespace", f"A run has no {part[1:-1]!r} in its context or config, so it gets no memories."
                )
                return None
            parts.append(value)
        return tuple(parts)

    def _ask(self, store: Any, namespace: Namespace, request: str, sent: Sequence[str], now: float) -> _Found:
        try:
            return in_background(lambda: _look_up(store, namespace, request, sent, now), "ctxgc-query").result(_SECONDS)
        except Exception as error:  # A store may raise anything.
            cause = cause_of(error)
            self._alerts.once("memories", f"The graph's store failed, so a request goes without memories ({cause}).")
            return _Found({}, {})


def _look_up(store: Any, namespace: Namespace, request: str, sent: Sequence[str], now: float) -> _Found:
    query = encodable(redact(request[-_QUERY_CHARS:])).strip()
    # Stores in SQL match a prefix of the joined text, by which "al" would get the memories of "alice".
    items = [item for item in _read(store, namespace, query) if tuple(item.namespace[: len(namespace)]) == namespace]
    facts = {_slot(item): fact for item in items if (fact := _as_fact(item))}
    close = [_slot(item) for item in items if (item.score or 0) >= _CLOSE and _slot(item) in facts]
    best = list(dict.fromkeys([*_by_words(facts, query, now), *close]))[:FOR_A_REQUEST]
    standing: dict[str, Fact | None] = {}
    for slot in sent:
        *place, key = json.loads(slot.removeprefix(_SLOT))
        if tuple(place[: len(namespace)]) == namespace:
            standing[slot] = facts.get(slot) or _as_fact(store.get(tuple(place), key))
    return _Found({slot: facts[slot] for slot in best}, standing)


def _read(store: Any, namespace: Namespace, query: str) -> Iterator[Any]:
    """A namespace's items: the closest page from a store with an index, or else all pages up to a limit."""
    for offset in range(0, _MOST_READ, _PAGE):
        yield from (page := store.search(namespace, query=query or None, limit=_PAGE, offset=offset))
        if len(page) < _PAGE or page[-1].score is not None:
            return


def _by_words(facts: Mapping[str, Fact], query: str, now: float) -> list[str]:
    """The slots of the memories that match the query's words, by the measure that stored facts must meet."""
    from langgraph_ctxgc.facts.engine import FactEngine

    if not facts:
        return []
    slots = {fact.id: slot for slot, fact in facts.items()}
    with closing(open_database(None)) as database:
        engine = FactEngine(database, clock=lambda: now)
        engine.add(Scope(), facts.values())
        return [slots[fact.id] for fact in engine.relevant([Scope()], query, k=FOR_A_REQUEST) if fact.id in slots]


def _slot(item: Any) -> str:
    return _SLOT + json.dumps([*item.namespace, item.key])


def _as_fact(item: Any) -> Fact | None:
    """A memory as a fact. langmem wraps it in `content` once or twice, and may name its schema under `kind`."""
    if item is None:
        return None
    value, kind = item.value, "memory"
    while isinstance(value, Mapping) and "content" in value and value.keys() <= {"content", "kind"}:
        value, kind = value["content"], str(value.get("kind") or kind).strip() or kind
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str) if value else ""
    if not text.strip():
        return None
    source = "/".join([*item.namespace, item.key])
    return Fact(text[: MAX_CHARS // 2], source, item.updated_at.timestamp(), kind.lower()[:30]).redacted()
