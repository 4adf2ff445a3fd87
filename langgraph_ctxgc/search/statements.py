"""Cuts a text into statements: the smallest parts that still mean something when they stand alone."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from langgraph_ctxgc.formats.unicode import byte_size
from langgraph_ctxgc.search.terms import terms

Shape = Literal["sentence", "row", "record", "block"]

_BLOCK_LINES, _TABLE_LINES, _LINE_CHARACTERS = 6, 12, 37
_SHORT_SENTENCE, _LONGEST = 45, 600
_SCRAP, _LONGEST_LEAD = 60, 160
_SENTENCE_END = re.compile(
    r"(?<=[^\s\d][.!?؟।])[ \t]+(?=[^a-z])|(?<=\d\d[.!?])[ \t]+(?=[A-Z])|(?<=[。！？])(?=[^\s」』）])"
)
_ABBREVIATION = re.compile(r"\b(?:[A-Z]|[A-Z][a-z]|Mrs|Inc|Ltd|vs|e\.g|i\.e|z\.B|approx|ca)\.$")
# Such a sentence has its subject in the one before.
_LEANS_BACK = re.compile(
    r"(?:This|That|These|Those|It|Its|They|He|She|So|Das|Dies|Es|Er|Sie|Cela|Il|Elle|Esto|Eso|Это|Он|Она)\b|[这它他她]|[こそ]れ"
)
HEADING = re.compile(r"#{1,6} \S|(?:\d+\. )?\*\*[^*]+\*\*:?$")
_BULLET = re.compile(r"\s*(?:[-*•+]|\d{1,3}[.)]) ")
_RULE = re.compile(r"[\s|:=_*+~-]*$")
_SYMBOLS = str.maketrans("", "", "=<>{}[]()|\\;$#@_\t")
_MARKUP = re.compile(r"`[^`]*`|\]\([^)\s]*\)|https?://\S+")
DEFINITION = re.compile(
    r"(?: {0,8}\d{1,7}(?:\t|→|: ?))?[ \t]{0,4}(?:#{1,3} |(?:export |pub |async |public |private |static ){0,3}"
    r"(?:def|class|func|fn|function|interface|struct|enum|trait|impl|type|module)\b)"
)
_HASH = re.compile(r"\b[0-9a-fA-F]{24,}\b")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]{4}")


@dataclass(frozen=True, eq=False)
class Statement:
    text: str
    shape: Shape
    line: int
    """Where it starts in its text, from 0."""
    lead: str = ""
    """What it stands under: a heading, a table's header, the line that opens its block, its record's id."""

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """A hash is one term. Its runs of letters and digits would be dozens."""
        hashes = _HASH.findall(self.text)
        words = terms(_HASH.sub(" ", self.text) if hashes else self.text)
        return tuple(dict.fromkeys([*words, *(f"={found.casefold()}" for found in hashes)]))


def statements_in(lines: Sequence[str], *, code: bool = False) -> Iterator[Statement]:
    """In a file of `code`, no line is taken for prose, so all stay as they are."""
    return _blocks(lines, 0, len(lines), "") if code else _without_scraps(_parts(lines))


def _without_scraps(statements: Iterator[Statement]) -> Iterator[Statement]:
    """A page puts a label and its value, or a name and a title, in paragraphs of their own."""
    held: Statement | None = None
    for statement in statements:
        both_blocks = held and held.shape == statement.shape == "block" and held.lead == statement.lead
        if held and both_blocks and len(held.text) < _SCRAP and len(statement.text) < 2 * _SCRAP:
            held = replace(held, text=f"{held.text}\n{statement.text}")
            continue
        if held:
            yield held
        held = statement
    if held:
        yield held


def _parts(lines: Sequence[str]) -> Iterator[Statement]:
    heading = intro = ""
    at = 0
    while at < len(lines):
        line, end = lines[at], at + 1
        bare = line.strip()
        if bare.startswith("```"):
            end = next((i for i in range(end, len(lines)) if lines[i].lstrip().startswith("```")), len(lines))
            yield from _blocks(lines, at + 1, end, intro or heading)
            end, intro = end + 1, ""
        elif _RULE.match(bare):
            pass
        elif bare[0] == "|":
            end = next((i for i in range(end, len(lines)) if not lines[i].lstrip().startswith("|")), len(lines))
            yield from _rows(lines, at, end, intro or heading)
        elif HEADING.match(line) and len(bare) <= _LONGEST_LEAD:
            heading, intro = bare, ""
            yield Statement(bare, "sentence", at)
        elif ((listed := bool(_BULLET.match(line))) and not _is_fragment(line)) or (not listed and is_prose(line)):
            while end < len(lines) and _continues(lines[end - 1], lines[end]):
                end += 1
            sentences = sentences_in("\n".join(lines[at:end]))
            yield from (Statement(text, "sentence", at, (listed and intro) or heading) for text in sentences)
            if bare.endswith((":", "：")) and len(sentences[-1]) <= _LONGEST_LEAD:
                intro = sentences[-1]
            elif not listed:
                intro = ""
        else:
            end = _end_of_block(lines, at)
            # A printed table needs its header and the rows above, which may hold its group's name.
            yield from _blocks(
                lines, at, end, intro or heading, _TABLE_LINES if end - at <= _TABLE_LINES else _BLOCK_LINES
            )
            intro = bare if end == at + 1 and bare.endswith((":", "：")) and len(bare) <= _LONGEST_LEAD else ""
        at = end


def is_prose(line: str) -> bool:
    words = _MARKUP.sub("x", line[:400])
    if line.startswith("    ") or len(words.translate(_SYMBOLS)) < len(words) * 0.94 or "   " in words:
        return False
    return words.count(" ") >= 5 or line.endswith((".", "!", "?")) or bool(_UNSPACED.search(words))


def sentences_in(paragraph: str) -> list[str]:
    """Short ones, and those that need the one before, are joined to it."""
    found: list[str] = []
    for sentence in _SENTENCE_END.split(paragraph):
        last = found[-1] if found else ""
        leans = min(byte_size(last), byte_size(sentence)) < _SHORT_SENTENCE or _LEANS_BACK.match(sentence)
        if last and (leans or _ABBREVIATION.search(last[-8:])) and len(last) + len(sentence) < _LONGEST * 2 // 3:
            found[-1] += sentence if last[-1] in "。！？" else f" {sentence}"
        else:
            found += _wrapped(sentence)
    return found or [""]


def _wrapped(text: str) -> Iterator[str]:
    while len(text) > _LONGEST:
        cut = max(text.rfind(mark, _LONGEST // 3, _LONGEST) for mark in (". ", "; ", ", ", "，")) + 1
        cut = cut or text.rfind(" ", _LONGEST // 3, _LONGEST) + 1 or _LONGEST
        yield text[:cut]
        text = text[cut:].lstrip()
    if text:
        yield text


def _continues(line: str, following: str) -> bool:
    """Whether a sentence was wrapped here."""
    return (
        len(line) > 55 and line[-1] not in ".!?:" and following.lstrip()[:1].islower() and is_prose(following.strip())
    )


def _is_fragment(line: str) -> bool:
    """Such as a label, a value or a menu's entry, which means something only beside its neighbours."""
    return 0 < byte_size(line) < _SHORT_SENTENCE and not line.endswith((".", "。", ":"))


