"""Read lists of chat messages from OpenAI, Anthropic, LangChain, Gemini, the AI SDK and OpenTelemetry."""

from collections.abc import Iterator
from dataclasses import replace

from langgraph_ctxgc.formats.json_records import JsonNode
from langgraph_ctxgc.replay.logs.content_blocks import CALL_BLOCKS, RESULT_BLOCKS, blocks_of, text_of
from langgraph_ctxgc.replay.logs.conversation import ChatMessage, ConversationBuilder, LoggedToolCall

_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}
_CONTENT = ("content", "parts", "blocks")


def is_message(record: JsonNode) -> bool:
    if role_of(record):
        return any(key in _body(record) for key in (*_CONTENT, "tool_calls"))
    return record.get("type").keyword() == "function_call"


def is_langchain(record: JsonNode) -> bool:
    return is_message(record) and "role" not in record and "call_id" not in record


def is_anthropic(record: JsonNode) -> bool:
    return is_message(record) and bool(blocks_of(record.get("content"), {"tool_use", "tool_result", "thinking"}))


def is_opentelemetry(record: JsonNode) -> bool:
    parts = record.get("parts")
    return is_message(record) and isinstance(parts.value, list) and any("type" in part for part in parts.items())


def is_gemini(record: JsonNode) -> bool:
    return is_message(record) and bool(record.get("parts")) and "content" not in record


def read(records: list[JsonNode], builder: ConversationBuilder) -> None:
    for message in messages_in(records):
        builder.add(message)


def messages_in(records: list[JsonNode]) -> list[ChatMessage]:
    """The messages in the records. The Responses API logs a reply as several items, which are joined."""
    messages: list[ChatMessage] = []
    for record in records:
        kind = record.get("type").keyword()
        if kind in CALL_BLOCKS:
            if not messages or messages[-1].role != "assistant":
                messages.append(ChatMessage("assistant", time=time_of(record)))
            messages[-1] = replace(messages[-1], calls=(*messages[-1].calls, tool_call(record)))
        elif kind in RESULT_BLOCKS:
            messages.append(_result(record, time_of(record)))
        elif kind not in ("reasoning", "remove") and not kind.endswith("_call"):  # the latter ran at the provider
            messages += parse_message(record, time_of(record))
    return messages


def parse_message(record: JsonNode, time: float | None) -> Iterator[ChatMessage]:
    """The messages in one record: several if it holds tool results inside the user's turn."""
    role, message = role_of(record), _body(record)
    content = message.get(*_CONTENT)
    if not role:
        found = record.get("role", "type").value if isinstance(record.value, dict) else record.value
        raise record.error(
            f"expected a system, user, assistant or tool message, found {found!r:.40}. Mend or remove it"
        )
    if role in ("system", "assistant"):
        calls = tuple(map(tool_call, _calls(message))) if role == "assistant" else ()
        yield ChatMessage(role, text_of(content), calls, time=time)
        return
    results = [_result(block, time) for block in blocks_of(content, RESULT_BLOCKS)]
    yield from results
    if role == "tool" and not results:
        yield _result(message, time)
    elif text := text_of(content):
        yield ChatMessage("user", text, time=time)


def role_of(record: JsonNode) -> str:
    """The role in OpenAI's words, or nothing if the record is no message."""
    body = _body(record)
    name = (body.get("role", "type") or record.get("type")).keyword()
    if "lc" in record and isinstance(lineage := record.get("id").value, list) and lineage and "role" not in body:
        name = str(lineage[-1]).lower()
    return _ROLES.get(name.removesuffix("chunk").removesuffix("message"), "")


def time_of(record: JsonNode) -> float | None:
    message = _body(record)
    holders = (record, message.get("extra"), message.get("extra").get("response"), message.get("response_metadata"))
    stamps = (holder.get("ts", "timestamp", "created_at", "createdAt", "created", "time") for holder in holders)
    return next((stamp.time() for stamp in stamps if stamp), None)


def tool_call(call: JsonNode) -> LoggedToolCall:
    call = call.decoded()
    function = call.get("function", "custom") or call
    if not any(key in function for key in ("name", "toolName", "tool_name")):
        raise call.error("this tool call has no name. Mend or remove it")
    return LoggedToolCall(
        call.get("call_id", "callId", "toolCallId", "toolUseId", "tool_call_id", "id").text(),
        function.get("name", "toolName", "tool_name").text(),
        function.get("arguments", "args", "input", "tool_kwargs").value,
    )


def _body(record: JsonNode) -> JsonNode:
    """The object with the message's fields. LangChain's `messages_to_dict` and `dumpd` nest it one level down."""
    inner = record.get("kwargs" if "lc" in record else "data")
    return inner if isinstance(inner.value, dict) and "content" not in record else record


def _calls(message: JsonNode) -> list[JsonNode]:
    """The tool calls of a reply. LangChain may repeat them in three places; the first that has any has all."""
    legacy = message.get("function_call") or message.get("additional_kwargs").get("function_call")
    return (
        message.get("tool_calls", "toolCalls").decoded().items() + message.get("invalid_tool_calls").items()
        or blocks_of(message.get(*_CONTENT), CALL_BLOCKS)
        or message.get("additional_kwargs").get("tool_calls").items()
        or ([legacy] if legacy else [])
    )


def _result(result: JsonNode, time: float | None) -> ChatMessage:
    ids = [
        result.get("tool_call_id", "tool_use_id", "call_id", "callId", "toolCallId", "toolUseId"),
        *result.get("tool_call_ids").items(),
        result.get("additional_kwargs").get("tool_call_id"),
    ]
    if not role_of(result) or "event.name" in result:  # A message's own id is not that of its call.
        ids.append(result.get("id"))
    output = result.get(*_CONTENT, "output", "response", "result")
    failed = result.get("is_error", "isError").is_true() or result.get("status").keyword() == "error"
    if "toolCallId" in result and "value" in output:  # the AI SDK's typed output
        failed, output = output.get("type").keyword().startswith("error"), output.get("value")
    call_id = next((id.text() for id in ids if id), "")
    return ChatMessage("tool", text_of(output), call_id=call_id, failed=failed, time=time, origin=result)
