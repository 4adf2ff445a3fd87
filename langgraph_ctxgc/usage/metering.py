"""Works out each call's figures. They ride on its "call" event, so they cost no write of their own."""

import threading
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from cachetools import LRUCache

from langgraph_ctxgc.budget.inputs import Policy, ViewInputs
from langgraph_ctxgc.budget.schemas import added_tokens
from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.calls.tool_spec import ToolSpec
from langgraph_ctxgc.formats.values import as_json
from langgraph_ctxgc.history.derived import calls_with
from langgraph_ctxgc.history.objects import QUERY_TOOL, RECALL_TOOL, Exchange, HeapObject
from langgraph_ctxgc.providers.usage import TokenCounts
from langgraph_ctxgc.state import State
from langgraph_ctxgc.state_keys import Entries, StateKey
from langgraph_ctxgc.storage.audit import AuditScope, Event
from langgraph_ctxgc.tokens import count_tokens
from langgraph_ctxgc.usage import metrics
from langgraph_ctxgc.usage.figures import CallFigures
from langgraph_ctxgc.usage.lowered_limit import budget_detail
from langgraph_ctxgc.view.render import render
from langgraph_ctxgc.view.view import View

_MOST_WAITING = 1_000
_WORTH_FETCHING = 100
"""Tokens. A shorter result that repeats is a status or an acknowledgement, which the agent wanted anyway."""


@dataclass(frozen=True)
class _Ledger:
    """What one call hands to the next."""

    history: int
    """The tokens of the whole history so far, with whatever the collector has since moved out of the state."""
    reported: tuple[int, int, int] | None = None


@dataclass(frozen=True)
class _Arrived:
    """What is known of a call before its request is decided. It stays in the state only until then."""

    figures: CallFigures
    """Without system text and tool schemas."""
    own_schemas: int
    needless: bool
    """The latest step only used the collector's tools, or fetched again what it had removed."""


_LEDGER, _ARRIVED = StateKey("usage", _Ledger), StateKey("usage_arrived", _Arrived)


class HelperBills:
    """The helper model works between calls, so its events wait here for the trace of the conversation's next one."""

    def __init__(self) -> None:
        self._waiting: LRUCache[AuditScope, list[Event]] = LRUCache(_MOST_WAITING)
        self._lock = threading.Lock()

    def add(self, origin: CallOrigin, event: Event) -> None:
        metrics.count_event(event)
        if origin.scope:
            with self._lock:
                self._waiting.setdefault(origin.scope, []).append(event)

    def take(self, origin: CallOrigin) -> list[Event]:
        with self._lock:
            return self._waiting.pop(origin.scope, []) if origin.scope else []


class Metering:
    def __init__(self, budget: int | None, own_tools: Sequence[ToolSpec], helper_bills: HelperBills) -> None:
        self._budget, self.helper_bills = budget, helper_bills
        self._own_tools = [(spec.name, spec.description) for spec in own_tools]

    def measure_arrivals(self, context: CallContext) -> None:
        """The history is measured here, since a commit may move a part of it out of the state."""
        if context.call.stage == "retrieve":
            return
        sent, ledger, heap = context.state.sent, _LEDGER.get(context.state), context.heap
        last, tools = heap.unchanged_through(sent.newest, sent.chain), context.call.tools
        our_tools = [tool for tool in tools if self._is_ours(tool)]
        own = {*(tool.name for tool in our_tools), *([RECALL_TOOL] if context.call.recall else [])}
        schemas = added_tokens(our_tools, tools)
        calls = [(item, x) for item in context.just_happened for x in item.exchanges]
        ours = [x for _, x in calls if x.tool in own]
        repeats = [x for item, x in calls if x.tool not in own and _is_repeat(context, item, x)]
        extra = {*ours, *repeats}
        needless = [item for item in context.just_happened if item.exchanges and extra.issuperset(item.exchanges)]
        if last:
            before = ledger.history if ledger else _size(context, heap.objects[: last.index + 1], own)
            history = before + _size(context, (item for item in context.arrivals if item not in needless), own)
            history -= sum(x.result.tokens for item, x in calls if x in repeats and item not in needless)
        else:
            before, history = 0, _size(context, heap.objects, own)
        recalls = [x for x in ours if x.tool == RECALL_TOOL]
        figures = CallFigures(
            uncollected=history,
            uncollected_prefix=before,
            extends=bool(before),
            recalls=len(recalls),
            queries=sum(x.tool == QUERY_TOOL for x in ours),
            repeats=len(repeats),
            fetched_from=tuple(sorted({*_tools_recalled(context, recalls), *(x.tool for x in repeats)} - own)),
            output=sum(count_tokens(x.tool + as_json(x.args)) for x in extra) + sum(s.said.tokens for s in needless),
            window=_window(context),
            refusals=sum(x.refused for _, x in calls),
            follows=sent.newest,
            previous=(sent.newest, *ledger.reported) if sent.newest and ledger and ledger.reported else None,
        )
        newest = heap.objects[-1]
        is_needless = newest in needless or only_uses(newest, own)
        arrived = _Arrived(_under_cache(figures, context), schemas, is_needless)
        context.keep({**_LEDGER.set(_Ledger(history)), **_ARRIVED.set(arrived)})

    def measure_request(self, context: CallContext, view: View) -> tuple[Entries, dict[str, object]]:
        """What the state keeps, and the figures for the call's audit event."""
        if (arrived := _ARRIVED.get(view.state)) is None:
            return {}, {}
        call, figures, overhead = context.call, arrived.figures, view.inputs.overhead
        extends = figures.extends and not context.committed
        prefix = figures.prefix if extends else overhead
        figures = replace(figures, extends=extends, prefix=prefix, commits=figures.commits + context.committed)
        fixed = max(overhead - arrived.own_schemas, 0)
        final = replace(
            figures,
            uncollected=0 if arrived.needless else fixed + figures.uncollected,
            uncollected_prefix=fixed + figures.uncollected_prefix,
            retry=bool(call.ceiling or call.reasoning_refused or call.roles_refused),
        )
        # A retriever node may follow, and log this call again.
        kept = replace(arrived, figures=figures) if call.stage == "collect" else None
        lowered = budget_detail(self._budget, view.inputs.budget, call, view.state.calibration)
        return _ARRIVED.set(kept), {**final.as_detail(), **lowered}

    def take_usage(self, state: State, usage: TokenCounts) -> Entries:
        ledger, reported = _LEDGER.get(state), (usage.input_tokens, usage.cache_read, usage.cache_write)
        return _LEDGER.set(replace(ledger, reported=reported)) if ledger else {}

    def _is_ours(self, tool: object) -> bool:
        """A user's tool may have one of our names."""
        return (getattr(tool, "name", None), getattr(tool, "description", None)) in self._own_tools


