"""Sorts the content blocks of every format into a few kinds."""

from typing import Any, Literal, TypeVar

from langchain_core.messages import BaseMessage

Block = str | dict[str, Any]
Kind = Literal["text", "media", "reasoning", "call", "marker", "other"]
Message = TypeVar("Message", bound=BaseMessage)

MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")

_TYPES: dict[Kind, str] = {
    "text": "text input_text output_text text-plain refusal guard_content json custom_tool_call_output",
    "media": "image image_url input_image file input_file document audio input_audio video video_url media "
    "image_generation_call computer_call_output computer_screenshot",
    "reasoning": "thinking redacted_thinking reasoning reasoning_content reasoningContent function_call_signature",
    "call": "tool_use tool_call tool_call_chunk invalid_tool_call function_call custom_tool_call",
    "marker": "cachePoint",
}
_KINDS = {name: kind for kind, names in _TYPES.items() for name in names.split()}


def native(block: dict[str, Any]) -> dict[str, Any]:
    """The provider's own block, where LangChain has wrapped it."""
    value = block.get("value")
    return value if block.get("type") == "non_standard" and isinstance(value, dict) else block


def type_of(block: Block) -> str:
    """A block's type. Bedrock's own blocks have none and are named by their only key."""
    if not isinstance(block, dict):
        return "text"
    block = native(block)
    return str(block.get("type") or (next(iter(block)) if len(block) == 1 else ""))


def kind_of(block: Block) -> Kind:
    kind = _KINDS.get(type_of(block), "other")
    if isinstance(block, dict):
        if kind == "media" and plain_document(block) is not None:
            return "text"
        if type_of(block) == "text-plain" and "text" not in block:
            return "media"
    return kind


def plain_document(block: dict[str, Any]) -> str | None:
    """The text of a document that is attached as text."""
    block = native(block)
    source = block.get("source")
    if isinstance(source, dict) and source.get("type") == "text":
        return str(source.get("data", ""))
    return str(block.get("text", "")) if block.get("source_type") == "text" else None


def blocks_of(message: BaseMessage) -> list[Block]:
    """The content as a list. A result that is already wrapped for Anthropic is unwrapped; its client wraps it again."""
    if isinstance(message.content, str):
        return [message.content] if message.content else []
    blocks: list[Block] = []
    for block in message.content:
        if message.type == "tool" and isinstance(block, dict) and block.get("type") == "tool_result":
            inner = block.get("content") or []
            blocks += inner if isinstance(inner, list) else [inner]
        else:
            blocks.append(block)
    return blocks


def without(block: dict[str, Any], *keys: str) -> dict[str, Any]:
    """A copy of a block that has these keys neither itself nor among its extras."""
    copy = {key: value for key, value in block.items() if key not in keys}
    if isinstance(extras := copy.get("extras"), dict):
        copy["extras"] = {key: value for key, value in extras.items() if key not in keys}
        if not copy["extras"]:
            del copy["extras"]
    return copy


def field_of(block: Block, key: str) -> Any:
    """A field of a block, which LangChain's standard blocks keep among their extras."""
    if not isinstance(block, dict):
        return None
    extras = block.get("extras")
    return block.get(key) or (extras.get(key) if isinstance(extras, dict) else None)
