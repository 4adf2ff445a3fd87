"""Chooses passages of folded steps to quote in the digest: code and schemas in use, and more if there is no note."""

import heapq
import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from langgraph_ctxgc.digest.log import SHORT_RESULT, Part, whole_result
from langgraph_ctxgc.formats.values import labelled_strings
from langgraph_ctxgc.history.derived import derived
from langgraph_ctxgc.history.labels import call_with_arguments
from langgraph_ctxgc.history.objects import RECALL_TOOL, Exchange, HeapObject, Text
from langgraph_ctxgc.history.stubs import outcome
from langgraph_ctxgc.results.records import records_in
from langgraph_ctxgc.search.names import lines_in
from langgraph_ctxgc.search.statements import sentences_in
from langgraph_ctxgc.search.terms import terms
from langgraph_ctxgc.tokens import count_tokens

_LATELY, _UNASKED = 12, 3
_SMALL_RESULT, _LARGEST_READ, _LEAST_NAMES = 500, 100_000, 2
_PASSAGE, _LONG_LINE, _LONG_TEXT = 240, 500, 200
_FOLLOWING_STEPS, _REFUSALS_UNTIL_FULL, _TELLING = 3, 12, 8
_ROW = re.compile(r"(?:[^|]*\|){2}|(?:[^\t]+\t){2}|(?:[^,]*,(?! )){3}|\s*\[[(\[{]")
_QUOTABLE = re.compile(r"\S.{22,}\S")
_GAP = "…"


@dataclass(frozen=True, eq=False)
class Excerpt:
    exchange: Exchange
    origin: str
    """Within the call: an argument that the agent wrote, or a document with its url. Empty for the plain result."""
    place: int
    text: str
    is_last: bool

    @cached_property
    def terms(self) -> frozenset[str]:
        return frozenset(terms(self.text))


