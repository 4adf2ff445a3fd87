"""The guards: their part in a model call, their say on each tool call, and the agent's tools."""

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from difflib import get_close_matches
from typing import Any, Literal

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.calls.tool_spec import STRING, ToolRun, ToolSpec
from langgraph_ctxgc.errors import Alerts, StoreError
from langgraph_ctxgc.guards import carried as state
from langgraph_ctxgc.guards import notices
from langgraph_ctxgc.guards.admission import Hearing, Verdict
from langgraph_ctxgc.guards.declarations import Guards, effect_of, identifying_arguments
from langgraph_ctxgc.guards.limits import MaxSteps, most_calls
from langgraph_ctxgc.guards.loops import LoopRules
from langgraph_ctxgc.guards.marks import MILESTONE_TOOL, REPEAT_TOOL, TRIED_TOOL
from langgraph_ctxgc.guards.milestones import RECORDED, Milestone, Reached
from langgraph_ctxgc.guards.operations import Identity, Operation, OperationLog
from langgraph_ctxgc.guards.pending import Objection, PendingCall
from langgraph_ctxgc.guards.recap import tried, work_done
from langgraph_ctxgc.guards.side_effects import ALLOWED, offering
from langgraph_ctxgc.history.objects import REFUSED, Exchange, HeapObject
from langgraph_ctxgc.results.actions import classify
from langgraph_ctxgc.settings import require_count, require_type
from langgraph_ctxgc.state import Note
from langgraph_ctxgc.storage.audit import Event
from langgraph_ctxgc.storage.store import Store
from langgraph_ctxgc.view.view import View

_MOST_NOTICES = 3


