"""Walks over the turns of a history, and over their calls."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from operator import attrgetter

from langgraph_ctxgc.formats.unicode import byte_size, encodable
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.media_words import describe_media
from langgraph_ctxgc.history.objects import Exchange, HeapObject
from langgraph_ctxgc.markers import inline, quote

_BARE_ANSWER, _QUALIFIED_ANSWER = 20, 160
_QUESTION_END, _QUESTION_WITHIN, _SHORTEST_PROPOSAL = 240, 2_000, 30
_WITH_ITS_QUESTION = 460
_MOST_OPTIONS = 8
_OPTION = re.compile(r"(?i)[*#\s]*(?:[-*•] |\(?(?:\d|[a-h])[.)、:]|option \w)")


def newest_first(objects: Sequence[HeapObject]) -> Iterator[Exchange]:
    return chain.from_iterable(map(reversed, map(attrgetter("exchanges"), reversed(objects))))


def this_turn(objects: Sequence[HeapObject]) -> Sequence[HeapObject]:
    """The objects since the user last spoke or the agent last gave an answer."""
    return objects[max(len(objects) - objects[-1].place_in_turn, 0) :] if objects else ()


def with_its_context(item: HeapObject, heap: Heap) -> str:
    """A user's message as it is kept: with its speaker and attachments, and a short answer with its question."""
    message = heap.history[item.start]
    speaker = "system" if item.kind == "system" else message.name
    parts = [f"({inline(speaker, 60)})" if speaker else "", item.text.strip(), describe_media(message)]
    if item.index and is_short_answer(before := heap.objects[item.index - 1], item):
        parts.append(f"[in answer to your {quoted_question(before, item)}]")
    return encodable(" ".join(filter(None, parts)))


def is_short_answer(before: HeapObject, item: HeapObject) -> bool:
    """Whether the message means nothing without the reply before it."""
    said = item.text.strip()
    if item.kind != "user" or not is_reply(before) or not 0 < len(said) <= _QUALIFIED_ANSWER or asks(said):
        return False
    if any(map(asks, before.text[-_QUESTION_WITHIN:].splitlines())) or _has_question(before.text[-_QUESTION_END:]):
        return True
    return only_responds(said) and byte_size(before.text) >= _SHORTEST_PROPOSAL


def only_responds(text: str) -> bool:
    """Whether a user's message is too short to ask for anything of its own, like "yes, please", "2" or "go on"."""
    return byte_size(text.strip()) <= _BARE_ANSWER


def quoted_question(reply: HeapObject, answer: HeapObject) -> str:
    question = _question_in(reply.text, _WITH_ITS_QUESTION - len(answer.text))
    return quote(question, len(question))


def is_reply(item: HeapObject) -> bool:
    return item.kind == "step" and not item.exchanges


def asks(text: str) -> bool:
    return _has_question(text.rstrip(' \n*_)"')[-1:])


def _has_question(text: str) -> bool:
    return any(mark in text for mark in "?？؟")


def _question_in(reply: str, room: int) -> str:
    """The end of the reply. If that is a list to choose from, the start of every option."""
    lines = [line.strip() for line in reply[-_QUESTION_WITHIN:].splitlines() if line.strip()]
    options = [number for number, line in enumerate(lines) if _OPTION.match(line)]
    if 2 <= len(options) <= _MOST_OPTIONS and len(lines) - options[-1] <= 4:
        asking = [n for n in (options[0] - 1, len(lines) - 1) if n >= 0]
        chosen = sorted({*options, *asking})
        return " ".join(inline(lines[number], max(room // len(chosen) - 1, 20)) for number in chosen)
    text, room = " ".join(lines), min(room, _QUESTION_END)
    if len(text) <= room:
        return text
    return "…" + re.sub(r"^\S{0,20} ", "", text[-room:])


def first_answer(objects: Sequence[HeapObject], task: HeapObject) -> HeapObject | None:
    """The reply that ended the turn of the first request, if the user has spoken since."""
    pairs = pairwise(islice(objects, task.index, None))
    return next((a for a, b in pairs if is_reply(a) and b.kind == "user"), None)


def still_needed(objects: Sequence[HeapObject], old: Sequence[HeapObject]) -> set[str]:
    """Addresses that must not leave with `old`: the question to an answer that stays."""
    leaving = set(old)
    return {a.address for a, b in pairwise(objects) if a in leaving and b not in leaving and is_short_answer(a, b)}
