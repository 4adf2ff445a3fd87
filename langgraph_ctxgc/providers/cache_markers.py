"""Cache markers: Claude caches nothing without one, and refuses a request with more than four."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.tools import BaseTool

from langgraph_ctxgc.providers.blocks import MARKER_KEYS, Block, blocks_of, field_of, kind_of, type_of, without
from langgraph_ctxgc.providers.catalog import Provider, provider_of_model
from langgraph_ctxgc.providers.models import BoundModel, models_in

MAX_MARKERS = 4

_HOUR = 3600
# These clients turn the call argument `cache_control` into a marker at the end of the request. Converse's marks the
# system prompt and the tools too, and `ChatBedrock` would drop the lifetime from a marker on the system prompt.
_ANTHROPIC_CLIENTS = ("anthropic-chat", "anthropic-bedrock-chat", "anthropic-mantle-chat")
_CONVERSE = "amazon_bedrock_converse_chat"
_CLIENTS = (*_ANTHROPIC_CLIENTS, _CONVERSE, "amazon_bedrock_chat")


@dataclass(frozen=True)
class MarkableParts:
    """The parts of a request that can carry a marker."""

    messages: Sequence[BaseMessage]
    """With the system message, if there is one."""
    tools: Sequence[Any] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The arguments of the call."""


def place_markers(prompt: MarkableParts, model: object, provider: Provider) -> MarkableParts:
    """The prompt, marked for caching. The same object if it needs no markers, or has some of the user's.

    One marker follows the end of the request. Another closes the system prompt and the tools, which outlive commits.
    LangChain's caching middleware uses the same places, so if it runs later it replaces ours and adds none to them.
    """
    if not provider.needs_markers or provider.cache.read >= provider.cache.write:
        return prompt
    choices = models_in(model, prompt.settings)
    first = next(choices, None)
    if first is None or first.client not in _CLIENTS or not all(map(_wants_markers, choices)):
        return prompt
    if _marked_blocks(prompt.messages) or _markers_outside_messages(prompt, model):
        return prompt
    lifetime = {"ttl": "1h"} if provider.cache.ttl >= _HOUR else {}
    marks_itself = hasattr(first.model, "_apply_cache_points")
    if "nova" in first.name and not marks_itself:  # Only that method knows where Nova takes no marker.
        return prompt
    if first.client == _CONVERSE and not marks_itself:
        return _with_cache_points(prompt, {"cachePoint": {"type": "default", **lifetime}})
    marker = {"type": "ephemeral", **lifetime}
    # Bedrock's clients write the marker into the last block, which may be the history's own.
    messages = [*prompt.messages[:-1], *map(_with_copied_blocks, prompt.messages[-1:])]
    prompt = MarkableParts(messages, prompt.tools, {**prompt.settings, "cache_control": marker})
    return _with_marked_head(prompt, marker) if first.client in _ANTHROPIC_CLIENTS else prompt


def limit_markers(prompt: MarkableParts, model: object) -> MarkableParts:
    """The prompt with no more markers than a request may have.

    A marker in a system message outlives every commit, so those stay first; then the newest stay.
    """
    if not (marked := _marked_blocks(prompt.messages)):
        return prompt
    room = max(MAX_MARKERS - _markers_outside_messages(prompt, model), 0)
    surplus: dict[int, set[int]] = {}
    for _, position, index in sorted(marked, reverse=True)[room:]:
        surplus.setdefault(position, set()).add(index)
    messages = [_unmarked(m, surplus[at]) if at in surplus else m for at, m in enumerate(prompt.messages)]
    return replace(prompt, messages=messages)


def _wants_markers(fallback: BoundModel) -> bool:
    """A call's arguments go to every fallback, and other clients raise on this one."""
    provider = provider_of_model(fallback.model, fallback.arguments)
    return fallback.client in _CLIENTS and provider is not None and provider.needs_markers


def _with_marked_head(prompt: MarkableParts, marker: dict[str, str]) -> MarkableParts:
    messages, tools = list(prompt.messages), list(prompt.tools)
    head = next((at for at, message in enumerate(messages) if message.type != "system"), 0)
    if head:
        blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks_of(messages[head - 1])]
        if blocks and type_of(blocks[-1]) == "text" and blocks[-1].get("text", "").strip():
            content = [*blocks[:-1], {**blocks[-1], "cache_control": marker}]
            messages[head - 1] = messages[head - 1].model_copy(update={"content": content})
    elif tools and isinstance(tools[-1], BaseTool):
        extras = getattr(tools[-1], "extras", None) or {}
        if not extras.get("defer_loading"):  # Such a tool is not in the prompt, and may not be marked.
            tools[-1] = tools[-1].model_copy(update={"extras": {**extras, "cache_control": marker}})
    return replace(prompt, messages=messages, tools=tools)


def _with_cache_points(prompt: MarkableParts, point: dict[str, Any]) -> MarkableParts:
    """For the releases of Converse's client that do not take the argument yet."""
    messages = list(prompt.messages)
    head = next((at for at, message in enumerate(messages) if message.type != "system"), 0)
    for at in {head - 1, len(messages) - 1} - {-1}:
        blocks = blocks_of(messages[at])
        if blocks and messages[at].type == "human" and isinstance(messages[at].content, str):
            # The client joins a run of plain texts into one block, so a list here would differ from the next request.
            messages.append(HumanMessage([point]))
        # Bedrock refuses a marker right after most kinds of attachment.
        elif blocks and (messages[at].type == "tool" or kind_of(blocks[-1]) == "text"):
            messages[at] = messages[at].model_copy(update={"content": [*blocks, point]})
    return replace(prompt, messages=messages)


def _with_copied_blocks(message: BaseMessage) -> BaseMessage:
    if isinstance(message.content, str):
        return message
    return message.model_copy(update={"content": [b if isinstance(b, str) else dict(b) for b in message.content]})


def _marked_blocks(messages: Iterable[BaseMessage]) -> list[tuple[bool, int, int]]:
    """Whether each is in a system message, and its place."""
    return [
        (message.type == "system", position, index)
        for position, message in enumerate(messages)
        if not isinstance(message.content, str)
        for index, block in enumerate(message.content)
        if _is_marked(block)
    ]


def _markers_outside_messages(prompt: MarkableParts, model: object) -> int:
    bound = next(models_in(model, prompt.settings), None)
    marked = int(bool(bound and bound.option("cache_control")))
    # Converse's client can hold a system prompt of its own.
    own = (bound.arguments.get("tools"), bound.option("system")) if bound else ()
    for part in (*prompt.tools, *(part for parts in own if isinstance(parts, list) for part in parts)):
        fields = part if isinstance(part, dict) else getattr(part, "extras", None)
        marked += isinstance(fields, dict) and _is_marked(fields)
    return marked


def _is_marked(block: Block) -> bool:
    """OpenAI's breakpoints do not count: it ignores a surplus, where Anthropic and Bedrock refuse the request."""
    return bool(field_of(block, "cache_control")) or kind_of(block) == "marker"


def _unmarked(message: BaseMessage, indexes: set[int]) -> BaseMessage:
    content: list[Block] = []
    for index, block in enumerate(message.content):
        if index not in indexes or isinstance(block, str):
            content.append(block)
        elif kind_of(block) != "marker":
            content.append(without(block, *MARKER_KEYS))
    return message.model_copy(update={"content": content})
