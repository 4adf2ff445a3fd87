"""Read JSON and JSON Lines into values that know their place in the file, so an error can name the line."""

import json
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from langgraph_ctxgc.errors import ContextGCWarning, InputError
from langgraph_ctxgc.formats.timestamps import parse_time

MAX_DEPTH = 100
"""How deeply lists and objects may nest."""

_DECODER = json.JSONDecoder()
_OPEN_STRING = "Unterminated string"
_SPACE = re.compile(r"\s*")
_PUNCTUATION = re.compile(r"[\s,:]*")
# Between records: white space, the separator of JSON text sequences, byte order marks and Markdown's code fences.
_BETWEEN = re.compile(r"(?:[\s\x1e\ufeff]+|```[a-z]*)*")


@dataclass(frozen=True, slots=True)
class JsonNode:
    """A JSON value with forgiving accessors. `path` leads to it from the record at `offset` of the file's text."""

    value: Any
    file: str
    source: str = ""
    offset: int = 0
    path: tuple[str | int, ...] = ()

    def __bool__(self) -> bool:
        return self.value is not None

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def get(self, *keys: str) -> "JsonNode":
        """The first of these fields that is set, or else an empty node."""
        key = next((key for key in keys if key in self and self.value[key] is not None), None)
        return self._child(keys[0], None) if key is None else self._child(key, self.value[key])

    def fields(self) -> dict[str, "JsonNode"]:
        return {key: self.get(key) for key in self.value} if isinstance(self.value, dict) else {}

    def children(self) -> list["JsonNode"]:
        """The items of a list, or the fields of an object."""
        return self.items() if isinstance(self.value, list) else list(self.fields().values())

    def decoded(self) -> "JsonNode":
        """The list or object that a string holds as JSON, even if encoded twice. Any other value stays as it is."""
        value = self.value
        while isinstance(value, str) and (inner := parse_if_json(value)) is not value:
            value = inner
        return replace(self, value=value) if value is not self.value and isinstance(value, dict | list) else self

    def items(self) -> list["JsonNode"]:
        if not isinstance(self.value, list | None):
            raise self.error(f"expected a list, found {self.value!r:.40}")
        return [self._child(index, item) for index, item in enumerate(self.value or ())]

    def text(self) -> str:
        if isinstance(self.value, list | dict):
            raise self.error(f"expected text, found {self.value!r:.40}")
        return "" if self.value is None else str(self.value)

    def keyword(self) -> str:
        """The value in lower case, for comparing with a known role or type."""
        return str(self.value).strip().lower() if isinstance(self.value, str | bool) else ""

    def is_true(self) -> bool:
        return self.keyword() == "true"

    def count(self) -> int | None:
        """The value as a whole number, even if it was saved as text or as 12.0. None for anything else."""
        digits = str(self.value).strip().removesuffix(".0") if isinstance(self.value, str | int | float) else ""
        return int(digits) if digits.isdecimal() and len(digits) < 16 else None

    def time(self) -> float | None:
        try:
            return None if self.value in (None, "") else parse_time(self.value)
        except InputError as error:
            raise self.error(str(error).removesuffix(".")) from None

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place()}: {cause}.")

    def line(self) -> int:
        return _line(self.source, self._position())

    def place(self) -> str:
        line = f", line {self.line()}" if self.source else ""
        route = "".join(f"[{step}]" if isinstance(step, int) else f".{step:.40}" for step in self.path)
        return f"{self.file}{line}" + (f", at {route.removeprefix('.')}" if route else "")

    def _child(self, step: str | int, value: object) -> "JsonNode":
        return JsonNode(value, self.file, self.source, self.offset, (*self.path, step))

    def _position(self) -> int:
        position = self.offset
        for step in self.path:
            inner = _find(self.source, position, step)
            if inner is None:
                break
            position = inner
        return position


def parse_records(text: str, file: str) -> list[JsonNode]:
    """Read one JSON document, or many in a row as in JSON Lines."""
    text = text.rstrip().removesuffix("```").rstrip()
    position = 0
    records: list[JsonNode] = []
    while (position := _skip(_BETWEEN, text, position)) < len(text):
        record = JsonNode(None, file, text, position)
        try:
            value, position = _DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            if records and text[position] in "{[" and text.find("\n", position) < 0 and _ends_early(error):
                warnings.warn(f"{record.place()}: the last line is cut off and was left out.", ContextGCWarning, 2)
                break
            raise _syntax_error(record, error) from None
        except RecursionError:
            raise _too_deep(record) from None
        except ValueError:
            raise record.error("a number has thousands of digits. Put it in quotes") from None
        records.append(require_shallow(replace(record, value=value)))
    return records


def parse_if_json(value: object) -> Any:
    """The value that a string holds as JSON. Anything else is returned as it is."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            if not _is_too_deep(parsed := json.loads(value)):
                return parsed
    return value


def require_shallow(record: JsonNode) -> JsonNode:
    if _is_too_deep(record.value):
        raise _too_deep(record)
    return record


def _is_too_deep(value: object) -> bool:
    level: Iterable[object] = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not nested:
            return False
        level = (item for items in nested for item in items)
    return True


def _too_deep(record: JsonNode) -> InputError:
    return record.error(f"lists and objects nest deeper than the limit of {MAX_DEPTH}. Flatten or remove this record")


def _ends_early(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith(_OPEN_STRING) or not {"]", "}"} & set(error.doc[error.pos :])


def _syntax_error(record: JsonNode, error: json.JSONDecodeError) -> InputError:
    if error.pos == len(record.source) or error.msg.startswith(_OPEN_STRING):
        cause = "the file ends in the middle of the JSON"
    else:
        cause = f"this is not JSON ({error.msg.removesuffix(' at')})"
    start = _line(record.source, record.offset)
    origin = f", in the record that starts on line {start}" if start not in (1, error.lineno) else ""
    return InputError(
        f"{record.file}, line {error.lineno}, column {error.colno}: {cause}{origin}. "
        "Mend the line (JSON allows no comments, and no comma before a closing bracket), "
        "or save the file again as JSON or JSON Lines."
    )


def _find(text: str, start: int, step: str | int) -> int | None:
    """Where an item or a field of the list or object at `start` begins."""
    if text[start] not in "[{":
        return None
    position, index = _skip(_SPACE, text, start + 1), 0
    while text[position] not in "]}":
        key: object = index
        if text[start] == "{":
            key, position = _DECODER.raw_decode(text, position)
            position = _skip(_PUNCTUATION, text, position)
        if key == step:
            return position
        position, index = _skip(_PUNCTUATION, text, _DECODER.raw_decode(text, position)[1]), index + 1
    return None


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _line(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
