"""The texts of an object that the digest and the search draw on, each cut into statements."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from langgraph_ctxgc.formats.exact_json import parse_exact
from langgraph_ctxgc.formats.values import as_json, labelled_strings
from langgraph_ctxgc.history.derived import derived
from langgraph_ctxgc.history.objects import RECALL_TOOL, Exchange, HeapObject, Text
from langgraph_ctxgc.search.json_statements import records_in, statements_in_page
from langgraph_ctxgc.search.statements import Statement, statements_in

Role = Literal["user", "reply", "remark", "written", "sent", "replaced", "file", "output", "answer"]
"""A `reply` ends a turn and a `remark` comes with calls. The agent has `written` to a file or `sent` to another tool.
A result is the text of a `file`, the `output` of a command, or some other tool's `answer`.
Only the search reads what an edit `replaced`."""

_PROSE_FILES = (".md", ".mdx", ".txt", ".rst", ".adoc", ".tex", ".eml", ".json", ".pdf", ".docx")
_WRAPPER = re.compile(
    r"<(/?[\w-]+>|returncode>0<.*)$|\[(.*(completed|finished) with exit code 0"
    r"|Current working directory|Python interpreter)"
)
_TRACKING = re.compile(r"\?\w+=[^\s)\"]{60,}")
_LONG_ARGUMENT = 100


@dataclass(frozen=True, eq=False)
class Source:
    address: str
    role: Role
    content: Text
    exchange: Exchange | None = None
    file: str = ""
    """The path that it was read from or written to."""

    @cached_property
    def statements(self) -> tuple[Statement, ...]:
        # JSON in a file is quoted in edits, so it must stay as it is.
        value = None if self.file and "\n" in self.content.text.strip() else parse_exact(self.content.text)
        if value is not None:
            return tuple(records_in(value))
        lines = self.content.lines
        if self.role in ("file", "output", "answer"):
            lines = tuple("" if line[:1] in "<[" and _WRAPPER.match(line) else line for line in lines)
        if self.role == "answer":
            return tuple(statements_in_page([_TRACKING.sub("?…", line) if "://" in line else line for line in lines]))
        extension = posixpath.splitext(self.file)[1].lower()
        code = bool(extension) and (extension not in _PROSE_FILES or extension == ".json")
        return tuple(statements_in(lines, code=code or self.role == "replaced" or self._is_command))

    @cached_property
    def terms(self) -> frozenset[str]:
        return frozenset().union(*(statement.terms for statement in self.statements))

    @property
    def _is_command(self) -> bool:
        return self.role == "sent" and self.exchange is not None and self.exchange.action.kind == "run"


@derived
def sources_of(item: HeapObject) -> tuple[Source, ...]:
    return tuple(source for source in _read(item) if source.content.text.strip())


def _read(item: HeapObject) -> Iterator[Source]:
    if item.kind == "step":
        yield Source(item.address, "remark" if item.exchanges else "reply", item.said)
    else:
        yield Source(item.address, "answer" if item.kind == "stray" else "user", item.said)
    for exchange in item.seen:
        if exchange.tool == RECALL_TOOL or exchange.refused:
            continue
        kind, paths = exchange.action.kind, exchange.action.paths
        file = paths[0] if paths and kind in ("read", "write", "edit") else ""
        yield from _arguments(exchange, file)
        yield result_source(exchange)


def result_source(exchange: Exchange) -> Source:
    kind, paths = exchange.action.kind, exchange.action.paths
    file = paths[0] if paths and kind == "read" and not exchange.failure else ""
    role: Role = "file" if file else "output" if kind == "run" or (paths and kind in ("write", "edit")) else "answer"
    return Source(exchange.address, role, exchange.result, exchange, file)


def _arguments(exchange: Exchange, file: str) -> Iterator[Source]:
    """Those that the call's summary does not show whole. The text that an edit replaced is no longer true."""
    short = {}
    for name, value in exchange.args.items():
        texts = [text for label, text in labelled_strings({name: value}) if not label.lower().startswith("old")]
        if all((len(text) <= _LONG_ARGUMENT and text in exchange.action.summary) or text == file for text in texts):
            continue
        if file and exchange.action.kind != "read":
            if name.lower() != "description" and sum(map(len, texts)) > 12:
                yield Source(f"{exchange.address}.{name}", "written", Text("\n\n".join(texts)), exchange, file)
        elif isinstance(value, str) and len(value) > _LONG_ARGUMENT:
            yield Source(f"{exchange.address}.{name}", "sent", Text(value), exchange)
        elif exchange.action.kind in ("other", "plan"):
            short[name] = value
    if short:
        yield Source(exchange.address.partition(".")[0], "sent", Text(as_json(short)), exchange)
