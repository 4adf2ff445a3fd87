"""Carry a call's state to the call that continues its paused reply.

Middleware ahead of ours continues a paused turn inside one run of the node. The graph has not taken our update by
then, and takes only the last. Without this the second request would not begin with the first.
"""

import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.calls.model_call import ModelCall, Request
from langgraph_ctxgc.providers.server_tools import is_paused
from langgraph_ctxgc.state import State, dump_state


class _Left(NamedTuple):
    state: State
    removals: Sequence[str]


class Pauses:
    def __init__(self) -> None:
        self._left: dict[int, _Left] = {}
        """By the identity of the paused reply, for as long as that exists."""

    def continued(self, call: ModelCall, stored: Sequence[BaseMessage]) -> ModelCall:
        """The call as it would be if the graph, whose messages are `stored`, had taken the last update."""
        if (left := self._after(call.history, stored)) is None:
            return call
        gone = set(left.removals)
        return replace(call, history=[m for m in call.history if m.id not in gone], stored=dump_state(left.state))

    def answered(self, request: Request, state: State, reply: object, stored: Sequence[BaseMessage]) -> Request:
        """The request, with the removals of its whole turn."""
        if left := self._after(request.call.history, stored):
            request = replace(request, removals=(*left.removals, *request.removals))
        if isinstance(reply, BaseMessage) and is_paused(reply):
            self._left[id(reply)] = _Left(state, request.removals)
            weakref.finalize(reply, self._left.pop, id(reply), None)
        return request

    def _after(self, history: Sequence[BaseMessage], stored: Sequence[BaseMessage]) -> _Left | None:
        left = self._left.get(id(history[-1])) if history else None
        return None if left is None or any(message is history[-1] for message in stored) else left
