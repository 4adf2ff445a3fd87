"""The user's own words, kept verbatim. Cue words only rank sentences when room runs out; none is required."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from langgraph_ctxgc.core.terms import scanned
from langgraph_ctxgc.tokens import count_tokens

_WHOLE_UP_TO = 500
_LONGEST_SENTENCE = 700
_LABEL_TOKENS = 6
_SENTENCE_END = re.compile(r"(?<=[.!?؟।])[ \t]+(?![a-z])|(?<=[。！？])")
_CUE = re.compile(
    r"\b(?:never|always|must|only|not|no|don'?t|don’t|cannot|can't|avoid|keep|use|instead|prefer|stop|ensure|"
    r"make sure|remember|important|rule|decid\w+|agreed|from now|until|unless|should|shall|forbidden|required?|"
    r"nie|niemals|immer|nicht|kein\w*|muss|nur|darf|jamais|toujours|pas|doit|seulement|nunca|siempre|sempre|debe\w*|"
    r"solo|não|deve\w*|non|mai|не|никогда|всегда|только|нельзя|должн\w+)\b"
    r"|必须|必須|不要|不能|不得|禁止|只能|务必|一定|始终|决定|别|ないで|ください|必ず|絶対|반드시|절대|마세요|금지",
    re.IGNORECASE,
)
_MACHINE_TEXT = re.compile(r"[\d_=<>{}\[\]()|\\/;$#@*+:]")


@dataclass(frozen=True)
class _Piece:
    message: int
    place: int
    text: str
    priority: float


def choose_words(messages: Sequence[tuple[str, str]], tokens: int) -> list[tuple[str, str]]:
    """What to keep of each (address, text), in their order. Gaps in a message are marked with an ellipsis."""
    pieces = {
        piece.text: piece for number, (_, text) in enumerate(messages) for piece in _pieces(number, text) if piece.text
    }
    chosen: dict[int, list[_Piece]] = {}
    for piece in sorted(pieces.values(), key=lambda p: (-p.priority, -p.message, p.place)):
        cost = count_tokens(piece.text) + (1 if piece.message in chosen else _LABEL_TOKENS)
        if cost <= tokens:
            tokens -= cost
            chosen.setdefault(piece.message, []).append(piece)
        elif tokens < _LABEL_TOKENS * 2:
            break
    return [(messages[number][0], _join(chosen[number])) for number in sorted(chosen)]


def _pieces(number: int, text: str) -> Iterator[_Piece]:
    text = text.strip()
    if len(text) <= _WHOLE_UP_TO:
        # Someone typed all of this. A bare "yes" or "go on" means little without its question.
        yield _Piece(number, 0, text, 5 if _CUE.search(text) else 4 if len(text.encode()) > 15 else 1)
        return
    sentences = list(_sentences(text))
    shapes = [_shape(sentence) for sentence in sentences]
    repeats = dict.fromkeys(shapes, 0)
    for shape in shapes:
        repeats[shape] += 1
    for place, sentence in enumerate(sentences):
        at_edge = place < 2 or place >= len(sentences) - 2
        prose = len(_MACHINE_TEXT.findall(sentence)) <= len(sentence) * 0.15 and len(sentence.encode()) > 15
        cued = bool(_CUE.search(sentence))
        if repeats[shapes[place]] <= 3 and (prose or cued or at_edge) and len(sentence) <= _LONGEST_SENTENCE:
            yield _Piece(number, place, sentence, 2 * prose + 1.25 * cued + 1.5 * at_edge)


def _sentences(text: str) -> Iterator[str]:
    """Those outside code fences."""
    parts = scanned(text).split("```")
    unclosed = parts[-1:] if len(parts) % 2 == 0 else []
    for part in [*parts[::2], *unclosed]:
        for line in part.splitlines():
            yield from filter(None, map(str.strip, _SENTENCE_END.split(line)))


def _shape(sentence: str) -> str:
    """Equal for the lines of a pasted log, which differ in their numbers."""
    return re.sub(r"\d+", "0", sentence[:120])


def _join(pieces: list[_Piece]) -> str:
    text, expected = "", 0
    for piece in sorted(pieces, key=lambda p: p.place):
        text += f" {piece.text}" if piece.place == expected else f" … {piece.text}"
        expected = piece.place + 1
    return text.strip()
