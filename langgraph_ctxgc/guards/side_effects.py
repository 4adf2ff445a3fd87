"""A side effect that already succeeded is not run again, unless the agent says that it means to."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from langgraph_ctxgc.errors import SettingsError
from langgraph_ctxgc.guards.doubts import got_no_answer
from langgraph_ctxgc.guards.marks import REPEAT_TOOL, as_run, refused_by
from langgraph_ctxgc.guards.operations import Identity, Operation, Status
from langgraph_ctxgc.guards.pending import Objection, PendingCall
from langgraph_ctxgc.history.failures import ran
from langgraph_ctxgc.history.objects import Exchange, HeapObject, owner_of
from langgraph_ctxgc.history.turns import newest_first
from langgraph_ctxgc.markers import inline, quote
from langgraph_ctxgc.results.outcome import diagnose
from langgraph_ctxgc.results.repeats import is_made_to_be_repeated
from langgraph_ctxgc.state import State
from langgraph_ctxgc.view.view import removes_object

ALLOWED = "Allowed once. Make the refused call again."
_RESULT_CHARS = 1_000

_keys: ContextVar[Mapping[str | None, str] | None] = ContextVar("ctxgc_idempotency_keys", default=None)


def idempotency_key(tool_call_id: str | None = None) -> str:
    """Inside a tool with side effects: a key for the service that it calls.

    It stays the same when the operation is tried again, after a crash too, and changes for a repeat on purpose.
    Only a tool node of your own that runs several such calls at once needs to name the call.
    """
    keys = _keys.get() or {}
    if tool_call_id in keys or (tool_call_id is None and len(keys) == 1):
        return keys.get(tool_call_id) or next(iter(keys.values()))
    raise SettingsError(
        "idempotency_key() needs a running call with side effects. Add the tool to Guards(side_effects=[...]), "
        "guard its tool node, and in a node of your own pass the call's id."
    )


@contextmanager
def offering(keys: Mapping[str | None, str]) -> Iterator[None]:
    token = _keys.set(keys)
    try:
        yield
    finally:
        _keys.reset(token)


def outcome_of(exchange: Exchange) -> tuple[Status, str]:
    """Whether a call that acts has had its effect, and if not, why. When in doubt it has: the tone of an answer is too
    little to risk a second payment on."""
    message, failure = exchange.message, exchange.failure
    if message is None or not ran(exchange):
        return "failed", failure.cause if failure else "A person answered in the tool's place."
    if not exchange.action.acts and not (exchange.detector and exchange.detector(exchange.call, message) is not None):
        # Its name does not say that it acts, so "not found" was read as a finding.
        action = replace(exchange.action, acts=True, inquires=False)
        failure = diagnose(action, exchange.result.text, flagged=message.status == "error")
    if failure and got_no_answer(failure):
        return "unknown", failure.cause
    return ("failed", failure.cause) if failure and not failure.tentative else ("succeeded", "")


def successes(objects: Sequence[HeapObject], identity: Identity) -> list[Exchange]:
    """The earlier times that the same operation succeeded, newest first."""
    same = (x for x in map(as_run, newest_first(objects)) if identity.is_that_of(x.call, x.action))
    return [exchange for exchange in same if outcome_of(exchange)[0] == "succeeded"]


def find_duplicate(call: PendingCall, identity: Identity, logged: Sequence[Operation]) -> Objection | None:
    """The log knows of other branches and of deleted messages; the history knows of calls from before the log."""
    advice = f"call {REPEAT_TOOL} and then make it again" if REPEAT_TOOL in call.tools else "tell the user"
    advice = f"Use that result. If it really must happen twice, {advice}."
    what = f"call for this {inline(' and '.join(identity.names))}" if identity.names else "call"
    if any(map(identity.is_that_of, call.ahead)):
        return Objection("duplicate", f"The same {what} comes earlier in this step.", advice)
    if _was_refused(call.before, identity, then_allowed=True):
        return None
    seen = next(iter(successes(call.before, identity)), None)
    done = next((operation for operation in reversed(logged) if operation.status == "succeeded"), None)
    if not seen and not done:
        return None
    result = seen.result.text if seen else done and done.result
    where = f" at {seen.address}" if seen else ""
    reason = f"The same {what} already succeeded{where}, and returned {quote(str(result), _RESULT_CHARS)}."
    return Objection("duplicate", reason, advice)


def find_forgotten(
    call: PendingCall, identity: Identity, logged: Sequence[Operation], state: State | None
) -> Objection | None:
    """Where only hints say that a tool has side effects, a repeat is an accident only if the agent has forgotten."""
    seen = successes(call.before, identity)
    if is_made_to_be_repeated(call.exchange.action) or len(seen) > 1 or any(map(identity.is_that_of, call.ahead)):
        return None
    if seen and not (state and _has_left_the_prompt(seen[0], call.before, state)):
        return None
    if REPEAT_TOOL in call.tools:
        return find_duplicate(call, identity, logged)
    # The refusal has told the agent, which has no other way to say that it means it.
    found = None if _was_refused(call.before, identity, then_allowed=False) else find_duplicate(call, identity, logged)
    return found and replace(found, advice="If it really must happen twice, make the call again.")


def _has_left_the_prompt(exchange: Exchange, objects: Sequence[HeapObject], state: State) -> bool:
    """A call whose result is masked is still in sight."""
    owner, commit = owner_of(exchange.address), state.commit
    if any(edit.address == owner and removes_object(edit) for edit in state.edits):
        return True
    places = {item.address: item.index for item in objects}
    return bool(commit and owner not in commit.kept and places[owner] <= places.get(commit.folded_through or "", -1))


def _was_refused(objects: Sequence[HeapObject], identity: Identity, *, then_allowed: bool) -> bool:
    """Whether the operation was refused since it last took effect, and with `then_allowed`, a repeat allowed after."""
    allowed = not then_allowed
    for item in reversed(objects):
        for exchange in map(as_run, item.exchanges):
            if identity.is_that_of(exchange.call, exchange.action):
                if allowed and refused_by(exchange) == "duplicate":
                    return True
                if outcome_of(exchange)[0] == "succeeded":
                    return False
        allowed = allowed or any(x.tool == REPEAT_TOOL and x.result.text == ALLOWED for x in item.exchanges)
    return False
