"""Read the prompt, reply, tool schemas and usage of a traced model call, however its framework wraps them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langgraph_ctxgc.formats.json_records import JsonNode
from langgraph_ctxgc.formats.values import as_json
from langgraph_ctxgc.replay.logs import chat
from langgraph_ctxgc.replay.logs.content_blocks import CALL_BLOCKS, RESULT_BLOCKS, text_of
from langgraph_ctxgc.replay.logs.conversation import ChatMessage, ReportedUsage

_AROUND_PROMPT = ("messages", "contents", "input", "prompt", "args", "kwargs", "request", "body")
_AROUND_REPLY = ("generations", "choices", "candidates", "message", "messages", "output", "content", "response")
_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction", "system_instructions")
_PROSE = ("prompt", "prompts", "contents", "input", "args", "generations", "choices", "text", "completion", "output")
_ITEMS = {kind for kind in CALL_BLOCKS | RESULT_BLOCKS if kind.startswith(("function", "custom"))}
_REPEATED = ("message", "message_content", "tool_call", "tool")
_OPENS_JSON_MESSAGES = re.compile(r'[\s\[]*\{\s*"(messages|contents|generations|choices|role|parts|lc)"')
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_CACHED_TOKENS = ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read")


@dataclass
class Payloads:
    """Where a service keeps the parts of a model call. Each list is in order of preference."""

    request: JsonNode
    response: JsonNode
    parameters: JsonNode
    attributes: JsonNode
    """Those of OpenTelemetry, which may hold what the request and the response lack."""
    tools: list[JsonNode] = field(default_factory=list)
    usages: list[JsonNode] = field(default_factory=list)


@dataclass(frozen=True)
class TracedCall:
    """What one model call sent and got back."""

    prompt: tuple[ChatMessage, ...]
    reply: ChatMessage | None
    plain: bool
    """The prompt was recorded as text, not as messages."""
    schemas: str
    usage: ReportedUsage | None
    response_id: str
    previous_response_id: str
    """Where the provider holds the history, the prompt is only what followed this response."""
    guessed_roles: frozenset[tuple[str, str]]
    """Each role that is unknown, with the one that it was read as."""
    cut_off: bool
    """Its prompt or its reply is JSON that breaks off, and so was not read."""


def traced_call(found: Payloads) -> TracedCall:
    attributes, response = found.attributes, found.response
    settings = [found.request, found.request.get("config"), response]
    inputs = [
        found.request,
        attributes.get("gen_ai.input.messages", "ai.prompt.messages", "gen_ai.prompt"),
        *(_nested(attributes, prefix) for prefix in ("gen_ai.prompt", "llm.input_messages")),
    ]
    outputs = [response, *_outputs_in(attributes)]
    cut_off = any(map(_is_cut_off, [*inputs, *outputs]))
    inputs, outputs = ([node for node in nodes if not _is_cut_off(node)] for nodes in (inputs, outputs))
    guessed: set[tuple[str, str]] = set()
    prompt, listed = _prompt_of(inputs, guessed)
    reply = _reply_of(outputs, guessed)
    plain = "" if prompt else next(filter(None, map(_prose_of, inputs)), "")
    if plain.strip():
        prompt = [ChatMessage("user", plain)]
    system = text_of(attributes.get("gen_ai.system_instructions").decoded()) or _system_of(settings)
    if system and prompt and prompt[0].role != "system":
        prompt.insert(0, ChatMessage("system", system))
    declared = attributes.get("model_request_parameters").decoded()
    tools = [
        replace(found.request, value=[schema.value for schema in listed]),
        *(holder.decoded().get("tools", "functions") for holder in (*settings, found.parameters)),
        *found.tools,
        attributes.get("gen_ai.tool.definitions", "ai.prompt.tools"),
        declared.get("function_tools"),
        declared.get("output_tools"),
        *(_nested(attributes, prefix) for prefix in ("llm.tools", "llm.request.functions")),
    ]
    counts = {"prompt_tokens": attributes.get(*_INPUT_TOKENS).value}
    counts["prompt_token_details"] = {"cache_read": attributes.get(*_CACHED_TOKENS).value}
    return TracedCall(
        prompt=tuple(prompt),
        reply=reply,
        plain=bool(plain),
        schemas=_schemas_of(tools),
        usage=_usage_of([*found.usages, replace(attributes, value=counts), response.get("usage", "usage_metadata")]),
        response_id=first_text([response.get("id")]),
        previous_response_id=first_text(each.get("previous_response_id") for each in (*settings, found.parameters)),
        guessed_roles=frozenset(guessed),
        cut_off=cut_off,
    )


def first_text(nodes: Iterable[JsonNode]) -> str:
    return next((node.text() for node in nodes if isinstance(node.value, str | int) and node.value != ""), "")


def _is_cut_off(node: JsonNode) -> bool:
    text = node.decoded().value
    return isinstance(text, str) and bool(_OPENS_JSON_MESSAGES.match(text))


def _outputs_in(attributes: JsonNode) -> Iterator[JsonNode]:
    yield attributes.get("gen_ai.output.messages", "gen_ai.completion")
    yield from (_nested(attributes, prefix) for prefix in ("gen_ai.completion", "llm.output_messages"))
    text, calls = attributes.get("ai.response.text").value, attributes.get("ai.response.toolCalls").value
    if text or calls:
        yield replace(attributes, value={"role": "assistant", "content": text, "tool_calls": calls})


def _prompt_of(
    candidates: Sequence[JsonNode], guessed: set[tuple[str, str]]
) -> tuple[list[ChatMessage], list[JsonNode]]:
    """The messages of the first candidate that has any, and the tool schemas that Langfuse lists among them."""
    records = next(filter(None, (_records(node, _AROUND_PROMPT) for node in candidates)), [])
    schemas = [record.get("content") for record in records if _is_schema(record)]
    return _messages([record for record in records if not _is_schema(record)], guessed), schemas


def _reply_of(candidates: Sequence[JsonNode], guessed: set[tuple[str, str]]) -> ChatMessage | None:
    for node in candidates:
        messages = _messages(_records(node, _AROUND_REPLY), guessed)
        if messages and messages[-1].role == "assistant":  # Some outputs repeat the prompt before the reply.
            return messages[-1] if messages[-1].text.strip() or messages[-1].calls else None
    return next(filter(None, map(_reply_without_role, candidates)), None)


def _prose_of(node: JsonNode) -> str:
    """A prompt or a completion that is plain text, out of its wrapping."""
    inner = node.decoded()
    if isinstance(inner.value, list) and len(inner.value) == 1:
        return _prose_of(inner.items()[0])
    if wrapped := inner.get(*_PROSE):
        return text_of(wrapped) if isinstance(wrapped.value, str) else _prose_of(wrapped)
    return text_of(node) if inner.value else ""


def _system_of(holders: Iterable[JsonNode]) -> str:
    """The system prompt of an API that takes it beside the messages."""
    given = next((found for holder in holders if (found := holder.get(*_SYSTEM)).value), None)
    return text_of(given.get("parts") or given) if given else ""


def _schemas_of(candidates: Iterable[JsonNode]) -> str:
    """The first list of tool schemas, as JSON."""
    lists = (node.items() for node in map(JsonNode.decoded, candidates) if isinstance(node.value, list))
    return "\n".join(as_json(tool.decoded().value) for tool in next(filter(None, lists), []))


def _usage_of(candidates: Iterable[JsonNode]) -> ReportedUsage | None:
    """The first report of input tokens, whatever the provider calls them."""
    for usage in candidates:
        tokens = usage.get("input_tokens", "prompt_tokens", "inputTokens", "promptTokens", "prompt_token_count")
        if not (total := tokens.count()):
            continue
        details = usage.get("input_token_details", "prompt_token_details", "prompt_tokens_details")
        cached = (details or usage.get("input_tokens_details")).get("cache_read", "cached_tokens")
        # Anthropic alone leaves what the cache read and wrote out of its count.
        read, written = (usage.get(f"cache_{verb}_input_tokens").count() or 0 for verb in ("read", "creation"))
        uncounted = read + written if "input_tokens" in usage else 0
        return ReportedUsage(1, total + uncounted, (cached or usage.get("cached_content_token_count")).count() or read)
    return None


def _nested(attributes: JsonNode, prefix: str) -> JsonNode:
    """The messages that an instrumentation spread over attributes such as `gen_ai.prompt.0.role`."""
    tree: dict[str, Any] = {}
    for key in attributes.value if isinstance(attributes.value, dict) else ():
        if key.startswith(f"{prefix}."):
            steps = key.removeprefix(f"{prefix}.").split(".")[:10]
            # OpenInference repeats the name of each item, and calls a list of blocks "contents".
            path = [step.replace("contents", "content") for step in steps if step not in _REPEATED]
            branch = tree
            for step in path[:-1]:
                if not isinstance(branch.get(step), dict):
                    branch[step] = {}
                branch = branch[step]
            branch.setdefault(path[-1] if path else "", attributes.value[key])
    return replace(attributes, value=_with_lists(tree) or None)


def _with_lists(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if all(key.isdecimal() for key in value):
        return [_with_lists(value[key]) for key in sorted(value, key=lambda key: (len(key), key))]
    return {key: _with_lists(item) for key, item in value.items()}


def _records(node: JsonNode, wrappers: Sequence[str], depth: int = 8) -> list[JsonNode]:
    """The list of messages in a payload. Of a batch, or of several choices, the first."""
    node = node.decoded()
    if _is_record(node):
        return [node]
    if isinstance(node.value, list):
        items = [item.decoded() for item in node.items()]
        if any(map(_is_record, items)):
            return items
        inner = items[:1]
    else:
        inner = [node.get(key) for key in wrappers if key in node]
    return next(filter(None, (_records(each, wrappers, depth - 1) for each in inner if depth)), [])


def _is_record(node: JsonNode) -> bool:
    named = isinstance(node.get("role").value, str) and "content" in node
    return named or chat.is_message(node) or node.get("type").keyword() in _ITEMS


def _is_schema(record: JsonNode) -> bool:
    if record.get("role").keyword() != "tool" or record.get("tool_call_id"):
        return False
    content = record.get("content")
    return isinstance(content.value, dict) and any(
        key in content for key in ("function", "input_schema", "parameters", "function_declarations", "type")
    )


def _messages(records: list[JsonNode], guessed: set[tuple[str, str]]) -> list[ChatMessage]:
    messages: list[ChatMessage] = []
    for message in chat.messages_in(list(_with_known_roles(records, guessed))):
        if message.role == "assistant" and messages and messages[-1].calls:  # one reply, logged call by call
            first = messages.pop()
            text = "\n".join(filter(None, (first.text, message.text)))
            messages.append(ChatMessage("assistant", text, first.calls + message.calls))
        else:
            messages.append(replace(message, time=None, origin=None))
    return messages


def _with_known_roles(records: list[JsonNode], guessed: set[tuple[str, str]]) -> Iterator[JsonNode]:
    """Guess each unknown role. Langfuse's JavaScript client puts the tool's or the agent's name in its place."""
    called: set[str] = set()
    for record in records:
        if isinstance(name := record.get("role").value, str) and not chat.role_of(record):
            has_calls = record.get("tool_calls").value or record.get("additional_kwargs").get("tool_calls").value
            is_result = name in called or "tool_call_id" in record
            role = "tool" if is_result else "assistant" if has_calls or len(records) == 1 else "user"
            if not (is_result or has_calls):
                guessed.add((name, role))
            record = replace(record, value=record.value | {"role": role})
        if chat.role_of(record) == "assistant":
            called = {call.name for message in chat.parse_message(record, None) for call in message.calls}
        yield record


def _reply_without_role(node: JsonNode) -> ChatMessage | None:
    inner = node.decoded()
    blocks = inner.items() if isinstance(inner.value, list) else []
    if blocks and all("toolName" in block and "type" not in block for block in blocks):
        return ChatMessage("assistant", calls=tuple(map(chat.tool_call, blocks)))
    if any(block.get("type").keyword() in {"text", *CALL_BLOCKS} for block in blocks):
        inner = replace(inner, value={"content": inner.value})
    if isinstance(inner.get("tool_calls", "toolCalls", "content").value, list):
        [reply] = chat.parse_message(replace(inner, value=inner.value | {"role": "assistant"}), None)
        return reply if reply.text.strip() or reply.calls else None
    text = _prose_of(inner.get("content") or node)
    return ChatMessage("assistant", text) if text.strip() else None
