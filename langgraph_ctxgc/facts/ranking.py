"""Scores candidates by their words and their meaning together, then weighs them by confidence and age."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from langgraph_ctxgc.facts.fact import Fact
from langgraph_ctxgc.facts.terms import holds, terms

_SATURATION, _LENGTH_NORMALISATION = 0.9, 0.6  # BM25's k1 and b
_WORDS = 0.7  # what matching all the words is worth, on the scale of a cosine
_TELLING_TERMS = 5
_HALF_LIFE = 90 * 86_400
_CLOSE_IN_MEANING, _NEAR_IN_MEANING = 0.35, 0.28


@dataclass(frozen=True)
class Query:
    rarity: Mapping[str, float]
    """Each term's inverse document frequency."""
    names: Mapping[str, float]
    """The identifiers in the query, with the same measure."""


@dataclass(frozen=True)
class Match:
    fact: Fact
    exact: float
    """The rarity of the query's identifiers that the fact holds. It outranks any score."""
    score: float
    relevant: bool


def rarity(matches: int, total: int) -> float:
    return math.log(1 + (max(total - matches, 0) + 0.5) / (matches + 0.5))


def match(query: Query, facts: Sequence[Fact], cosines: Mapping[str, float], floor: float) -> list[Match]:
    """Fuse scores, not ranks, so that a half with a clear winner outvotes a half that is guessing.

    `floor` is the cosine that a fact with none is known not to exceed.
    """
    counts = [_term_counts(fact.searchable) for fact in facts]
    lengths = [count.total() for count in counts]
    usual_length = sum(lengths) / max(len(facts), 1) or 1
    words = [_bm25(query, count, length / usual_length) for count, length in zip(counts, lengths, strict=True)]
    # The best of several poor matches is still poor: full marks need the query's rarest terms.
    full_marks = max([*words, sum(sorted(query.rarity.values())[-_TELLING_TERMS:])]) or 1
    matches = []
    for fact, count, by_words in zip(facts, counts, words, strict=True):
        # Squared, because one word in common is mostly chance.
        score = _WORDS * (by_words / full_marks) ** 2 + max(cosines.get(fact.id, floor) - floor, 0)
        exact = _exactness(query, fact.searchable) if by_words else 0
        matches.append(Match(fact, exact, score, exact > 0 or _is_relevant(query, count, cosines.get(fact.id, 0))))
    return matches


def best_first(matches: Sequence[Match], now: float) -> list[Match]:
    return sorted(matches, key=lambda m: (m.exact, m.score * weight(m.fact, now), m.fact.ts), reverse=True)


def weight(fact: Fact, now: float) -> float:
    """Enough to settle a close call, never enough to bury a clearly better match."""
    freshness: float = 0.5 ** (max(now - fact.ts, 0) / _HALF_LIFE)
    return (0.6 + 0.4 * fact.confidence) * (0.9 + 0.1 * freshness)


def _bm25(query: Query, count: Counter[str], relative_length: float) -> float:
    damping = _SATURATION * (1 - _LENGTH_NORMALISATION + _LENGTH_NORMALISATION * relative_length)
    return sum(
        rare * count[term] * (_SATURATION + 1) / (count[term] + damping)
        for term, rare in query.rarity.items()
        if term in count
    )


def _exactness(query: Query, text: str) -> float:
    lowered = text.lower() if query.names else text
    return sum(
        rare * (1 if holds(text, name) else 0.9) for name, rare in query.names.items() if holds(lowered, name.lower())
    )


def _is_relevant(query: Query, count: Counter[str], cosine: float) -> bool:
    """Judged on absolute evidence: the best match for an unrelated query is still unrelated."""
    shared = [term for term in query.rarity if term in count]
    if cosine >= (_NEAR_IN_MEANING if shared else _CLOSE_IN_MEANING):
        return True
    if len(shared) < 2:
        return 0 < len(query.rarity) <= 2 * len(shared) and not cosine
    return len(shared) >= 0.4 * min(len(query.rarity), len(count))


def _term_counts(text: str) -> Counter[str]:
    return _remembered_counts(text) if len(text) <= 5000 else Counter(terms(text))


@lru_cache(maxsize=1024)
def _remembered_counts(text: str) -> Counter[str]:
    return Counter(terms(text))
