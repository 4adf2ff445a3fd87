"""Answer a recall: by address or by search, one page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from langchain_core.messages import HumanMessage

from langgraph_ctxgc.errors import InputError, StoreError
from langgraph_ctxgc.history.failures import describe, open_failures, unlisted_failures
from langgraph_ctxgc.history.heap import LONG_ADDRESS, Heap
from langgraph_ctxgc.markers import quote
from langgraph_ctxgc.recall.archived import ArchivedHistory
from langgraph_ctxgc.recall.finder import Finder
from langgraph_ctxgc.recall.matches import LineMatch, matches_among, matches_in
from langgraph_ctxgc.recall.pages import select_lines
from langgraph_ctxgc.recall.passages import Passage
from langgraph_ctxgc.recall.search import Hit, distinct
from langgraph_ctxgc.recall.times import time_of
from langgraph_ctxgc.state import State
from langgraph_ctxgc.tokens import count_tokens
from langgraph_ctxgc.view.lookup import text_at

FAILURES = "failures"
_MOST_HITS, _MOST_CONSIDERED, _NEAR_THE_BEST = 60, 300, 0.15
_LONGEST_QUESTION, _MOST_MATCHES = 400, 20_000


@dataclass(frozen=True)
class Wanted:
    address: str = ""
    lines: str = ""
    query: str = ""
    digits: int = LONG_ADDRESS
    """Of the addresses that a search gives, where no history shows their length."""
    tokens: int = 3_500
    """The most that a search returns at first."""
    every_match: bool = False
    """List the lines that hold all the words of the query, in place of the best passages."""
    unpaged: bool = False
    view_stays: bool = True
    """False if the answer will force a commit, so that what is in sight now may not be when it is read."""


def recall_text(heap: Heap, state: State, wanted: Wanted, archived: ArchivedHistory | None = None) -> str:
    """From the history, else from `archived`. Raises InputError with words that the agent can act on."""
    try:
        return _recall(heap, state, wanted, archived)
    except StoreError as error:
        if not heap.objects:
            raise
        try:
            return f"{_recall(heap, state, wanted, None)}\n[The archive of older messages could not be searched.]"
        except InputError:
            raise InputError("That is not in the history, and the archive cannot be read just now.") from error


def _recall(heap: Heap, state: State, wanted: Wanted, archived: ArchivedHistory | None) -> str:
    address, query = wanted.address.strip(), wanted.query.strip()
    if not address and not query:
        raise InputError("Give an address, such as s482913.1, or a query to search for.")
    finder = Finder(heap, state, archived, wanted.digits)
    if not address:
        return _search(finder, query, wanted)
    text = _text(heap, state, address, archived)
    if not query:
        return select_lines(text, wanted.lines) if wanted.lines.strip() else text
    if matches := list(matches_in(address, text, query)):
        return _all_of(matches)
    holder = Heap()
    holder.sync([HumanMessage(text)])
    hits = list(distinct(Finder(holder, state).find(query)))
    found = [f"{address}:{hit.passage.line_of(query)}: {hit.passage.text}" for hit in hits[:_MOST_HITS]]
    return "\n".join(["No one line holds all the words. The closest:", *found]) if found else _nothing(query)


def _search(finder: Finder, query: str, wanted: Wanted) -> str:
    """The best passages, and how many lines hold every word if those do not show them all."""
    asking = finder.heap.latest_user
    objects = [item for item in (*finder.moved_out(query), *finder.heap.objects) if item is not asking]
    matches = list(islice(matches_among(objects, query), _MOST_MATCHES))
    if wanted.every_match:
        return _all_of(matches) if matches else _nothing(query)
    best = _listed(_meant(finder.find(query), query), query, finder, wanted)
    if all(match.text.strip() in best for match in matches):
        return best or _nothing(query)
    if count_tokens(everything := _all_of(matches)) <= wanted.tokens // 4:
        return "\n".join(filter(None, [best, _all_of([m for m in matches if m.text.strip() not in best], "more ")]))
    if wanted.unpaged:
        return f"{best}\n{everything}"
    return f"{best}\n[{_counted(matches)} in all. The same call with page=2 lists them.]".lstrip()


def _all_of(matches: Sequence[LineMatch], which: str = "") -> str:
    return "\n".join([f"[{_counted(matches, which)}]", *map(str, matches)])


def _counted(matches: Sequence[LineMatch], which: str = "") -> str:
    least = "At least " if len(matches) == _MOST_MATCHES else ""
    return f"{least}{len(matches)} {which}{'match' if len(matches) == 1 else 'matches'}"


def _nothing(query: str) -> str:
    return f"Nothing holds {quote(query)}."


def _meant(hits: Sequence[Hit], query: str) -> Sequence[Hit]:
    """A search for `order50` is not answered by `order8`, though they share a word."""
    is_an_id = len(query.split()) == 1 and any(map(str.isdigit, query)) and query.isascii()
    return [hit for hit in hits if hit.exact] if is_an_id else hits


def _listed(hits: Sequence[Hit], query: str, finder: Finder, wanted: Wanted) -> str:
    """Each passage under its address and line, so that the agent can read on from there."""
    # The question that prompted the search matches it best of all, and must not set the bar for the answers.
    hits = sorted(hits, key=lambda hit: _is_the_question(hit, query, finder))
    hits = [hit for hit in hits if hit.exact or hit.score >= hits[0].score * _NEAR_THE_BEST][:_MOST_CONSIDERED]
    # The room goes first to what the agent cannot see. The best may be something that it overlooked.
    hits[1:] = sorted(hits[1:], key=lambda hit: wanted.view_stays and finder.is_in_sight(hit.passage))
    tokens = wanted.tokens
    by_source: dict[str, list[Passage]] = {}
    for hit in islice(distinct(hits), _MOST_HITS):
        passage, address = hit.passage, hit.passage.piece.source.address
        cost = count_tokens(_entry(passage, query, finder, labelled=address not in by_source)) + 1
        if cost <= tokens or not by_source:
            tokens -= cost
            by_source.setdefault(address, []).append(passage)
    entries = [
        _entry(passage, query, finder, labelled=not number)
        for passages in by_source.values()
        for number, passage in enumerate(sorted(passages, key=lambda passage: passage.place))
    ]
    if entries and len(query.split()) == 1 and query.isascii() and not any(hit.exact for hit in hits):
        # Else a name that merely looks like the one that was asked for could be taken for it.
        entries = [f"Nothing holds {quote(query)} exactly. The closest:", *entries]
    return "\n".join(entries)


def _entry(passage: Passage, query: str, finder: Finder, *, labelled: bool) -> str:
    piece = passage.piece
    about = [piece.label, *([time_of(piece.item, finder.heap, finder.state)] if finder.state.sent.at else [])]
    about += ["the file was edited since"] if finder.was_edited_since(passage) else []
    label = f"({', '.join(about)}) " if labelled else ""
    return f"{piece.source.address}:{passage.line_of(query)}: {label}{passage.text}"


def _is_the_question(hit: Hit, query: str, finder: Finder) -> bool:
    item = hit.passage.piece.item
    is_short = item.kind == "user" and len(item.text) <= _LONGEST_QUESTION
    return is_short and (item is finder.heap.latest_user or item.text.strip().casefold() == query.casefold())


def _digits(heap: Heap) -> int:
    return len(heap.objects[0].address) - 1 if heap.objects else LONG_ADDRESS


def _text(heap: Heap, state: State, address: str, archived: ArchivedHistory | None) -> str:
    if address == FAILURES:
        records = open_failures(heap.objects, state.failed_at, state.evicted.failures)
        if archived and (unlisted := set(unlisted_failures(state.evicted, heap.objects))):
            records += [r for r in open_failures(archived.whole(_digits(heap)).objects, {}) if r.subject in unlisted]
        return "\n".join(map(describe, records)) or "There are no open failures."
    text = text_at(heap, address)
    if text is None and archived:
        text = text_at(archived.holding(address), address)
    if text is None:
        raise InputError(f"Nothing in this conversation has the address {quote(address, 80)}. Search with a query.")
    return text
