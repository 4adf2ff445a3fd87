"""The tokens that tool schemas take."""

import threading
from collections.abc import Iterable
from typing import Any

from cachetools import LRUCache, cached
from langchain_core.utils.function_calling import convert_to_openai_tool

from langgraph_ctxgc.text.tokens import count_tokens
from langgraph_ctxgc.text.values import as_json


def schema_tokens(tools: Iterable[Any]) -> int:
    """Of those that are in the prompt from the start."""
    return sum(_tokens(tool) for tool in tools if not _is_deferred(tool))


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
    return count_tokens(as_json(tool))


def _identity(tool: Any) -> tuple[object, ...]:
    """Tools cannot be hashed. Middleware may copy one for each call, or rewrite its description in place."""
    return id(getattr(tool, "args_schema", None) or tool), tool_name(tool), str(getattr(tool, "description", ""))


@cached(LRUCache(2_048), key=_identity, lock=threading.Lock())
def _counted(tool: Any) -> tuple[int, Any]:
    """The tokens of a tool's schema, and the tool: while the cache holds it, no other can get its id."""
    return count_tokens(as_json(convert_to_openai_tool(tool))), tool
