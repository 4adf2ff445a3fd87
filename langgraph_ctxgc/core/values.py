"""Walk the arguments of a call, however deeply they nest."""

import json
from collections.abc import Iterator
from typing import Any

from langchain_core.messages import BaseMessage

_MAX_DEPTH = 40


def labelled_strings(value: Any) -> Iterator[tuple[str, str]]:
    """Each leaf as text, with the name of the nearest key above it."""
    pending = [("", value)]
    while pending:
        label, item = pending.pop()
        if isinstance(item, dict):
            pending.extend((str(key), part) for key, part in reversed(item.items()))
        elif isinstance(item, list | tuple):
            pending.extend((label, part) for part in reversed(item))
        elif item is not None:
            yield label, str(item)


def strings_in(value: Any) -> Iterator[str]:
    return (text for _, text in labelled_strings(value))


def as_json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except (RecursionError, TypeError):
        return json.dumps({"values": list(strings_in(value))}, ensure_ascii=False)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else as_json(value)


def snapshot(message: BaseMessage) -> dict[str, Any]:
    """Equal to `vars(message)` until the message is edited, even in place. Strings are shared, not copied."""
    fields = dict(vars(message))
    for name in ("content", "tool_calls", "additional_kwargs"):
        if name in fields:
            fields[name] = _copy(fields[name], _MAX_DEPTH)
    return fields


def _copy(value: Any, depth: int) -> Any:
    if depth and isinstance(value, dict):
        return {key: _copy(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, list):
        return [_copy(item, depth - 1) for item in value]
    return value
