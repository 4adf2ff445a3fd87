"""Finds model options that work against a collector, and keeps cache markers within the providers' limit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.providers.kinds import MARKER_KEYS, Block, field_of, kind_of, without
from langgraph_ctxgc.providers.models import BoundModel, models_in

MAX_MARKERS = 4


@dataclass(frozen=True)
class Conflict:
    option: str
    explanation: str
    """What goes wrong and what to change."""
    fatal: bool
    """The budget cannot be kept at all. Otherwise requests stay valid and a warning is enough."""


def conflicts_of(model: object, settings: Mapping[str, Any] | None = None) -> list[Conflict]:
    """The conflicting options of a model and its fallbacks, when called with `settings`."""
    return list(dict.fromkeys(conflict for bound in models_in(model, settings) for conflict in _conflicts(bound)))


def markers_outside_messages(model: object, settings: Mapping[str, Any] | None, tools: Iterable[object]) -> int:
    """The cache markers that a request has on its tools and at its top level."""
    bound = next(models_in(model, settings), None)
    marked = int(bool(bound and bound.option("cache_control")))
    for tool in (*tools, *((bound and bound.arguments.get("tools")) or ())):
        fields = tool if isinstance(tool, dict) else getattr(tool, "extras", None)
        marked += isinstance(fields, dict) and _is_marked(fields)
    return marked


def limit_markers(messages: Sequence[BaseMessage], *, reserved: int = 0) -> list[BaseMessage]:
    """The messages with at most the markers that fit beside `reserved` others.

    A marker in a system message outlives every commit, so those stay first; then the newest stay.
    """
    marked = [
        (message.type == "system", position, index)
        for position, message in enumerate(messages)
        if not isinstance(message.content, str)
        for index, block in enumerate(message.content)
        if _is_marked(block)
    ]
    surplus: dict[int, set[int]] = {}
    for _, position, index in sorted(marked, reverse=True)[max(MAX_MARKERS - reserved, 0) :]:
        surplus.setdefault(position, set()).add(index)
    return [_unmarked(message, surplus[at]) if at in surplus else message for at, message in enumerate(messages)]


def _conflicts(bound: BoundModel) -> Iterator[Conflict]:
    for option in ("use_previous_response_id", "previous_response_id", "conversation", "previous_interaction_id"):
        if bound.option(option):
            yield Conflict(
                option,
                f"The model is called with {option}, so the server keeps the history and nothing that is collected "
                f"leaves the prompt. Remove {option}; the prompt cache still applies.",
                fatal=True,
            )
    if bound.option("use_previous_interaction_id"):
        yield Conflict(
            "use_previous_interaction_id",
            "The model has use_previous_interaction_id set, so its client warns and sends the whole prompt again "
            "after every collection. Remove use_previous_interaction_id.",
            fatal=False,
        )
    if bound.option("context_management"):
        yield Conflict(
            "context_management",
            "The model has context_management set, so the server also clears or compacts the prompt, and may drop "
            "pins and addresses. Remove context_management, or set its trigger above the collector's budget.",
            fatal=False,
        )
    if bound.option("truncation") == "auto":
        yield Conflict(
            "truncation",
            'The model has truncation="auto", so on an overflow the server silently drops the oldest messages, the '
            "task and the pins among them. Remove truncation; the collector recovers from an overflow itself.",
            fatal=False,
        )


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
