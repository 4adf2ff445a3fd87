"""Scores each step by how recent, how often reused and how informative it is, for the passes."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal
from weakref import WeakKeyDictionary

from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import RECALL_TOOL, Exchange, HeapObject, owner_of

Generation = Literal["young", "survivor", "old"]

YOUNG_FOR = 8
IDLE_UNTIL_OLD = 32
HORIZON = 400
"""Objects further back have decayed to nothing, so no commit needs to read them."""
_HALF_LIFE = 16
_IMPORTANCE = {"write": 1.0, "edit": 1.0, "run": 0.6, "other": 0.6, "read": 0.5, "plan": 0.5, "search": 0.3}


@dataclass(frozen=True)
class Standing:
    """An object's place in the heap's economy."""

    age: int
    """Objects that came after it."""
    references: int
    """Later steps that reused its paths, names or lines, or recalled it."""
    generation: Generation
    """Young until it is referenced or outgrows that; a survivor while in use; old when idle."""
    worth: float


_last_standings: WeakKeyDictionary[Heap, tuple[int, dict[str, Standing]]] = WeakKeyDictionary()


def within_horizon(objects: Sequence[HeapObject]) -> Sequence[HeapObject]:
    return objects[-HORIZON:]


def standings_at(heap: Heap, at: HeapObject) -> dict[str, Standing]:
    """By address, for the objects within the horizon when `at` was the newest."""
    as_of, standings = _last_standings.get(heap, (None, {}))
    if as_of != at.chain:
        standings = appraise(within_horizon(heap.objects[: at.index + 1]))
        _last_standings[heap] = (at.chain, standings)
    return standings


def standing_of(heap: Heap, item: HeapObject) -> Standing:
    newest = heap.objects[-1]
    return standings_at(heap, newest).get(item.address) or Standing(newest.index - item.index, 0, "old", 0.0)


def appraise(objects: Sequence[HeapObject]) -> dict[str, Standing]:
    """The standing of each of `objects`, as of the last one."""
    references: Counter[str] = Counter()
    last_used: dict[str, int] = {}
    holder: dict[str, str] = {}
    reused = {term for item in objects for exchange in item.exchanges for term in _terms(exchange)}
    for item in objects:
        for source in _sources(item, holder):
            references[source] += 1
            last_used[source] = item.index
        for passage in item.passages:
            for term in reused.intersection(chain(passage.names, map(str.strip, passage.lines))):
                holder[term] = item.address
    copies = Counter(x.result.text for item in objects for x in item.exchanges)
    now = objects[-1].index if objects else 0
    return {
        item.address: _standing(item, now, last_used.get(item.address, item.index), references[item.address], copies)
        for item in objects
    }


def _sources(item: HeapObject, holder: dict[str, str]) -> set[str]:
    found = {holder[term] for exchange in item.exchanges for term in _terms(exchange) if term in holder}
    recalled = {owner_of(str(x.args.get("address")).strip()) for x in item.exchanges if x.tool == RECALL_TOOL}
    return found | recalled


def _terms(exchange: Exchange) -> Iterator[str]:
    yield from exchange.arguments.names
    yield from exchange.arguments.quotable


def _standing(item: HeapObject, now: int, used: int, references: int, copies: Counter[str]) -> Standing:
    age, idle = now - item.index, now - used
    young = age < YOUNG_FOR and not references
    generation: Generation = "young" if young else "survivor" if idle < IDLE_UNTIL_OLD else "old"
    value = _importance(item) * _information(item, copies) * (1 + math.log1p(references))
    return Standing(age, references, generation, value * 0.5 ** (idle / _HALF_LIFE))


def _importance(item: HeapObject) -> float:
    if item.kind != "step":
        return 0.3 if item.kind == "stray" else 2.0
    return max((1.0 if x.failure else _IMPORTANCE[x.action.kind] for x in item.exchanges), default=0.8)


def _information(item: HeapObject, copies: Counter[str]) -> float:
    """From 0 to 1, by distinct text. An "ok" says little, and a repeated result says it only once."""
    characters = float(len(item.text))
    for exchange in item.exchanges:
        characters += exchange.result.distinct_characters / copies[exchange.result.text] ** 2
        if exchange.action.changed:
            characters += len(exchange.arguments.text)
    return characters / (characters + 200)
