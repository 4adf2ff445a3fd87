"""Scores candidates by their words and their meaning together, then weighs them by confidence and age."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from langgraph_ctxgc.facts.chunks import USUAL_CHARS
from langgraph_ctxgc.facts.fact import Fact
from langgraph_ctxgc.search.scoring import Query, bm25, exactness
from langgraph_ctxgc.search.terms import terms

_WORDS = 0.7  # what matching all the words is worth, on the scale of a cosine
_LONE_WORD = 0.3  # one word in common is mostly chance, or another sense of it
_PASSAGE_LUCK = 0.035  # the more passages a fact has, the likelier that one matches by chance
_TELLING_TERMS, _SHORT_QUERY = 5, 12
_HALF_LIFE = 90 * 86_400
_CLOSE_TO_A_QUESTION, _CLOSE_TO_A_TEXT = 0.35, 0.44


@dataclass(frozen=True)
class Match:
    fact: Fact
    exact: float
    """The rarity of the query's identifiers that the fact holds. It outranks any score."""
    score: float
    relevant: bool


def match(query: Query, facts: Sequence[Fact], cosines: Mapping[str, float], floor: float) -> list[Match]:
    """Score each fact for a query. Adding scores, not ranks, lets a clear winner in one index prevail.

    `floor` is the cosine that a fact with none is known not to exceed.
    """
    counts = [_term_counts(fact.searchable) for fact in facts]
    lengths = [count.total() for count in counts]
    usual_length = sum(lengths) / max(len(facts), 1) or 1
    words = [bm25(query, count, length / usual_length) for count, length in zip(counts, lengths, strict=True)]
    # The best of several poor matches is still poor: full marks need the query's rarest terms.
    full_marks = max([*words, sum(sorted(query.rarity.values())[-_TELLING_TERMS:])]) or 1
    matches = []
    for fact, count, by_words in zip(facts, counts, words, strict=True):
        shared, cosine = len(query.rarity.keys() & count.keys()), cosines.get(fact.id, floor)
        # A partial match is cubed: words decide when they cover the query's rare terms, and meaning when they do not.
        score = _WORDS * (by_words / full_marks) ** (1 if shared == len(query.rarity) else 3)
        if cosines:
            score = score * (1 if shared > 1 else _LONE_WORD) + max(cosine - floor, 0)
            score -= _PASSAGE_LUCK * math.log(max(len(fact.fact) / USUAL_CHARS, 1))
        exact = exactness(query, fact.searchable) if by_words else 0
        relevant = exact > 0 or _is_relevant(len(query.rarity), len(count), shared, cosine)
        matches.append(Match(fact, exact, score, relevant))
    return matches


def best_first(matches: Sequence[Match], now: float) -> list[Match]:
    def rank(m: Match) -> tuple[float, float, float]:
        return m.exact, m.score - abs(m.score) * (1 - weight(m.fact, now)), m.fact.ts

    return sorted(matches, key=rank, reverse=True)


def weight(fact: Fact, now: float) -> float:
    """A factor for confidence and age: enough to settle a close call, never to bury a clearly better match."""
    freshness: float = 0.5 ** (max(now - fact.ts, 0) / _HALF_LIFE)
    return (0.6 + 0.4 * fact.confidence) * (0.9 + 0.1 * freshness)


def _is_relevant(in_query: int, in_fact: int, shared: int, cosine: float) -> bool:
    """Whether a fact shares enough terms or meaning with a query. `cosine` is 0 if unknown.

    Rank plays no part, as an unrelated query has a best match too.
    """
    shorter = min(in_query, in_fact)
    if not cosine:
        if in_query > _SHORT_QUERY:  # A longer text shares two words with many a fact.
            return shared >= max(min(in_fact, 3), 0.5 * shorter, 2)
        return shared >= 0.4 * shorter if shared > 1 else 0 < in_query <= 2 * shared
    # The longer a text, the nearer it is to all else in its field. Words in common make up for some distance.
    needed = min(_CLOSE_TO_A_QUESTION + 0.035 * max(in_query - 4, 0), _CLOSE_TO_A_TEXT)
    return cosine >= needed - (0.6 * shared / max(shorter, 3) if shared > 1 else 0.03 * shared)


def _term_counts(text: str) -> Counter[str]:
    return _remembered_counts(text) if len(text) <= 5000 else Counter(terms(text))


@lru_cache(maxsize=1024)
def _remembered_counts(text: str) -> Counter[str]:
    return Counter(terms(text))
