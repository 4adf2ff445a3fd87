"""Decides whether a tool call runs, and logs it. Its methods block, so async callers use a thread."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import ToolMessage

from langgraph_ctxgc.core.objects import Exchange, HeapObject, Passage
from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.guards import doubts
from langgraph_ctxgc.guards.doubts import Doubt
from langgraph_ctxgc.guards.duplicates import find_duplicate
from langgraph_ctxgc.guards.effects import Effect, effect_of
from langgraph_ctxgc.guards.loops import find_loop
from langgraph_ctxgc.guards.marks import Objection, ran, refusal, with_warning
from langgraph_ctxgc.guards.operations import Intent, Operation, OperationLog, Status
from langgraph_ctxgc.guards.settings import Guards
from langgraph_ctxgc.guards.turns import this_turn
from langgraph_ctxgc.providers.blocks import text_of
from langgraph_ctxgc.signals.actions import fingerprint
from langgraph_ctxgc.store.audit import Scope

_WAIT_SECONDS, _POLL_SECONDS = 2.0, 0.05
_NO_ANSWER = re.compile(
    r"time[d ]{0,2}out|deadline|connection (?:reset|closed|lost|aborted)|\b50[24]\b|超时", re.IGNORECASE
)


@dataclass(frozen=True)
class Call:
    """A tool call that is about to run, in its history."""

    scope: Scope
    before: Sequence[HeapObject]
    step: HeapObject
    exchange: Exchange
    metadata: Callable[[str], Mapping[str, Any] | None]
    """The metadata of a tool, by its name."""
    doubts: Sequence[Doubt] = ()
    can_repeat: bool = False
    """Whether the agent has the tool that allows a repeat."""
    approved: bool | None = None
    """A person's answer, once they were asked."""


@dataclass(frozen=True)
class Admission:
    """What becomes of a call. With neither an `answer` nor a `question`, it runs."""

    answer: ToolMessage | None = None
    """The result, in place of running it."""
    question: str | None = None
    """Ask a person, and come back with `Call.approved`."""
    objection: Objection | None = None
    entry: int | None = None
    acts: bool = False
    idempotency_key: str | None = None


