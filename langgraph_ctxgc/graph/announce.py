"""Show the collector's events in standard logging, metrics, the custom stream and callbacks."""

import logging
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

from langchain_core.callbacks import dispatch_custom_event
from langchain_core.runnables import RunnableConfig

from langgraph_ctxgc.graph.internals import runtime_of
from langgraph_ctxgc.storage.audit import Event
from langgraph_ctxgc.usage.metrics import count_event

EVENT_NAME = "ctxgc"
# The others would put an event into users' streams at nearly every call.
_NOTEWORTHY = ("trim", "commit", "refusal")

logger = logging.getLogger("langgraph_ctxgc")


def announce(events: Iterable[Event], config: RunnableConfig, *, stream: bool) -> None:
    for event in events:
        count_event(event)
        noteworthy = event.kind in _NOTEWORTHY
        level = logging.INFO if noteworthy else logging.DEBUG
        logger.log(level, "%s (%s): %s -> %s tokens", event.kind, event.reason, event.tokens_before, event.tokens_after)
        runtime = runtime_of(config.get("configurable", {}))
        if noteworthy and runtime:
            if stream:
                runtime.stream_writer({EVENT_NAME: _without_text(event)})
            if getattr(config.get("callbacks"), "parent_run_id", None):
                dispatch_custom_event(EVENT_NAME, _without_text(event), config=config)


def _without_text(event: Event) -> dict[str, Any]:
    """Streams reach the end user, so arguments and results stay in the audit log."""
    detail = {key: value for key, value in event.detail.items() if key == "tool" or isinstance(value, int | float)}
    return asdict(replace(event, detail=detail))
