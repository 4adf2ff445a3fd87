"""Scores texts against a query: exact identifiers first, then words by BM25."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from langgraph_ctxgc.search.terms import holds, name_terms, names, query_terms

_SATURATION, _LENGTH_NORMALISATION = 0.9, 0.6  # BM25's k1 and b
_MOST_TERMS, _MOST_NAMES = 64, 16


@dataclass(frozen=True)
class Query:
    rarity: Mapping[str, float]
    """Each term's inverse document frequency."""
    names: Mapping[str, float]
    """The identifiers in the query, with the same measure."""


def words_and_names(text: str) -> tuple[list[str], list[str]]:
    """A long request says what it wants at its start or its end."""
    words = text.split()
    # Whoever searches for one word, such as ENOENT or 4012, means just that word.
    exact = _ends(names(text), _MOST_NAMES) or ([words[0].strip("`\"'")] if len(words) == 1 else [])
    return _ends(query_terms(text), _MOST_TERMS), [name for name in exact if name_terms(name)]


def rarity(matches: int, total: int) -> float:
    return math.log(1 + (max(total - matches, 0) + 0.5) / (matches + 0.5))


def bm25(query: Query, counts: Mapping[str, float], relative_length: float) -> float:
    damping = _SATURATION * (1 - _LENGTH_NORMALISATION + _LENGTH_NORMALISATION * relative_length)
    return sum(
        rare * counts[term] * (_SATURATION + 1) / (counts[term] + damping)
        for term, rare in query.rarity.items()
        if term in counts
    )


def exactness(query: Query, text: str) -> float:
    """The rarity of the query's identifiers that stand whole in the text."""
    lowered = text.lower() if query.names else text
    return sum(
        rare * (1 if holds(text, name) else 0.9) for name, rare in query.names.items() if holds(lowered, name.lower())
    )


def _ends(items: list[str], most: int) -> list[str]:
    return items if len(items) <= most else items[: most // 2] + items[-most // 2 :]
