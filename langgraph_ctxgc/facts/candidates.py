"""Gathers candidates from the full-text index and the vector index, and has them ranked."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from langgraph_ctxgc.facts import ranking
from langgraph_ctxgc.facts.fact import Fact, Scope
from langgraph_ctxgc.facts.fact_table import FactTable, Version
from langgraph_ctxgc.facts.fulltext import Postings
from langgraph_ctxgc.facts.ranking import Match
from langgraph_ctxgc.search import scoring
from langgraph_ctxgc.search.scoring import Query, words_and_names
from langgraph_ctxgc.search.terms import holds, name_terms, names, path_parts, paths_in, query_terms, same_file

_QUESTIONS_FOLLOWED = 10
_ANSWER_SHARE = 0.6
_EVERYWHERE, _OFTEN = 0.25, 25

Nearest = Callable[[str], Mapping[Scope, Mapping[str, float]]]


def search(
    table: FactTable,
    heads: Mapping[Scope, Version],
    text: str,
    nearest: Nearest,
    *,
    pool: int,
    now: float,
    order_only: bool,
) -> list[Match]:
    """Rank up to `pool` candidates from each index of each scope. With `order_only`, `relevant` means nothing."""
    words, exact = words_and_names(text)
    groups = [[word] for word in words] + [name_terms(name) for name in exact] + ([words] if words else [])
    found = {scope: table.find(scope, groups) for scope in heads}
    total = sum(head.facts for head in heads.values())
    counts = [sum(postings[i].count for postings in found.values()) for i in range(len(groups))]
    rarity = [scoring.rarity(count, total) for count in counts]
    common = {word for word, count in zip(words, counts, strict=False) if count > max(_EVERYWHERE * total, _OFTEN)}
    cosines = nearest(_without(text, common) if order_only and 0 < len(common) < len(words) else text)
    query = Query(dict(zip(words, rarity, strict=False)), dict(zip(exact, rarity[len(words) :], strict=False)))

    facts: dict[int, Fact] = {}
    for scope, postings in found.items():
        facts |= table.by_row(scope, _best_rows(postings, rarity, len(words), pool, table.expired(scope, now)))
        # The farther half could only win with the help of words, and then the words have found it.
        near = cosines.get(scope, {})
        closest = set(heapq.nlargest(pool // 2, near, key=near.__getitem__))
        facts |= table.by_id(scope, closest - {fact.id for fact in facts.values()})
    facts = {seq: fact for seq, fact in facts.items() if fact.holds_at(now)}
    by_id = {fact_id: cosine for near in cosines.values() for fact_id, cosine in near.items()}
    floor = max((min(near.values()) for near in cosines.values() if len(near) >= pool), default=0)
    matches = dict(zip(facts, ranking.match(query, list(facts.values()), by_id, floor), strict=True))
    _lift_answers(table, matches, now)
    return _distinct(ranking.best_first(list(matches.values()), now))


def about(table: FactTable, scopes: Sequence[Scope], files: Collection[str], symbols: Collection[str]) -> list[Fact]:
    """The facts that list or mention one of these files or symbols."""
    keys = [parts[-1] for parts in map(path_parts, files) if parts] + list(symbols)
    groups = [group for group in map(name_terms, keys) if group]
    found = []
    for scope in scopes:
        rows = {row for postings in table.find(scope, groups) for row in postings.rows}
        found += [fact for fact in table.by_row(scope, rows).values() if _concerns(fact, files, symbols)]
    return found


def _concerns(fact: Fact, files: Collection[str], symbols: Collection[str]) -> bool:
    paths = [*fact.files, *paths_in(fact.searchable)]
    named = " ".join([*fact.symbols, *names(fact.searchable)])
    return any(same_file(path, file) for path in paths for file in files) or any(
        holds(named, symbol) or f"`{symbol}`" in fact.fact or f"{symbol}()" in fact.fact for symbol in symbols
    )


def _without(text: str, common: set[str]) -> str:
    """A query without its common words. One such as a speaker's name would bring every short fact near."""
    return " ".join(word for word in text.split() if not ((own := query_terms(word)) and common.issuperset(own)))


def _best_rows(found: Sequence[Postings], rarity: Sequence[float], words: int, pool: int, skip: set[int]) -> list[int]:
    """The `pool` rows that match the rarest terms. In `found`, identifiers and the whole query follow `words`."""
    scores: defaultdict[int, float] = defaultdict(float)
    for i, (postings, rare) in enumerate(zip(found, rarity, strict=True)):
        worth = rare if i < words else 10 * rare
        for row in postings.rows:
            scores[row] += worth
    return heapq.nlargest(pool, scores.keys() - skip, key=lambda row: (scores[row], row))


def _lift_answers(table: FactTable, matches: dict[int, Match], now: float) -> None:
    """Raise the score of the fact that follows a matching question: in a stored conversation, the answer."""
    for seq, asked in heapq.nlargest(_QUESTIONS_FOLLOWED, matches.items(), key=lambda item: item[1].score):
        if asked.fact.scope is None or not any(mark in asked.fact.fact[-100:] for mark in "?？"):
            continue
        for fact in table.by_row(asked.fact.scope, [seq + 1]).values():
            answer = matches.get(seq + 1) or Match(fact, 0, 0, relevant=False)
            if fact.holds_at(now) and answer.score < asked.score:
                matches[seq + 1] = replace(answer, score=answer.score + _ANSWER_SHARE * (asked.score - answer.score))


def _distinct(matches: Sequence[Match]) -> list[Match]:
    """The first match of each fact, since several scopes may hold the same."""
    first: dict[str, Match] = {}
    for match in matches:
        first.setdefault(match.fact.id, match)
    return list(first.values())
