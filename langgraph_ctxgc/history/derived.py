"""Caches what is derived from a text, a call or a step, for as long as that lives."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import TypeVar
from weakref import ref

from langgraph_ctxgc.history.objects import Exchange, HeapObject

Owner = TypeVar("Owner")
T = TypeVar("T")
Key = Callable[[Exchange], Hashable]


def derived(function: Callable[[Owner], T]) -> Callable[[Owner], T]:
    """`cached_property` for a function outside the class. The value must not hold its owner, or both outlive use."""
    name = f"{function.__module__}.{function.__name__}"

    @wraps(function)
    def cached(owner: Owner) -> T:
        known: dict[str, T] = owner.__dict__
        if name not in known:
            known[name] = function(owner)
        return known[name]

    return cached


@dataclass
class _Index:
    objects: list[ref[HeapObject]] = field(default_factory=list)
    calls: defaultdict[Hashable, list[tuple[int, Exchange]]] = field(default_factory=lambda: defaultdict(list))


def calls_with(key: Key, value: Hashable, objects: Sequence[HeapObject]) -> list[Exchange]:
    """The calls in `objects` whose `key` is `value`, oldest first. Only objects that are new since last time are read.

    The last object is not indexed, since it may still get results.
    """
    if not objects:
        return []
    indexes = _indexes_from(objects[0])
    index = indexes.pop(key, None) or _Index()  # While it is out, no other thread can use it.
    last = len(objects) - 1
    if (shared := min(len(index.objects), last)) and objects[shared - 1] is not index.objects[shared - 1]():
        index = _Index()
    for item in objects[len(index.objects) : last]:
        index.objects.append(ref(item))
        for exchange in item.exchanges:
            index.calls[key(exchange)].append((item.index, exchange))
    found = [exchange for place, exchange in index.calls.get(value, ()) if place < objects[last].index]
    found += (exchange for exchange in objects[last].exchanges if key(exchange) == value)
    indexes[key] = index
    return found


@derived
def _indexes_from(first: HeapObject) -> dict[Key, _Index]:
    return {}
