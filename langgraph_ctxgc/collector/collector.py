"""Turns a history into the next request. The middleware and all nodes call this."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_ctxgc.budget.calibration import cache_is_off, effective_budget, learn, still_true
from langgraph_ctxgc.budget.inputs import ViewInputs
from langgraph_ctxgc.budget.room import warn_if_crowded
from langgraph_ctxgc.calls.context import CallContext, outage
from langgraph_ctxgc.calls.model_call import ErrandDone, ModelCall, Request
from langgraph_ctxgc.calls.options import DEFAULT_BUDGET, Options
from langgraph_ctxgc.calls.sessions import report_foreign, require_own_messages
from langgraph_ctxgc.collector.archiving import Archiving
from langgraph_ctxgc.collector.arrivals import take_in_arrivals
from langgraph_ctxgc.collector.attachments import attach_notes, notes_fit, unsent_notes
from langgraph_ctxgc.collector.commit_request import take_commit_request
from langgraph_ctxgc.collector.due import commit_that_is_due
from langgraph_ctxgc.collector.heaps import Heaps
from langgraph_ctxgc.collector.recipient import recipient, remembering_refusal, warn_if_truncated
from langgraph_ctxgc.collector.request import request_for, write_audit
from langgraph_ctxgc.collector.signed_reasoning import prompt_to_continue, strip_void_reasoning
from langgraph_ctxgc.collector.subgraphs import SubgraphRuns
from langgraph_ctxgc.collector.system_prompt import SystemPrompts, counting_on_cache
from langgraph_ctxgc.collector.takeover import recover_digest
from langgraph_ctxgc.errors import Alerts, SettingsError, StoreError
from langgraph_ctxgc.facts.access import FactEngines
from langgraph_ctxgc.facts.graph_memories import GraphMemories
from langgraph_ctxgc.facts.lessons import learn_lessons, record_progress
from langgraph_ctxgc.facts.retrieval import fact_notes
from langgraph_ctxgc.guards.guarding import Guarding
from langgraph_ctxgc.guards.milestones import follow_milestones
from langgraph_ctxgc.handoff.compact import note_from_compact
from langgraph_ctxgc.handoff.handoff import Handoff
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.pins.pinning import Pins
from langgraph_ctxgc.providers.blocks import text_of
from langgraph_ctxgc.providers.catalog import GENERIC, Provider
from langgraph_ctxgc.providers.server_tools import is_paused
from langgraph_ctxgc.providers.usage import request_usage, usage_of
from langgraph_ctxgc.recall.automatic import passage_notes
from langgraph_ctxgc.recall.branch import lineage
from langgraph_ctxgc.recall.times import mark_time
from langgraph_ctxgc.rollback.restore import log_restores, restored_notes
from langgraph_ctxgc.rollback.undo import undo_commits
from langgraph_ctxgc.settings import Pass
from langgraph_ctxgc.state import Note, State, Summary, load_state
from langgraph_ctxgc.state_keys import with_entries
from langgraph_ctxgc.tokens import count_tokens
from langgraph_ctxgc.usage.metering import Metering
from langgraph_ctxgc.view.gate import Reason
from langgraph_ctxgc.view.open_turn import with_room_for_open_turn
from langgraph_ctxgc.view.render import MESSAGE_TOKENS
from langgraph_ctxgc.view.view import View

if TYPE_CHECKING:
    from langgraph_ctxgc.helper.work import HelperWork


@dataclass(eq=False)
class Collector:
    """Holds no state of any thread: all of that comes in with a ModelCall and leaves with its Request."""

    options: Options
    alerts: Alerts
    pins: Pins
    guards: Guarding
    system_prompts: SystemPrompts
    archiving: Archiving
    facts: FactEngines
    memories: GraphMemories | None
    metering: Metering
    handoff: Handoff | None
    helper: HelperWork | None

    def __post_init__(self) -> None:
        self.heaps = Heaps(partial(Heap, self.options.policy.collection.detector, self.options.address_digits))
        self._subgraph_runs = SubgraphRuns()

    def prepare(self, call: ModelCall) -> Request:
        """One model call, from the history to the request."""
        with self.heaps.open(call.origin, call.history) as heap:
            if not heap.objects:
                require_own_messages(call.history, heap.history)
                return Request(call, list(heap.history), load_state(call.stored) or State(), 0, GENERIC, ())
            context = self._read_context(call, heap)
            recover_digest(context)
            view = self.decide(context, self._take_in(context))
            if errand := context.errand:
                return Request(call, errand.messages, context.state, errand.tokens, context.provider, (), errand=errand)
            request, edition = self._finish(context, strip_void_reasoning(context, view)), heap.edition
        self._subgraph_runs.keep(request)
        return write_audit(request, edition, self.alerts)

    def _take_in(self, context: CallContext) -> View:
        """The last request with the new messages, once everyone concerned has seen them."""
        standing = self.pins.gather(context)
        milestone, just_reached = follow_milestones(context)
        if milestone:
            standing.append(Note("milestone", milestone.text()))
        self.guards.review(context, milestone)
        report_foreign(context, self.alerts)
        self.system_prompts.watch(context)
        context.keep(mark_time(context))
        self.metering.measure_arrivals(context)
        compacted = note_from_compact(context)
        context.commit_requested = take_commit_request(context, self.alerts) or compacted is not None
        undo_commits(context)
        written = self.handoff.take_note(context) if self.handoff else None

        self.archiving.archive_arrivals(context)
        self.facts.note_call(context.call.origin)
        if self.facts.possible_at(context.call.origin):
            learn_lessons(self.facts, context)
        if milestone and just_reached:
            record_progress(self.facts, context, milestone.address, milestone.text().partition("\n")[2])
        if self.helper:
            self.helper.jobs.helper.warn_of_trouble()

        summary = compacted or written or (self.helper.summary(context) if self.helper else None)
        return take_in_arrivals(context, self._view_inputs(context, tuple(standing), summary))

    def decide(self, context: CallContext, view: View) -> View:
        """Commit if that is due or the notes need the room, and attach them. It stops at an errand."""
        if reason := commit_that_is_due(context, view):
            view = self._commit(context, view, reason)
        if context.errand:
            return view
        notes = unsent_notes(context, view, self._notes(context, view))
        if not context.committed and not notes_fit(context, view, notes):
            view = self._commit(context, view, "budget full")
            if context.errand:
                return view
            notes = unsent_notes(context, view, self._notes(context, view))
        return attach_notes(context, view, notes)

    def _commit(self, context: CallContext, view: View, reason: Reason) -> View:
        from langgraph_ctxgc.collector.commits import commit

        return commit(context, view, reason, self.proposed_passes(context), self.handoff, self.archiving)

    def proposed_passes(self, context: CallContext) -> list[Pass]:
        return self.helper.passes(context) if self.helper else []

    def _notes(self, context: CallContext, view: View) -> Iterator[Note]:
        """In the order in which they reach the prompt. The last are the first to be left out."""
        yield from view.inputs.standing
        yield from self.pins.withdrawn(context, view)
        yield from context.notices
        yield from self.guards.recap(context, view)
        yield from prompt_to_continue(view)
        yield from restored_notes(context)
        if context.call.stage != "collect":  # The retriever node adds these.
            if self.facts.possible_at(context.call.origin):
                yield from fact_notes(self.facts, context, view)
            if self.memories:
                yield from self.memories.notes(context, view)
            yield from passage_notes(context, view)

    def _finish(self, context: CallContext, view: View) -> Request:
        if context.call.origin.store:  # A preview warns of nothing.
            warn_if_crowded(self.alerts, view.inputs.budget, view.inputs.overhead, context.state.calibration)
        restored = log_restores(context, view)
        if self.handoff:
            self.handoff.keep_for_retries(context)
        marks = self.helper.start_jobs(context, view) if self.helper else {}
        metered, figures = self.metering.measure_request(context, view)
        return request_for(context, view, {**restored, **marks, **metered}, {**lineage(context, view), **figures})

    def after_errand(self, request: Request, reply: BaseMessage | Exception) -> ModelCall:
        """The call to prepare next."""
        assert request.errand and self.handoff
        done = ErrandDone(request.errand, reply)
        self.handoff.count_outcome(done)
        return replace(request.call, errand_done=done)

    def answered(self, request: Request, reply: BaseMessage | None) -> State:
        """The state to keep, corrected by the usage that came with the reply. May block."""
        call, state = request.call, self._learn_from(reply, request.state, request.call, request.provider)
        if isinstance(reply, AIMessage) and not (reply.tool_calls or is_paused(reply)):
            self.archiving.mark_again(call.origin)
            if self.helper:
                with self.heaps.open(call.origin, call.history) as heap:
                    state = with_entries(state, self.helper.extraction.task_ended(call.origin, heap, state))
        return state

    @contextmanager
    def preview(self, call: ModelCall) -> Iterator[tuple[CallContext, View]]:
        """The call as it stands before any commit. Nothing is stored."""
        with self.heaps.open(call.origin, call.history) as heap:
            if not heap.objects:
                raise SettingsError("There are no messages besides system messages. Give a conversation.")
            context = self._read_context(call, heap)
            yield context, self._take_in(context)

    def forget(self, thread_id: str) -> None:
        self.heaps.forget(thread_id)
        if self.handoff:
            self.handoff.forget(thread_id)
        if self.helper:
            self.helper.jobs.forget(thread_id)

    def close(self) -> None:
        if self.helper:
            self.helper.jobs.close()  # Its last jobs still add facts.
        self.facts.close()

    def render(self, call: ModelCall) -> list[BaseMessage] | None:
        """The request that `call.stored` was prepared for, or None if the history has moved on since."""
        state = load_state(call.stored) or State()
        with self.heaps.open(call.origin, call.history) as heap:
            if not heap.objects or (heap.objects[-1].address, heap.objects[-1].chain) != (
                state.sent.newest,
                state.sent.chain,
            ):
                return None
            provider = recipient(self.options, call, heap, state)
            inputs = ViewInputs(
                heap,
                self.options.policy,
                provider,
                self.budget(call),
                0,
                state.sent.at,
                state.sent.recall,
                queries=state.sent.queries,
            )
            return View(inputs, state).messages()

    def budget(self, call: ModelCall) -> int:
        if call.silent_window:
            return min(self.options.budget or call.window or DEFAULT_BUDGET, call.silent_window)
        if self.options.budget is not None:
            return self.options.budget
        if call.window is None:
            raise SettingsError(
                "No budget was given, and the model's context window is not visible here. "
                "Pass the input tokens that a request may have, as in ContextGC(budget=32_000)."
            )
        return min(DEFAULT_BUDGET, call.window)

    def _read_context(self, call: ModelCall, heap: Heap) -> CallContext:
        loaded, origin = self._subgraph_runs.state_for(call, heap), call.origin
        state = remembering_refusal(loaded or State(), call)
        provider = counting_on_cache(recipient(self.options, call, heap, state), state)
        last = heap.get(state.sent.newest)
        arrivals = heap.objects[last.index + 1 :] if last else heap.objects
        if last and arrivals and not state.sent.observed:
            state = self._learn_from(heap.history[arrivals[0].start], state, call, provider)
        now = self.options.clock()
        calibration = still_true(state.calibration, provider.name, now)
        if call.ceiling:
            calibration = replace(calibration, provider=provider.name, ceiling=call.ceiling, ceiling_at=now)
        doubts, directives = [], {}
        if loaded is None:
            doubts.append("the collector's state was damaged, and was rebuilt from the history")
            self.alerts.once("state", "A thread's collector state was damaged. It was rebuilt from the history.")
        try:
            if origin.store and origin.thread_id is not None:
                directives = dict(origin.store.directives.of(origin.thread_id))
        except StoreError as error:
            doubts.append(outage(self.alerts, error))
        state = replace(state, calibration=calibration)
        return CallContext(call, heap, state, provider, now, arrivals, directives, doubts)

    def _view_inputs(self, context: CallContext, standing: tuple[Note, ...], summary: Summary | None) -> ViewInputs:
        call, heap, system = context.call, context.heap, context.system_messages
        overhead = call.overhead or call.tool_tokens + sum(MESSAGE_TOKENS + count_tokens(text_of(m)) for m in system)
        budget, policy = effective_budget(self.budget(call), context.state.calibration), self.options.policy
        if not context.provider.defers_tools and call.overhead is None:
            overhead += sum(call.deferred.values())
        if policy.handoff and not call.runs_errands:
            policy = replace(policy, handoff=None)
        given = (context.now, call.recall, standing, summary, call.deferred, call.queries)
        inputs = ViewInputs(heap, policy, context.provider, budget, overhead, *given, self.options.budget or 0)
        return inputs if call.ceiling else with_room_for_open_turn(inputs, self.alerts)

    def _learn_from(self, reply: BaseMessage | None, state: State, call: ModelCall, provider: Provider) -> State:
        usage = usage_of(reply) if isinstance(reply, AIMessage) else None
        calibration, cache = state.calibration, provider.cache
        if isinstance(reply, AIMessage) and (own := request_usage(reply)) and state.sent.tokens:
            warn_if_truncated(self.alerts, call, provider, state.sent.tokens, own)
            known = calibration if provider is GENERIC else replace(calibration, provider=provider.name)
            calibration = learn(known, state.sent, own, budget=self.budget(call), ttl=cache.ttl, sees_all=call.sees_all)
        if usage:
            state = with_entries(state, self.metering.take_usage(state, usage))
        if cache_is_off(calibration) and cache.read < cache.write:
            self.alerts.once(
                "cache",
                "The provider reports no cache reads, so every request is billed in full. Turn prompt caching on "
                '(for Claude, model.bind_tools(tools, cache_control={"type": "ephemeral"})), '
                'or pass cache=Cache.preset("none").',
            )
        return replace(state, calibration=calibration, sent=replace(state.sent, observed=True))
