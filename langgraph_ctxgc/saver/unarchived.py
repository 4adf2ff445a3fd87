"""Finds the messages of a checkpoint that the archive lacks."""

import threading
from collections.abc import Mapping, Sequence

from cachetools import LRUCache
from langchain_core.messages import BaseMessage, convert_to_messages

from langgraph_ctxgc.graph.checkpointers.place import Place
from langgraph_ctxgc.storage.archive import Archive, ArchiveKey, MessageKey, keyed, keys_of
from langgraph_ctxgc.storage.content import HASH_BYTES, Node, split_hashes
from langgraph_ctxgc.storage.packer import is_message

_REMEMBERED_CHECKPOINTS = 256
_FEW = 64

Lists = Mapping[str, Sequence[Node]]
"""For each channel, the slices of its list."""


class Unarchived:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._archived: LRUCache[Place, dict[str, bytes]] = LRUCache(_REMEMBERED_CHECKPOINTS)
        """For recent checkpoints, the hashes in each channel's list."""
        self._lock = threading.Lock()

    def since(self, parent: Place, lists: Lists) -> dict[str, dict[MessageKey, Node]]:
        with self._lock:
            archived = self._archived.get(parent, {})
        found = {c: self._new(parent, c, slices, archived.get(c)) for c, slices in lists.items() if c[:2] != "__"}
        return {channel: messages for channel, messages in found.items() if messages}

    def archived(self, parent: Place, place: Place, lists: Lists) -> None:
        """Note that the checkpoint at `place` is stored, so that its children need not add these messages."""
        hashes = {channel: joined for channel, slices in lists.items() if (joined := _hashes(slices))}
        with self._lock:
            self._archived[place] = self._archived.pop(parent, {}) | hashes

    def _new(self, parent: Place, channel: str, slices: Sequence[Node], before: bytes | None) -> dict[MessageKey, Node]:
        hashes = _hashes(slices)
        if before and hashes.startswith(before) and len(hashes) - len(before) <= _FEW * HASH_BYTES:
            return _appended(slices, hashes, len(before))
        present = keyed([node for part in slices for node in part.children if is_message(node)])
        if not present:
            return {}
        known = set(keys_of(split_hashes(before))) if before else self._in_archive(parent, channel)
        return {key: node for key, node in present.items() if key not in known}

    def _in_archive(self, place: Place, channel: str) -> set[MessageKey]:
        """The messages archived in a namespace or its parents, whose history a subgraph inherits at every call."""
        path = place.namespace.split("|")
        namespaces = {"|".join(path[:depth]) for depth in range(len(path) + 1)}
        return {key for name in namespaces for key in self._archive.keys(ArchiveKey(place.thread_id, name, channel))}


def converted(channel: str, value: object, *, ids: str | None = None) -> list[BaseMessage]:
    """The messages of a list that holds some as tuples, dicts or strings, which only a reducer would convert.

    With `ids`, those get one, so that the same words said twice are two messages. Empty for any other value.
    """
    if not channel.endswith("messages") or not isinstance(value, list):
        return []
    if {str, tuple, list, dict}.isdisjoint(map(type, value)):
        return []
    try:
        messages = convert_to_messages(value)
    except (ValueError, TypeError, KeyError, NotImplementedError):
        return []
    return [m.model_copy(update={"id": f"{ids}-{n}"}) if ids and not m.id else m for n, m in enumerate(messages)]


def _hashes(slices: Sequence[Node]) -> bytes:
    return b"".join([part.links for part in slices])


def _appended(slices: Sequence[Node], hashes: bytes, start: int) -> dict[MessageKey, Node]:
    """The messages that a step added at the end of a list, found without visiting the others."""
    found, end = {}, 0
    for part in slices:
        begin, end = end, end + len(part.links)
        for offset in range(max(begin, start), end, HASH_BYTES):
            if is_message(node := part.children[(offset - begin) // HASH_BYTES]):
                found[node.hash, hashes.count(node.hash, 0, offset)] = node
    return found
