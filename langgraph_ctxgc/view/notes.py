"""Attach notes at the newest position, where they change nothing that was already sent."""

from collections.abc import Iterable
from dataclasses import replace

from langgraph_ctxgc.formats.unicode import encodable
from langgraph_ctxgc.markers import quote
from langgraph_ctxgc.providers.placement import place_for_note
from langgraph_ctxgc.state import Attachment, Note
from langgraph_ctxgc.tokens import count_tokens
from langgraph_ctxgc.view.view import View

FOLD_COMING = Note("fold coming", "Older steps will soon be folded into a digest. Note or pin what you must keep.")


def unseen(view: View, notes: Iterable[Note]) -> list[Note]:
    """Those that are not in the prompt yet, with L3 notes only as far as their share goes."""
    urgent = sum(count_tokens(note.text) + 1 for a in view.attachments for note in a.notes if note.urgent)
    room = int(view.inputs.room * view.inputs.policy.layers.facts) - view.layers["L3"] + urgent
    fresh = []
    for note in {note.slot: replace(note, text=encodable(note.text)) for note in notes}.values():
        cost = count_tokens(note.text) + 1 if note.layer == "L3" and not note.urgent else 0
        if view.notes.get(note.slot) != note and (not cost or cost <= room):
            fresh.append(note)
            room -= cost
    return fresh


def attach(view: View, notes: list[Note], *, unsent: bool) -> View:
    """Those with a valid place. `unsent`: the newest object has not been sent in this form, so it can take text."""
    newest = view.heap.objects[-1]
    if not notes or view.shown[-1:] != [newest]:
        return view
    step = [view.heap.history[newest.start + p] if isinstance(p, int) else p for p in view.renderings[-1].parts]
    known = {"unsent": unsent, "from_user": newest.kind == "user", "turn_open": bool(view.heap.links.open_turn())}
    places = [place_for_note(step, is_rule=note.layer == "L0", **known) for note in notes]
    added = [
        Attachment(newest.address, place, tuple(note for note, its in zip(notes, places, strict=True) if its == place))
        for place in ("before", "inside", "after")
        if place in places
    ]
    return View(view.inputs, replace(view.state, attachments=(*view.attachments, *added))) if added else view


def reminder(view: View) -> list[Note]:
    """Models attend to the ends of a prompt, so after a commit its end points at its start."""
    latest = view.heap.latest_user
    if latest is None or view.heap.objects[-1].kind != "step" or not view.heap.objects[-1].exchanges:
        return []
    label = "Goal" if latest is view.heap.task else "The user last said"
    text = "Older steps were collected. The goal, rules and open failures above still hold."
    return [Note("reminder", f"{text} {label}: {quote(latest.text, 100)}")]
