"""What the state and the audit log keep of a request."""

from collections.abc import Mapping
from dataclasses import replace

from langgraph_ctxgc.calls.context import CallContext, outage
from langgraph_ctxgc.calls.model_call import Request
from langgraph_ctxgc.collector.events import call_event
from langgraph_ctxgc.errors import Alerts, StoreError
from langgraph_ctxgc.state import dump_state
from langgraph_ctxgc.state_keys import Entries, with_entries
from langgraph_ctxgc.storage.audit import AuditEntry
from langgraph_ctxgc.view.gate import record_sending
from langgraph_ctxgc.view.view import View


def request_for(context: CallContext, view: View, entries: Entries, figures: Mapping[str, object]) -> Request:
    """`entries` join the state, and `figures` the call's audit event."""
    call, amends = context.call, context.call.stage == "retrieve"
    if amends and not context.committed:
        sent = replace(view.state.sent, tokens=view.tokens)
    else:
        sent = record_sending(view, committed=context.committed or context.rewritten)
    doubts = [*(sent.doubts if amends else ()), *context.doubts]
    if context.committed and view.state.commit and view.state.commit.emergency:
        doubts.append("an emergency cut was made to fit the budget")
    state = replace(with_entries(view.state, entries), sent=replace(sent, doubts=tuple(dict.fromkeys(doubts))))
    logged = call_event(view, call.origin.channel, amends=amends)
    events = [*context.events, replace(logged, detail={**logged.detail, **figures})]
    view.heap.folded = next((item.start for item in view.shown if item.kind == "step"), 0)
    return Request(call, view.messages(), state, view.tokens, view.inputs.provider, events, context.removals)


def write_audit(request: Request, edition: object, alerts: Alerts) -> Request:
    """`edition` is the heap's: while it stays the same, so do the messages that were logged before."""
    origin, state = request.call.origin, request.state
    if not origin.store or not origin.scope:
        return request
    sent = request.with_system
    entries = [
        AuditEntry(event, sent if event.kind == "call" else None, dump_state(state) if event.kind == "commit" else None)
        for event in request.events
    ]
    try:
        origin.store.audit.append(origin.scope, entries, edition)
    except StoreError as error:
        doubts = tuple(dict.fromkeys([*state.sent.doubts, outage(alerts, error)]))
        return replace(request, state=replace(state, sent=replace(state.sent, doubts=doubts)))
    return request
