"""Parse and write JSON without changing its numbers. A float would round an amount, or drop its zeros."""

import json
from typing import Any

_LARGEST = 20_000_000
_QUOTE = json.JSONEncoder(ensure_ascii=False).encode


class Number(str):
    """A JSON number, kept as the text that it was written as."""

    __slots__ = ()


def parse_exact(text: str) -> list[Any] | dict[str, Any] | None:
    """The JSON array or object in `text`, or None if it is anything else."""
    if len(text) > _LARGEST or not text[:200].lstrip().startswith(("{", "[")):
        return None
    try:
        value: list[Any] | dict[str, Any] = json.loads(
            text, parse_float=Number, parse_int=Number, parse_constant=Number
        )
    except (ValueError, RecursionError):
        return None
    return value


def dump_exact(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_QUOTE(key)}:{dump_exact(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(dump_exact, value)) + "]"
    return value if isinstance(value, Number) else _QUOTE(value)
