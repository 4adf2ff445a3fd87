"""Follow a history whose earlier messages someone has edited or deleted."""

from collections.abc import Sequence
from dataclasses import replace

from langgraph_ctxgc.budget.inputs import ViewInputs
from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.collector.events import move_event
from langgraph_ctxgc.digest.evicted import summarise_evicted, trimmed_away
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.state import State

_FINDINGS = 0.4
"""Of the digest's share: what the state keeps of the steps that were deleted."""


def follow_changes(context: CallContext, inputs: ViewInputs) -> None:
    state, context.rewritten = context.state, True
    if deleted := () if context.call.one_of_many else trimmed_away(context.heap, state.sent):
        context.salvaged, state = True, _rescued(deleted, state, inputs)
        context.events.append(move_event(context.now, "deleted from the history", deleted, context.state, state))
    context.state = _following_rewrite(state, inputs)


def without(leaving: Sequence[HeapObject], state: State, inputs: ViewInputs) -> State:
    """The state that holds what must outlive `leaving`."""
    layers = inputs.policy.layers
    rooms = int(inputs.room * layers.user_words), int(inputs.room * layers.digest * _FINDINGS)
    return replace(state, evicted=summarise_evicted(state, leaving, inputs.heap, *rooms))


def _rescued(deleted: Sequence[HeapObject], state: State, inputs: ViewInputs) -> State:
    """What someone else deleted stays out of the log of work, since they may have meant to take it back."""
    return replace(state, evicted=replace(without(deleted, state, inputs).evicted, findings=state.evicted.findings))


def _following_rewrite(state: State, inputs: ViewInputs) -> State:
    """Someone else changed messages that were already sent. Drop whatever refers to those that are gone."""
    heap, commit = inputs.heap, state.commit
    if commit and not (heap.get(commit.at) or heap.get(commit.folded_through)):
        commit = None
    boundary = heap.get(commit.folded_through) if commit else None
    if boundary and not any(item.kind == "step" for item in heap.objects[boundary.index + 1 :]):
        commit = None  # The address has passed to a later copy of its object, and would fold what is unread.
    edits = tuple(edit for edit in state.edits if heap.get(edit.address))
    # Whatever was signed after the change was signed over the old text, and we cannot tell where that was.
    return replace(state, commit=commit, edits=edits, unsigned_through=heap.objects[-1].address)
