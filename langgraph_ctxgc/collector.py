"""The one collector behind every way in."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_ctxgc.core.calibration import cache_is_off, effective_budget, learn, still_true
from langgraph_ctxgc.core.heap import Heap
from langgraph_ctxgc.core.inputs import ViewInputs
from langgraph_ctxgc.core.open_turn import with_room_for_open_turn
from langgraph_ctxgc.core.render import MESSAGE_TOKENS
from langgraph_ctxgc.core.state import State, load_state
from langgraph_ctxgc.core.state_keys import with_entries
from langgraph_ctxgc.core.view import View
from langgraph_ctxgc.errors import Alerts, SettingsError, StoreError
from langgraph_ctxgc.pipeline.agenda import Agenda, consult
from langgraph_ctxgc.pipeline.arrivals import take_in_arrivals
from langgraph_ctxgc.pipeline.attachments import attach_notes
from langgraph_ctxgc.pipeline.call import ErrandDone, ModelCall, Request
from langgraph_ctxgc.pipeline.commits import commit_if_due
from langgraph_ctxgc.pipeline.context import CallContext, outage
from langgraph_ctxgc.pipeline.decision import Decision
from langgraph_ctxgc.pipeline.feature import Feature
from langgraph_ctxgc.pipeline.heaps import Heaps
from langgraph_ctxgc.pipeline.options import DEFAULT_BUDGET, Options
from langgraph_ctxgc.pipeline.overhead import counting_on_cache
from langgraph_ctxgc.pipeline.recipient import recipient, remembering_refusal, warn_if_truncated
from langgraph_ctxgc.pipeline.records import finish, write_audit
from langgraph_ctxgc.pipeline.sessions import require_own_messages
from langgraph_ctxgc.pipeline.signatures import strip_void_reasoning
from langgraph_ctxgc.pipeline.subgraphs import SubgraphRuns
from langgraph_ctxgc.pipeline.takeover import recover_digest
from langgraph_ctxgc.providers.blocks import text_of
from langgraph_ctxgc.providers.catalog import GENERIC, Provider
from langgraph_ctxgc.providers.server_tools import is_paused
from langgraph_ctxgc.providers.usage import request_usage, usage_of
from langgraph_ctxgc.text.tokens import count_tokens

F = TypeVar("F", bound=Feature)

_system_tokens = lru_cache(maxsize=64)(count_tokens)


class Collector:
    """Holds no state of any thread: all of that comes in with a ModelCall and leaves with its Request."""

    def __init__(self, options: Options, features: Sequence[Feature], alerts: Alerts) -> None:
        self.options, self.features, self.alerts = options, features, alerts
        self.heaps = Heaps(lambda: Heap(options.policy.collection.detector, options.address_digits))
        self._subgraph_runs = SubgraphRuns()
        self.listeners = [feature for feature in features if type(feature).task_ended is not Feature.task_ended]
        """Those that hear of a task's end. With any, `answered` may block."""

    def prepare(self, call: ModelCall) -> Request:
        """One model call, from the history to the request."""
        with self.heaps.open(call.origin, call.history) as heap:
            if not heap.objects:
                require_own_messages(call.history, heap.history)
                return Request(call, list(heap.history), load_state(call.stored) or State(), 0, GENERIC, ())
            context = self._read_context(call, heap)
            recover_digest(context)
            agenda = consult(self._features_of(call), context)
            decision = take_in_arrivals(agenda, self._view_inputs(agenda))
            decision = commit_if_due(decision)
            decision = attach_notes(decision)
            if errand := decision.errand:
                return Request(call, errand.messages, context.state, errand.tokens, context.provider, (), errand=errand)
            decision = strip_void_reasoning(decision)
            request, edition = finish(decision), heap.edition
        self._subgraph_runs.keep(request)
        return write_audit(request, edition, self.alerts)

    def after_errand(self, request: Request, reply: BaseMessage | Exception) -> ModelCall:
        """The call to prepare next."""
        assert request.errand
        done = ErrandDone(request.errand, reply)
        for feature in self.features:
            feature.errand_ended(done)
        return replace(request.call, errand_done=done)

    def answered(self, request: Request, reply: BaseMessage | None) -> State:
        """The state to keep, corrected by the usage that came with the reply."""
        call, state = request.call, self._learn_from(reply, request.state, request.call, request.provider)
        if self.listeners and isinstance(reply, AIMessage) and not (reply.tool_calls or is_paused(reply)):
            with self.heaps.open(call.origin, call.history) as heap:
                for feature in self.listeners:
                    state = with_entries(state, feature.task_ended(call.origin, heap, state))
        return state

    @contextmanager
    def preview(self, call: ModelCall) -> Iterator[Decision]:
        """The decision as it stands before any commit. Nothing is stored."""
        with self.heaps.open(call.origin, call.history) as heap:
            if not heap.objects:
                raise SettingsError("There are no messages besides system messages. Give a conversation.")
            agenda = consult(self._features_of(call), self._read_context(call, heap))
            yield take_in_arrivals(agenda, self._view_inputs(agenda))

    def feature(self, kind: type[F]) -> F:
        return next(feature for feature in self.features if isinstance(feature, kind))

    def forget(self, thread_id: str) -> None:
        self.heaps.forget(thread_id)
        for feature in self.features:
            feature.forget(thread_id)

    def close(self) -> None:
        for feature in reversed(self.features):
            feature.close()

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

    def _features_of(self, call: ModelCall) -> list[Feature]:
        # A commit in the retriever node must restate the standing notes too, so only the collector node filters.
        return [feature for feature in self.features if call.stage != "collect" or not feature.retrieves]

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
        return CallContext(call, heap, state, provider, now, arrivals, directives, tuple(doubts))

    def _view_inputs(self, agenda: Agenda) -> ViewInputs:
        context, call, heap = agenda.context, agenda.context.call, agenda.context.heap
        system = [*filter(None, [call.system]), *heap.history[: heap.head]]
        overhead = call.overhead or call.tool_tokens + sum(MESSAGE_TOKENS + _system_tokens(text_of(m)) for m in system)
        budget, policy = effective_budget(self.budget(call), context.state.calibration), self.options.policy
        if not context.provider.defers_tools and call.overhead is None:
            overhead += sum(call.deferred.values())
        if policy.handoff and not call.runs_errands:
            policy = replace(policy, handoff=None)
        given = (context.now, call.recall, agenda.standing, agenda.summary, call.deferred, call.queries)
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
            state = with_entries(state, {k: v for each in self.features for k, v in each.replied(state, usage).items()})
        if cache_is_off(calibration) and cache.read < cache.write:
            self.alerts.once(
                "cache",
                "The provider reports no cache reads, so every request is billed in full. Turn prompt caching on "
                '(for Claude, model.bind_tools(tools, cache_control={"type": "ephemeral"})), '
                'or pass cache=Cache.preset("none").',
            )
        return replace(state, calibration=calibration, sent=replace(state.sent, observed=True))
