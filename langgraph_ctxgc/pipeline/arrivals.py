"""Take in what has changed in the history since the last request."""

from collections.abc import Sequence
from dataclasses import replace

from langgraph_ctxgc.core.evicted import summarise_evicted, trimmed_away
from langgraph_ctxgc.core.heap import Heap
from langgraph_ctxgc.core.inputs import ViewInputs
from langgraph_ctxgc.core.objects import HeapObject
from langgraph_ctxgc.core.open_turn import allowed
from langgraph_ctxgc.core.plan import fixed_tokens
from langgraph_ctxgc.core.sizing import size_results
from langgraph_ctxgc.core.state import State
from langgraph_ctxgc.core.view import View
from langgraph_ctxgc.pipeline import events
from langgraph_ctxgc.pipeline.agenda import Agenda
from langgraph_ctxgc.pipeline.decision import Decision

_FINDINGS = 0.4
"""Of the digest's share: what the state keeps of the steps that were deleted."""


def take_in_arrivals(agenda: Agenda, inputs: ViewInputs) -> Decision:
    """Trim the results that are too large, and note the time of those that failed."""
    context, heap, state = agenda.context, inputs.heap, agenda.context.state
    last = heap.get(state.sent.newest)
    rewritten = state.sent.newest is not None and not (last and last.chain == state.sent.chain)
    deleted = trimmed_away(heap, state.sent) if rewritten and not context.call.one_of_many else ()
    if rewritten:
        state = _following_rewrite(_rescued(deleted, state, inputs) if deleted else state, inputs)
        agenda = replace(agenda, context=replace(context, state=state))
    if _note_is_void(state, heap, rewritten=rewritten):
        assert state.commit
        state = replace(state, commit=replace(state.commit, summary=None))
        agenda = replace(agenda, context=replace(context, state=state))
    edited = {edit.address for edit in state.edits}
    steps = [item for item in context.arrivals if item.exchanges]
    # A task that fills the budget is cut at the commit, so it does not crowd out the results.
    spare = max(inputs.limit - fixed_tokens(View(inputs, state)), (inputs.limit - inputs.overhead) // 2) if steps else 0
    free = inputs.limit - (state.sent.tokens or inputs.overhead)
    sized = (edit for item in steps for edit in size_results(inputs, item, spare, free))
    trims = [edit for edit in allowed(heap, sized) if edit.address not in edited]
    failed = {x.address: int(context.now) for item in context.just_happened for x in item.exchanges if x.failure}
    if trims or failed:
        state = replace(state, edits=(*state.edits, *trims), failed_at={**failed, **state.failed_at})
    view = View(inputs, state)
    moves = (
        [events.move_event(context.now, "deleted from the history", deleted, context.state, state)] if deleted else []
    )
    return Decision(
        agenda,
        view,
        events=(
            *(event for demands in agenda.demands for event in demands.events),
            *moves,
            *events.trim_events(view, trims),
        ),
        doubts=(*context.doubts, *(doubt for demands in agenda.demands for doubt in demands.doubts)),
        rewritten=rewritten or any(demands.rewind for demands in agenda.demands),
        salvaged=bool(deleted),
    )


def without(leaving: Sequence[HeapObject], state: State, inputs: ViewInputs) -> State:
    """The state that holds what must outlive `leaving`."""
    layers = inputs.policy.layers
    rooms = int(inputs.room * layers.user_words), int(inputs.room * layers.digest * _FINDINGS)
    return replace(state, evicted=summarise_evicted(state, leaving, inputs.heap, *rooms))


def _rescued(deleted: Sequence[HeapObject], state: State, inputs: ViewInputs) -> State:
    """What someone else deleted stays out of the log of work, since they may have meant to take it back."""
    return replace(state, evicted=replace(without(deleted, state, inputs).evicted, findings=state.evicted.findings))


def _note_is_void(state: State, heap: Heap, *, rewritten: bool) -> bool:
    """Whether a message that the note was written from has been changed or removed. The note may quote it."""
    summary = state.commit.summary if state.commit else None
    if summary is None or summary.chain is None:
        return summary is not None and rewritten
    through = heap.get(summary.through)
    return through is None or through.chain != summary.chain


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
