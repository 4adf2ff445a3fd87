"""Embeds facts and queries with any embedder, tells one embedder from another, and puts cosines on one scale."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from itertools import combinations
from statistics import mean
from typing import TYPE_CHECKING

from langgraph_ctxgc.facts.chroma import Vector
from langgraph_ctxgc.facts.chunks import passages
from langgraph_ctxgc.facts.fact import Fact
from langgraph_ctxgc.formats.unicode import encodable

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

# Texts that have nothing in common.
_PROBES = ["The invoice is due on Monday.", "Otters sleep in kelp.", "Why does the linker fail?", "Add salt and stir."]


class Encoder:
    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings

    @property
    def fingerprint(self) -> Vector:
        return self._probes[0]

    def query(self, text: str) -> Vector:
        return self._embeddings.embed_query(encodable(text))

    def facts(self, facts: Iterable[Fact]) -> dict[str, list[Vector]]:
        """Each fact's id with the vectors of its passages."""
        texts = {fact.id: passages(fact.fact) for fact in facts}
        vectors = iter(self._embeddings.embed_documents([encodable(text) for own in texts.values() for text in own]))
        return {fact_id: [next(vectors) for _ in own] for fact_id, own in texts.items()}

    def calibrated(self, cosine: float) -> float:
        """A cosine, scaled so that unrelated texts get 0 and equal ones 1."""
        return (cosine - self._unrelated) / (1 - self._unrelated)

    @cached_property
    def _probes(self) -> list[Vector]:
        return self._embeddings.embed_documents(_PROBES)

    @cached_property
    def _unrelated(self) -> float:
        """The cosine of unrelated texts: about 0 for some embedders, 0.7 for others."""
        return min(max(mean(_cosine(*pair) for pair in combinations(self._probes, 2)), 0), 0.99)


def _cosine(one: Vector, other: Vector) -> float:
    return float(sum(a * b for a, b in zip(one, other, strict=True)) / (math.hypot(*one) * math.hypot(*other) or 1))
