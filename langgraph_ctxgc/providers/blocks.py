"""Sorts the content blocks of every format into a few kinds, and reads and replaces the text among them."""

import json
from collections.abc import Iterator
from typing import Any, Literal, TypeVar

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_ctxgc.formats.values import as_json
from langgraph_ctxgc.providers.media import UNKNOWN_MEDIA, MediaPrices, block_tokens

Block = str | dict[str, Any]
Kind = Literal["text", "media", "reasoning", "call", "marker", "other"]
Message = TypeVar("Message", bound=BaseMessage)

MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")
CUSTOM_OUTPUT = "custom_tool_call_output"

_TYPES: dict[Kind, str] = {
    "text": "text input_text output_text text-plain refusal guard_content json custom_tool_call_output",
    "media": "image image_url input_image file input_file document audio input_audio video video_url media "
    "image_generation_call computer_call_output computer_screenshot",
    "reasoning": "thinking redacted_thinking reasoning reasoning_content reasoningContent function_call_signature",
    "call": "tool_use tool_call tool_call_chunk invalid_tool_call function_call custom_tool_call",
    "marker": "cachePoint",
}
_KINDS = {name: kind for kind, names in _TYPES.items() for name in names.split()}
_TEXT_KEYS = ("text", "refusal", "output", "json")
_SEALED_KEYS = {"signature", "encrypted_content", "encrypted_stdout", "redacted_content", "data"}
# The provider's blocks that the application sends, in a user's or a system message.
_SENT_ITEMS = ("tool_addition", "tool_removal", "additional_tools", "configuration_update")
_ANSWER_KEYS = ("approval_request_id", "call_id")
_DEFINITION_KEYS = ("tool", "tools")
_UNBILLED_KEYS = {"type", "id", "tool_use_id", "tool_call_id", "status", "base64", *MARKER_KEYS}


def native(block: dict[str, Any]) -> dict[str, Any]:
    """The provider's own block, where LangChain has wrapped it."""
    value = block.get("value")
    return value if str(block.get("type")).startswith("non_standard") and isinstance(value, dict) else block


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


def text_of(message: BaseMessage) -> str:
    """All text that the content sends, blocks joined by a newline: no base64, calls or reasoning."""
    if isinstance(message.content, str):
        return "" if _is_screenshot(message) else message.content
    return "\n".join(filter(None, (_text(block) for block in blocks_of(message) if _kind(message, block) == "text")))


def addressed_text_of(message: BaseMessage) -> str:
    """The text from which a message's address is made. Stored threads depend on it, so it never changes."""
    if isinstance(message, AIMessage) or not items_of(message):
        return text_of(message)
    blocks = (block for block in blocks_of(message) if kind_of(block) not in ("media", "marker"))
    return "\n".join(filter(None, map(_text, blocks)))


def items_of(message: BaseMessage) -> list[dict[str, Any]]:
    """The blocks of tools that the provider runs, and those we do not know. They are sent unchanged or not at all."""
    if isinstance(message.content, str):
        return []
    return [native(block) for block in message.content if isinstance(block, dict) and _kind(message, block) == "other"]


def hidden_text_of(message: BaseMessage) -> str:
    """Other text that is billed as input: reasoning and the provider's own blocks. For counting only."""
    hidden: list[Any] = [block for block in blocks_of(message) if _kind(message, block) in ("reasoning", "other")]
    if isinstance(message, AIMessage):
        hidden += [message.additional_kwargs.get(key) for key in ("reasoning_content", "reasoning")]
    return "\n".join(_strings(hidden))


def media_of(message: BaseMessage) -> list[dict[str, Any]]:
    """The images, files and recordings in a message."""
    if isinstance(message.content, str):
        return [{"type": "image", "url": message.content}] if _is_screenshot(message) else []
    return [block for block in blocks_of(message) if isinstance(block, dict) and kind_of(block) == "media"]


def media_tokens(message: BaseMessage, prices: MediaPrices = UNKNOWN_MEDIA) -> int:
    """An estimate of what a message's media cost. Reported usage corrects it later."""
    fetched = [part for _, part in fields_in(items_of(message)) if _is_file(part)]
    return sum(block_tokens(native(block), type_of(block), prices) for block in (*media_of(message), *fetched))


def takes_text(message: BaseMessage) -> bool:
    """False for results that may hold no text: OpenAI's screenshots and Anthropic's references to found tools."""
    if _is_screenshot(message):
        return False
    return all(type_of(block) not in ("tool_reference", "computer_call_output") for block in blocks_of(message))


def takes_suffix(message: BaseMessage) -> bool:
    """False too where text could only take the place of all that is there, as with Claude's search results."""
    return takes_text(message) and all(type_of(block) != "search_result" for block in blocks_of(message))


