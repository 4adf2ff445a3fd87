"""Search one branch of a conversation: an index finds the texts, and their passages are ranked."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from langgraph_ctxgc.formats.values import strings_in
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import RECALL_TOOL, HeapObject
from langgraph_ctxgc.history.sources import Role
from langgraph_ctxgc.recall.passages import Passage, Piece, pieces_of
from langgraph_ctxgc.search.scoring import Query, bm25, exactness
from langgraph_ctxgc.search.statements import Statement
from langgraph_ctxgc.search.terms import terms
from langgraph_ctxgc.search.word_index import WordIndex

_MOST_PIECES, _MOST_CHARACTERS = 50, 130_000
_REMEMBERED_PIECES, _LARGEST_ENTRY, _LIKELY_IN_SIGHT = 400, 8_000, 10
_BY_ROLE: dict[Role, float] = {"reply": 1.15, "remark": 1.1, "user": 1.1, "file": 0.9}
_IN_LABEL, _IN_REMARK = 0.4, 0.3
"""A word of the call, or of what the agent said with it, counts for every passage of its texts, but less."""
_LONGEST_REMARK = 400
_FAILING = frozenset({"fail", "failur", "error"})  # as stemmed
_USUAL_TERMS, _EVERY_WORD = 35, 0.5
_SAME_WORDS, _MOST_ALIKE = 0.9, 4


class Hit(NamedTuple):
    passage: Passage
    exact: float
    """The rarity of the query's identifiers that it holds, and more than that for the very phrase."""
    score: float
    coverage: float
    """The share of the query that it holds, by rarity."""
    shared: set[str]
    """The terms of the query that it holds."""


class HistoryIndex:
    """Holds numbers and words. The passages of a text are cut when a search first needs them."""

    def __init__(self) -> None:
        self._words = WordIndex()
        self._entries: list[HeapObject | Piece] = []
        self._pieces: LRUCache[HeapObject, list[Piece]] = LRUCache(_REMEMBERED_PIECES)
        self._passages: LRUCache[Piece, list[tuple[Passage, frozenset[str]]]] = LRUCache(_REMEMBERED_PIECES)
        self.objects = 0
        self.last: HeapObject | None = None

    def add(self, objects: Iterable[HeapObject]) -> None:
        for item in objects:
            # Telling an object's sources apart takes longer than indexing it, so only a large one is split here.
            whole = _text_of(item)
            for entry in [item] if len(whole) <= _LARGEST_ENTRY else pieces_of(item):
                self._entries.append(entry)
                self._words.add(f"{entry.source.file}\n{entry.text}" if isinstance(entry, Piece) else whole)
            self.objects, self.last = self.objects + 1, item

    def query(self, text: str) -> Query:
        return self._words.query(text)

    def search(
        self,
        text: str,
        allowed: Callable[[Piece], bool] = lambda piece: True,
        *,
        also: Iterable[Piece] = (),
        most_pieces: int = _MOST_PIECES,
        least: float = 0,
    ) -> list[Hit]:
        """The best first. `also` are ranked whatever the index says."""
        query, found, size = self.query(text), [], 0
        numbers = self._words.candidates(query, most_pieces + _LIKELY_IN_SIGHT, least)
        for piece in islice(
            filter(allowed, (p for n in numbers for p in self._pieces_in(self._entries[n]))), 3 * most_pieces
        ):
            if size < _MOST_CHARACTERS:
                found.append(piece)
                size += len(piece.text)
        known = {(piece.source.address, piece.start) for piece in found}
        found += [piece for piece in also if (piece.source.address, piece.start) not in known]
        phrase = text.strip().casefold()
        hits = [hit for piece in found for hit in self._hits(piece, query, phrase)]
        return _varied(hits)

    def holding(self, phrase: str, most: int) -> list[Piece]:
        """The newest that hold it anywhere, even inside a word, where the index cannot see it."""
        entries = map(self._entries.__getitem__, self._words.may_hold(phrase))
        found = (e for e in entries if phrase in (e.text if isinstance(e, Piece) else _text_of(e)))
        return list(islice((piece for e in found for piece in self._pieces_in(e) if phrase in piece.text), most))

    def _pieces_in(self, entry: HeapObject | Piece) -> list[Piece]:
        if isinstance(entry, Piece):
            return [entry]
        return self._pieces.get(entry) or self._pieces.setdefault(entry, list(pieces_of(entry)))

    def _hits(self, piece: Piece, query: Query, phrase: str) -> Iterable[Hit]:
        if (passages := self._passages.get(piece)) is None:
            passages = self._passages[piece] = [(passage, _terms(passage)) for passage in piece.passages()]
        holds_phrase = phrase in piece.text.casefold()
        if not holds_phrase and all(own.isdisjoint(query.rarity) for _, own in passages):
            return
        labelled = _around(piece, query)
        whole = sum(query.rarity.values()) or 1
        label = piece.label if query.names else ""
        for passage, own in passages:
            shared = query.rarity.keys() & own
            literal = holds_phrase and phrase in passage.text.casefold()
            if shared or literal:
                by_words = bm25(query, labelled | dict.fromkeys(shared, 1), max(len(own) / _USUAL_TERMS, 0.7)) / whole
                # A word that is everywhere, such as a record's key, still tells which part of the record is meant.
                by_words += _EVERY_WORD * len(shared) / (len(query.rarity) or 1)
                score = by_words * _BY_ROLE.get(piece.source.role, 1)
                exact = exactness(query, f"{label}\n{passage.text}") + literal * 100
                yield Hit(passage, exact, score, math.fsum(map(query.rarity.__getitem__, shared)) / whole, shared)


