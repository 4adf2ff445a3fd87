"""Put each model call's figures into its trace, as metadata that every callback handler receives."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_callback_manager_for_config, var_child_runnable_config

from langgraph_ctxgc.calls.model_call import Request
from langgraph_ctxgc.collector.collector import Collector
from langgraph_ctxgc.storage.audit import Event
from langgraph_ctxgc.usage import metrics
from langgraph_ctxgc.usage.figures import CallFigures
from langgraph_ctxgc.usage.totals import MeteredCall, Usage, add_up

SPAN_NAME = "ctxgc_usage"
_COUNTS = (
    "tokens_sent",
    "tokens_uncollected",
    "tokens_saved",
    "cache_read_tokens",
    "commits",
    "recalls",
    "refusals",
    "helper_tokens",
    "handoff_tokens",
)
# No price is known here. At this one, a bill is in tokens of uncached input.
_ONE_A_TOKEN = 1e6


@contextmanager
def traced(collector: Collector, request: Request, config: RunnableConfig) -> Iterator[RunnableConfig]:
    """Whatever runs inside carries the figures, as does whatever is given the config that this yields."""
    usage = _estimate(collector, request)
    figures = _metadata(usage)
    ambient = var_child_runnable_config.get() or config
    token = var_child_runnable_config.set({**ambient, "metadata": {**ambient.get("metadata", {}), **figures}})
    try:
        yield {**config, "metadata": {**config.get("metadata", {}), **figures}}
    finally:
        var_child_runnable_config.reset(token)
    metrics.count_call(usage)


def trace_ahead(collector: Collector, request: Request, config: RunnableConfig) -> None:
    """For a request that another node will send, out of our reach: the figures get a span of their own."""
    usage = _estimate(collector, request)
    manager = get_callback_manager_for_config(config)
    manager.add_metadata(_metadata(usage), inherit=False)
    manager.on_chain_start(None, {}, name=SPAN_NAME).on_chain_end({})
    metrics.count_call(usage)


def is_collected(metadata: Mapping[str, object]) -> bool:
    """Whether a run with this metadata is, or announces, a model call that a collector prepared."""
    return "ctxgc_tokens_sent" in metadata


def _estimate(collector: Collector, request: Request) -> Usage:
    calls = [MeteredCall(e, CallFigures.in_detail(e.detail)) for e in request.events if e.kind == "call"]
    events: Sequence[Event] = [*request.events, *collector.metering.helper_bills.take(request.call.origin)]
    usage = add_up({"": (calls, events)}, _ONE_A_TOKEN)
    # These may have been logged before this request: by a tool call, or by the collector node.
    figures = (calls and calls[-1].figures) or CallFigures()
    return replace(usage, commits=figures.commits, refusals=figures.refusals)


def _metadata(usage: Usage) -> dict[str, int]:
    return {
        **{f"ctxgc_{name}": getattr(usage, name) for name in _COUNTS},
        "ctxgc_bill_tokens": round(usage.bill),
        "ctxgc_bill_tokens_uncollected": round(usage.bill_uncollected),
    }
