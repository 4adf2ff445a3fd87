"""Carry an agent's view from one run of its subgraph to the next.

Under a supervisor or in a swarm, each handoff starts a new run, whose state lacks our key. Deciding afresh each time
would break the cache at every handoff. So a run takes up the state of an earlier one, if its history continues that
one's. Nothing depends on finding it: without, the view is rebuilt from the history.
"""

import re
import threading
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace

from cachetools import LRUCache

from langgraph_ctxgc.calls.model_call import CallOrigin, ModelCall, Request
from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.state import State, dump_state, load_state
from langgraph_ctxgc.storage.subgraph_states import LeftState, Moment

# A namespace reads "team:ID|researcher:ID". A subgraph that keeps its own state has no ids in it.
_TASK_ID = re.compile(r":[^|]*")
_MOST_WITHOUT_THREAD = 1_024


class SubgraphRuns:
    def __init__(self) -> None:
        self._without_thread: LRUCache[Hashable, dict[Moment, LeftState]] = LRUCache(_MOST_WITHOUT_THREAD)
        self._lock = threading.Lock()

    def state_for(self, call: ModelCall, heap: Heap) -> State | None:
        """The call's own state, or else the latest of the same agent that fits. None if its own is damaged."""
        if call.stored is not None or not _starts_afresh(call.origin):
            return load_state(call.stored)
        left = self._left(call)
        # A supervisor keeps only a worker's last message by default, and then only a run's first request is continued.
        fitting = [
            (last.index, moment, state)
            for moment, (_, stored) in left.items()
            if (state := load_state(stored))
            and (last := heap.unchanged_through(state.sent.newest, state.sent.chain))
            and last is not heap.objects[-1]
        ]
        if not fitting:
            return State()
        index, moment, state = max(fitting, key=lambda found: found[:2])
        went_on = moment == "first" and "later" in left and left["later"].run == left["first"].run
        author = heap.history[heap.objects[index + 1].start].name
        if went_on or author not in (None, *_graphs(call.origin)):
            # The next message is not the reply to that request, so its usage must teach nothing.
            return replace(state, sent=replace(state.sent, observed=True))
        return state

    def keep(self, request: Request) -> None:
        call, origin = request.call, request.call.origin
        if not _starts_afresh(origin):
            return
        moment: Moment = "first" if call.stored is None else "later"
        left = LeftState(origin.namespace, dump_state(request.state))
        if origin.store and origin.thread_id is not None:
            with suppress(StoreError):  # The audit log reports an outage.
                origin.store.subgraph_states.put(origin.thread_id, _agent(origin), moment, left)
        elif key := _conversation(call):
            with self._lock:
                self._without_thread[key] = {**self._without_thread.get(key, {}), moment: left}

    def _left(self, call: ModelCall) -> dict[Moment, LeftState]:
        origin = call.origin
        if origin.store and origin.thread_id is not None:
            with suppress(StoreError):
                return origin.store.subgraph_states.of(origin.thread_id, _agent(origin))
            return {}
        with self._lock:
            return self._without_thread.get(_conversation(call), {})


def _starts_afresh(origin: CallOrigin) -> bool:
    return ":" in origin.namespace


def _graphs(origin: CallOrigin) -> list[str]:
    return _TASK_ID.sub("", origin.namespace).split("|")


def _agent(origin: CallOrigin) -> str:
    return "|".join([*_graphs(origin), origin.node])


def _conversation(call: ModelCall) -> Hashable:
    """What stands for a thread where there is none: the id of the opening message, and whom the run is for."""
    opening = next((message.id for message in call.history if message.type != "system"), None)
    given = {k: str(v) for k, v in call.origin.configurable.items() if not k.startswith(("__", "checkpoint"))}
    return opening and (opening, _agent(call.origin), frozenset(given.items()))
