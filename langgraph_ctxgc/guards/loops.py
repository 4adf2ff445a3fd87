"""Calls that repeat with the same result. A suspicion earns a notice, and only a proven loop a refusal."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise, takewhile

from langchain_core.messages import ToolMessage

from langgraph_ctxgc.guards.marks import as_run, refused_by
from langgraph_ctxgc.guards.pending import Objection
from langgraph_ctxgc.history.derived import calls_with, derived
from langgraph_ctxgc.history.failures import ran
from langgraph_ctxgc.history.objects import Exchange, HeapObject, owner_of
from langgraph_ctxgc.history.turns import newest_first, this_turn
from langgraph_ctxgc.markers import inline, quote
from langgraph_ctxgc.providers.blocks import blocks_of, kind_of
from langgraph_ctxgc.results.outcome import Diagnosis, found_nothing
from langgraph_ctxgc.results.repeats import (
    essence,
    only_repeats,
    passes_by_itself,
    pauses,
    reports_work_under_way,
    rewrites,
    without_echo,
)

_WINDOW_IN_REPEATS = 30
# Each of these multiplies `Guards.repeats`.
_PATIENCE_WHILE_WAITING, _PATIENCE_IF_UNSURE, _PATIENCE_WITH_VARIANTS = 10, 4, 2
# A quick model needs a few seconds for a step, and a fault in the work is not mended as soon as a job ends.
_PAUSE_SECONDS, _PAUSE_AFTER_FAULT_SECONDS = 5, 20
_SHORT_ANSWER, _COMPARED_CHARS = 80, 4_000
_ADVICE = "Change something that bears on it, take another approach, or tell the user what is in the way."


@dataclass(frozen=True)
class LoopRules:
    repeats: int
    is_read_only: Callable[[str], bool]
    times: Mapping[str, float]
    """When the results of recent steps arrived, by address. Only steps that repeat a call need to be here."""
    now: float | None = None

    def proven_loop(self, objects: Sequence[HeapObject], call: Exchange) -> Objection | None:
        """Why `call` would only go round again after `objects`, if that is certain.

        Only this turn counts: a user who has spoken may have changed anything.
        """
        if len(_earlier_tries(objects, call)) < self.repeats:
            return None
        recent = list(islice(_recent(objects), _WINDOW_IN_REPEATS * self.repeats))
        span = _since_progress(recent, call)
        same = [exchange for exchange in span if _state(exchange) == _state(span[-1])]
        if len(same) < self.repeats or self.is_waiting(span, call):
            return None
        latest, failure = same[0], same[0].trouble
        if failure:
            if len(same) < self.repeats * (_PATIENCE_IF_UNSURE if _may_pass(failure) else 1):
                return None
        elif not all(self._achieves_nothing(exchange) for exchange in span):
            return None
        result = "had the same result"
        if failure:
            result = f"{'answered' if failure.tentative else 'failed with'} {quote(failure.cause, 300)}"
        reason = f"This is a loop: the same call {result} {len(same)} times with no progress between"
        return Objection("loop", f"{reason}, last at {latest.address}.", _ADVICE)

    def suspicion(self, objects: Sequence[HeapObject], call: Exchange) -> Objection | None:
        """What is odd about `call`, which came after `objects` and has its result. It is said ever more rarely."""
        same = [call, *_earlier_tries(objects, call)]
        if len(same) == 1:
            return self._one_result_for_all(_recent(objects), call)
        has_waited_long = _is_due(len(same), _PATIENCE_WHILE_WAITING * self.repeats)
        if not has_waited_long and _outcome(call) not in map(_outcome, same[1:]):
            return None
        turn = [call, *_recent(objects)]
        if has_waited_long and self._still_waits(turn, same):
            reason = f"You have made this call to {inline(call.tool, 60)} {len(same)} times while waiting."
            return Objection("wait", f"{reason} If no end is in sight, find out why, or tell the user.")
        span = _since_progress(turn, call)
        count = sum(_state(exchange) == _state(call) for exchange in span)
        if call.failure or not _is_due(count, self.repeats + 1) or self.is_waiting(span, call):
            return None
        reason = f"This call to {inline(call.tool, 60)} has had the same result {count} times."
        return Objection("repeat", f"{reason} If each one gets something done, go on. If not, take another approach.")

    def is_waiting(self, recent: Sequence[Exchange], call: Exchange) -> bool:
        """Whether the last few rounds of `call` in `recent`, which is newest first, show that the agent waits."""
        places = [place for place, x in enumerate(recent) if x.action.key == call.action.key][: self.repeats]
        if not places or rewrites(call.action):
            return False
        latest, failure = recent[places[0]], recent[places[0]].trouble
        if any(pauses(x.action, failed=bool(x.trouble)) for x in recent[: places[-1] + 1]):
            return True
        if reports_work_under_way(
            latest.action, failure.cause if failure else latest.result.text, failed=bool(failure)
        ):
            return True
        known = (self.now, *(self.times.get(owner_of(recent[place].address)) for place in places))
        pause = _PAUSE_AFTER_FAULT_SECONDS if failure and failure.kind == "check" else _PAUSE_SECONDS
        return any(later - earlier >= pause for later, earlier in pairwise(at for at in known if at is not None))

    def _still_waits(self, turn: Sequence[Exchange], same: Sequence[Exchange]) -> bool:
        """Slow work that brings something new each time is no waiting."""
        call = same[0]
        under_way = reports_work_under_way(call.action, call.result.text, failed=bool(call.failure))
        return (under_way or _outcome(call) == _outcome(same[1])) and self.is_waiting(turn, call)

    def _achieves_nothing(self, exchange: Exchange) -> bool:
        failure, read_only = exchange.failure, self.is_read_only(exchange.tool)
        failed = failure is not None and not failure.tentative
        return failed or only_repeats(exchange.action, exchange.result.text, read_only=read_only)

    def _one_result_for_all(self, earlier: Iterator[Exchange], call: Exchange) -> Objection | None:
        """Different calls with one result, such as a block page. A tool that acts may well confirm each alike."""
        action, failure, least = call.action, call.failure, _PATIENCE_WITH_VARIANTS * self.repeats
        if not failure and (action.acts or action.changed or action.kind == "plan"):
            return None
        if failure and found_nothing(action, failure.cause):
            least *= 2
        elif not failure and len(call.result.text) < _SHORT_ANSWER and not media_in(call.message):
            if not (action.only_looks or action.inquires):
                return None
            least *= 2  # "No matches" is a fair answer to many questions
        own = (exchange for exchange in earlier if exchange.tool == call.tool)
        latest = list(islice(own, least - 1))
        if len(latest) < least - 1 or abs(len(latest[0].result.text) - len(call.result.text)) > _COMPARED_CHARS // 10:
            return None
        count = len({x.action.key for x in takewhile(lambda x: _gist(x) == _gist(call), chain([call], latest, own))})
        if not _is_due(count, least):
            return None
        result = quote(failure.cause if failure else call.result.text, 120)
        reason = f"{count} different calls to {inline(call.tool, 60)} in a row have had the same result: {result}."
        return Objection("repeat", f"{reason} If that is no real answer, more of them will not help.")


def refusals_without_progress(turn: Sequence[Exchange]) -> list[Exchange]:
    """The calls refused since the last one that brought something new."""
    seen: set[tuple[str, int]] = set()
    refused: list[Exchange] = []
    for exchange in turn:
        if refused_by(exchange):
            refused.append(exchange)
        elif _state(exchange) not in seen and exchange.action.kind != "plan":
            seen.add(_state(exchange))
            refused.clear()
    return refused


def _recent(objects: Sequence[HeapObject]) -> Iterator[Exchange]:
    """This turn's calls that ran, newest first."""
    return map(as_run, filter(ran, newest_first(this_turn(objects))))


