"""The protocol of a pass, and the plan in the making that it reads."""

from collections.abc import Iterable
from typing import Protocol

from langgraph_ctxgc.core.objects import HeapObject
from langgraph_ctxgc.core.state import Edit
from langgraph_ctxgc.core.view import View
from langgraph_ctxgc.core.worth import Standing, standing_of


class Draft:
    """The view as the earlier passes left it."""

    def __init__(self, view: View, room: int) -> None:
        self._view = view
        layers = view.frame.policy.layers
        self.objects: list[HeapObject] = list(view.shown)
        """Everything in view, oldest first. Edits to what is in active use are deferred."""
        self.recent_tokens = int(room * layers.recent)
        """How much of the newest objects should stay verbatim."""
        self.masked_tokens = int(room * layers.masked)
        """How much should stay of those before them."""

    def tokens(self, item: HeapObject) -> int:
        """Its size with the edits so far."""
        return self._view.rendering(item).tokens

    def standing(self, item: HeapObject) -> Standing:
        return standing_of(self._view.heap, item)

    def older_than(self, tokens: int) -> list[HeapObject]:
        """The objects that lie before the newest `tokens` of the view."""
        end = len(self.objects)
        while end and (tokens := tokens - self.tokens(self.objects[end - 1])) >= 0:
            end -= 1
        return self.objects[:end]


class Pass(Protocol):
    def propose(self, draft: Draft) -> Iterable[Edit]: ...
