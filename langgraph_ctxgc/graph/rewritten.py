"""Keeps the agent's tools from reading what other middleware has taken out of the request, such as a redacted number.

Those tools read the graph's state, which still has it. So they are handed the history as the collector was given it.
"""

import threading
from collections.abc import Collection, Sequence
from itertools import takewhile

from cachetools import LRUCache
from langchain_core.messages import AIMessage, BaseMessage

from langgraph_ctxgc.errors import InputError

_MARK = "ctxgc_rewritten"
_MOST_CALLS = 256


class Rewrites:
    """Holds a rewritten history from the reply that calls one of our tools until the next model call."""

    def __init__(self) -> None:
        self._histories: LRUCache[tuple[str | None, str | None], list[BaseMessage]] = LRUCache(_MOST_CALLS)
        self._lock = threading.Lock()

    def note(
        self,
        thread_id: str | None,
        stored: Sequence[BaseMessage],
        given: Sequence[BaseMessage],
        reply: BaseMessage | None,
        our_tools: Collection[str],
    ) -> None:
        """After a model call, whose history was `given` while the state had `stored`."""
        with self._lock:
            for result in takewhile(lambda message: message.type == "tool", reversed(stored)):
                self._histories.pop((thread_id, getattr(result, "tool_call_id", None)), None)
            if not isinstance(reply, AIMessage):
                return
            ours = [call["id"] for call in reply.tool_calls if call["name"] in our_tools]
            if ours and _is_rewritten(stored, given):
                reply.response_metadata[_MARK] = True
                self._histories.update({(thread_id, call_id): list(given) for call_id in ours})

    def readable(self, thread_id: str | None, before: list[BaseMessage], reply: BaseMessage) -> list[BaseMessage]:
        """What a tool that `reply` has called may read in place of the messages `before` it."""
        if not isinstance(reply, AIMessage) or _MARK not in reply.response_metadata:
            return before
        with self._lock:
            for call in reply.tool_calls:
                if (given := self._histories.get((thread_id, call["id"]))) is not None:
                    return given
        raise InputError("The run was resumed in another process before this call could be answered. Make it again.")


def _is_rewritten(stored: Sequence[BaseMessage], given: Sequence[BaseMessage]) -> bool:
    """Messages that were only left out or summarised are there to be recalled."""
    by_id = {message.id: message for message in stored}
    unknown = 0
    for message in given:
        if (original := by_id.pop(message.id, None)) is None:
            unknown += 1
        elif original is not message and _said(original) != _said(message):
            return True
    return unknown >= len(by_id) > 0  # They were replaced by copies without their ids.


def _said(message: BaseMessage) -> object:
    return message.content, getattr(message, "tool_calls", None)