def with_text(message: Message, text: str, *, keep_media: bool) -> Message:
    """The message with `text` in place of all its text. Cache markers, calls and reasoning stay."""
    if not takes_text(message):
        return message
    if isinstance(message.content, str):
        return message.model_copy(update={"content": text})
    content: list[Block] = []
    replaced: list[Block] = []
    place = None
    for block in blocks_of(message):
        kind = _kind(message, block)
        if kind == "text" or (kind == "media" and not keep_media):
            replaced.append(block)
        else:
            content.append(block)
        if place is None and (replaced or kind in ("call", "marker")):
            place = len(content) - (not replaced)
    new = _text_block(text, replaced)
    if not content and new.keys() == {"type", "text"}:
        return message.model_copy(update={"content": text})
    if text or not content:
        content.insert(len(content) if place is None else place, new)
    return message.model_copy(update={"content": content})


def with_suffix(message: Message, text: str) -> Message:
    """The message with `text` added as its last paragraph."""
    if not text or not takes_suffix(message):
        return message
    blocks = blocks_of(message)
    if isinstance(message.content, str) or any(type_of(block) == CUSTOM_OUTPUT for block in blocks):
        return with_text(message, "\n\n".join(filter(None, (text_of(message), text))), keep_media=True)
    return message.model_copy(update={"content": [*blocks, {"type": "text", "text": text}]})


def is_blank(message: BaseMessage) -> bool:
    """Whether the content holds nothing but white space, reasoning and cache markers."""
    if isinstance(message.content, str):
        return not message.content or message.content.isspace()
    for block in blocks_of(message):
        kind = kind_of(block)
        if kind not in ("reasoning", "marker") and (kind != "text" or _text(block).strip()):
            return False
    return True


def fields_in(value: Any) -> Iterator[tuple[str, Any]]:
    """Everything nested in blocks, in order, with the key that it stands under. Arguments may look like anything."""
    pending: list[tuple[str, Any]] = [("", value)]
    while pending:
        key, item = pending.pop()
        yield str(key), item
        if isinstance(item, dict):
            pending += reversed([(name, inner) for name, inner in item.items() if name not in ("input", "args")])
        elif isinstance(item, list):
            pending += [(key, inner) for inner in reversed(item)]


def _kind(message: BaseMessage, block: Block) -> Kind:
    """Only a model writes reasoning and calls. Anyone else's unknown blocks are data, unless they name an id."""
    kind = kind_of(block)
    if isinstance(message, AIMessage) or kind in ("media", "marker"):
        return kind
    if kind != "other" or message.type == "tool" or not isinstance(block, dict):
        return "text"
    return kind if type_of(block) in _SENT_ITEMS or any(key in native(block) for key in _ANSWER_KEYS) else "text"


def _is_file(part: Any) -> bool:
    """A file inside a server's result, such as a fetched PDF."""
    return isinstance(part, dict) and isinstance(source := part.get("source"), dict) and source.get("type") == "base64"


def _is_screenshot(message: BaseMessage) -> bool:
    return message.additional_kwargs.get("type") == "computer_call_output"


def _text(block: Block) -> str:
    value: Any = block
    if isinstance(block, dict) and kind_of(block) == "text":
        inner = native(block)
        value = plain_document(block) or next((inner[key] for key in _TEXT_KEYS if inner.get(key) is not None), "")
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except (RecursionError, TypeError):
        return "\n".join(_strings(value))


def _text_block(text: str, replaced: list[Block]) -> dict[str, Any]:
    """One block to stand for those replaced, with what the provider needs of them."""
    if any(type_of(block) == CUSTOM_OUTPUT for block in replaced):
        return {"type": CUSTOM_OUTPUT, "output": text}
    first = next((block for block in replaced if isinstance(block, dict) and block.get("type") == "text"), {})
    # Citations point into the old text. An id ties an OpenAI message to its reasoning.
    new = {**without(first, "citations", "annotations"), "type": "text", "text": text}
    for key in MARKER_KEYS:
        for block in replaced:
            if marker := field_of(block, key):
                new[key] = marker
    return new


def _strings(value: Any) -> Iterator[str]:
    pending: list[tuple[object, Any]] = [("", value)]
    while pending:
        key, item = pending.pop()
        if key in _DEFINITION_KEYS:
            yield as_json(item)
        elif isinstance(item, dict) and (document := plain_document(item)) is not None:
            yield document
        elif isinstance(item, dict) and not _is_file(item):
            pending += reversed([(name, inner) for name, inner in item.items() if name not in _UNBILLED_KEYS])
        elif isinstance(item, list):
            pending += [(key, inner) for inner in reversed(item)]
        elif isinstance(item, str) and item:
            # Sealed text is billed as the prose inside it, which has about a quarter of the tokens of its base64.
            yield item[: len(item) // 4] if key in _SEALED_KEYS else item
