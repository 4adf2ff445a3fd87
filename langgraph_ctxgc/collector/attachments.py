"""Add our notes at the newest position, where they leave the cached prefix alone."""

from collections.abc import Iterable
from dataclasses import replace

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.collector.events import injection_event
from langgraph_ctxgc.state import Note
from langgraph_ctxgc.state_keys import StateKey, with_entries
from langgraph_ctxgc.view.gate import planning_started
from langgraph_ctxgc.view.notes import FOLD_COMING, attach, reminder, unseen
from langgraph_ctxgc.view.view import View

_WAITING = StateKey("waiting notes", list[Note])
_MOST_WAITING = 4


def unsent_notes(context: CallContext, view: View, offered: Iterable[Note]) -> list[Note]:
    """Those of `offered` that the prompt lacks, those that had to wait, and what a commit says of itself."""
    notes = [*offered, *(_WAITING.get(view.state) or ())]
    if context.committed:
        notes += reminder(view)
    elif view.inputs.policy.collection.announce and planning_started(view):
        notes.append(FOLD_COMING)
    return unseen(view, notes)


def notes_fit(context: CallContext, view: View, notes: list[Note]) -> bool:
    return _with(notes, context, view).tokens <= view.inputs.limit


def attach_notes(context: CallContext, view: View, notes: list[Note]) -> View:
    """If they do not fit, the last are left out."""
    noted = _with(notes, context, view)
    while notes and noted.tokens > view.inputs.limit:  # The digest holds the standing ones by now.
        notes = notes[: len(notes) // 2]
        noted = _with(notes, context, view)
    if placed := [note for note in notes if noted.notes.get(note.slot) == note]:
        context.events.append(injection_event(view, noted, placed))
        view = noted
    return _keeping([note for note in notes if note not in placed], context, view)


def _keeping(unplaced: list[Note], context: CallContext, view: View) -> View:
    """Notices are given once, so those that an open turn has no place for are kept. Other notes come again."""
    state, newest = view.state, view.heap.objects[-1].address
    late = [replace(note, text=f"At {newest}: {note.text}") for note in unplaced if note in context.notices]
    waiting = [*(note for note in _WAITING.get(state) or () if note in unplaced), *late][-_MOST_WAITING:]
    return view.with_state(with_entries(state, _WAITING.set(waiting or None)))


def _with(notes: list[Note], context: CallContext, view: View) -> View:
    return attach(view, notes, unsent=bool(context.arrivals) or context.committed or context.call.stage == "retrieve")
