"""How a guard signs the results it touches. The mark is metadata, so no tool output can forge it."""

from dataclasses import dataclass
from typing import Literal

from langchain_core.messages import ToolCall, ToolMessage

from langgraph_ctxgc.core.objects import Exchange

GuardName = Literal["loop", "limit", "duplicate", "doubt", "retry", "drift"]

_REFUSED, _WARNED = "ctxgc_refused", "ctxgc_warning"


@dataclass(frozen=True)
class Objection:
    """What a guard has against a call, in words for the agent."""

    guard: GuardName
    reason: str
    advice: str = ""
    """What to do instead of a call that was refused."""


def refusal(call: ToolCall, objection: Objection) -> ToolMessage:
    return ToolMessage(
        f"Not run. {objection.reason} {objection.advice}".strip(),
        tool_call_id=call["id"],
        name=call["name"],
        status="error",
        response_metadata={_REFUSED: objection.guard},
    )


def with_warning(result: ToolMessage, objection: Objection) -> ToolMessage:
    """The result of a call that ran against an objection. Its content stays the tool's own."""
    mark = [objection.guard, f"That call ran, although: {objection.reason}"]
    return result.model_copy(update={"response_metadata": {**result.response_metadata, _WARNED: mark}})


def refused_by(exchange: Exchange) -> str | None:
    return exchange.message.response_metadata.get(_REFUSED) if exchange.message else None


def warning_on(exchange: Exchange) -> Objection | None:
    mark = exchange.message.response_metadata.get(_WARNED) if exchange.message else None
    return Objection(*mark) if mark else None


def ran(exchange: Exchange) -> bool:
    return exchange.message is not None and not refused_by(exchange)
