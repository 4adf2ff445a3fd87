"""Add the features' notes at the newest position, where they leave the cached prefix alone."""

from dataclasses import replace

from langgraph_ctxgc.core.gate import planning_started
from langgraph_ctxgc.core.notes import FOLD_COMING, attach, reminder, unseen
from langgraph_ctxgc.core.state import Note
from langgraph_ctxgc.core.state_keys import StateKey, with_entries
from langgraph_ctxgc.core.view import View
from langgraph_ctxgc.pipeline.commits import commit
from langgraph_ctxgc.pipeline.decision import Decision
from langgraph_ctxgc.pipeline.events import injection_event

_WAITING = StateKey("waiting notes", list[Note])
_MOST_WAITING = 4


def attach_notes(decision: Decision) -> Decision:
    """Notes that do not fit force a commit. If they still do not, the last are left out."""
    if decision.errand:
        return decision
    limit, notes = decision.view.inputs.limit, _new_notes(decision)
    noted = _with(notes, decision)
    if noted.tokens > limit and not decision.plan:
        decision = commit(decision, "budget full")
        if decision.errand:
            return decision
        notes = _new_notes(decision)
        noted = _with(notes, decision)
    while noted.tokens > limit and notes:  # The digest holds the standing ones by now.
        notes = notes[: len(notes) // 2]
        noted = _with(notes, decision)
    if placed := [note for note in notes if noted.notes.get(note.slot) == note]:
        decision = replace(decision.logging([injection_event(decision.view, noted, placed)]), view=noted)
    return _keeping([note for note in notes if note not in placed], decision)


def _keeping(unplaced: list[Note], decision: Decision) -> Decision:
    """Notices are given once, so those that an open turn has no place for are kept. Other notes come again."""
    state, newest = decision.view.state, decision.view.heap.objects[-1].address
    notices = [notice for demands in decision.agenda.demands for notice in demands.notices if notice.layer == "L1"]
    late = [replace(note, text=f"At {newest}: {note.text}") for note in unplaced if note in notices]
    waiting = [*(note for note in _WAITING.get(state) or () if note in unplaced), *late][-_MOST_WAITING:]
    return decision.with_state(with_entries(state, _WAITING.set(waiting or None)))


def _new_notes(decision: Decision) -> list[Note]:
    view = decision.view
    notes = [*decision.agenda.notes(view), *(_WAITING.get(view.state) or ())]
    if decision.plan:
        notes += reminder(view)
    elif view.inputs.policy.collection.announce and planning_started(view):
        notes.append(FOLD_COMING)
    return unseen(view, notes)


def _with(notes: list[Note], decision: Decision) -> View:
    context = decision.context
    return attach(
        decision.view, notes, unsent=bool(context.arrivals or decision.plan) or context.call.stage == "retrieve"
    )
