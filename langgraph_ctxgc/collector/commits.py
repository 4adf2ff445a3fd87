"""Carry out a commit: plan it, get the note for it, and move out what it has made old."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.collector.archiving import Archiving
from langgraph_ctxgc.collector.changes import without
from langgraph_ctxgc.collector.events import move_event, plan_events
from langgraph_ctxgc.collector.signed_reasoning import strip_void_reasoning
from langgraph_ctxgc.digest.evicted import readdressed
from langgraph_ctxgc.errors import ContextGCWarning
from langgraph_ctxgc.handoff.handoff import Handoff
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.planning.emergency import plan_that_fits
from langgraph_ctxgc.planning.plan import DEFAULT_PASSES, Plan, Planner
from langgraph_ctxgc.settings import Pass
from langgraph_ctxgc.view.gate import Reason, threshold
from langgraph_ctxgc.view.held import is_kept
from langgraph_ctxgc.view.view import View


def commit(
    context: CallContext,
    view: View,
    reason: Reason,
    proposed: Sequence[Pass],
    handoff: Handoff | None,
    archiving: Archiving,
) -> View:
    """A commit that is optional is given up if it frees too little. One that wants a note first sets the errand."""
    plan = make_plan(view, proposed)
    least = int(view.inputs.room * view.inputs.policy.collection.min_commit)
    optional = reason in ("cache cold", "saving beats rewrite") and not context.call.errand_done
    pointless = reason == "requested" and not plan.edits and not view.inputs.summary
    if pointless or (optional and (plan.violations or plan.tokens_freed < least)):
        context.events += plan_events(view, plan, reason, committed=False)
        postponed = replace(view.state.sent, replan_above=view.tokens + least // 2)
        return view.with_state(replace(view.state, sent=postponed))
    if plan.violations:
        context.events += plan_events(view, plan, reason, committed=False)
        plan = plan_that_fits(view)
    if handoff and plan.edits and reason != "history changed" and not context.rewritten:
        context.errand = handoff.request_for_note(context, strip_void_reasoning(context, view), plan.state.commit)
        if context.errand:
            return view
    context.events += plan_events(view, plan, reason, committed=True)
    context.committed, after = True, view.with_state(plan.state)
    _warn_of_results_let_go(view, after)
    leaving = archiving.move_out(context, after)
    return _evict(context, after, leaving) if leaving else after


def make_plan(view: View, proposed: Sequence[Pass]) -> Plan:
    """`proposed` run ahead of the configured passes."""
    planner, passes = Planner(view, holding=True), view.inputs.policy.collection.passes
    planner.run([*proposed, *(DEFAULT_PASSES if passes is None else passes)])
    plan = planner.finish()
    summary = view.inputs.summary or (view.state.commit and view.state.commit.summary)
    return planner.compacted(plan) if summary and plan.tokens_after >= threshold(view.inputs) else plan


def _warn_of_results_let_go(before: View, after: View) -> None:
    collection, staying = before.inputs.policy.collection, set(after.shown)
    was_cut, is_cut = ({e.address for e in view.state.edits if e.kind != "trim"} for view in (before, after))
    for item in before.shown if collection.keep else ():
        for x in item.exchanges:
            if x.address not in was_cut and (item not in staying or x.address in is_cut) and is_kept(x, collection):
                # The same text each time, so that Python shows it once.
                warnings.warn(
                    f"The budget cannot hold all that Collection.keep names, so the oldest results of {x.tool!r} have "
                    "left the prompt. They can be recalled. Raise the budget to keep more.",
                    ContextGCWarning,
                    stacklevel=2,
                )
                return


def _evict(context: CallContext, view: View, leaving: Sequence[HeapObject]) -> View:
    """Write the same commit again without `leaving`, so that their deletion breaks the cache no second time."""
    inputs, heap, state = view.inputs, view.heap, view.state
    assert state.commit
    state = replace(without(leaving, state, inputs), commit=replace(state.commit, number=state.commit.number - 1))
    context.events.append(move_event(inputs.now, "old generation", leaving, view.state, state))
    gone = {place for item in leaving for place in range(item.start, item.end)}
    context.removals = tuple(id for place in sorted(gone) if (id := heap.history[place].id))
    staying = [item.address for item in heap.objects if item.start not in gone]
    heap.sync([message for place, message in enumerate(heap.history) if place not in gone])
    heap.former = []
    state = readdressed(state, {old: item.address for old, item in zip(staying, heap.objects, strict=False)})
    return View(inputs, plan_that_fits(View(inputs, state)).state)