def _around(piece: Piece, query: Query) -> dict[str, float]:
    """The terms of the query that describe the whole text, and what each counts for."""
    if (exchange := piece.source.exchange) is None:
        return {}
    asked = query.rarity.keys()
    failed = asked & _FAILING and piece.source.content is exchange.result and exchange.failure
    return (
        dict.fromkeys(asked & terms(piece.item.text[-_LONGEST_REMARK:]), _IN_REMARK)
        | dict.fromkeys(asked & terms(piece.label), _IN_LABEL)
        | dict.fromkeys(asked & _FAILING if failed else (), 1)
    )


def _varied(hits: Iterable[Hit]) -> list[Hit]:
    """The best first. One more passage with the same words of the query is less likely to add something."""
    alike: Counter[frozenset[str]] = Counter()
    varied = []
    for hit in sorted(hits, key=_rank):
        words = frozenset(hit.shared)
        varied.append(hit._replace(score=hit.score * _SAME_WORDS ** min(alike[words], _MOST_ALIKE)))
        alike[words] += 1
    return sorted(varied, key=_rank)


def _rank(hit: Hit) -> tuple[int, float, int]:
    return -round(hit.exact), -hit.score, -hit.passage.piece.item.index


def _text_of(item: HeapObject) -> str:
    calls = (x for x in item.seen if x.tool != RECALL_TOOL)
    return "\n".join([item.text, *(text for x in calls for text in (*strings_in(x.args), x.result.text))])


def _terms(passage: Passage) -> frozenset[str]:
    leads = terms(" ".join({statement.lead: None for statement in passage.statements}))
    return frozenset(leads).union(*(statement.terms for statement in passage.statements))


_indexes: WeakKeyDictionary[Heap, HistoryIndex] = WeakKeyDictionary()


def index_of(heap: Heap) -> HistoryIndex:
    """Brought up to date. The newest object is left out, since it may still get results."""
    index, settled = _indexes.get(heap), max(len(heap.objects) - 1, 0)
    if (
        index is None
        or index.objects > settled
        or (index.last and heap.objects[index.objects - 1].chain != index.last.chain)
    ):
        index = _indexes[heap] = HistoryIndex()
    index.add(heap.objects[index.objects : settled])
    return index


def distinct(hits: Iterable[Hit], is_in_sight: Callable[[str], bool] = lambda text: False) -> Iterable[Hit]:
    """Without the statements that a better hit has, or that are in sight."""
    taken: set[str] = set()
    for hit in hits:
        statements = hit.passage.statements
        new = [n for n, s in enumerate(statements) if _identity(s) not in taken and not is_in_sight(s.text)]
        matches = [len(hit.shared.intersection(s.terms)) for s in statements]
        # In logs and listings the lines around the match are often those of another passage.
        match_is_new = any(matches) and all(n in new for n, count in enumerate(matches) if count == max(matches))
        if any(matches) and all(is_in_sight(s.text) for s, count in zip(statements, matches, strict=True) if count):
            continue  # Only its neighbours would be new.
        if match_is_new or sum(len(statements[n].text) for n in new) * 3 > sum(len(s.text) for s in statements):
            taken.update(map(_identity, statements))
            yield hit._replace(passage=replace(hit.passage, statements=statements[new[0] : new[-1] + 1]))


def _identity(statement: Statement) -> str:
    return f"{statement.lead}\n{statement.text}" if statement.shape in ("record", "row") else statement.text
