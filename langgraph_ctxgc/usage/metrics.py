"""OpenTelemetry counters. Until the application sets a meter provider, they do nothing."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from langgraph_ctxgc.usage.totals import is_guards_refusal, side_call_tokens

if TYPE_CHECKING:
    from opentelemetry.metrics import Counter

    from langgraph_ctxgc.storage.audit import Event
    from langgraph_ctxgc.usage.totals import Usage

_COUNTERS = {
    "calls": ("{call}", "Model calls"),
    "commits": ("{commit}", "Commits, each of which rewrites the prompt"),
    "recalls": ("{call}", "Calls of the recall tool"),
    "refusals": ("{call}", "Tool calls that a guard refused"),
    "tokens.sent": ("{token}", "Input tokens of model calls"),
    "tokens.uncollected": ("{token}", "Input tokens that there would have been without the collector"),
    "tokens.helper": ("{token}", "Input and output tokens of the helper model"),
    "tokens.handoff": ("{token}", "Input and output tokens of handoff calls"),
}


def count_call(usage: Usage) -> None:
    _counter("calls").add(usage.calls)
    _counter("recalls").add(usage.recalls)
    _counter("tokens.sent").add(usage.tokens_sent)
    _counter("tokens.uncollected").add(usage.tokens_uncollected)


def count_event(event: Event) -> None:
    """The reason of a commit or a refusal is one of a few fixed phrases, never the conversation's text."""
    if event.kind == "commit" or is_guards_refusal(event):
        _counter(f"{event.kind}s").add(1, {"reason": event.reason})
    elif event.kind in ("helper", "handoff"):
        _counter(f"tokens.{event.kind}").add(side_call_tokens(event))


@cache
def _counter(name: str) -> Counter:
    from opentelemetry.metrics import get_meter

    unit, description = _COUNTERS[name]
    return get_meter("langgraph_ctxgc").create_counter(f"ctxgc.{name}", unit, description)
