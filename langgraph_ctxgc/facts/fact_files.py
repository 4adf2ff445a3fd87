"""Reads and writes files of facts, in YAML or JSON Lines."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.facts.fact import Fact
from langgraph_ctxgc.formats.files import read_text
from langgraph_ctxgc.formats.json_records import JsonNode, parse_records
from langgraph_ctxgc.formats.timestamps import parse_time

FORMAT = 1
MAX_BYTES = 64 * 2**20
MAX_DEPTH = 20
_TIMES = ("ts", "expires")
_SPELLINGS = {"timestamp": "ts", "text": "fact"}
_YAML_SUFFIXES = (".yaml", ".yml")

Records = Iterator[tuple[int, Any]]


class _LineError(Exception):
    """Its arguments are the line and the cause."""


def read_facts(path: str | os.PathLike[str]) -> list[Fact]:
    """All the facts of a file, or an error with the line of the first that is wrong."""
    text = read_text(path, max_bytes=MAX_BYTES)
    is_json = text.lstrip()[:1] in ("{", "[") and not str(path).lower().endswith(_YAML_SUFFIXES)
    is_json |= str(path).lower().endswith((".json", ".jsonl", ".ndjson"))
    return list((_json_facts if is_json else _yaml_facts)(str(path), text))


def write_facts(path: str | os.PathLike[str], facts: Iterable[Fact]) -> None:
    import yaml

    records = [fact.to_record() for fact in facts]
    for record in records:
        record.update(
            {name: datetime.fromtimestamp(record[name], UTC).isoformat() for name in _TIMES if name in record}
        )
    suffix = Path(path).suffix.lower()
    if suffix in _YAML_SUFFIXES:
        text = yaml.safe_dump({"format": FORMAT, "facts": records}, sort_keys=False, allow_unicode=True, width=120)
    elif suffix == ".jsonl":
        text = "".join(json.dumps({"format": FORMAT, **record}, ensure_ascii=False) + "\n" for record in records)
    else:
        raise InputError(f"{path}: facts are written as YAML or JSON Lines. End the name with .yaml or .jsonl.")
    try:
        # JSON reads the escape of a lone surrogate back as that surrogate.
        Path(path).write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Give a path that can be written.") from None


def _fact(record: Any) -> Fact:
    if not isinstance(record, dict):
        raise InputError("each fact is a mapping with at least 'fact', 'source' and 'ts'.")
    _check_format(record)
    given: dict[str, Any] = {_SPELLINGS.get(name) or name: value for name, value in record.items() if name != "format"}
    if isinstance(given.get("confidence"), str):
        with suppress(ValueError):
            given["confidence"] = float(given["confidence"])
    return Fact.from_record(given | {name: parse_time(given[name]) for name in _TIMES if given.get(name)})


def _check_format(record: dict[Any, Any]) -> None:
    if record.get("format", FORMAT) not in (FORMAT, str(FORMAT)):
        raise InputError(f"this release reads format {FORMAT} of fact files only. Upgrade langgraph-ctxgc.")


def _wrapper_key(value: Any) -> Any:
    """The key under which a wrapper object holds its facts, or None if this is no wrapper."""
    if not isinstance(value, dict) or value.keys() & {"fact", "text"}:
        return None
    lists = (key for key, item in value.items() if isinstance(item, list) and item and isinstance(item[0], dict))
    return "facts" if isinstance(value.get("facts"), list) else next(lists, None)


def _json_facts(path: str, text: str) -> Iterator[Fact]:
    """The facts in any number of JSON values, each a fact, a list of facts or a wrapper around such a list."""
    for record in parse_records(text, path):
        key = _wrapper_key(record.value)
        if key is not None:
            with _located(path, record):
                _check_format(record.value)
        facts = record if key is None else record.get(key)
        for node in facts.items() if isinstance(facts.value, list) else [facts]:
            with _located(path, node):
                yield _fact(node.value)


def _yaml_facts(path: str, text: str) -> Iterator[Fact]:
    try:
        for line, record in _yaml_records(path, text):
            with _located(path, line):
                yield _fact(record)
    except _LineError as error:
        raise InputError(f"{path}, line {error.args[0]}: {error.args[1]}") from None


@contextmanager
def _located(path: str, where: int | JsonNode) -> Iterator[None]:
    """Adds the file and line to an InputError. Finding a line of JSON takes a scan, so it waits for one."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}, line {where if isinstance(where, int) else where.line()}: {error}") from None


def _yaml_records(path: str, text: str) -> Records:
    import yaml

    line, depth = 1, 0
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            line = event.start_mark.line + 1 if event.start_mark else line
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise _LineError(line, f"nested more than {MAX_DEPTH} deep. A fact is a flat mapping.")
            if isinstance(event, yaml.AliasEvent):  # a few lines of them can stand for gigabytes
                raise _LineError(line, "aliases are not read. Write the value out.")
        documents = list(yaml.compose_all(text, yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        where = error.problem_mark.line + 1 if error.problem_mark else line
        raise _LineError(where, f"not valid YAML: {error.problem}.") from None
    except yaml.reader.ReaderError as error:
        raise _LineError(text.count("\n", 0, error.position) + 1, f"not valid YAML: {error.reason}.") from None
    except (ValueError, OverflowError) as error:  # an escape that names no character
        raise _LineError(line, f"not valid YAML: {error}.") from None
    for node in documents:
        value = _plain(node)
        if (key := _wrapper_key(value)) is not None:
            with _located(path, node.start_mark.line + 1):
                _check_format(value)
            node, value = next(item for name, item in reversed(node.value) if str(name.value) == key), value[key]
        if isinstance(value, list):
            yield from zip((item.start_mark.line + 1 for item in node.value), value, strict=True)
        elif value is not None:
            yield node.start_mark.line + 1, value


def _plain(node: Any) -> Any:
    """A YAML node as dicts, lists and text. By YAML's own rules, `no` would be False and `1.10` be 1.1."""
    if node.id == "mapping":
        return {str(key.value): _plain(value) for key, value in node.value}
    if node.id == "sequence":
        return [_plain(item) for item in node.value]
    return None if node.style is None and node.value in ("", "~", "null") else node.value
