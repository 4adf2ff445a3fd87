"""Take in what has changed in the history since the last request."""

from dataclasses import replace

from langgraph_ctxgc.budget.inputs import ViewInputs
from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.collector import events
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.state import State
from langgraph_ctxgc.view.fixed import fixed_tokens
from langgraph_ctxgc.view.open_turn import allowed
from langgraph_ctxgc.view.sizing import size_results
from langgraph_ctxgc.view.view import View


def take_in_arrivals(context: CallContext, inputs: ViewInputs) -> View:
    """Trim the results that are too large, and note the time of those that failed."""
    heap, sent = context.heap, context.state.sent
    if rewritten := sent.newest is not None and not heap.unchanged_through(sent.newest, sent.chain):
        from langgraph_ctxgc.collector.changes import follow_changes

        follow_changes(context, inputs)
    if (commit := context.state.commit) and _note_is_void(context.state, heap, rewritten=rewritten):
        context.state = replace(context.state, commit=replace(commit, summary=None))
    state = context.state
    edited = {edit.address for edit in state.edits}
    steps = [item for item in context.arrivals if item.exchanges]
    view = View(inputs, state)
    # A task that fills the budget is cut at the commit, so it does not crowd out the results.
    spare = max(inputs.limit - fixed_tokens(view), (inputs.limit - inputs.overhead) // 2) if steps else 0
    free = inputs.limit - (state.sent.tokens or inputs.overhead)
    sized = (edit for item in steps for edit in size_results(inputs, item, spare, free))
    trims = [edit for edit in allowed(heap, sized) if edit.address not in edited]
    failed = {x.address: int(context.now) for item in context.just_happened for x in item.exchanges if x.failure}
    if trims or failed:
        view = View(inputs, replace(state, edits=(*state.edits, *trims), failed_at={**failed, **state.failed_at}))
        context.events += events.trim_events(view, trims)
    return view


def _note_is_void(state: State, heap: Heap, *, rewritten: bool) -> bool:
    """Whether a message that the note was written from has been changed or removed. The note may quote it."""
    summary = state.commit.summary if state.commit else None
    if summary is None or summary.chain is None:
        return summary is not None and rewritten
    return heap.unchanged_through(summary.through, summary.chain) is None
