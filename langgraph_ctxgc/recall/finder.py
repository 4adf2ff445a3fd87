"""Searches the history together with the steps that were moved out of it."""

import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.history.heap import LONG_ADDRESS, Heap
from langgraph_ctxgc.history.objects import HeapObject, owner_of
from langgraph_ctxgc.recall.archived import ArchivedHistory
from langgraph_ctxgc.recall.passages import Passage, Piece, pieces_of
from langgraph_ctxgc.recall.search import HistoryIndex, Hit, index_of
from langgraph_ctxgc.search.terms import query_terms, same_file
from langgraph_ctxgc.state import State
from langgraph_ctxgc.view.view import last_digest, shown_objects

_MOST_LITERAL, _MOSTLY = 20, 0.5


@dataclass(frozen=True)
class Finder:
    heap: Heap
    state: State
    archived: ArchivedHistory | None = None
    digits: int = LONG_ADDRESS
    """Of the addresses that a search gives, where no history shows their length."""

    def find(self, text: str, allowed: Callable[[Piece], bool] = lambda piece: True, least: float = 0) -> list[Hit]:
        """Texts that hold less than the share `least` of the query are passed over."""
        index = index_of(self.heap)
        also = [piece for item in self.heap.objects[-1:] for piece in pieces_of(item)]
        if len(text.split()) == 1 and not index.query(text).rarity.keys() >= set(query_terms(text) or [""]):
            also += index.holding(text.strip(), _MOST_LITERAL)
        if gone := self.moved_out(text):
            # One index for both, so that a word is as rare in one as in the other.
            found = index.search(text, allowed, also=filter(allowed, also), least=least)
            index = HistoryIndex()
            index.add([*gone, *{hit.passage.piece.item: None for hit in found}])
            also = [piece for item in gone for piece in pieces_of(item)][:_MOST_LITERAL]
        return index.search(text, allowed, also=filter(allowed, also), least=least)

    def is_whole_in_view(self, piece: Piece) -> bool:
        return piece.item.address in self._whole

    def is_in_sight(self, passage: Passage) -> bool:
        quoted = sum(len(statement.text) for statement in passage.statements if statement.text in self._digest)
        return self.is_whole_in_view(passage.piece) or quoted > _MOSTLY * sum(len(s.text) for s in passage.statements)

    @cached_property
    def _whole(self) -> set[str]:
        edited = {owner_of(edit.address) for edit in self.state.edits}
        return {item.address for item in shown_objects(self.heap, self.state)} - edited

    @cached_property
    def _digest(self) -> str:
        digest = last_digest(self.heap, self.state.commit)
        return digest.rules.text + digest.memory.text if digest else ""

    def age(self, passage: Passage) -> tuple[bool, int]:
        """Greater for the newer."""
        item = passage.piece.item
        return self.heap.get(item.address) is not None, item.index

    def was_edited_since(self, passage: Passage) -> bool:
        file, (in_heap, index) = passage.piece.source.file, self.age(passage)
        if not file:
            return False
        if in_heap:
            return _edits(self.heap.objects[index + 1 :], file)
        return _edits(self.heap.objects, file) or _edits(self._moved_out_after(passage.piece.item, file), file)

    def _moved_out_after(self, item: HeapObject, file: str) -> list[HeapObject]:
        """Those that name the file."""
        if not any(same_file(path, file) for path in self.state.evicted.changes):
            return []
        if file not in self._naming:
            try:
                self._naming[file] = self.moved_out(posixpath.basename(file))
            except StoreError:
                return []
        places = self._branch or {}
        return [later for later in self._naming[file] if places.get(later.address, 0) > places.get(item.address, 0)]

    def moved_out(self, text: str) -> list[HeapObject]:
        """With no history to tell the branch, the whole archive counts."""
        if self.archived is None or (self.heap.objects and not self.state.evicted.steps):
            return []
        if not self.heap.objects:
            return self.archived.matching(text, self.digits).objects
        branch, digits = self._branch, len(self.heap.objects[0].address) - 1
        found = self.archived.matching(text, digits).objects
        return [
            item for item in found if not self.heap.get(item.address) and (branch is None or item.address in branch)
        ]

    @cached_property
    def _branch(self) -> dict[str, int] | None:
        """The place of each address among those that left this branch's state."""
        addresses = self.archived.moved_out(self.state.evicted.trail) if self.archived else None
        return None if addresses is None else {address: place for place, address in enumerate(addresses)}

    @cached_property
    def _naming(self) -> dict[str, list[HeapObject]]:
        """By file, so that the archive is asked once for each."""
        return {}


def _edits(objects: Iterable[HeapObject], file: str) -> bool:
    name = posixpath.basename(file)
    changed = (
        p for item in objects for x in item.exchanges for p in x.action.changed if p.endswith(name) and x.succeeded
    )
    return any(same_file(path, file) for path in changed)
