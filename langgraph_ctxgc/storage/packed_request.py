"""Packs a request for the audit log. It mostly repeats the request before, so only what differs is packed."""

from collections.abc import Sequence
from itertools import compress, count
from operator import is_not
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.storage.content import Node
from langgraph_ctxgc.storage.memo import are_equal
from langgraph_ctxgc.storage.packer import FAN_OUT, Packer, joined


class PackedRequest(NamedTuple):
    messages: Sequence[BaseMessage] = ()
    slices: Sequence[Node] = ()
    """One for each `FAN_OUT` messages."""
    root: Node | None = None
    edition: object = None
    """While the history's edition is the same object, none of its messages has been edited in place."""

    def followed_by(self, messages: Sequence[BaseMessage], edition: object, packer: Packer) -> "PackedRequest":
        request = list(messages)
        same = min(len(self.messages), len(request)) if edition is not None and edition is self.edition else 0
        # A request holds fresh copies of shortened messages. Equal ones from the request before are packed already.
        for place in compress(count(), map(is_not, self.messages, messages)):
            if are_equal(self.messages[place], messages[place]):
                request[place] = self.messages[place]
            else:
                same = min(same, place)
        # The edition does not cover what comes before the first reply, such as the system prompt.
        first_reply = next((place for place, message in enumerate(request) if message.type == "ai"), len(request))

        def pack(start: int, end: int) -> list[Node]:
            return [packer.pack(request[at : at + FAN_OUT]) for at in range(start, end, FAN_OUT)]

        try:
            opening = pack(0, first_reply)
            kept = [*opening, *self.slices[len(opening) : same // FAN_OUT]]
            slices = kept + pack(len(kept) * FAN_OUT, len(request))
        except TypeError:
            return PackedRequest(request, root=packer.pack(list(map(packer.storable, request))))
        return PackedRequest(request, slices, joined(slices) if slices else packer.pack([]), edition)
