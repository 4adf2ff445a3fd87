"""The metadata that a guard puts on a result that it refused or warned of. No tool output can forge it."""

from dataclasses import replace

from langchain_core.messages import ToolCall, ToolMessage

from langgraph_ctxgc.guards.pending import Objection
from langgraph_ctxgc.history.derived import derived
from langgraph_ctxgc.history.objects import REFUSED, Exchange

MILESTONE_TOOL, REPEAT_TOOL, TRIED_TOOL = "milestone", "allow_repeat", "tried"

_WARNED, _APPROVED, _EDITED = "ctxgc_warning", "ctxgc_approved", "ctxgc_edited"


def refusal(call: ToolCall, objection: Objection) -> ToolMessage:
    return ToolMessage(
        f"Not run. {objection.reason} {objection.advice}".strip(),
        tool_call_id=call["id"],
        name=call["name"],
        status="error",
        response_metadata={REFUSED: objection.guard},
    )


def refused_by(exchange: Exchange) -> str | None:
    return exchange.message.response_metadata.get(REFUSED) if exchange.message else None


def mark_warning(result: ToolMessage, objection: Objection) -> None:
    """The call ran against an objection. The result's content stays the tool's own."""
    result.response_metadata[_WARNED] = [objection.guard, f"That call ran, but note: {objection.reason}"]


def warning_on(exchange: Exchange) -> Objection | None:
    mark = exchange.message.response_metadata.get(_WARNED) if exchange.message else None
    return Objection(*mark) if mark else None


def mark_approved(result: ToolMessage) -> None:
    result.response_metadata[_APPROVED] = True


def was_approved(exchange: Exchange) -> bool:
    return exchange.message is not None and _APPROVED in exchange.message.response_metadata


def mark_edited(result: ToolMessage, call: ToolCall) -> None:
    result.response_metadata[_EDITED] = {"name": call["name"], "args": call["args"]}


def as_run(exchange: Exchange) -> Exchange:
    """The exchange with the call that really ran, where a person edited the one that the history shows."""
    return _as_edited(exchange) or exchange


@derived
def _as_edited(exchange: Exchange) -> Exchange | None:
    if exchange.message is None or not (edit := exchange.message.response_metadata.get(_EDITED)):
        return None
    return replace(exchange, call=ToolCall(name=edit["name"], args=edit["args"], id=exchange.call["id"]))
