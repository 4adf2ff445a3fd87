"""Reads the blocks of tools that the provider runs: their calls and results, and what they leave behind."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ToolCall

from langgraph_ctxgc.formats.values import as_text
from langgraph_ctxgc.providers.blocks import blocks_of, field_of, fields_in, items_of, kind_of, native
from langgraph_ctxgc.providers.calls import call_id

_ARGUMENTS = ("input", "args", "arguments", "action", "operation", "code", "queries")
_OUTPUTS = ("content", "output", "outputs", "results", "result", "tools", "error")
_BODIES = ("", "text", "data", "stdout", "logs", *_OUTPUTS)
_UNREADABLE = ("type", "index", "encrypted_", "signature", "media_type")
_ENDINGS = ("_tool_result", "_tool_use", "_call_output", "_output", "_call")


class Served(NamedTuple):
    """What a message holds of one use of a provider's tool."""

    call: ToolCall
    result: str | None
    """None if it is in a later message."""
    failed: bool


def is_paused(message: BaseMessage) -> bool:
    """Whether the provider broke off this reply, and goes on with it if it is sent back last."""
    metadata = message.response_metadata
    return metadata.get("finish_state") == "suspended" or metadata.get("stop_reason") in ("pause_turn", "compaction")


def waits(item: dict[str, Any], message: BaseMessage) -> bool:
    """Whether the turn cannot end until another block answers this one."""
    if item.get("type") == "server_tool_call":  # LangChain's standard form. Only Claude's can be answered later.
        return message.response_metadata.get("model_provider") == "anthropic"
    return str(item.get("type")).endswith(("_tool_use", "_approval_request"))


def answered_id(item: dict[str, Any]) -> str:
    """The id of the call or request without which this block is refused."""
    if item.get("type") == "server_tool_result":
        return str(item.get("tool_call_id")) if field_of(item, "block_type") else ""
    output = item.get("call_id") if str(item.get("type")).endswith("_output") else None
    return str(item.get("tool_use_id") or item.get("approval_request_id") or output or "")


def caller_id(block: dict[str, Any]) -> str:
    """The id of the provider's program that made this call. Empty if the model made it."""
    caller = field_of(native(block), "caller")
    return str(caller.get("tool_id") or caller.get("caller_id") or "") if isinstance(caller, dict) else ""


def program_calls(message: BaseMessage) -> dict[str, str]:
    """The calls whose results go to the provider's running code and not to the model, each with its program."""
    if not isinstance(message, AIMessage) or isinstance(message.content, str):
        return {}
    calls = (block for block in message.content if isinstance(block, dict) and kind_of(block) == "call")
    return {call_id(block): program for block in calls if (program := caller_id(block))}


def as_the_model_reads(step: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    """A step without the calls that a program made and their results, which are sent but are no part of the prompt."""
    reply = step[0]
    if not (isinstance(reply, AIMessage) and (hidden := program_calls(reply))):
        return step
    reply = reply.model_copy(update={"tool_calls": [call for call in reply.tool_calls if call["id"] not in hidden]})
    results = [result for result in step[1:] if getattr(result, "tool_call_id", None) not in hidden]
    return [reply, *results] if results or any(kind_of(block) != "call" for block in reply.content) else []


def loaded_tools(message: BaseMessage) -> list[str]:
    """The names of the deferred tools that this message brings into the prompt."""
    holders = [b for b in blocks_of(message) if isinstance(b, dict) and kind_of(b) == "other"]
    found = (part for _, part in fields_in([b for b in holders if native(b).get("type") != "tool_removal"]))
    references = (part for part in found if isinstance(part, dict) and part.get("type") == "tool_reference")
    return [str(reference.get("tool_name") or reference.get("name")) for reference in references]


def ran_on_server(reply: AIMessage) -> bool:
    """Whether the provider ran a tool for this reply, and so may have read the prompt more than once."""
    usage = reply.response_metadata.get("usage")
    counts = usage.get("server_tool_use") if isinstance(usage, Mapping) else None
    counted = isinstance(counts, Mapping) and any(counts.values())
    return bool(items_of(reply) or program_calls(reply) or counted or reply.response_metadata.get("grounding_metadata"))


def served_in(message: BaseMessage, earlier: Mapping[str, ToolCall]) -> list[Served]:
    """One entry for each use, in order. `earlier` has the calls that were made in other messages."""
    found: dict[str, Served] = {}
    for place, item in enumerate(items_of(message)):
        answered = answered_id(item) or str(item.get("tool_call_id") or "")
        args = next((_arguments(key, item) for key in _ARGUMENTS if key in item), None)
        own = args is not None or not answered
        id = (call_id(item) or str(item.get("id") or f"#{place}")) if own else answered
        call = ToolCall(name=_name(item), args=args or {}, id=id)
        if not own:
            call = found[id].call if id in found else earlier.get(id, call)
        output = {key: item[key] for key in _OUTPUTS if item.get(key)}
        result = "\n".join(_lines(output or ({} if args is not None else item)))
        unanswered = args is not None and not output and (waits(item, message) or "call_id" in item)
        found[id] = Served(call, None if unanswered else result, _failed(item))
    return list(found.values())


def _name(item: dict[str, Any]) -> str:
    kind = str(field_of(item, "block_type") or item.get("type") or "block")
    by_type = next((kind.removesuffix(ending) for ending in _ENDINGS if kind.endswith(ending)), kind)
    return str(field_of(item, "tool_name") or item.get("name") or by_type)


def _arguments(key: str, item: dict[str, Any]) -> dict[str, Any]:
    value = item[key] or field_of(item, "partial_json") or {}  # A streamed call has its input there.
    if isinstance(value, str) and key != "code":
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return {key: value}
    return value if isinstance(value, dict) else {key: value}


def _lines(output: dict[str, Any]) -> Iterator[str]:
    """A page or a program's output stands as it is, and any other field behind its name."""
    encoded = None
    for key, value in fields_in(output):
        if isinstance(value, dict):
            encoded = value.get("data") if value.get("type") == "base64" else None
        elif not isinstance(value, list) and value not in (None, "", encoded) and not key.startswith(_UNREADABLE):
            yield as_text(value) if key in _BODIES else f"{key}: {as_text(value)}"


def _failed(item: dict[str, Any]) -> bool:
    content = item.get("content")
    inside = isinstance(content, dict) and (content.get("error_code") or content.get("return_code"))
    return bool(inside or item.get("is_error") or item.get("error") or item.get("status") in ("error", "failed"))
