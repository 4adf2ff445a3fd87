"""Passages of a conversation: a few statements that can be understood without the rest of their text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from langgraph_ctxgc.formats.exact_json import parse_exact
from langgraph_ctxgc.formats.values import labelled_strings
from langgraph_ctxgc.history.labels import call_label
from langgraph_ctxgc.history.objects import RECALL_TOOL, HeapObject, Text
from langgraph_ctxgc.history.sources import Source, sources_of
from langgraph_ctxgc.search.statements import Statement

_PASSAGE_CHARACTERS = 420
_PIECE_CHARACTERS, _LONGEST_PAGE, _LONGEST_JSON = 12_000, 60_000, 2_000_000


@dataclass(frozen=True, eq=False)
class Piece:
    """A source, or a part of a long one, so that a search need not read all of it."""

    item: HeapObject
    source: Source
    start: int = 0
    end: int | None = None

    @property
    def text(self) -> str:
        return self.source.content.text[self.start : self.end]

    @property
    def label(self) -> str:
        """Who said it, or the call that it belongs to."""
        exchange = self.source.exchange
        if exchange is None:
            return {"user": "the user", "answer": "a result"}.get(self.source.role, "you")
        return ("text replaced by " if self.source.role == "replaced" else "") + call_label(exchange, 100)

    def passages(self) -> list["Passage"]:
        source = self.source if self.end is None else replace(self.source, content=Text(self.text))
        first_line = self.source.content.text.count("\n", 0, self.start) + 1
        statements = source.statements
        return [Passage(self, statements[first:last], first_line) for first, last in _windows(statements)]


@dataclass(frozen=True, eq=False)
class Passage:
    piece: Piece
    statements: Sequence[Statement]
    first_line: int
    """That of its piece."""

    @property
    def place(self) -> tuple[str, int]:
        return self.piece.source.address, self.first_line + self.statements[0].line

    def line_of(self, phrase: str) -> int:
        """The line that holds it, or else the first."""
        for statement in self.statements:
            if (at := statement.text.casefold().find(phrase.casefold())) >= 0:
                return self.first_line + statement.line + statement.text.count("\n", 0, at)
        return self.first_line + self.statements[0].line

    @cached_property
    def text(self) -> str:
        lines: list[str] = []
        previous = None
        for statement in self.statements:
            if statement.lead and not any(statement.lead in line for line in lines):
                # Code is quoted in edits, so lines that are apart must not look adjacent.
                lines += (
                    [statement.lead, "…"] if statement.shape == "block" and self.piece.source.file else [statement.lead]
                )
            if previous and previous.shape == statement.shape == "sentence" and previous.line == statement.line:
                lines[-1] += f" {statement.text}"
            else:
                lines.append(statement.text)
            previous = statement
        return "\n".join(lines)


def pieces_of(item: HeapObject) -> Iterator[Piece]:
    for source in (*sources_of(item), *_calls(item)):
        text = source.content.text
        if len(text) <= _PIECE_CHARACTERS or _has_records(source):
            yield Piece(item, source)
            continue
        start = 0
        while start < len(text):
            end = start + _PIECE_CHARACTERS
            end = (
                (text.rfind("\n", start, end) + 1 or text.rfind(" ", start, end) + 1 or end) if end < len(text) else end
            )
            yield Piece(item, source, start, end)
            start = end


def _has_records(source: Source) -> bool:
    """JSON that is cut in two has none."""
    text = source.content.text
    if source.role == "answer" and len(text) <= _LONGEST_PAGE and ("\n{\n" in text or "\n[\n" in text):
        return True
    return len(text) <= _LONGEST_JSON and parse_exact(text) is not None


def _calls(item: HeapObject) -> Iterator[Source]:
    """The digest shows a short call by its label, and what an edit replaced is no longer true, so it has neither."""
    for exchange in item.seen:
        if exchange.tool != RECALL_TOOL and exchange.action.summary:
            yield Source(item.address, "sent", Text(exchange.action.summary), exchange)
        for name, value in exchange.args.items() if exchange.action.kind == "edit" else ():
            if old := [text for label, text in labelled_strings({name: value}) if label.lower().startswith("old")]:
                yield Source(f"{exchange.address}.{name}", "replaced", Text("\n\n".join(old)), exchange)


def _windows(statements: Sequence[Statement]) -> Iterator[tuple[int, int]]:
    """They overlap by half, so that what belongs together stands together in one of them."""
    first = 0
    while first < len(statements):
        last, size = first + 1, len(statements[first].text)
        while last < len(statements) and (size := size + len(statements[last].text)) <= _PASSAGE_CHARACTERS:
            last += 1
        yield first, last
        first = last if last == len(statements) else (first + last + 1) // 2
