"""Makes messages valid: each call has its own id and one result, nothing is empty, and roles take turns if need be."""

import json
from collections import defaultdict, deque
from collections.abc import Container, Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage

from langgraph_ctxgc.formats.unicode import sha256
from langgraph_ctxgc.providers.blocks import CUSTOM_OUTPUT, Message, blocks_of, is_blank, type_of, with_text
from langgraph_ctxgc.providers.calls import Call, call_id, replace_calls, unlisted_calls
from langgraph_ctxgc.providers.server_tools import is_paused, program_calls

NO_RESULT = "[No result was recorded for this call.]"
NO_CONTENT = "[empty]"
TURN_TOKENS = 7
"""The size of a turn that `taking_turns` adds."""

# Calls of OpenAI's built-in tools that the client runs. LangChain does not list them, and only their tool can answer.
_BUILT_IN_CALLS = ("computer_call", "apply_patch_call")


def match_results(reply: AIMessage, results: Sequence[ToolMessage]) -> tuple[list[int | None], list[int]]:
    """The index of the result of each of `tool_calls` and `invalid_tool_calls`, and the results that answer no call.

    A result that answers a call found only in the content is in neither list; `valid_step` keeps it.
    """
    calls = _calls_of(reply)
    matches = _match([call.get("id") for call in calls] + _ids_of(reply, *_BUILT_IN_CALLS), results)
    answering = set(matches)
    listed = len(reply.tool_calls) + len(reply.invalid_tool_calls)
    return matches[:listed], [index for index in range(len(results)) if index not in answering]


def valid_step(
    reply: AIMessage, results: Sequence[ToolMessage], *, taken: Container[str], salt: str
) -> list[BaseMessage]:
    """The reply and then one result for each call, in the order of the calls, which is how Gemini pairs them.

    `taken` holds the call ids sent in earlier steps, and new ids derive from `salt`. Results that answer no call are
    left out. Messages that need no repair come back as the same objects.
    """
    old = _calls_of(reply)
    matches = _match([call.get("id") for call in old] + _ids_of(reply, *_BUILT_IN_CALLS), results)
    ids = _unique_ids(old, taken, salt)
    if ids != [call.get("id") for call in reply.tool_calls]:
        # Bedrock's and Gemini's clients leave invalid calls out, and local servers fail on their arguments.
        new = [_parsed(call, new_id) for call, new_id in zip(old, ids, strict=True)]
        reply = replace_calls(reply, old, new).model_copy(update={"invalid_tool_calls": []})
    step: list[BaseMessage] = [non_empty(reply)]
    for_code = program_calls(reply)
    for call, new_id, index in zip(reply.tool_calls, ids, matches, strict=False):
        result = _placeholder(reply, call) if index is None else _answering(results[index], new_id)
        step.append(result if new_id in for_code else non_empty(result))
    return step + [results[index] for index in matches[len(ids) :] if index is not None]


def non_empty(message: Message) -> Message:
    """The message, with a placeholder if it has no content that a provider would accept."""
    if not is_blank(message) or (is_paused(message) and isinstance(message.content, list) and message.content):
        return message
    if not isinstance(message, AIMessage):
        return with_text(message, NO_CONTENT, keep_media=True)
    if not (message.tool_calls or message.invalid_tool_calls):
        # Reasoning that led to nothing goes too: neither Anthropic nor OpenAI takes it at the end of a reply.
        return message.model_copy(update={"content": NO_CONTENT})
    if message.content and isinstance(message.content, str):
        return message.model_copy(update={"content": ""})
    return message


def taking_turns(messages: Sequence[BaseMessage], id_prefix: str) -> list[BaseMessage]:
    """The messages, with a short turn of the other role wherever user and assistant would not alternate.

    As in Mistral's templates, calls and their results belong to the assistant's turn, which a reply without calls
    ends. Nothing is merged, so a request that extends another still does so afterwards.
    """
    turns: list[BaseMessage] = []
    users_turn = True
    for message in messages:
        from_user = message.type != "system" and not isinstance(message, AIMessage | ToolMessage)
        if from_user and not users_turn:
            turns.append(AIMessage("Understood.", id=f"{id_prefix}turn-{len(turns)}"))
        elif isinstance(message, AIMessage) and users_turn:
            turns.append(HumanMessage("Continue.", id=f"{id_prefix}turn-{len(turns)}"))
        if message.type != "system":
            users_turn = isinstance(message, AIMessage) and not message.tool_calls
        turns.append(message)
    return turns


def _calls_of(reply: AIMessage) -> list[Call]:
    return [*reply.tool_calls, *reply.invalid_tool_calls, *unlisted_calls(reply)]


def _ids_of(reply: AIMessage, *types: str) -> list[str]:
    if isinstance(reply.content, str):
        return []
    return [call_id(block) for block in reply.content if type_of(block) in types]


def _match(ids: Sequence[str | None], results: Sequence[ToolMessage]) -> list[int | None]:
    """Calls that share an id take its results in order. Calls without one take what is left over."""
    if ids == [result.tool_call_id for result in results]:
        return list(range(len(ids)))
    waiting: defaultdict[str, deque[int]] = defaultdict(deque)
    for index, result in enumerate(results):
        waiting[result.tool_call_id].append(index)
    matches = [waiting[wanted].popleft() if wanted and waiting[wanted] else None for wanted in ids]
    named = set(filter(None, ids))
    spare = (index for index, result in enumerate(results) if result.tool_call_id not in named)
    return [match if wanted else next(spare, None) for wanted, match in zip(ids, matches, strict=True)]


def _unique_ids(calls: Sequence[Call], taken: Container[str], salt: str) -> list[str]:
    ids: dict[str, None] = {}
    for position, call in enumerate(calls):
        candidate = call.get("id")
        while not candidate or candidate in taken or candidate in ids:
            seed = f"{salt}/{position}/{candidate}"
            candidate = f"call_{sha256(seed)[:16]}"
        ids[candidate] = None
    return list(ids)


def _parsed(call: Call, new_id: str) -> ToolCall:
    args = call.get("args") or {}
    if isinstance(args, str):
        try:
            args = json.loads(args)
        except (ValueError, RecursionError):
            args = None
    if not isinstance(args, dict):
        args = {"unparsed_arguments": call["args"]}
    return ToolCall(name=call.get("name") or "unnamed_tool", args=args, id=new_id, type="tool_call")


def _answering(result: ToolMessage, new_id: str) -> ToolMessage:
    if result.tool_call_id == new_id:
        return result
    content = result.content if isinstance(result.content, str) else blocks_of(result)
    return result.model_copy(update={"tool_call_id": new_id, "content": content})


def _placeholder(reply: AIMessage, call: ToolCall) -> ToolMessage:
    if call["id"] in _ids_of(reply, "custom_tool_call"):
        return ToolMessage([{"type": CUSTOM_OUTPUT, "output": NO_RESULT}], tool_call_id=call["id"], name=call["name"])
    return ToolMessage(NO_RESULT, tool_call_id=call["id"], name=call["name"])
