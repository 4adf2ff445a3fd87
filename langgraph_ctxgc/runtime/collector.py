"""The one collector behind every way in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_ctxgc.core.calibration import cache_is_off, effective_budget, learn, still_true
from langgraph_ctxgc.core.frame import Frame, Policy
from langgraph_ctxgc.core.gate import record_sending
from langgraph_ctxgc.core.heap import SHORT_ADDRESS, Heap
from langgraph_ctxgc.core.render import MESSAGE_TOKENS
from langgraph_ctxgc.core.state import State, dump_state, load_state
from langgraph_ctxgc.core.view import View
from langgraph_ctxgc.errors import SettingsError, StoreError
from langgraph_ctxgc.providers.blocks import text_of
from langgraph_ctxgc.providers.catalog import GENERIC, Cache, Provider, provider_of_reply
from langgraph_ctxgc.providers.usage import usage_of
from langgraph_ctxgc.runtime.alerts import Alerts
from langgraph_ctxgc.runtime.call import Call, Extension, Request, Turn
from langgraph_ctxgc.runtime.decision import Decision
from langgraph_ctxgc.runtime.events import call_event
from langgraph_ctxgc.runtime.heaps import Heaps
from langgraph_ctxgc.runtime.sessions import require_own_messages
from langgraph_ctxgc.runtime.signatures import without_void_reasoning
from langgraph_ctxgc.store.audit import Entry
from langgraph_ctxgc.tokens import count_tokens

DEFAULT_BUDGET = 100_000
COMMIT_DIRECTIVE = "commit"
_COMMIT_SERVED = "commit served"

_system_tokens = lru_cache(maxsize=64)(count_tokens)


@dataclass(frozen=True)
class Options:
    budget: int | None
    policy: Policy
    clock: Callable[[], float]
    provider: Provider | None = None
    cache: Cache | None = None
    address_digits: int = SHORT_ADDRESS


class Collector:
    """Holds no state of any thread: all of that comes in with a Call and leaves with its Request."""

    def __init__(self, options: Options, extensions: Sequence[Extension]) -> None:
        self.options = options
        self.extensions = list(extensions)
        self.alerts = Alerts()
        self.heaps = Heaps(lambda: Heap(options.policy.collection.detector, options.address_digits))

    @property
    def listeners(self) -> list[Extension]:
        """Those that hear of a task's end. With any, `answered` may block."""
        return [e for e in self.extensions if type(e).finished is not Extension.finished]

    def prepare(self, call: Call) -> Request:
        with self.heaps.open(call.site, call.history) as heap:
            if not heap.objects:
                require_own_messages(call.history, heap.history)
                return Request(call, list(heap.history), load_state(call.stored) or State(), 0, GENERIC, ())
            turn, decision, extensions = self._begin(call, heap)
            view = without_void_reasoning(decision.settle(), turn)
            turn.state = view.state
            for extension in extensions:
                extension.end(turn, view, decision.plan)
            if decision.plan and view.state.commit and view.state.commit.emergency:
                turn.doubts.append("an emergency cut was made to fit the budget")
            amends = call.stage == "retrieve" and not decision.plan
            if amends:
                sent = replace(view.state.sent, tokens=view.tokens)
            else:
                sent = record_sending(view, committed=bool(decision.plan) or decision.rewritten)
            turn.events.append(call_event(view, call.site.channel, amends=call.stage == "retrieve"))
            turn.state = replace(turn.state, sent=sent)
            messages, edition = view.messages(), heap.edition
            heap.folded = next((item.start for item in view.shown if item.kind == "step"), 0)
        self._audit(turn, messages, edition)
        doubts = (*(sent.doubts if call.stage == "retrieve" else ()), *turn.doubts)
        state = replace(turn.state, sent=replace(sent, doubts=tuple(dict.fromkeys(doubts))))
        return Request(call, messages, state, view.tokens, view.frame.provider, turn.events, turn.removals)

    def answered(self, request: Request, reply: BaseMessage | None) -> State:
        """The state to keep, corrected by the usage that came with the reply."""
        call, state = request.call, self._observe(request.state, request.call, request.provider, reply)
        if self.listeners and isinstance(reply, AIMessage) and not reply.tool_calls:
            with self.heaps.open(call.site, call.history) as heap:
                for extension in self.listeners:
                    state = extension.finished(call.site, heap, state)
        return state

    @contextmanager
    def preview(self, call: Call) -> Iterator[Decision]:
        """The decision as it stands before any commit. Nothing is stored."""
        with self.heaps.open(call.site, call.history) as heap:
            if not heap.objects:
                raise SettingsError("There are no messages besides system messages. Give a conversation.")
            yield self._begin(call, heap)[1]

    def render(self, call: Call) -> list[BaseMessage] | None:
        """The request that `call.stored` was prepared for, or None if the history has moved on since."""
        state = load_state(call.stored) or State()
        with self.heaps.open(call.site, call.history) as heap:
            if not heap.objects or (heap.objects[-1].address, heap.objects[-1].chain) != (
                state.sent.newest,
                state.sent.chain,
            ):
                return None
            provider = self._provider(call, heap)
            frame = Frame(heap, self.options.policy, provider, self.budget(call), 0, state.sent.at, state.sent.recall)
            return View(frame, state).messages()

    def budget(self, call: Call) -> int:
        if self.options.budget is not None:
            return self.options.budget
        if call.window is None:
            raise SettingsError(
                "No budget was given, and the model's context window is not visible here. "
                "Pass the input tokens that a request may have, as in ContextGC(budget=32_000)."
            )
        return min(DEFAULT_BUDGET, call.window)

    def _begin(self, call: Call, heap: Heap) -> tuple[Turn, Decision, list[Extension]]:
        loaded, provider = load_state(call.stored), self._provider(call, heap)
        state = loaded or State()
        last = heap.get(state.sent.newest)
        arrivals = heap.objects[last.index + 1 :] if last else heap.objects
        if last and arrivals and not state.sent.observed:
            state = self._observe(state, call, provider, heap.history[arrivals[0].start])
        now = self.options.clock()
        calibration = still_true(state.calibration, provider.name, now)
        if call.ceiling:
            calibration = replace(calibration, provider=provider.name, ceiling=call.ceiling, ceiling_at=now)
        state = replace(state, calibration=calibration)
        turn = Turn(call, heap, state, now, arrivals, {})
        if loaded is None:
            turn.doubts.append("the collector's state was damaged, and was rebuilt from the history")
            self.alerts.once("state", "A thread's collector state was damaged. It was rebuilt from the history.")
        turn.directives = self._directives(turn)
        if (token := turn.directives.get(COMMIT_DIRECTIVE)) not in (None, state.extras.get(COMMIT_DIRECTIVE)):
            turn.state = replace(state, extras={**state.extras, COMMIT_DIRECTIVE: token})
            turn.force = self._claim_commit(turn, token)
        # A commit in the retriever node must restate the standing notes too, so only the collector node filters.
        extensions = [e for e in self.extensions if call.stage != "collect" or not e.retrieves]
        for extension in extensions:
            extension.begin(turn)
        return turn, Decision(turn, self._frame(turn, provider), extensions), extensions

    def _frame(self, turn: Turn, provider: Provider) -> Frame:
        call = turn.call
        system = [*filter(None, [call.system]), *turn.heap.history[: turn.heap.head]]
        overhead = call.overhead or call.tool_tokens + sum(MESSAGE_TOKENS + _system_tokens(text_of(m)) for m in system)
        budget = effective_budget(self.budget(call), turn.state.calibration)
        policy, standing = self.options.policy, tuple(turn.standing)
        return Frame(turn.heap, policy, provider, budget, overhead, turn.now, call.recall, standing, turn.summary)

    def _provider(self, call: Call, heap: Heap) -> Provider:
        provider = self.options.provider or call.provider
        if provider is None:
            replies = (heap.history[item.start] for item in reversed(heap.objects[-8:]))
            found = (provider_of_reply(reply) for reply in replies if isinstance(reply, AIMessage))
            provider = next(filter(None, found), GENERIC)
        return replace(provider, cache=self.options.cache) if self.options.cache else provider

    def _observe(self, state: State, call: Call, provider: Provider, reply: BaseMessage | None) -> State:
        usage = usage_of(reply) if isinstance(reply, AIMessage) else None
        calibration, cache = state.calibration, provider.cache
        if usage and state.sent.tokens:
            known = calibration if provider is GENERIC else replace(calibration, provider=provider.name)
            calibration = learn(
                known, state.sent, usage, budget=self.budget(call), ttl=cache.ttl, sees_all=call.sees_all
            )
        if cache_is_off(calibration) and cache.read < cache.write:
            self.alerts.once(
                "cache",
                "The provider reports no cache reads, so every request is billed in full. Turn prompt caching on "
                '(for Anthropic, AnthropicPromptCachingMiddleware), or pass cache=Cache.preset("none").',
            )
        return replace(state, calibration=calibration, sent=replace(state.sent, observed=True))

    def _directives(self, turn: Turn) -> Mapping[str, Any]:
        site = turn.call.site
        with self._tolerating_outage(turn):
            if site.store and site.thread_id is not None:
                return site.store.directives.of(site.thread_id)
        return {}

    def _claim_commit(self, turn: Turn, token: str) -> bool:
        """A state that starts afresh, as a subgraph's does at each turn, cannot know that the request was served."""
        site, here = turn.call.site, [token, turn.heap.objects[-1].chain]
        served = turn.directives.get(_COMMIT_SERVED, [None])
        if served[0] == token:
            return turn.state.sent.newest is not None or served == here
        with self._tolerating_outage(turn):
            if site.store and site.thread_id is not None:
                site.store.directives.put(site.thread_id, _COMMIT_SERVED, here)
        return True

    def _audit(self, turn: Turn, messages: Sequence[BaseMessage], edition: object) -> None:
        site, sent = turn.call.site, [*filter(None, [turn.call.system]), *messages]
        if site.store and site.scope:
            entries = [
                Entry(e, sent if e.kind == "call" else None, dump_state(turn.state) if e.kind == "commit" else None)
                for e in turn.events
            ]
            with self._tolerating_outage(turn):
                site.store.audit.append(site.scope, entries, edition)

    @contextmanager
    def _tolerating_outage(self, turn: Turn) -> Iterator[None]:
        """The prompt comes from the history alone, so the call can go on."""
        try:
            yield
        except StoreError as error:
            turn.doubts.append("the store is unreachable")
            self.alerts.once("store", f"Model calls go on without new pins or an audit trail: {error}")