def _earlier_tries(objects: Sequence[HeapObject], call: Exchange) -> list[Exchange]:
    """Those of `_recent` that are the same call."""
    return [as_run(x) for x in reversed(calls_with(_key_if_run, call.action.key, this_turn(objects)))]


def _key_if_run(exchange: Exchange) -> str | None:
    return as_run(exchange).action.key if ran(exchange) else None


def _since_progress(recent: Sequence[Exchange], call: Exchange) -> Sequence[Exchange]:
    """The calls back to the oldest one that is like the latest `call`, in its result too, with no progress since.

    That covers cycles: in A, B, A, B the calls between are repeats themselves.
    """
    same = [exchange for exchange in recent if exchange.action.key == call.action.key]
    if len(same) < 2 or all(_outcome(exchange) != _outcome(same[0]) for exchange in same[1:]):
        return ()  # the usual case, and cheap to tell
    seen, end = Counter(map(_state, recent)), 0
    for place, exchange in enumerate(recent, 1):
        is_new = seen[_state(exchange)] == 1
        if _state(exchange) == _state(same[0]):
            end = place
        elif exchange.action.key != call.action.key:
            if is_new and _may_help(exchange, same[0]):
                break
        # A reading may return to an earlier value. A call that writes its own input has only gone round.
        elif is_new or not rewrites(call.action):
            break
    return recent[:end]


def _may_pass(failure: Diagnosis) -> bool:
    """A line that only looks like an error may be harmless, unless it names an obstacle or a red test."""
    return passes_by_itself(failure) or (failure.tentative and failure.kind == "error")


def _may_help(between: Exchange, repeated: Exchange) -> bool:
    """Looking does not mend a failure, but it is reason enough to look at something else again."""
    action = between.action
    if action.kind == "plan":
        return False
    if not repeated.trouble:
        return True
    if action.only_looks:
        return False
    return not between.trouble or (action.kind == "run" and bool(action.changed))


def _is_due(count: int, first: int) -> bool:
    """At `first`, and each time the count has doubled."""
    return count % first == 0 and (count // first).bit_count() == 1


def _state(exchange: Exchange) -> tuple[str, int]:
    return exchange.action.key, _outcome(exchange)


@derived
def _outcome(exchange: Exchange) -> int:
    """Equal for results that differ only in what is incidental."""
    failure = exchange.trouble
    # The same fault in the work is the same result, whatever else has scrolled by.
    by_cause = failure is not None and (failure.kind == "check" or rewrites(exchange.action))
    text = essence(failure.cause if failure and by_cause else exchange.result.text, failed=bool(failure))
    return hash((text, *media_in(exchange.message)))


@derived
def _gist(exchange: Exchange) -> int:
    """Like `_outcome` for different calls: a block page may repeat the address that was asked for, and has an id."""
    text = exchange.result.text
    if len(text) < _SHORT_ANSWER and not exchange.failure:
        return _outcome(exchange)  # "Order 7 is paid" is news about order 7
    opening = essence(without_echo(text[:_COMPARED_CHARS], exchange.args), failed=True)
    return hash((opening, essence(text[_COMPARED_CHARS:], failed=True), *media_in(exchange.message)))


def media_in(message: ToolMessage | None) -> list[str]:
    """What a result holds besides its text. Two screenshots have the same text, and may show different things."""
    if message is None or (isinstance(message.content, str) and not message.additional_kwargs):
        return []
    blocks = (block for block in blocks_of(message) if isinstance(block, str) or kind_of(block) == "media")
    return [essence(str(block), failed=False) for block in blocks if not isinstance(block, str) or block[:5] == "data:"]
