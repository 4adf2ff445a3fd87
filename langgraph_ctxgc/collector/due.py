"""Whether this call commits: on request, after a change to the history, or when the gate says so."""

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.storage.audit import Event
from langgraph_ctxgc.view import gate
from langgraph_ctxgc.view.notes import FOLD_COMING
from langgraph_ctxgc.view.view import View


def commit_that_is_due(context: CallContext, view: View) -> gate.Reason | None:
    last = view.state.commit
    lost_digest = last is None and any(vars(view.state.evicted).values())
    if context.salvaged or lost_digest or (last and view.digest and view.digest.checksum != last.checksum):
        return "history changed"
    reason = "requested" if context.commit_requested else gate.reason_to_commit(view)
    if reason in ("cache cold", "saving beats rewrite"):
        unannounced = view.inputs.policy.collection.announce and FOLD_COMING.slot not in view.notes
        return None if unannounced or context.call.stage == "retrieve" else reason
    if reason is None and gate.planning_started(view) and view.state.sent.tokens < gate.threshold(view.inputs):
        context.events.append(Event(context.now, "deferral", "the cache is warm", (), (), view.tokens))
    return reason
