"""Tells how much of a history is as it was, even if its messages were edited in place or loaded again."""

from collections.abc import Sequence
from operator import attrgetter, is_
from typing import Any

from langchain_core.messages import BaseMessage

_MAX_DEPTH = 40
_CONTENT = attrgetter("content")


class Snapshots:
    def __init__(self) -> None:
        self._messages: list[BaseMessage] = []
        self._fields: list[dict[str, Any]] = []
        self._contents: list[Any] = []

    def unchanged(self, messages: Sequence[BaseMessage], folded: int) -> int:
        """How many lead `messages`. Of the first `folded`, the very same object with the same content is enough."""
        old, same = messages[: max(min(folded, len(self._messages)), 0)], 0
        try:
            if all(map(is_, old, self._messages)) and list(map(_CONTENT, old)) == self._contents[: len(old)]:
                same = len(old)
            for message, known, fields in zip(
                messages[same:], self._messages[same:], self._fields[same:], strict=False
            ):
                if message.__dict__ != fields:
                    break
                if message is not known:  # Equal strings compare at once only if they are the same object.
                    self._messages[same], self._fields[same] = message, _snapshot(message)
                    self._contents[same] = self._fields[same]["content"]
                same += 1
        except (ValueError, RuntimeError):  # An artifact such as an array, or arguments nested too deeply.
            pass
        return same

    def replace_from(self, start: int, messages: Sequence[BaseMessage]) -> None:
        self._messages[start:] = messages
        self._fields[start:] = map(_snapshot, messages)
        self._contents[start:] = (fields["content"] for fields in self._fields[start:])


def _snapshot(message: BaseMessage) -> dict[str, Any]:
    """Equal to `vars(message)` until the message is edited, even in place. Strings are shared, not copied."""
    fields = dict(vars(message))
    for name in ("content", "tool_calls", "additional_kwargs"):
        if name in fields:
            fields[name] = _copy(fields[name], _MAX_DEPTH)
    return fields


def _copy(value: Any, depth: int) -> Any:
    if not depth or type(value) is str:
        return value
    if isinstance(value, dict):
        return {key: _copy(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_copy(item, depth - 1) for item in value]
    return value
