"""Automatic retrieval: finds the folded passages that bear on what the user or the agent has just said."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.formats.unicode import sha256
from langgraph_ctxgc.history.objects import RECALL_TOOL, HeapObject
from langgraph_ctxgc.history.sources import sources_of
from langgraph_ctxgc.markers import data, quote
from langgraph_ctxgc.recall.archived import ArchivedHistory
from langgraph_ctxgc.recall.finder import Finder
from langgraph_ctxgc.recall.passages import Passage, Piece
from langgraph_ctxgc.recall.search import Hit, distinct, index_of
from langgraph_ctxgc.recall.times import time_of
from langgraph_ctxgc.search.scoring import rarity
from langgraph_ctxgc.search.terms import query_terms
from langgraph_ctxgc.state import Note
from langgraph_ctxgc.tokens import count_tokens
from langgraph_ctxgc.view.view import View

_SLOT = "passage "
# Tokens at most, and the share of the cue that the best passage must hold.
_FOR_A_QUESTION, _FOR_A_REQUEST, _FOR_A_STEP = (2_400, 0.1), (300, 0.5), (200, 0.6)
_QUESTION_SHARE = 0.3
_NEAR_THE_BEST = 0.25
_CUE_CHARACTERS, _SHORT_MESSAGE = 1_200, 400
_LEAST_RARITY = 3.0
_MOST_HITS = 60
_ASKS = re.compile(
    r"(?i)[?？؟]|^\W*(?:what|which|who|when|where|why|how|remind|recall|tell me"
    r"|was|wie|wo|quel\w*|qué|cuál|что|как\w*)\b|什么|哪|吗"
)


def passage_notes(context: CallContext, view: View) -> list[Note]:
    newest, state = view.heap.objects[-1], view.state
    served = any(n.slot.startswith(_SLOT) for a in view.attachments if a.anchor == newest.address for n in a.notes)
    if not view.inputs.policy.collection.retrieve or served or not (state.commit or state.edits):
        return []
    finder = Finder(view.heap, state)
    if newest.kind != "user":
        hits = _for_a_step(newest, finder)
        return _notes(hits, _FOR_A_STEP, finder, view, urgent=False)
    said = takewhile(lambda item: item.kind == "user", reversed(view.heap.objects[-3:]))
    cue = "\n".join(_ends(item.text) for item in said)
    finder = replace(finder, archived=ArchivedHistory.at(context.call.origin))
    asks, hits = bool(_ASKS.search(cue)) and len(cue) <= _SHORT_MESSAGE, []
    with suppress(StoreError):
        hits = finder.find(cue, lambda piece: not finder.is_whole_in_view(piece), 0 if asks else _FOR_A_REQUEST[1])
    if asks:
        tokens = min(_FOR_A_QUESTION[0], int(view.inputs.room * _QUESTION_SHARE))
        return _notes(hits, (tokens, _FOR_A_QUESTION[1]), finder, view, urgent=True)
    return _notes([hit for hit in hits if len(hit.shared) > 1], _FOR_A_REQUEST, finder, view, urgent=False)


def _for_a_step(step: HeapObject, finder: Finder) -> list[Hit]:
    """Only what holds a rare identifier, or several rare words, that the step's own results do not have."""
    if any(exchange.tool == RECALL_TOOL for exchange in step.exchanges):
        return []
    cue = "\n".join([_ends(step.text), *(x.action.summary for x in step.exchanges if not x.action.paths)])
    if len(query_terms(cue)) < 3:
        return []
    index = index_of(finder.heap)
    query = index.query(cue)
    least = min(_LEAST_RARITY, rarity(1, index.objects))  # In a short history, no word can be rarer.
    rare = [term for term, its_rarity in query.rarity.items() if its_rarity >= least]
    results = [s for s in sources_of(step) if s.exchange and s.content is s.exchange.result] if rare else []
    open_terms = [term for term in rare if not any(term in source.terms for source in results)]
    if len(open_terms) < 3 and not any(term.startswith("=") for term in open_terms):
        return []

    def is_news(piece: Piece) -> bool:
        """What the agent said before is none when it says the same again, and a record is for a query."""
        is_row = bool((table := piece.source.content.table) and not table.holds_documents)
        return piece.source.role not in ("remark", "sent") and not is_row and not finder.is_whole_in_view(piece)

    hits = index.search(cue, is_news, most_pieces=3, least=_FOR_A_STEP[1])
    return [hit for hit in hits if len(hit.shared) >= 3 and not finder.was_edited_since(hit.passage)]


def _notes(hits: list[Hit], allowance: tuple[int, float], finder: Finder, view: View, *, urgent: bool) -> list[Note]:
    tokens, least = allowance
    hits = [hit for hit in hits[:_MOST_HITS] if hit.exact or hit.score >= hits[0].score * _NEAR_THE_BEST]
    if not urgent:
        hits = [hit for hit in hits if hit.coverage >= least]
    if not any(hit.score >= least or hit.exact for hit in hits):
        return []
    sight = view.text()
    chosen: list[tuple[Passage, Note]] = []
    for hit in distinct(hits, lambda text: text in sight):
        note = _note(hit.passage, finder, urgent=urgent)
        if (tokens := tokens - count_tokens(note.text) - 1) < 0:
            break
        chosen.append((hit.passage, note))
    chosen.sort(key=lambda pair: pair[0].place)
    return [note for _, note in sorted(chosen, key=lambda pair: finder.age(pair[0]), reverse=True)]


def _note(passage: Passage, finder: Finder, *, urgent: bool) -> Note:
    piece = passage.piece
    about = f"{time_of(piece.item, finder.heap, finder.state)}, {piece.source.address}, source {piece.label}"
    about += ", the file was edited since" if finder.was_edited_since(passage) else ""
    text = passage.text
    body = f"\n{data(text)}" if "\n" in text else f" {quote(text, len(text))}"
    return Note(f"{_SLOT}{sha256(text)[:8]}", f"Earlier ({about}):{body}", "L3", urgent)


def _ends(text: str) -> str:
    half = _CUE_CHARACTERS // 2
    return text if len(text) <= _CUE_CHARACTERS else f"{text[:half]}\n{text[-half:]}"
