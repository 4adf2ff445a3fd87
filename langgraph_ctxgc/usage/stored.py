"""The usage of stored threads: from the audit log, and from the archive where the log is silent."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

from langchain_core.messages import AIMessage

from langgraph_ctxgc.budget.inputs import ViewInputs
from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.calls.options import Options
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import PIN_TOOL, RECALL_TOOL
from langgraph_ctxgc.providers.catalog import GENERIC, provider_of_reply
from langgraph_ctxgc.providers.usage import TokenCounts, usage_of
from langgraph_ctxgc.recall.archived import ArchivedHistory
from langgraph_ctxgc.settings import require_count, require_price
from langgraph_ctxgc.storage.audit import AuditScope, Event, Record
from langgraph_ctxgc.storage.store import Store
from langgraph_ctxgc.usage.figures import DETAIL_KEY, CallFigures
from langgraph_ctxgc.usage.metering import only_uses, uncollected_size
from langgraph_ctxgc.usage.period import Period, When
from langgraph_ctxgc.usage.totals import MeteredCall, Usage, add_up

_KINDS = ("call", "commit", "refusal", "helper", "handoff")
_OWN_TOOLS = (RECALL_TOOL, PIN_TOOL)
_TAILS = (3, 32)
"""Messages that are read from the end of the archive to find the latest reply. The first mostly do."""
_UNKNOWN = {
    "rebuilt": "Release 0.1.0 logged {:,} of the calls. Their uncollected size is rebuilt from the stored messages, "
    "with forks read as one history. The size of the collector's own tool schemas and pins is unknown, so they count "
    "on both sides.",
    "lost": "For {:,} of the calls that release 0.1.0 logged, the messages are not stored. Their uncollected size and "
    "recalls are unknown, so they count as saving nothing.",
}


def stored_usage(
    store: Store,
    scopes: Iterable[AuditScope] | None,
    options: Options,
    price: float,
    since: When | None = None,
    until: When | None = None,
    window: int | None = None,
) -> Usage:
    """Without `scopes`, of the whole store."""
    require_price(price)
    if window is not None:
        require_count("window", window, least=1)
    period = Period.of(since, until, options.clock())
    if scopes is None:
        chains = store.audit.between(period.since, period.until, _KINDS)
    else:
        chains = {scope: store.audit.records(scope, kinds=_KINDS) for scope in scopes}
    conversations: defaultdict[tuple[str, str], list[_Log]] = defaultdict(list)
    for scope, records in chains.items():
        log = _Log.of(records)
        if scopes is None and any(call.figures is None for call in log.calls):  # Rebuilding starts at the beginning.
            log = _Log.of(store.audit.records(scope, kinds=_KINDS))
        conversations[scope.thread_id, scope.namespace].append(log)
    gaps: Counter[str] = Counter()
    for (thread_id, namespace), logs in conversations.items():
        callers = [log for log in logs if log.calls]
        for log in callers:
            channel = log.calls[-1].event.detail.get("messages_key", "messages")
            origin = CallOrigin(thread_id, namespace, store=store, channel=channel)
            gaps += _complete(log, store, origin, options, period, alone=len(callers) == 1)
    calls: defaultdict[str, list[MeteredCall]] = defaultdict(list)
    others: defaultdict[str, list[Event]] = defaultdict(list)
    for (thread_id, _), logs in conversations.items():
        calls[thread_id] += (call for log in logs for call in log.calls if call.event.time in period)
        others[thread_id] += (event for log in logs for event in _besides_calls(log.events) if event.time in period)
    return replace(
        add_up({id: (calls[id], others[id]) for id in calls if calls[id] or others[id]}, price, window),
        unknown=tuple(text.format(gaps[gap]) for gap, text in _UNKNOWN.items() if gaps[gap]),
        since=None if since is None else period.since,
        until=None if until is None else period.until,
    )


@dataclass(frozen=True)
class _Log:
    """Of one model node."""

    events: list[Event]
    calls: list[MeteredCall]

    @classmethod
    def of(cls, records: Sequence[Record]) -> Self:
        events = [record.event for record in records]
        return cls(events, _calls_in(events))


def _complete(
    log: _Log, store: Store, origin: CallOrigin, options: Options, period: Period, *, alone: bool
) -> Counter[str]:
    """Add what only the archive knows. With several model nodes, it does not say whose reply is whose."""
    old, latest = [call for call in log.calls if call.figures is None], log.calls[-1]
    # No later call carries the report on the latest one, but a GCSaver has stored its reply.
    if not old and not (store.has_saver and alone and latest.event.time in period):
        return Counter()
    heap = Heap(digits=len(latest.event.addresses[0]) - 1)
    if old:
        heap.sync(ArchivedHistory(store, origin).history())
    else:
        _read_back_to(latest.event.addresses[0], heap, store, origin)
    gaps = _rebuild(old, log.events, heap, options, period)
    for call in [*old, latest] if alone else ():
        call.reported = call.reported or _report_in_reply(call, heap)
    return gaps


def _calls_in(log: Sequence[Event]) -> list[MeteredCall]:
    """One for each request that a provider took, with the report that a later call carries."""
    calls: list[MeteredCall] = []
    latest: dict[str, MeteredCall] = {}
    for event in (event for event in log if event.kind == "call"):
        figures = CallFigures.in_detail(event.detail)
        if calls and (event.detail.get("amends") or (figures and figures.retry)):
            calls.pop()
        if figures and figures.previous and (answered := latest.get(figures.previous[0])):
            answered.reported = TokenCounts(*figures.previous[1:])
        calls.append(MeteredCall(event, figures))
        latest[event.addresses[0]] = calls[-1]
    return calls


def _besides_calls(log: Sequence[Event]) -> list[Event]:
    """A refused request is prepared anew, which logs its commit a second time."""
    kept: list[Event] = []
    latest: list[Event] = []
    coming: list[Event] = []
    for event in log:
        if event.kind == "call":
            kept += [] if event.detail.get(DETAIL_KEY, {}).get("retry") else latest
            latest, coming = coming, []
        else:
            (coming if event.kind == "commit" else kept).append(event)
    return kept + latest + coming


def _read_back_to(address: str, heap: Heap, store: Store, origin: CallOrigin) -> None:
    key = origin.archive_key
    hashes = [hash_ for hash_, _ in store.archive.keys(key)]
    for count in _TAILS:
        heap.sync(store.archive.load(key, hashes[-count:]))
        if heap.get(address):
            return


def _report_in_reply(call: MeteredCall, heap: Heap) -> TokenCounts | None:
    newest = heap.get(call.event.addresses[0])
    reply = next(iter(heap.history[newest.end : newest.end + 1]), None) if newest else None
    return usage_of(reply) if isinstance(reply, AIMessage) else None


def _rebuild(
    calls: Sequence[MeteredCall], log: Sequence[Event], heap: Heap, options: Options, period: Period
) -> Counter[str]:
    """Give figures to calls that release 0.1.0 logged. Returns how many have each kind of gap."""
    gaps: Counter[str] = Counter()
    if not calls:
        return gaps
    writers = (provider_of_reply(message) for message in reversed(heap.history) if isinstance(message, AIMessage))
    provider = options.provider or next(filter(None, writers), GENERIC)
    cache, inputs = options.cache or provider.cache, ViewInputs(heap, options.policy, provider, 0, 0, 0, recall=True)
    sizes = [0, *accumulate(uncollected_size(inputs, item, _OWN_TOOLS) for item in heap.objects)]
    task = uncollected_size(inputs, heap.task, ()) if heap.task else 0
    # The first layer is the system text, the tool schemas, the task and the pins.
    fixed = max(min(call.event.detail["layers"]["L0"] for call in calls) - task, 0)
    rewriting = _calls_after_commits(log)
    reports = [report for call in calls if (report := _report_in_reply(call, heap))]
    caches = not reports or any(report.cache_read for report in reports)
    previous, seen = None, 0
    for call in calls:
        event, newest = call.event, heap.get(call.event.addresses[0])
        extends = previous is not None and id(event) not in rewriting
        prefix = (previous.tokens_after or 0) if previous and extends else fixed
        uncollected, uncollected_prefix, recalls = event.tokens_after or 0, prefix, 0
        if newest:
            end = newest.index + 1
            uncollected = 0 if only_uses(newest, _OWN_TOOLS) else fixed + sizes[end]
            uncollected_prefix = fixed + sizes[min(seen, end)]
            recalls = sum(x.tool == RECALL_TOOL for item in heap.objects[seen:end] for x in item.exchanges)
            seen = max(seen, end)
        warm = caches and previous is not None and event.time - previous.time <= cache.ttl
        call.figures = CallFigures(
            uncollected, prefix, uncollected_prefix, extends, warm, cache.read, cache.write, recalls=recalls
        )
        gaps["rebuilt" if newest else "lost"] += event.time in period
        previous = event
    return gaps


def _calls_after_commits(log: Sequence[Event]) -> set[int]:
    """By the identity of their events. A call that amends another takes over its commit."""
    found, committed, last_committed = set(), False, False
    for event in log:
        if event.kind == "commit":
            committed = True
        elif event.kind == "call":
            last_committed, committed = committed or (last_committed and bool(event.detail.get("amends"))), False
            if last_committed:
                found.add(id(event))
    return found