class Excerpts:
    """`hidden` are the calls to draw on, oldest first, each with its step."""

    def __init__(self, objects: Sequence[HeapObject], hidden: dict[Exchange, HeapObject], in_sight: Iterable[Text]):
        self.tokens = 0
        self._objects = objects
        self._hidden = {x: item for x, item in hidden.items() if x.tool != RECALL_TOOL and x.message and not x.refused}
        self._whole: list[Exchange] = []
        self._kept: dict[Exchange, list[Excerpt]] = {}
        self._lines = {line.strip() for text in in_sight for line in text.lines}
        self._recent = [x for item in objects[-_LATELY:] for x in item.exchanges]
        self._replaced: dict[str, list[tuple[int, str]]] = {}
        for item in objects:
            for edit in (x for x in item.exchanges if x.action.changed and x.succeeded):
                gone = self._replaced.setdefault(_file_of(edit), [])
                gone += ((item.index, line) for line in edit.removed_lines if len(line) >= _TELLING)

    def add_in_use(self, tokens: int) -> None:
        """Small results from which the latest calls keep taking names, such as a schema."""
        uses = Counter(name for x in self._recent for name in x.arguments.names)
        in_use = {name for name, count in uses.items() if count > 1}
        self._add_whole(
            (
                x
                for x in self._small()
                if len(in_use.intersection(x.result.names) - set(x.arguments.names)) >= _LEAST_NAMES
            ),
            tokens,
        )

    def add_code(self, tokens: int) -> None:
        """For an agent that edits files: the code and commands that it may quote next, the newest first."""
        if not any(x.action.changed for item in self._objects[-4 * _LATELY :] for x in item.exchanges):
            return
        calls = [x for item in self._objects for x in item.exchanges]
        changed, touched = (
            {_file_of(x) for x in calls if x.action.changed},
            [_file_of(x) for x in calls if _is_on_a_file(x)],
        )
        # An agent that never comes back to a file is done with all but the latest.
        visits = [file for file, _ in groupby(touched)]
        in_hand = set(visits if len(set(visits)) < len(visits) else visits[-1:])

        def age(passage: Excerpt) -> float:
            """Halved for what the agent wrote itself, and again for a file that it has changed."""
            steps = self._objects[-1].index - self._hidden[passage.exchange].index + 1
            return steps / (1 + bool(passage.origin)) / (1 + (_file_of(passage.exchange) in changed))

        read = (x for x in self._hidden if _is_on_a_file(x) and _file_of(x) in in_hand)
        passages = [p for x in read for p in _passages_of(x)]
        passages += (p for x in self._hidden if x.action.kind == "run" for p in _passages_of(x) if p.origin)
        self._add_passages(sorted((p for p in passages if _QUOTABLE.search(p.text)), key=age), tokens)

    def add_findings(self, tokens: int) -> None:
        """Of every result, what bears on its call, on the task, and on what the agent said and did next."""
        end = self.tokens + tokens
        self._add_whole(
            (x for x in self._small() if x.action.kind in ("other", "search") and not x.action.paths), tokens // 3
        )
        users = [item for item in self._objects if item.kind == "user"]
        task = terms(" ".join(item.text[:1_500] for item in (*users[:1], *users[-2:])))
        first, cues = self._objects[0].index, {}
        for exchange, item in self._hidden.items():
            following = self._objects[item.index - first : item.index - first + 1 + _FOLLOWING_STEPS]
            said = [exchange.action.summary, *(step.text[:2_000] for step in following)]
            said += [x.action.summary for step in following[1:] for x in step.exchanges]
            if exchange.action.kind != "plan" and exchange.result.tokens + exchange.arguments.tokens > SHORT_RESULT:
                cues[exchange] = frozenset([*task, *terms(" ".join(said))])
        self._add_passages(_best_first(cues), end - self.tokens)

    def entries(self) -> dict[Part, str]:
        found: dict[Part, str] = {x: _whole_entry(x) for x in self._whole}
        for exchange, passages in self._kept.items():
            found[exchange] = "\n".join([f"{call_with_arguments(exchange)} → {outcome(exchange)}", *_quoted(passages)])
        return found

    def _small(self) -> Iterator[Exchange]:
        latest = {x.action.key: x for item in self._objects for x in item.seen}
        for exchange in reversed(self._hidden):
            result = exchange.result
            if SHORT_RESULT < result.tokens <= _SMALL_RESULT and latest.get(exchange.action.key) is exchange:
                is_rows = (result.table and result.table.rows > 3) or result.text.startswith("[(")
                if exchange.succeeded and not is_rows and not exchange.action.paths:
                    yield exchange

    def _add_whole(self, exchanges: Iterable[Exchange], tokens: int) -> None:
        for exchange in (x for x in exchanges if x not in self._whole and x not in self._kept):
            if (cost := count_tokens(_whole_entry(exchange))) <= tokens:
                self._whole.append(exchange)
                self.tokens, tokens = self.tokens + cost, tokens - cost

    def _add_passages(self, passages: Iterable[Excerpt], tokens: int) -> None:
        refusals = 0
        for passage in (passage for passage in passages if passage.exchange not in self._whole):
            exchange, lines = passage.exchange, {line for line in map(str.strip, passage.text.split("\n")) if line}
            if self._lines >= lines or self._is_outdated(passage):
                continue
            others = self._kept.get(exchange, [])
            cost = count_tokens(passage.text) + 3
            cost += 0 if others else count_tokens(call_with_arguments(exchange)) + 12
            cost += 0 if any(other.origin == passage.origin for other in others) else count_tokens(passage.origin)
            if cost <= tokens:
                self._kept[exchange] = [*others, passage]
                self._lines |= lines
                self.tokens, tokens = self.tokens + cost, tokens - cost
            elif (refusals := refusals + 1) == _REFUSALS_UNTIL_FULL:
                return

    def _is_outdated(self, passage: Excerpt) -> bool:
        edits, shown_at = self._replaced.get(_file_of(passage.exchange), ()), self._hidden[passage.exchange].index
        return any(at > shown_at and line in passage.text for at, line in edits)


def _is_on_a_file(exchange: Exchange) -> bool:
    return exchange.action.kind in ("read", "write", "edit") and bool(exchange.action.paths)


def _file_of(exchange: Exchange) -> str:
    """By its name alone, since a shell and an editor spell its path differently."""
    return posixpath.basename(exchange.action.paths[0]) if exchange.action.paths else ""


