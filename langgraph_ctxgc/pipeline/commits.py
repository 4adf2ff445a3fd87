"""Collect, when the gate says that it pays or the budget says that it must be."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from langgraph_ctxgc.core import gate
from langgraph_ctxgc.core.emergency import plan_that_fits
from langgraph_ctxgc.core.evicted import readdressed
from langgraph_ctxgc.core.held import is_kept
from langgraph_ctxgc.core.notes import FOLD_COMING
from langgraph_ctxgc.core.objects import HeapObject
from langgraph_ctxgc.core.plan import DEFAULT_PASSES, Plan, Planner
from langgraph_ctxgc.core.view import View
from langgraph_ctxgc.errors import ContextGCWarning
from langgraph_ctxgc.pipeline.arrivals import without
from langgraph_ctxgc.pipeline.decision import Decision
from langgraph_ctxgc.pipeline.events import move_event, plan_events
from langgraph_ctxgc.pipeline.signatures import strip_void_reasoning
from langgraph_ctxgc.storage.audit import Event


def commit_if_due(decision: Decision) -> Decision:
    view, context = decision.view, decision.context
    reason = _reason_to_commit(decision)
    if reason in ("cache cold", "saving beats rewrite"):
        unannounced = view.inputs.policy.collection.announce and FOLD_COMING.slot not in view.notes
        reason = None if unannounced or context.call.stage == "retrieve" else reason
    elif reason is None and gate.planning_started(view) and view.state.sent.tokens < gate.threshold(view.inputs):
        decision = decision.logging([Event(context.now, "deferral", "the cache is warm", (), (), view.tokens)])
    return commit(decision, reason) if reason else decision


def commit(decision: Decision, reason: gate.Reason) -> Decision:
    """A commit that is optional is given up if it frees too little."""
    view, plan = decision.view, make_plan(decision)
    least = int(view.inputs.room * view.inputs.policy.collection.min_commit)
    optional = reason in ("cache cold", "saving beats rewrite") and not decision.context.call.errand_done
    pointless = reason == "requested" and not plan.edits and not decision.agenda.summary
    if pointless or (optional and (plan.violations or plan.tokens_freed < least)):
        postponed = replace(view.state, sent=replace(view.state.sent, replan_above=view.tokens + least // 2))
        return decision.logging(plan_events(view, plan, reason, committed=False)).with_state(postponed)
    if plan.violations:
        decision, plan = decision.logging(plan_events(view, plan, reason, committed=False)), plan_that_fits(view)
    features = decision.agenda.features
    signed = strip_void_reasoning(decision).view if view.inputs.policy.handoff else view
    errands = (feature.errand(decision.context, signed, plan) for feature in features if not decision.rewritten)
    if reason != "history changed" and (errand := next(filter(None, errands), None)):
        return replace(decision, errand=errand)
    decision = replace(decision.logging(plan_events(view, plan, reason, committed=True)), plan=plan)
    decision = decision.with_state(plan.state)
    _warn_of_results_let_go(view, decision.view)
    leaving = [item for feature in features for item in feature.evictions(decision.context, decision.view)]
    return _evict(decision, leaving) if leaving else decision


def make_plan(decision: Decision) -> Plan:
    view, planner = decision.view, Planner(decision.view, holding=True)
    passes = view.inputs.policy.collection.passes
    planner.run([*decision.agenda.passes, *(DEFAULT_PASSES if passes is None else passes)])
    plan = planner.finish()
    summary = view.inputs.summary or (view.state.commit and view.state.commit.summary)
    return planner.compacted(plan) if summary and plan.tokens_after >= gate.threshold(view.inputs) else plan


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


def _reason_to_commit(decision: Decision) -> gate.Reason | None:
    view, last = decision.view, decision.view.state.commit
    lost_digest = last is None and any(vars(view.state.evicted).values())
    if decision.salvaged or lost_digest or (last and view.digest and view.digest.checksum != last.checksum):
        return "history changed"
    return "requested" if decision.agenda.commit_requested else gate.reason_to_commit(view)


def _evict(decision: Decision, leaving: Sequence[HeapObject]) -> Decision:
    """Write the same commit again without `leaving`, so that their deletion breaks the cache no second time."""
    inputs, heap, state = decision.view.inputs, decision.view.heap, decision.view.state
    assert state.commit
    state = replace(without(leaving, state, inputs), commit=replace(state.commit, number=state.commit.number - 1))
    moved = move_event(inputs.now, "old generation", leaving, decision.view.state, state)
    gone = {place for item in leaving for place in range(item.start, item.end)}
    removals = tuple(id for place in sorted(gone) if (id := heap.history[place].id))
    staying = [item.address for item in heap.objects if item.start not in gone]
    heap.sync([message for place, message in enumerate(heap.history) if place not in gone])
    heap.former = []
    state = readdressed(state, {old: item.address for old, item in zip(staying, heap.objects, strict=False)})
    plan = plan_that_fits(View(inputs, state))
    return replace(decision.logging([moved]), plan=plan, view=View(inputs, plan.state), removals=removals)
