"""Keep requests valid for providers that sign reasoning over everything ahead of it.

A commit strips such reasoning. So must every other change to the prefix, and those are found here.
"""

import zlib
from collections.abc import Iterator
from dataclasses import replace

from typing_extensions import TypedDict

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.formats.unicode import encodable
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.providers.blocks import text_of
from langgraph_ctxgc.providers.catalog import GENERIC
from langgraph_ctxgc.state import Note
from langgraph_ctxgc.state_keys import StateKey, with_entries
from langgraph_ctxgc.view.gate import planning_started
from langgraph_ctxgc.view.view import View


class _Signed(TypedDict, total=False):
    by: str
    """The provider of the latest request."""
    over: int
    """A checksum of its system text and tools."""
    bound: bool


_SIGNED = StateKey("signed", _Signed)


def prompt_to_continue(view: View) -> Iterator[Note]:
    """The same models refuse a request that ends on a reply, as when one agent takes over from another."""
    newest = view.heap.objects[-1]
    if view.inputs.provider.reasoning == "bound" and newest.kind == "step" and not newest.exchanges:
        yield Note(f"after {newest.address}", "Continue.")


def strip_void_reasoning(context: CallContext, view: View) -> View:
    """Drop reasoning that was signed over another prefix than the one it would now follow."""
    call, inputs, state = context.call, view.inputs, view.state
    known = _SIGNED.get(state) or _Signed()
    current = known | _Signed(by=inputs.provider.name)
    if call.overhead is None:
        head = "\0".join(map(text_of, context.system_messages))
        current["over"] = zlib.crc32(encodable(head).encode(), call.tool_tokens)
    if call.reasoning_refused:
        # Whatever the catalogue says, this provider checks.
        current["bound"] = True
    if current.get("bound"):
        inputs = replace(inputs, provider=replace(inputs.provider, reasoning="bound"))
    switched = known.get("by", GENERIC.name) not in (GENERIC.name, current["by"])
    # A commit that moves messages out renumbers the objects, but has voided all reasoning by then.
    abandoned = not context.committed and any(view.heap.links.abandons(o.index) for o in context.arrivals)
    if call.reasoning_refused or switched or abandoned or known.get("over") not in (None, current.get("over")):
        void: HeapObject | None = view.heap.objects[-1]
    else:
        void = _last_strange_reply(view, context)
    already = view.heap.get(state.unsigned_through)
    if void and (already is None or already.index < void.index):
        state = replace(state, unsigned_through=void.address)
    if state is view.state and inputs is view.inputs and current == known:
        return view
    return View(inputs, with_entries(state, _SIGNED.set(current)))


def _last_strange_reply(view: View, context: CallContext) -> HeapObject | None:
    """A reply to a request that this state knows nothing of: another node's, or one from before the state was lost.

    While the view is still the plain history, that request was too, and its reasoning holds.
    """
    state = view.state
    if not (state.commit or state.edits or state.attachments or planning_started(view)):
        return None
    unexplained = context.arrivals[1:] if state.sent.newest else context.arrivals
    return next((item for item in reversed(unexplained) if item.kind == "step"), None)
