"""Decides whether a tool call runs, and logs it."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from langchain_core.messages import ToolMessage

from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.guards import doubts
from langgraph_ctxgc.guards.carried import StoredState
from langgraph_ctxgc.guards.declarations import ACTING, Effect, Guards, effect_of, is_declared
from langgraph_ctxgc.guards.doubts import Doubt
from langgraph_ctxgc.guards.limits import MaxSteps, most_calls, over_limit
from langgraph_ctxgc.guards.loops import LoopRules
from langgraph_ctxgc.guards.marks import mark_approved, mark_edited, mark_warning, refusal
from langgraph_ctxgc.guards.operations import Identity, Intent, Operation, OperationLog, Status
from langgraph_ctxgc.guards.pending import Objection, PendingCall
from langgraph_ctxgc.guards.side_effects import find_duplicate, find_forgotten, outcome_of, successes
from langgraph_ctxgc.history.objects import Exchange, Text
from langgraph_ctxgc.history.stubs import MASKED_ARGUMENT
from langgraph_ctxgc.providers.blocks import text_of
from langgraph_ctxgc.results.actions import fingerprint
from langgraph_ctxgc.storage.audit import AuditScope

_WAIT_SECONDS, _POLL_SECONDS = 2.0, 0.05
_STUB = re.compile(re.escape(MASKED_ARGUMENT) + r"\d+ characters")


@dataclass
class Verdict:
    """What becomes of a call. Without an `answer` it runs, and exactly one of the methods is told how that went."""

    call: PendingCall
    log: OperationLog | None = None
    answer: ToolMessage | None = None
    objection: Objection | None = None
    entry: int | None = None
    idempotency_key: str | None = None
    """Only a call that acts on the world has one."""
    approved: bool = False
    """A person has vouched for it in the face of a doubt."""
    settles: Sequence[Operation] = ()

    def finished(self, result: ToolMessage | None) -> None:
        """A tool that hands over to a parent graph has no result."""
        if result is None:
            self._end("succeeded", "")
            return
        if self.objection:
            mark_warning(result, self.objection)
        if self.approved:
            mark_approved(result)
        if self.call.edited:
            mark_edited(result, self.call.exchange.call)
        if self.entry is None:
            return
        exchange = replace(self.call.exchange, result=Text(text_of(result)), message=result)
        if self.idempotency_key:
            status, cause = outcome_of(exchange)
            self._end(status, result.content if status == "succeeded" else cause)
        elif exchange.failure:
            self._end("failed", exchange.failure.cause)
        else:
            self._end("succeeded", None)

    def crashed(self, error: BaseException) -> None:
        """The tool raised, perhaps after it had its effect."""
        self._end("unknown" if self.idempotency_key else "failed", repr(error)[:300])

    def paused(self) -> None:
        """The call waits for a person, and will be run again from its start."""
        with suppress(StoreError):
            if self.log and self.entry is not None:
                self.log.withdraw(self.entry)

    def _end(self, status: Status, result: object) -> None:
        # The result must reach the agent. An outcome that cannot be logged stays unknown, which is safe.
        with suppress(StoreError):
            if self.log and self.entry is not None:
                self.log.end(self.entry, status, result, acts=self.idempotency_key is not None)
                self.log.settle(self.settles)


@dataclass
class Hearing:
    """The judgement of one call."""

    call: PendingCall
    identity: Identity
    guards: Guards
    log: OperationLog | None
    """None for a run without a thread, which is judged by its history alone."""
    max_steps: MaxSteps
    enforce: bool
    now: float
    _answer: bool | None = None
    """A person's, once we have asked."""

    def verdict(self) -> Verdict:
        intent, stub = self._intent, self._copied_stub()
        if self.enforce and (objection := self._over_limit() or stub or self._loop()) and not self.call.is_approved():
            return self._refuse(objection)
        if not intent.acts:
            with suppress(StoreError):  # a call without side effects is safe without its record
                return Verdict(self.call, self.log, objection=stub, entry=self.log.begin(intent) if self.log else None)
            return Verdict(self.call, objection=stub)
        if self.log is None:
            return self._decide([], [])
        try:
            return self._claim(self.log)
        except StoreError:
            return self._decide([], [doubts.UNREACHABLE] if self._is_strict else [])

    @cached_property
    def _stored(self) -> StoredState:
        return StoredState(self.call.stored(), self.call.before)

    @cached_property
    def _intent(self) -> Intent:
        call, exchange = self.call, self.call.exchange
        first, last = (call.before[0], call.before[-1]) if call.before else (None, None)
        # Without a thread, the first message's id tells one conversation's idempotency keys from another's.
        scope = call.origin.scope or AuditScope(first.message_id or first.address if first else "")
        attempt = f"{last and last.chain} {len(call.ahead)} {exchange.call['id']!a}"
        return Intent(
            scope, self.identity, attempt, last.address if last else "", self._effect(exchange.tool) in ACTING
        )

    @property
    def _asks(self) -> bool:
        return self.enforce and self.guards.on_doubt == "ask"

    @property
    def _is_strict(self) -> bool:
        """Hints alone hold up no call, unless the user wants to be asked."""
        return self._asks or is_declared(self.call.exchange.tool, self.guards)

    def _effect(self, tool: str) -> Effect:
        return effect_of(tool, getattr(self.call.tools.get(tool), "metadata", None), self.guards)

    def _over_limit(self) -> Objection | None:
        if (limit := self.max_steps) is None:
            return None
        ahead = 0 if limit == "auto" else len(self.call.ahead)  # They may yet bring something new.
        return over_limit(limit) if self._stored.counted_calls(limit) + ahead >= most_calls(limit) else None

    def _loop(self) -> Objection | None:
        if self.call.exchange.tool in self.guards.polling or self.call.by_program:
            return None
        rules = LoopRules(self.guards.repeats, lambda t: self._effect(t) == "read_only", self._stored.times, self.now)
        return rules.proven_loop(self.call.before, self.call.exchange)

    def _copied_stub(self) -> Objection | None:
        """Models imitate what they see, and would write the stub of an earlier argument into a file."""
        if not _STUB.search(self.call.exchange.arguments.text):
            return None
        reason = "An argument holds a ctxgc-masked placeholder, which stands for text that left your context."
        return Objection("stub", reason, "Make the call again with the real text in full.")

    def _claim(self, log: OperationLog) -> Verdict:
        """Decide on what the log shows, and write the intent only if it still shows the same."""
        intent = self._intent
        while True:
            logged = self._attempts(log)
            for operation in logged if self.enforce else ():
                if operation.attempt == intent.attempt and operation.status == "succeeded":
                    # This very call has run, but its result never reached the history.
                    id = self.call.exchange.call["id"]
                    return Verdict(
                        self.call, answer=ToolMessage(operation.result, tool_call_id=id, name=operation.tool)
                    )
            unsure = [operation for operation in log.in_doubt(intent.scope) if self._holds_up(operation, logged)]
            verdict = self._decide(logged, [doubts.about(operation) for operation in unsure])
            if verdict.answer:
                return verdict
            if (entry := log.begin(intent, after=logged)) is not None:
                return replace(verdict, log=log, entry=entry, settles=unsure)

    def _attempts(self, log: OperationLog) -> list[Operation]:
        """Gives another worker that is on the same operation a moment to finish it."""
        logged = log.attempts(self._intent)
        for _ in range(round(_WAIT_SECONDS / _POLL_SECONDS)):
            if not (self.enforce and logged and logged[-1].status == "started") or self._is_twin(logged[-1]):
                break
            time.sleep(_POLL_SECONDS)
            logged = log.attempts(self._intent)
        return logged

    def _is_twin(self, operation: Operation) -> bool:
        """Whether it is another call of the same reply. A second worker has the call in the same place."""
        chain, place, _ = self._intent.attempt.split(" ", 2)
        return operation.attempt.startswith(f"{chain} ") and not operation.attempt.startswith(f"{chain} {place} ")

    def _holds_up(self, operation: Operation, logged: Sequence[Operation]) -> bool:
        """Whether a call with no known outcome is a reason to doubt this one."""
        if not self.identity.covers(operation):
            # Another call of this step that has only started is running beside this one, or will be judged itself.
            return self._is_strict and operation.step != self._intent.step
        if operation not in logged or self._is_twin(operation):
            return False
        # The agent has seen a time-out and may judge for itself. Of a crash it knows nothing.
        crashed = operation.attempt == self._intent.attempt
        return self._is_strict or (crashed and self._effect(operation.tool) == "side_effect")

    def _decide(self, logged: Sequence[Operation], unsure: Sequence[Doubt]) -> Verdict:
        call = self.call
        # An approval is good for one start, so it does not outlast a crash.
        is_fresh = all(operation.attempt != self._intent.attempt for operation in logged)
        objection, approved = self._duplicate(logged), False
        if objection and self.enforce and not (is_fresh and call.is_approved()):
            return self._refuse(objection)
        if not (objection and not self.enforce) and (doubt := self._open_doubt(unsure)):
            held = self._hold(doubt)
            approved = held is None or (self._answer is None and is_fresh and call.is_approved())
            if held and not approved:
                if self.enforce:
                    return self._refuse(held)
                objection = held
        return Verdict(call, objection=objection, approved=approved, idempotency_key=self._idempotency_key(logged))

    def _duplicate(self, logged: Sequence[Operation]) -> Objection | None:
        if self._effect(self.call.exchange.tool) != "side_effect":
            return None
        if is_declared(self.call.exchange.tool, self.guards):
            return find_duplicate(self.call, self.identity, logged)
        earlier = [operation for operation in logged if not self._is_twin(operation)]
        return find_forgotten(self.call, self.identity, earlier, self._stored.state)

    def _open_doubt(self, unsure: Sequence[Doubt]) -> Doubt | None:
        def is_check(exchange: Exchange) -> bool:
            return doubts.is_check(exchange, self._effect(exchange.tool), needs_person=self._asks)

        raised = [*(self._stored.doubts if self._is_strict else ()), *unsure]
        return next((doubt for doubt in raised if not doubts.was_checked(self.call.before, doubt, is_check)), None)

    def _hold(self, doubt: Doubt) -> Objection | None:
        """None if a person, asked about the doubt, lets the call run."""
        reason = f"Side effects are on hold: {doubt.reason}."
        if not self._asks:
            advice = "Check the present state with a read-only tool, then decide whether this call is still needed."
        elif any(self._effect(other["name"]) in ACTING for other in self.call.ahead):
            # Calls may run as tasks of their own, and one answer cannot resume several interrupts.
            advice = "A person decides on one call at a time. If this one is still needed, make it again."
        else:
            self._answer = self.call.ask(reason) if self._answer is None else self._answer
            if self._answer:
                return None
            advice = "A person declined this call."
        return Objection("doubt", reason, advice)

    def _idempotency_key(self, logged: Sequence[Operation]) -> str:
        """Made of the operation and the number of times that it was done."""
        earlier = [operation for operation in logged if not self._is_twin(operation)]
        done = [place for place, operation in enumerate(earlier, 1) if operation.status == "succeeded"]
        count = max(len(done), len(successes(self.call.before, self.identity)))
        twins = sum(map(self.identity.is_that_of, self.call.ahead))
        # A try from before the user named the identifying arguments has given the service its key already.
        key = next((operation.key for operation in earlier[max(done, default=0) :]), self.identity.key)
        scope = self._intent.scope
        return f"ctxgc-{fingerprint(key, [scope.thread_id, scope.namespace, count + twins])}"

    def _refuse(self, objection: Objection) -> Verdict:
        return Verdict(self.call, answer=refusal(self.call.exchange.call, objection), objection=objection)
