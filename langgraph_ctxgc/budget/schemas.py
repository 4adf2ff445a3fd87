"""The tokens that tool schemas take."""

import json
import threading
from collections.abc import Iterable, Sequence
from typing import Any

from cachetools import LRUCache, cached
from langchain_core.utils.function_calling import convert_to_openai_tool

from langgraph_ctxgc.tokens import count_tokens

_FRAME_TOKENS = 100
"""What a provider puts around the list."""


def schema_tokens(tools: Iterable[Any]) -> int:
    """Of those that are in the prompt from the start."""
    tokens = sum(_tokens(tool) for tool in tools if not _is_deferred(tool))
    return tokens and tokens + _FRAME_TOKENS


def added_tokens(some: Sequence[Any], tools: Iterable[Any]) -> int:
    """How much smaller `tools` would be without `some` of them."""
    ids = set(map(id, some))
    has_others = any(id(tool) not in ids and not _is_deferred(tool) for tool in tools)
    return max(schema_tokens(some) - _FRAME_TOKENS * has_others, 0)


def deferred_tokens(tools: Iterable[Any]) -> dict[str, int]:
    """Of each that enters the prompt only once the provider's search has found it."""
    return {tool_name(tool): _tokens(tool) for tool in tools if _is_deferred(tool)}


def tool_name(tool: Any) -> str:
    if isinstance(tool, dict):
        return str(tool.get("name") or tool.get("function", {}).get("name"))
    return str(getattr(tool, "name", None) or getattr(tool, "__name__", ""))


def _is_deferred(tool: Any) -> bool:
    fields = tool if isinstance(tool, dict) else getattr(tool, "extras", None)
    return isinstance(fields, dict) and bool(fields.get("defer_loading"))


def _tokens(tool: Any) -> int:
    if not isinstance(tool, dict):
        return _counted(tool)[0]
    if isinstance(members := tool.get("tools"), list):  # One of OpenAI's namespaces.
        tool = {**tool, "tools": [member for member in members if not _is_deferred(member)]}
    return _size(tool)


def _size(schema: dict[str, Any]) -> int:
    """As it is sent, without spaces. Counting those would take a quarter more of a large list, and that much room."""
    return count_tokens(
        json.dumps(schema.get("function", schema), ensure_ascii=False, separators=(",", ":"), default=str)
    )


def _identity(tool: Any) -> tuple[object, ...]:
    """Tools cannot be hashed. Middleware may copy one for each call, or rewrite its description in place."""
    return id(getattr(tool, "args_schema", None) or tool), tool_name(tool), str(getattr(tool, "description", ""))


@cached(LRUCache(2_048), key=_identity, lock=threading.Lock())
def _counted(tool: Any) -> tuple[int, Any]:
    """The tokens of a tool's schema, and the tool: while the cache holds it, no other can get its id."""
    return _size(convert_to_openai_tool(tool)), tool
