"""What the guards say before a model call: notices about the newest step, or that the run is over."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from operator import attrgetter

from langgraph_ctxgc.guards.declarations import Guards
from langgraph_ctxgc.guards.limits import MaxSteps, counted_calls, most_calls, over_limit
from langgraph_ctxgc.guards.loops import LoopRules, refusals_without_progress
from langgraph_ctxgc.guards.marks import as_run, refused_by, warning_on
from langgraph_ctxgc.guards.milestones import Reached, redone
from langgraph_ctxgc.guards.pending import Objection
from langgraph_ctxgc.history.derived import calls_with
from langgraph_ctxgc.history.failures import earlier_failures, failing_alike, ran
from langgraph_ctxgc.history.objects import Exchange, HeapObject, owner_of
from langgraph_ctxgc.history.turns import newest_first, this_turn
from langgraph_ctxgc.markers import inline, plural, quote
from langgraph_ctxgc.results.outcome import found_nothing
from langgraph_ctxgc.results.repeats import passes_by_itself
from langgraph_ctxgc.state import Failure

_LOOKED_BACK = 100
_REFUSED = attrgetter("refused")
_IN_PLAIN_WORDS: dict[str | None, str] = {
    "duplicate": "I kept trying to repeat an action that has already been carried out",
    "doubt": "I could not make sure that my next action was safe to carry out",
}


def notices(
    objects: Sequence[HeapObject], guards: Guards, rules: LoopRules, reached: Reached | None, evicted: Sequence[Failure]
) -> Iterator[tuple[Exchange, Objection]]:
    """At most one for each call of the newest step that ran."""
    step = objects[-1].exchanges if objects else ()
    for place, call in enumerate(map(as_run, step)):
        if not ran(call):
            continue
        found = warning_on(call) or redone(objects[:-1], call, reached)
        if not found and call.tool not in guards.polling:
            with_its_step = [*objects[:-1], replace(objects[-1], exchanges=step[:place])] if place else objects[:-1]
            found = (
                _repeated_failure(objects[:-1], call, rules, evicted)
                or rules.proven_loop(objects[:-1], call)
                or rules.suspicion(with_its_step, call)
            )
        if found:
            yield call, found


def reason_to_stop(objects: Sequence[HeapObject], guards: Guards, max_steps: MaxSteps) -> Objection | None:
    """Why the run must not go on, if so. A new message from the user resumes it."""
    turn = this_turn(objects)
    # The model may still answer after its last allowed call. It is stopped once it asks for more.
    refusals = calls_with(_REFUSED, True, turn)
    if max_steps and (
        "limit" in map(refused_by, refusals)
        or counted_calls(max_steps, turn, newest_first(turn)) > most_calls(max_steps)
    ):
        return over_limit(max_steps)
    refused = refusals_without_progress([x for item in turn for x in item.exchanges]) if refusals else []
    if len({owner_of(exchange.address) for exchange in refused}) < guards.refusals:
        return None
    last = refused[-1]
    call = f"{inline(last.tool, 60)} {quote(last.action.summary)}"
    why = inline(last.result.text.removeprefix("Not run. "), 500)
    cause = _IN_PLAIN_WORDS.get(refused_by(last), "I kept trying the same thing without getting any further")
    return Objection(
        "loop",
        f"The agent kept making calls that were refused, last {call}. The reason given: {why}",
        for_user=f"I stopped before finishing, because {cause}.",
    )


def survey(
    objects: Sequence[HeapObject],
    guards: Guards = Guards(),
    max_steps: MaxSteps = "auto",
    times: Mapping[str, float] | None = None,
) -> Iterator[tuple[Exchange, Objection]]:
    """`loop` and `limit` would have been refusals, and the others notices. The run is taken as it went."""
    before: list[HeapObject] = []
    counted, times = 0, times or {}
    for item in objects:
        rules = LoopRules(guards.repeats, guards.read_only.__contains__, times, times.get(item.address))
        for call in item.exchanges:
            is_over = max_steps is not None and counted == most_calls(max_steps)
            counted = counted_calls(max_steps, this_turn([*before, item]), [call], counted) if max_steps else 0
            if is_over:
                yield call, over_limit(max_steps)
            elif call.tool not in guards.polling and (
                found := rules.proven_loop(before, call)
                or _repeated_failure(before, call, rules)
                or redone(before, call, None)
                or (rules.suspicion(before, call) if ran(call) else None)
            ):
                yield call, found
        before.append(item)
        counted = counted if item.place_in_turn else 0


def _repeated_failure(
    objects: Sequence[HeapObject], call: Exchange, rules: LoopRules, evicted: Sequence[Failure] = ()
) -> Objection | None:
    """Tells the agent that `call`, which came after `objects` and has just failed, has failed before."""
    if not (failure := call.failure) or not ran(call):
        return None
    recent = [call, *islice(filter(ran, newest_first(objects)), _LOOKED_BACK)]
    if earlier := earlier_failures(objects, call, evicted):
        # Time alone does not lift a block, and after a long while the agent needs the reminder most.
        if not (failure.lasting and earlier.calls_ago > rules.repeats) and rules.is_waiting(recent, call):
            return None
        ago = plural(earlier.calls_ago, "call")
        when = f"at {earlier.first_address}, {ago} ago" if earlier.calls_ago else "in a step that was archived"
        what = f"This same call failed before, first {when}. It has now failed {earlier.attempts + 1} times with"
    elif found_nothing(call.action, failure.cause):
        return None
    elif len(failing_alike(recent[: rules.repeats + 1], call)) == rules.repeats:
        what = f"{rules.repeats} nearly identical calls to {inline(call.tool, 60)} in a row have failed with"
    else:
        return None
    verdict = "Wait before another try." if passes_by_itself(failure) else "Do not retry it unchanged."
    verdict = f"That rules out {inline(failure.rules_out)}." if failure.rules_out else verdict
    return Objection("retry", f"{what} {quote(failure.cause, 300)}. {verdict}")