@dataclass(frozen=True)
class Gate:
    guards: Guards
    log: OperationLog
    max_steps: int | None
    enforce: bool

    def admit(self, call: Call) -> Admission:
        effect = self._effect(call, call.exchange.tool)
        intent = _intent(call, acts=effect in ("side_effect", "idempotent"))
        if self.enforce and (objection := self._over_limit(call) or self._loop(call)):
            return _refuse(call, objection)
        if intent.acts:
            try:
                return self._claim(call, intent, effect)
            except StoreError:
                return self._decide(call, intent, effect, [], [doubts.UNREACHABLE])
        try:
            return Admission(entry=self.log.begin(intent))
        except StoreError:
            return Admission()  # a call without side effects is safe without its record

    def finish(self, call: Call, admission: Admission, result: ToolMessage) -> ToolMessage:
        """Log the result of a call that ran."""
        failure = replace(call.exchange, result=Passage(text_of(result)), message=result).failure
        if failure is None:
            self._end(admission, "succeeded", result.content if admission.acts else None)
        else:
            unsure = admission.acts and not failure.lasting and _NO_ANSWER.search(failure.cause)
            self._end(admission, "unknown" if unsure else "failed", failure.cause)
        return with_warning(result, admission.objection) if admission.objection else result

    def crashed(self, admission: Admission, error: BaseException) -> None:
        """The tool raised, perhaps after it had its effect."""
        self._end(admission, "unknown" if admission.acts else "failed", repr(error)[:300])

    def paused(self, admission: Admission) -> None:
        """The tool asked for a person, and will be run again from its start."""
        with suppress(StoreError):
            if admission.entry is not None:
                self.log.withdraw(admission.entry)

    def _end(self, admission: Admission, status: Status, result: object) -> None:
        # The result must reach the agent. An outcome that cannot be logged stays unknown, which is safe.
        with suppress(StoreError):
            if admission.entry is not None:
                self.log.end(admission.entry, status, result, acts=admission.acts)

    def _over_limit(self, call: Call) -> Objection | None:
        made = len(this_turn(call.before)) + call.step.exchanges.index(call.exchange)
        if self.max_steps is None or made < self.max_steps:
            return None
        return Objection("limit", f"This run has reached its limit of {self.max_steps} tool calls.")

    def _loop(self, call: Call) -> Objection | None:
        polls = call.exchange.tool in self.guards.polling
        return None if polls else find_loop(call.before, call.exchange, self.guards.repeats)

    def _claim(self, call: Call, intent: Intent, effect: Effect) -> Admission:
        """Decide on what the log shows, and write the intent only if it still shows the same."""
        while True:
            logged = self._attempts(intent)
            for operation in logged if self.enforce else ():
                if operation.attempt == intent.attempt and operation.status == "succeeded":
                    return _replay(call, operation)
            # A call of the same batch that has only started is most likely running beside this one.
            unsure = [
                operation
                for operation in self.log.in_doubt(call.scope)
                if operation.step != intent.step or operation.status == "unknown" or operation in logged
            ]
            admission = self._decide(call, intent, effect, logged, list(map(doubts.about, unsure)))
            if admission.answer or admission.question:
                return admission
            if (entry := self.log.begin(intent, after=logged)) is not None:
                self.log.settle(unsure)
                return replace(admission, entry=entry)

    def _attempts(self, intent: Intent) -> list[Operation]:
        """Gives another worker that is on the same operation a moment to finish it."""
        logged = self.log.attempts(intent)
        for _ in range(round(_WAIT_SECONDS / _POLL_SECONDS)):
            if not (self.enforce and logged and logged[-1].status == "started"):
                break
            time.sleep(_POLL_SECONDS)
            logged = self.log.attempts(intent)
        return logged

    def _decide(
        self, call: Call, intent: Intent, effect: Effect, logged: list[Operation], more_doubts: list[Doubt]
    ) -> Admission:
        objection = None
        if effect == "side_effect":
            objection = find_duplicate(call.before, call.exchange, logged, can_repeat=call.can_repeat)
        if not objection and not call.approved and (doubt := self._open_doubt(call, more_doubts)):
            reason = f"Side effects are on hold: {doubt.reason}."
            if self.enforce and self.guards.on_doubt == "ask" and call.approved is None:
                return Admission(question=reason)
            advice = "Check the present state with a read-only tool, then decide whether this call is still needed."
            objection = Objection("doubt", reason, advice if call.approved is None else "A person declined this call.")
        if objection and self.enforce:
            return _refuse(call, objection)
        done = sum(operation.status == "succeeded" for operation in logged)
        key = fingerprint(intent.key, [*call.scope.params[:2], done])
        return Admission(objection=objection, acts=True, idempotency_key=f"ctxgc-{key}")

    def _open_doubt(self, call: Call, more: list[Doubt]) -> Doubt | None:
        def is_check(exchange: Exchange) -> bool:
            effect = self._effect(call, exchange.tool)
            looks = effect == "read_only" or (effect == "undeclared" and exchange.action.only_looks)
            # "Not found" is an answer too, and often the one that was wanted.
            return looks and ran(exchange) and not (exchange.failure and exchange.failure.kind not in ("slip", "error"))

        return next((d for d in (*call.doubts, *more) if not doubts.was_checked(call.before, d, is_check)), None)

    def _effect(self, call: Call, tool: str) -> Effect:
        return effect_of(tool, call.metadata(tool), self.guards)


def _intent(call: Call, *, acts: bool) -> Intent:
    exchange = call.exchange
    attempt = fingerprint(exchange.address, [call.step.chain, exchange.call["id"]])
    step = call.before[-1].address if call.before else ""
    return Intent(call.scope, exchange.tool, exchange.action.summary, exchange.action.key, attempt, step, acts)


def _refuse(call: Call, objection: Objection) -> Admission:
    return Admission(answer=refusal(call.exchange.call, objection), objection=objection)


def _replay(call: Call, operation: Operation) -> Admission:
    """This very call has run, but its result never reached the history."""
    return Admission(answer=ToolMessage(operation.result, tool_call_id=call.exchange.call["id"], name=operation.tool))