def _window(context: CallContext) -> int:
    known, call = context.state.calibration, context.call
    refused = known.ceiling and round(known.ceiling * known.scale + known.hidden)
    return min(filter(None, [call.window, call.silent_window, refused]), default=0)


def _is_repeat(context: CallContext, item: HeapObject, again: Exchange) -> bool:
    """Whether the latest call like this one got the same result, and that is no longer in the prompt."""
    commit, heap = context.state.commit, context.heap
    if commit is None or again.result.tokens < _WORTH_FETCHING:
        return False
    if not calls_with(_result_text, again.result.text, before := heap.objects[: item.index]):
        return False
    earlier = ((step, x) for step in reversed(before) for x in step.exchanges)
    twin = next(((step, x) for step, x in earlier if x.tool == again.tool and x.args == again.args), None)
    if twin is None or twin[1].result.text != again.result.text:
        return False
    step, first = twin
    last_folded = heap.get(commit.folded_through)
    if last_folded and step.index <= last_folded.index and step.address not in commit.kept:
        return True
    return any(edit.kind == "mask" and edit.address == first.address for edit in context.state.edits)


def _result_text(exchange: Exchange) -> str:
    return exchange.result.text


def _tools_recalled(context: CallContext, recalls: Iterable[Exchange]) -> list[str]:
    addresses = [str(x.args.get("address", "")).strip() for x in recalls]
    steps = [(address, step) for address in addresses if (step := context.heap.get(address))]
    return [x.tool for address, step in steps for x in step.exchanges if address in (step.address, x.address)]


def _under_cache(figures: CallFigures, context: CallContext) -> CallFigures:
    sent, known, cache = context.state.sent, context.state.calibration, context.provider.cache
    figures = replace(figures, prefix=sent.tokens, scale=known.scale, hidden=known.hidden)
    ttl = cache.ttl if known.ttl is None else known.ttl
    # A provider that reports usage and has never reported a hit may not cache at all.
    caches = known.hits or not known.counted
    warm = caches and sent.newest is not None and context.now - sent.at <= ttl
    return replace(figures, warm=warm, read=cache.read, write=cache.write)


def _size(context: CallContext, objects: Iterable[HeapObject], own: Collection[str]) -> int:
    call = context.call
    inputs = ViewInputs(context.heap, Policy(), context.provider, 0, 0, context.now, call.recall, queries=call.queries)
    return sum(uncollected_size(inputs, item, own) for item in objects)


def uncollected_size(inputs: ViewInputs, item: HeapObject, own: Collection[str]) -> int:
    """An object's tokens in a history that has no collector, and so none of the tools that `own` names."""
    if only_uses(item, own):
        return 0
    return render(inputs, item).tokens - sum(x.result.tokens for x in item.exchanges if x.tool in own)


def only_uses(item: HeapObject, own: Collection[str]) -> bool:
    return bool(item.exchanges) and all(x.tool in own for x in item.exchanges)
