"""Keep requests valid for providers that sign reasoning over everything ahead of it.

A commit strips such reasoning. So must every other change to the prefix, and those are found here.
"""

import zlib
from collections.abc import Iterator
from dataclasses import replace

from langgraph_ctxgc.core.gate import planning_started
from langgraph_ctxgc.core.objects import HeapObject
from langgraph_ctxgc.core.state import Note
from langgraph_ctxgc.core.view import View
from langgraph_ctxgc.providers.blocks import text_of
from langgraph_ctxgc.providers.catalog import GENERIC
from langgraph_ctxgc.runtime.call import Extension, Turn

_KEY = "signed"


class NoPrefill(Extension):
    """The same models refuse a request that ends on a reply, as when one agent takes over from another."""

    def notes(self, turn: Turn, view: View) -> Iterator[Note]:
        newest = view.heap.objects[-1]
        if view.frame.provider.reasoning == "bound" and newest.kind == "step" and not newest.exchanges:
            yield Note(f"after {newest.address}", "Continue.")


def without_void_reasoning(view: View, turn: Turn) -> View:
    """The final view, stripped of reasoning that was signed over another prefix than the one it would now follow."""
    call, frame, state = turn.call, view.frame, view.state
    known = state.extras.get(_KEY, {})
    current = {**known, "by": frame.provider.name}
    if call.overhead is None:
        head = "\0".join(map(text_of, [*filter(None, [call.system]), *view.heap.history[: view.heap.head]]))
        current["over"] = zlib.crc32(head.encode(errors="replace"), call.tool_tokens)
    if call.reasoning_refused:
        # Whatever the catalogue says, this provider checks.
        current["bound"] = True
    if current.get("bound"):
        frame = replace(frame, provider=replace(frame.provider, reasoning="bound"))
    switched = known.get("by", GENERIC.name) not in (GENERIC.name, current["by"])
    if call.reasoning_refused or switched or known.get("over") not in (None, current.get("over")):
        void: HeapObject | None = view.heap.objects[-1]
    else:
        void = _last_strange_reply(view, turn)
    already = view.heap.get(state.unsigned_through)
    if void and (already is None or already.index < void.index):
        state = replace(state, unsigned_through=void.address)
    if state is view.state and frame is view.frame and current == known:
        return view
    return View(frame, replace(state, extras={**state.extras, _KEY: current}))


def _last_strange_reply(view: View, turn: Turn) -> HeapObject | None:
    """A reply to a request that this state knows nothing of: another node's, or one from before the state was lost.

    While the view is still the plain history, that request was too, and its reasoning holds.
    """
    state = view.state
    if not (state.commit or state.edits or state.attachments or planning_started(view)):
        return None
    unexplained = turn.arrivals[1:] if state.sent.newest else turn.arrivals
    return next((item for item in reversed(unexplained) if item.kind == "step"), None)