def _end_of_block(lines: Sequence[str], start: int) -> int:
    end = start + 1
    while end < len(lines) and lines[end] and not _interrupts(lines[end]):
        end += 1
    return end


def _interrupts(line: str) -> bool:
    return line.startswith(("```", "|", "## ", "### ", "**")) or (
        len(line) > 60 and is_prose(line.lstrip()) and line[:3] != "   "
    )


def _rows(lines: Sequence[str], start: int, end: int, lead: str) -> Iterator[Statement]:
    has_header = start + 1 < end and _RULE.match(lines[start + 1])
    for at in range(start + 2 if has_header else start, end):
        for text in _wrapped(_unpadded(lines[at])):
            yield Statement(text, "row", at, _unpadded(lines[start])[:_LONGEST] if has_header else lead)


def _unpadded(row: str) -> str:
    return " ".join(row.split())


def _blocks(lines: Sequence[str], start: int, end: int, lead: str, most: int = _BLOCK_LINES) -> Iterator[Statement]:
    """Runs of a few lines, each led by the line that encloses it, or else by the first of its paragraph."""
    enclosing: list[tuple[int, str]] = []
    first, size, opening, its_lead = start, 0, "", lead
    for at in range(start, end + 1):
        line = lines[at] if at < end else ""
        if at > first and (not line or at - first >= most or size + len(line) // 2 >= most * _LINE_CHARACTERS):
            for text in _wrapped("\n".join(lines[first:at])) if size > _LONGEST else ["\n".join(lines[first:at])]:
                yield Statement(text, "block", first, its_lead[:_LONGEST_LEAD])
            first, size = at, 0
        if not line:
            first, opening = at + 1, ""
            continue
        indent = len(line) - len(line.lstrip())
        while enclosing and enclosing[-1][0] >= indent:
            enclosing.pop()
        if at == first:
            its_lead = _owner(enclosing) or opening or lead
        enclosing.append((indent, line))
        size, opening = size + len(line) - indent, opening or line


def _owner(enclosing: Sequence[tuple[int, str]]) -> str:
    """The innermost definition, else the innermost line."""
    definitions = (line for _, line in reversed(enclosing) if DEFINITION.match(line))
    return next(definitions, enclosing[-1][1] if enclosing else "")
