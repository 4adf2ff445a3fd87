"""Read a logged message's content blocks, in any provider's or framework's format."""

from langgraph_ctxgc.formats.json_records import JsonNode
from langgraph_ctxgc.formats.values import as_json

CALL_BLOCKS = {"tool_use", "tool_call", "tool-call", "function_call", "custom_tool_call"}
RESULT_BLOCKS = {
    "tool_result",
    "tool-result",
    "tool_call_response",
    "function_call_output",
    "function_call_result",
    "custom_tool_call_output",
}
_TEXT = {"text", "input_text", "output_text", "refusal"}
_NO_TEXT = {"thinking", "redacted_thinking", "reasoning", "reasoning_content"} | CALL_BLOCKS | RESULT_BLOCKS
_MEDIA = ("image", "audio", "video", "file", "document")
# Gemini's and Bedrock's blocks have no type. The name of their one field tells it.
_TYPE_BY_FIELD = {
    **dict.fromkeys(("function_call", "functionCall", "toolUse"), "tool_use"),
    **dict.fromkeys(("function_response", "functionResponse", "toolResult"), "tool_result"),
    **dict.fromkeys(("inline_data", "inlineData", "file_data", "fileData"), "file"),
    "reasoningContent": "reasoning",
    "text": "text",
}
_ANNOTATIONS = {"thought", "thought_signature", "thoughtSignature"}


def text_of(content: JsonNode) -> str:
    """The text of the content, without reasoning, calls and results. An attachment becomes a word in brackets."""
    if isinstance(content.value, list):
        return "\n".join(text for block in content.items() if (text := text_of(block)))
    if not isinstance(content.value, dict):
        return content.text()
    kind, _ = _typed(content)
    if kind in _NO_TEXT:
        return ""
    if kind in _TEXT:
        return text_of(content.get("text", "refusal", "content"))
    if kind in ("blob", "uri"):  # OpenTelemetry's attachments
        kind = content.get("modality").keyword() or "file"
    if medium := next((medium for medium in _MEDIA if medium in kind.split("_")), None):
        return f"[{medium}]"
    return as_json(content.value)


def blocks_of(content: JsonNode, kinds: set[str]) -> list[JsonNode]:
    blocks = content.items() if isinstance(content.value, list) else []
    return [block for kind, block in map(_typed, blocks) if kind in kinds]


def _typed(block: JsonNode) -> tuple[str, JsonNode]:
    """The type of a block, and the object that holds its fields."""
    if (kind := block.get("type", "block_type").keyword()) or not isinstance(block.value, dict):
        return kind, block
    fields = [key for key, value in block.value.items() if value is not None and key not in _ANNOTATIONS]
    if len(fields) != 1 or fields[0] not in _TYPE_BY_FIELD:
        return "", block
    kind = "reasoning" if block.get("thought").is_true() else _TYPE_BY_FIELD[fields[0]]
    return kind, block.get(fields[0])