def _best_first(cues: dict[Exchange, frozenset[str]]) -> Iterator[Excerpt]:
    """By the rare words that each shares with its call's cue, and those that it adds. An echo of the call adds none."""
    passages = [passage for exchange in cues for passage in _passages_of(exchange)]
    holders = Counter(term for passage in passages for term in passage.terms)
    rarity = {term: math.log(1 + len(passages) / count) for term, count in holders.items()}
    taken: Counter[Exchange] = Counter()

    def worth(passage: Excerpt) -> float:
        cue = cues[passage.exchange]
        asked = math.fsum(map(rarity.__getitem__, passage.terms & cue))
        news = math.fsum(map(rarity.__getitem__, passage.terms - cue))
        return math.sqrt((_UNASKED + asked) * news / (taken[passage.exchange] + 2)) / (len(passage.text) + _PASSAGE)

    queue = [(-worth(passage), -number) for number, passage in enumerate(passages)]
    heapq.heapify(queue)
    while queue:  # Worth only falls, so only the leader's is worked out again.
        _, place = heapq.heappop(queue)
        passage = passages[-place]
        if queue and (now := worth(passage)) < -queue[0][0]:
            heapq.heappush(queue, (-now, place))
            continue
        taken[passage.exchange] += 1
        rarity.update({term: rarity[term] / 2 for term in passage.terms})
        yield passage


def _passages_of(exchange: Exchange) -> list[Excerpt]:
    return [Excerpt(exchange, *fields) for fields in _fields_of_passages(exchange)]


@derived
def _fields_of_passages(exchange: Exchange) -> list[tuple[str, int, str, bool]]:
    return [
        (origin, place, text, place == len(parts) - 1)
        for origin, whole in _texts(exchange)
        for parts in [list(_cut(whole))]
        for place, text in enumerate(parts)
        if exchange.action.paths or not all(map(_ROW.match, text.split("\n")))
    ]


def _texts(exchange: Exchange) -> Iterator[tuple[str, str]]:
    for label, text in labelled_strings(exchange.args):
        is_shown = len(text) <= _LONG_TEXT and (
            not exchange.action.changed or len(text) < 30 or text in exchange.action.summary
        )
        if not is_shown and not label.lower().startswith("old") and len(text) <= _LARGEST_READ:
            yield f"your {label}:", text
    result, action = exchange.result, exchange.action
    if len(result.text) > _LARGEST_READ or result.tokens <= SHORT_RESULT or (action.changed and action.kind != "run"):
        return
    if not result.table or (action.kind == "read" and result.table.rows < 2):
        yield "", result.text
        return
    records = records_in(result.text)
    for row in records.rows if records else ():
        fields = list(labelled_strings(row))
        names = [text for label, text in fields if label in ("title", "name", "id") or text.startswith("http")]
        origin = " ".join(name for name in names[:3] if len(name) <= _LONG_TEXT)
        if prose := [text for _, text in fields if len(text) > _LONG_TEXT and " " in text]:
            yield f"from {origin}:", "\n\n".join(prose)


def _cut(text: str) -> Iterator[str]:
    """Paragraphs, and of a long one a few lines or sentences at a time."""
    held: list[str] = []
    for line in lines_in(text):
        for piece in sentences_in(line) if len(line) > _LONG_LINE else [line]:
            size = sum(map(len, held))
            if held and piece and (size + len(piece) > _PASSAGE or (not held[-1] and size > _PASSAGE // 3)):
                yield "\n".join(held)
                held = []
            held += [piece] if piece or held else []
    if held:
        yield "\n".join(held)


def _quoted(passages: Sequence[Excerpt]) -> Iterator[str]:
    for origin in sorted({passage.origin for passage in passages}):
        yield from filter(None, [origin])
        own, expected = sorted((p for p in passages if p.origin == origin), key=lambda p: p.place), 0
        for passage in own:
            yield from [_GAP] * (passage.place > expected) + [passage.text]
            expected = passage.place + 1
        yield from [_GAP] * (not own[-1].is_last)


def _whole_entry(exchange: Exchange) -> str:
    table = exchange.result.table
    return whole_result(exchange, table.whole if table and table.is_json else exchange.result.text.strip())
