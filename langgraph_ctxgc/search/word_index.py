"""Which texts hold which terms, in memory. Adding a text is quick, since each distinct word is stemmed only once."""

import heapq
import string
from array import array
from collections import defaultdict
from collections.abc import Iterable

from langgraph_ctxgc.search.scoring import Query, rarity, words_and_names
from langgraph_ctxgc.search.terms import name_terms, terms

_TO_SPACE = str.maketrans(dict.fromkeys(string.punctuation.replace("_", ""), " "))
_LONGEST_STEMMED = 39
_MOST_POSTINGS = 2_000
"""Of a term that is this common, only the newest texts are looked at."""


class WordIndex:
    def __init__(self) -> None:
        self._holders: dict[str, array[int]] = {}
        self._spellings: defaultdict[str, list[str]] = defaultdict(list)
        self._dilutions = array("d")

    def __len__(self) -> int:
        return len(self._dilutions)

    def add(self, text: str) -> None:
        """Texts are numbered in the order in which they are added."""
        number, holders = len(self._dilutions), self._holders
        words = set(text.translate(_TO_SPACE).split())
        if not text.isascii():  # Other scripts have punctuation of their own, or no spaces.
            foreign = [word for word in words if not word.isascii()]
            words = words.difference(foreign).union(terms(" ".join(foreign)))
        for word in words:
            if (known := holders.get(word)) is None:
                known = holders[word] = array("I")
                plain = len(word) > _LONGEST_STEMMED or not word.isascii() or word.isdigit() or word[0] == "="
                for term in [word.lower()] if plain else terms(word):
                    self._spellings[term].append(word)
            known.append(number)
        self._dilutions.append((len(words) + 200) ** 0.15)

    def query(self, text: str) -> Query:
        """A term that no text holds is left out."""
        words, exact = words_and_names(text)
        held = {word: count for word in words if (count := self._count(word))}
        rarest = {
            name: min(filter(None, map(self._count, [*name_terms(name), *terms(name)])), default=1) for name in exact
        }
        return Query(
            {word: rarity(count, len(self)) for word, count in held.items()},
            {name: rarity(count, len(self)) for name, count in rarest.items()},
        )

    def candidates(self, query: Query, most: int, least: float = 0) -> list[int]:
        """The best texts that hold at `least` this share of the query, by rarity."""
        scores: defaultdict[int, float] = defaultdict(float)
        for term, rare in query.rarity.items():
            for number in {n for word in self._words(term) for n in self._holders[word][-_MOST_POSTINGS:]}:
                scores[number] += rare
        dilutions, needed = self._dilutions, least * sum(query.rarity.values())
        found = [(score / dilutions[number], number) for number, score in scores.items() if score >= needed]
        return [number for _, number in heapq.nlargest(most, found)]

    def may_hold(self, phrase: str) -> Iterable[int]:
        """The texts that have each word of it, if only inside a longer one. The newest first."""
        parts = phrase.translate(_TO_SPACE).split() if phrase.isascii() else []
        holders = [{n for word in self._holders if part in word for n in self._holders[word]} for part in parts]
        return sorted(set.intersection(*holders), reverse=True) if holders else reversed(range(len(self)))

    def _count(self, term: str) -> int:
        return min(sum(map(len, map(self._holders.__getitem__, self._words(term)))), len(self))

    def _words(self, term: str) -> list[str]:
        return self._spellings.get(term) or self._spellings.get(term.removeprefix("=")) or []