class Guarding:
    def __init__(
        self, guards: Guards, max_steps: MaxSteps, alerts: Alerts, *, enforce: bool, clock: Callable[[], float]
    ) -> None:
        require_type("guards", guards, Guards)
        if max_steps not in (None, "auto"):
            require_count("max_steps", max_steps, least=1)
        self._guards, self._max_steps, self._enforce = guards, max_steps, enforce
        self._alerts, self._clock = alerts, clock
        self._logs: weakref.WeakKeyDictionary[Store, OperationLog] = weakref.WeakKeyDictionary()
        self.needs_durable_log = bool(guards.side_effects)
        """Whether the user relies on it to keep side effects from running twice."""

    # A model call

    def review(self, context: CallContext, reached: Reached | None) -> None:
        """Look at the newest calls, and give notice of loops, drift and repeated work."""
        guards = self._guards
        times, timing = state.time_repeats(context)
        rules = LoopRules(guards.repeats, guards.read_only.__contains__, times)
        evicted, notes = context.state.evicted.failures, []
        found = notices.notices(context.heap.objects, guards, rules, reached, evicted) if context.arrivals else ()
        for call, objection in found:
            context.events.append(
                Event(context.now, "notice", objection.guard, [call.address], detail={"text": objection.reason})
            )
            again = f"\n{reached.text()}" if reached and objection.guard == "drift" else ""
            notes.append(Note(f"{objection.guard} {call.address}", objection.reason + again))
        counted = state.count_calls(context, self._max_steps) if self._enforce and self._max_steps else {}
        doubts = state.carry_doubts(context, guards, needs_person=self._enforce and guards.on_doubt == "ask")
        context.keep({**counted, **timing, **doubts})
        context.notices += notes[:_MOST_NOTICES]

    def recap(self, context: CallContext, view: View) -> Iterator[Note]:
        commit = view.state.commit
        # Between commits the calls themselves are in view, so the list is restated only by a commit.
        if commit and commit != context.state.commit and (lines := self._work_done(context.call.origin, view)):
            yield Note("work done", "Also done already:\n" + "\n".join(lines))

    def may_stop(self, history: Sequence[BaseMessage]) -> bool:
        """A quick test ahead of each model call, which spares nearly all of them `reason_to_stop`."""
        if not self._enforce or not history or history[-1].type != "tool":
            return False
        results, newest_step, most = 0, True, most_calls(self._max_steps) if self._max_steps else len(history)
        for message in reversed(history):
            if message.type == "tool":
                results += 1
                if results > most or (newest_step and REFUSED in message.response_metadata):
                    return True
            elif message.type == "human" or len(history) <= most:
                break
            else:
                newest_step = False
        return False

    def reason_to_stop(self, objects: Sequence[HeapObject]) -> Objection | None:
        return notices.reason_to_stop(objects, self._guards, self._max_steps) if self._enforce else None

    # A tool call

    def admit(self, call: PendingCall) -> Verdict:
        exchange = call.exchange
        self._warn_of_misspelled_tool(exchange.tool, call.tools)
        identity = Identity(exchange.tool, exchange.action, self._identifying(exchange.tool, call.tools))
        log = self._log_at(call.origin)
        return Hearing(call, identity, self._guards, log, self._max_steps, self._enforce, self._clock()).verdict()

    def running(self, verdicts: Sequence[Verdict]) -> AbstractContextManager[None]:
        """Entered around the calls that one task runs."""
        return offering({v.call.exchange.call["id"]: v.idempotency_key for v in verdicts if v.idempotency_key})

    def sees_side_effects(self, tools: Iterable[Any]) -> bool:
        return any(effect_of(tool.name, tool.metadata, self._guards) == "side_effect" for tool in tools)

    # For the agent and the application

    def tools(self) -> list[ToolSpec]:
        offered: Literal["always", "beside side effects"] = (
            "always" if self.needs_durable_log else "beside side effects"
        )
        parts = dict.fromkeys(("goals", "done", "constraints", "remaining"), STRING)
        listing = "List your earlier calls that hold these words, with outcomes."
        allowing = "Let a call that was refused as a duplicate run once more."
        return [
            ToolSpec(
                MILESTONE_TOOL,
                "Record progress when a subtask ends. One item per line.",
                parts,
                _check_milestone,
                offered="when named",
            ),
            ToolSpec(TRIED_TOOL, listing, {"query": STRING}, self._tried, ["query"], offered),
            ToolSpec(REPEAT_TOOL, allowing, {"reason": STRING}, lambda run, reason="": ALLOWED, ["reason"], offered),
        ]

    def operations(
        self, store: Store, thread_id: str, tool: str | None, args: Mapping[str, Any] | None
    ) -> list[Operation]:
        """A thread's calls, oldest first: all, those of one tool, or the attempts at one operation."""
        if tool is None or args is None:
            return [operation for operation in self._log(store).of_thread(thread_id) if tool in (None, operation.tool)]
        identity = Identity(tool, classify(tool, args), identifying_arguments(tool, self._guards))
        return self._log(store).find(thread_id, identity)

    def survey(self, objects: Sequence[HeapObject]) -> Iterator[tuple[Exchange, Objection]]:
        """Where it would have spoken up in a recorded run."""
        return notices.survey(objects, self._guards, self._max_steps)

    def _log(self, store: Store) -> OperationLog:
        return self._logs.setdefault(store, OperationLog(store.database, self._clock))

    def _log_at(self, origin: CallOrigin) -> OperationLog | None:
        return self._log(origin.store) if origin.store and origin.scope else None

    def _work_done(self, origin: CallOrigin, view: View) -> list[str]:
        logged = []
        with suppress(StoreError):
            if (log := self._log_at(origin)) and origin.scope:
                logged = log.effects(origin.scope)
        return work_done(view, logged, {*self._guards.side_effects, *self._guards.idempotent})

    def _tried(self, run: ToolRun, query: Any = "") -> str:
        with run.conversation() as thread:
            objects = list(thread.heap.objects)
        return tried(str(query), objects, self._log_at(thread.origin), thread.origin.scope)

    def _identifying(self, tool: str, tools: Mapping[str, Any]) -> Sequence[str]:
        """With a misspelled name among them, the others would make different operations look the same."""
        names = identifying_arguments(tool, self._guards)
        known = getattr(tools.get(tool), "args", None) if names else None
        if known and (unknown := [name for name in names if name not in known]):
            self._alerts.once(
                f"arguments of {tool}",
                f"Guards.side_effects names the argument {unknown[0]!r}, but {tool!r} has only {', '.join(known)}. "
                "Until that is corrected, calls count as the same only if all their arguments are.",
            )
            return ()
        return names

    def _warn_of_misspelled_tool(self, name: str, tools: Mapping[str, Any]) -> None:
        """Graphs may share a collector, so a declared tool that is absent here is a mistake only beside a near name."""
        declared = {*self._guards.side_effects, *self._guards.idempotent}
        if declared and name not in declared and tools:
            for meant in get_close_matches(name, declared - tools.keys(), 1, 0.8):
                self._alerts.once(
                    f"declared {meant}", f"Guards names the tool {meant!r}, but there is none. Did you mean {name!r}?"
                )


def _check_milestone(run: ToolRun, **parts: Any) -> str:
    """The next model call reads the milestone from the history."""
    Milestone.from_json(parts).require_room()
    return RECORDED
