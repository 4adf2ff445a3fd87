"""Holds back side effects while the collector is unsure of its own state, until a read-only check has run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from langgraph_ctxgc.guards.declarations import Effect
from langgraph_ctxgc.guards.marks import as_run, refused_by, was_approved
from langgraph_ctxgc.guards.operations import Operation
from langgraph_ctxgc.history.failures import ran
from langgraph_ctxgc.history.objects import Exchange, HeapObject
from langgraph_ctxgc.history.turns import this_turn
from langgraph_ctxgc.markers import inline, quote
from langgraph_ctxgc.results.outcome import Diagnosis
from langgraph_ctxgc.results.repeats import any_of

_NO_ANSWER = any_of(
    r"time[d ]{0,2}out|deadline|connection ?(?:was )?(?:reset|closed|lost|abort|error|broken|dropped)|\b50[24]\b"
    r"|econnreset|econnaborted|epipe|broken ?pipe|hang up|hung up|disconnected|closed connection|unexpected eof"
    r"|(?:not|n't) (?:respond|answer)|no (?:response|answer|reply)|incomplete ?read"
    r"|zeitüberschreitung|délai|tiempo de espera|tempo (?:limite|esgotado)|тайм-?аут|время ожидания"
    r"|超时|连接.{0,2}(?:重置|断开|中断)|タイムアウト|시간 ?초과"
)


@dataclass(frozen=True)
class Doubt:
    """A reason why the collector cannot vouch for what the agent sees."""

    reason: str
    since: str | None = None
    """The newest message at the time: any check after it lifts the doubt. Without one, the agent is told first."""
    operation: Operation | None = None
    """The call whose outcome is unknown. A check counts once the agent has seen that call go wrong, or was told."""


UNREACHABLE = Doubt("the operation log cannot be reached, so what was done before is not certain")


def got_no_answer(failure: Diagnosis) -> bool:
    """Whether the request may have arrived although its answer did not."""
    return not failure.lasting and bool(_NO_ANSWER.search(failure.cause.lower()))


def about(operation: Operation) -> Doubt:
    call = f"{inline(operation.tool, 60)} {quote(operation.call)}"
    how = "is still running or was cut off" if operation.status == "started" else "ended without a clear result"
    return Doubt(f"the call {call} {how}, so it is unknown whether it took effect", operation.step, operation)


def is_check(exchange: Exchange, effect: Effect, *, needs_person: bool) -> bool:
    """Whether a call looked at the world and got an answer, or a person vouched for it."""
    if needs_person:
        return was_approved(exchange)
    looks = effect == "read_only" or (effect == "undeclared" and exchange.action.only_looks)
    # "Not found" is an answer too, and often the one that was wanted.
    failure = exchange.failure
    answered = ran(exchange) and (failure is None or failure.tentative or failure.kind in ("slip", "error"))
    return (looks and answered) or was_approved(exchange)


def was_checked(objects: Sequence[HeapObject], doubt: Doubt, checks: Callable[[Exchange], bool]) -> bool:
    """Whether the agent has seen the result of a read-only call that it made after the doubt arose."""
    since = next((item.index for item in reversed(objects) if item.address == doubt.since), None)
    aware = since is not None and doubt.operation is None
    for item in this_turn(objects) if since is None else objects[since + 1 :]:
        if aware and any(map(checks, item.exchanges)):
            return True
        aware = aware or any(_tells(exchange, doubt) for exchange in item.exchanges)
    return False


def _tells(exchange: Exchange, doubt: Doubt) -> bool:
    call, operation = as_run(exchange), doubt.operation
    is_its_call = operation is not None and (call.tool, call.action.summary) == (operation.tool, operation.call)
    return is_its_call or refused_by(exchange) == "doubt"
