"""Turn a nested value, such as the arguments of a tool call, into text."""

import json
from collections.abc import Iterator
from typing import Any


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
