"""`save_report`: the report on a thread that really ran, with its logged prompts beside replayed baselines."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.context_gc import ContextGC
from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import owner_of
from langgraph_ctxgc.providers.catalog import Cache
from langgraph_ctxgc.replay.conditions import Conditions
from langgraph_ctxgc.replay.policies import Prompt, tool_tokens
from langgraph_ctxgc.replay.recording import Recording
from langgraph_ctxgc.replay.report import model
from langgraph_ctxgc.replay.report.page import write_html
from langgraph_ctxgc.replay.report.recorder import record_report
from langgraph_ctxgc.storage.audit import Event
from langgraph_ctxgc.thread import Thread
from langgraph_ctxgc.usage.lowered_limit import budget_in_words
from langgraph_ctxgc.usage.totals import DEFAULT_PRICE

_BASIS = (
    "Live: the collector's prompts are those that were sent, and its cost includes its notes and any helper model. "
    "The other policies are replayed. Costs count the schemas of the collector's default tools, and no others."
)
_POINTED_OUT = ("notice", "refusal", "rollback", "restore")


@dataclass(frozen=True)
class _ReportedCall:
    index: int
    """Among all the thread's calls."""
    position: int
    call: Event
    events: list[Event]


class _AuditLogPolicy:
    """A policy that sends what the audit log holds."""

    def __init__(self, thread: Thread, calls: Sequence[_ReportedCall]) -> None:
        log = thread._log
        records, schemas = log.calls(), tool_tokens(ContextGC())
        self._prompts = (
            Prompt(log.store.audit.request(scope, record.number), schemas, call.events)
            for call in calls
            for scope, record in [records[call.index]]
        )

    def prompt(self, new: Sequence[BaseMessage], time: float) -> Prompt:
        return next(self._prompts)


def save_report(
    thread: Thread, path: str | os.PathLike[str], *, cache: Cache | str | None = None, price: float = DEFAULT_PRICE
) -> None:
    """Write one self-contained HTML page on a thread from `gc.thread(...)`. The options are those of `replay`."""
    thread = thread.within(thread._log.origin().namespace)
    heap = thread._log.heap()
    if not heap.head:  # The model node adds the system prompt, so only the requests have it.
        heap.sync([*(message for message in thread.request(0)[:1] if message.type == "system"), *heap.history])
    calls = _reported_calls(thread.events(), heap)
    if not calls:
        raise InputError(f"Thread {thread.id!r} has no logged call whose messages are stored. Name another thread.")
    recording = Recording(heap.history, [(logged.position, logged.call.time) for logged in calls])
    latest = calls[-1].call.detail
    conditions = Conditions.of(thread._host.collector.options, latest.get("budget_set", latest["budget"]), cache, price)
    title, basis = f"Thread {thread.id}", f"{_BASIS} {budget_in_words(latest)}"
    policy, events = _AuditLogPolicy(thread, calls), list(_pointed_out(calls))
    write_html(record_report(recording, policy, conditions, heap, title, basis, events), path)


def _reported_calls(events: Sequence[Event], heap: Heap) -> list[_ReportedCall]:
    """Each call with what led up to it. Of several calls at one point of the history, the last counts."""
    calls: list[_ReportedCall] = []
    waiting: list[Event] = []
    index = -1
    for event in events:
        waiting.append(event)
        if event.kind == "call":
            index += 1
            if newest := heap.get(event.addresses[0]):
                while calls and calls[-1].position >= newest.end:
                    waiting = calls.pop().events + waiting
                calls.append(_ReportedCall(index, newest.end, event, waiting))
                waiting = []
    if calls:
        calls[-1].events.extend(event for event in waiting if event.kind == "helper")
    return calls


def _pointed_out(calls: Sequence[_ReportedCall]) -> Iterator[model.Event]:
    for number, logged in enumerate(calls):
        for event in logged.events:
            if event.kind in _POINTED_OUT:
                text = " ".join([*map(owner_of, event.addresses), event.detail.get("text", "")])
                yield model.Event(number, f"{event.kind}: {event.reason}", text.strip())
