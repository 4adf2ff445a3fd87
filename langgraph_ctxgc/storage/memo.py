"""Remembers the nodes of messages that are packed again at every step, and notices when one was edited in place."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.storage.content import Node

IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})
# Most fields are empty. Comparing is bound by memory access, which one shared object for all of them halves.
_EMPTY: dict[type, Any] = {dict: {}, list: [], tuple: ()}
_FIELDS, _EXTRA = attrgetter("__dict__"), attrgetter("__pydantic_extra__")
_INCOMPARABLE = (ValueError, TypeError, RuntimeError)
"""What a field raises that has become an array, which has no truth value."""


@dataclass(slots=True, eq=False)
class _Entry:
    node: Node
    fields: dict[str, Any]
    extra: dict[str, Any] | None
    watcher: weakref.ref[BaseMessage]
    ends: "_Run | None" = None


@dataclass(frozen=True, slots=True)
class _Run:
    """A full slice of packed messages, laid out to be compared in bulk."""

    node: Node
    ids: list[int]
    fields: list[dict[str, Any]]
    extras: list[dict[str, Any] | None]


class Memo:
    """A cache of packed messages. An entry lasts as long as its message, and a run as long as its last one."""

    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}

    def message(self, message: BaseMessage, pack: Callable[[BaseMessage], Node]) -> Node:
        key, entries = id(message), self._entries
        if (known := entries.get(key)) and _holds(message, known.fields, known.extra):
            return known.node
        try:
            fields, extra = _frozen(message.__dict__), _frozen(message.__pydantic_extra__)
        except _Opaque:
            entries.pop(key, None)
            return pack(message)
        # Made from the copy, because the graph may go on changing the message in another thread.
        node = pack(message.model_copy(update=fields))
        entries[key] = _Entry(node, fields, extra, weakref.ref(message, lambda _: entries.pop(key, None)))
        return node

    def run(self, items: Sequence[Any]) -> Node | None:
        """The node that was noted for these very messages, if none has changed."""
        last = self._entries.get(id(items[-1]))
        if last is None or (run := last.ends) is None or list(map(id, items)) != run.ids:
            return None
        try:
            same = list(map(_FIELDS, items)) == run.fields and list(map(_EXTRA, items)) == run.extras
        except (AttributeError, *_INCOMPARABLE):  # An id may have passed to something that is no message.
            return None
        return run.node if same else None

    def note_run(self, items: Sequence[Any], node: Node) -> None:
        ids = list(map(id, items))
        entries = [entry for entry in map(self._entries.get, ids) if entry]
        if [entry.node for entry in entries] == node.children:  # Else one is no message, or has changed again.
            entries[-1].ends = _Run(node, ids, [e.fields for e in entries], [e.extra for e in entries])


def are_equal(one: BaseMessage, other: BaseMessage) -> bool:
    return _holds(one, other.__dict__, other.__pydantic_extra__)


def _holds(message: BaseMessage, fields: dict[str, Any], extra: dict[str, Any] | None) -> bool:
    try:
        return message.__dict__ == fields and message.__pydantic_extra__ == extra
    except _INCOMPARABLE:
        return False


class _Opaque(Exception):
    """Raised for a value whose changes a comparison might miss, so that its message is not cached."""


def _frozen(value: Any, depth: int = 0) -> Any:
    """A copy that shares only what cannot change. Comparing with it is quick, as equal strings are identical."""
    kind = type(value)
    if kind in IMMUTABLE:
        return value
    if kind not in _EMPTY or depth >= 50:
        raise _Opaque
    if not value:
        return _EMPTY[kind]
    if kind is dict:
        return {key: _frozen(item, depth + 1) for key, item in list(value.items())}
    return kind([_frozen(item, depth + 1) for item in value])
