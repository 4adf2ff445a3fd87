"""The report on a thread that really ran: its logged prompts, beside replayed baselines."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.context_gc import ContextGC
from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import owner_of
from langgraph_ctxgc.providers.catalog import Cache
from langgraph_ctxgc.replay.compare import Comparison, provider_for, require_price
from langgraph_ctxgc.replay.policies import Prompt, tool_tokens
from langgraph_ctxgc.replay.recording import Recording
from langgraph_ctxgc.replay.report import model
from langgraph_ctxgc.replay.report.page import write_html
from langgraph_ctxgc.replay.score import DEFAULT_PRICE
from langgraph_ctxgc.storage.audit import Event
from langgraph_ctxgc.thread import Thread
from langgraph_ctxgc.usage.budget import budget_in_words

_BASIS = (
    "Live: the collector's prompts are those that were sent, and its cost includes its notes and any helper model. "
    "The other policies are replayed. Costs count the schemas of the collector's default tools, and no others."
)
_POINTED_OUT = ("notice", "refusal", "rollback", "restore")


@dataclass(frozen=True)
class _LoggedCall:
    index: int
    """Among all the thread's calls."""
    position: int
    call: Event
    events: list[Event]


class _AuditLogPolicy:
    """A policy that sends what the audit log holds."""

    def __init__(self, thread: Thread, calls: Sequence[_LoggedCall]) -> None:
        records, schemas = thread._calls(), tool_tokens(ContextGC())
        self._prompts = (
            Prompt(thread._store.audit.request(scope, record.number), schemas, call.events)
            for call in calls
            for scope, record in [records[call.index]]
        )

    def prompt(self, new: Sequence[BaseMessage], time: float) -> Prompt:
        return next(self._prompts)


def save_report(
    thread: Thread, path: str | os.PathLike[str], *, cache: Cache | str | None = None, price: float = DEFAULT_PRICE
) -> None:
    """Write one self-contained HTML page on a thread from `gc.thread(...)`. The options are those of `replay`."""
    require_price(price)
    thread = thread.within(thread._origin().namespace)
    heap = thread._archived()
    if not heap.head:  # The model node adds the system prompt, so only the requests have it.
        heap.sync([*(message for message in thread.request(0)[:1] if message.type == "system"), *heap.history])
    calls = _logged_calls(thread.events(), heap)
    if not calls:
        raise InputError(f"Thread {thread.id!r} has no logged call whose messages are stored. Name another thread.")
    recording = Recording(heap.history, [(logged.position, logged.call.time) for logged in calls])
    terms = provider_for(thread._host.collector.options, cache).cache
    latest = calls[-1].call.detail
    comparison = Comparison(recording, latest.get("budget_set", latest["budget"]), terms, price)
    title, guards = f"Thread {thread.id}", list(_pointed_out(calls))
    basis = f"{_BASIS} {budget_in_words(latest)}"
    write_html(comparison.report(_AuditLogPolicy(thread, calls), heap, title=title, basis=basis, guards=guards), path)


def _logged_calls(events: Sequence[Event], heap: Heap) -> list[_LoggedCall]:
    """Each call with what led up to it. Of several calls at one point of the history, the last counts."""
    calls: list[_LoggedCall] = []
    waiting: list[Event] = []
    index = -1
    for event in events:
        waiting.append(event)
        if event.kind == "call":
            index += 1
            if newest := heap.get(event.addresses[0]):
                while calls and calls[-1].position >= newest.end:
                    waiting = calls.pop().events + waiting
                calls.append(_LoggedCall(index, newest.end, event, waiting))
                waiting = []
    if calls:
        calls[-1].events.extend(event for event in waiting if event.kind == "helper")
    return calls


def _pointed_out(calls: Sequence[_LoggedCall]) -> Iterator[model.Event]:
    for number, logged in enumerate(calls):
        for event in logged.events:
            if event.kind in _POINTED_OUT:
                text = " ".join([*map(owner_of, event.addresses), event.detail.get("text", "")])
                yield model.Event(number, f"{event.kind}: {event.reason}", text.strip())
