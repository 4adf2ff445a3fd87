"""The policies that a replay compares: the collector, and what people do without one."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langgraph_ctxgc.budget.schemas import schema_tokens
from langgraph_ctxgc.calls.model_call import Errand, ModelCall
from langgraph_ctxgc.context_gc import ContextGC
from langgraph_ctxgc.errors import Alerts
from langgraph_ctxgc.formats.unicode import sha256
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import QUERY_TOOL, RECALL_TOOL
from langgraph_ctxgc.replay.conditions import Conditions
from langgraph_ctxgc.replay.sizes import Sizes
from langgraph_ctxgc.state import dump_state
from langgraph_ctxgc.storage.audit import Event
from langgraph_ctxgc.tokens import count_tokens

NONE, COLLECTOR, SUMMARISER, CLEARING = "no collection", "collector", "summariser", "clearing"
SLIDING_WINDOW, BULK_MASKING = "sliding window", "bulk masking"
_CLEARED, _RESULTS_KEPT = "[cleared]", 3
_FILLER_TOKENS = 1_000
"""About what a model writes for a summary or a note."""

Writer = Callable[[str, int], str]
"""Writes a summary, given the request and the tokens that there is room for."""


@dataclass(frozen=True)
class Prompt:
    """What a policy sends at one model call."""

    messages: list[BaseMessage]
    schema_tokens: int = 0
    """The tools that the policy itself adds."""
    events: Sequence[Event] = ()


class PromptPolicy(Protocol):
    """Decides the prompts of one conversation, in order."""

    def prompt(self, new: Sequence[BaseMessage], time: float) -> Prompt:
        """Take the messages since the last model call, and return the prompt of the next."""


class NoCollection:
    def __init__(self) -> None:
        self._history: list[BaseMessage] = []

    def prompt(self, new: Sequence[BaseMessage], time: float) -> Prompt:
        self._history += new
        return Prompt(list(self._history))


class Clearing:
    """Clears all results but the last three once the history outgrows the budget, like ClearToolUsesEdit."""

    def __init__(self, budget: int, sizes: Sizes) -> None:
        self._budget, self._sizes = budget, sizes
        self._messages: list[BaseMessage] = []
        self._whole: deque[int] = deque()
        self._history = 0

    def prompt(self, new: Sequence[BaseMessage], time: float) -> Prompt:
        self._whole += [place for place, m in enumerate(new, len(self._messages)) if isinstance(m, ToolMessage)]
        self._messages += new
        self._history += self._sizes.total(new)
        while self._history > self._budget and len(self._whole) > _RESULTS_KEPT:
            place = self._whole.popleft()
            self._messages[place] = self._messages[place].model_copy(update={"content": _CLEARED})
        return Prompt(list(self._messages))


class SlidingWindow:
    """Drops the oldest steps, no more than the budget demands. The system prompt, the task and the last step stay."""

    def __init__(self, budget: int, sizes: Sizes) -> None:
        self._budget, self._sizes = budget, sizes
        self._head: list[BaseMessage] = []
        self._window: deque[BaseMessage] = deque()
        self._tokens = 0

    def prompt(self, new: Sequence[BaseMessage], time: float) -> Prompt:
        for message in new:
            has_task = bool(self._head) and self._head[-1].type == "human"
            (self._window if has_task else self._head).append(message)
        self._tokens += self._sizes.total(new)
        if self._tokens > self._budget:
            self._shrink()
        return Prompt([*self._head, *self._window])

    def _shrink(self) -> None:
        self._drop_down_to(self._budget)

    def _drop_down_to(self, tokens: int) -> None:
        replies = sum(isinstance(message, AIMessage) for message in self._window)
        while replies and (self._tokens > tokens or isinstance(self._window[0], ToolMessage)):
            replies -= isinstance(self._window[0], AIMessage)
            if replies:
                self._tokens -= self._sizes.of(self._window.popleft()).tokens


class BulkMasking(SlidingWindow):
    """When the budget is full, clears all results but the last five, then drops steps down to half the budget."""

    def _shrink(self) -> None:
        window = list(self._window)
        for index in [i for i, message in enumerate(window) if isinstance(message, ToolMessage)][:-5]:
            if window[index].content != _CLEARED:
                window[index] = window[index].model_copy(update={"content": _CLEARED})
        self._window, self._tokens = deque(window), self._sizes.total([*self._head, *window])
        self._drop_down_to(self._budget // 2)


class CollectorPolicy:
    """Runs the real collector, on the recording's clock and without a store. Its notes are filler."""

    def __init__(self, gc: ContextGC, conditions: Conditions, schema_tokens: int) -> None:
        """Copy `gc`'s collector. The agent's own tools take `schema_tokens` of the budget."""
        theirs, budget, provider = gc._host.collector, conditions.budget, conditions.provider
        options = replace(theirs.options, budget=budget, clock=lambda: self._now, provider=provider, cache=None)
        self._collector = replace(theirs, options=options, alerts=Alerts())
        self._own_tools = tool_tokens(gc)
        self._call = ModelCall(
            (),
            tool_tokens=self._own_tools + schema_tokens,
            recall=RECALL_TOOL in gc._host.tools,
            queries=QUERY_TOOL in gc._host.tools,
            runs_errands=options.policy.handoff is not None,
        )
        self._now, self._cache = 0.0, provider.cache

    def prompt(self, new: Sequence[BaseMessage], time: float) -> Prompt:
        self._now, call = time, replace(self._call, history=[*self._call.history, *new])
        request, notes = self._collector.prepare(call), []
        while errand := request.errand:
            # It extends the last request, which is read from the cache for as long as that is warm.
            note, sent = self._note(errand), request.state.sent
            cached = min(sent.tokens, errand.tokens) if time - sent.at <= self._cache.ttl else 0
            notes.append(side_call(self._cache.read * cached + self._cache.write * (errand.tokens - cached), note))
            request = self._collector.prepare(self._collector.after_errand(request, AIMessage(note)))
        self._call = replace(call, stored=dump_state(self._collector.answered(request, None)))
        return Prompt(request.messages, self._own_tools, [*notes, *(e for e in request.events if e.kind != "handoff")])

    def _note(self, errand: Errand) -> str:
        return filler(errand.key, errand.most_tokens)


def side_call(uncached_input: float, reply: str) -> Event:
    """The event by which a policy is billed for a summary or a note."""
    return Event(0, "helper", detail={"input_tokens": uncached_input, "output_tokens": count_tokens(reply)})


def filler(request: str, room: int) -> str:
    """Stands in for what a model would write. Each differs from the last, as the cache would see it."""
    return sha256(request)[:8] + " word" * filler_tokens(room)


def filler_tokens(room: int) -> int:
    return min(_FILLER_TOKENS, int(0.9 * room))


def heap_of(gc: ContextGC, messages: Sequence[BaseMessage]) -> Heap:
    """The messages with the addresses that this collector gives them."""
    options = gc._host.collector.options
    heap = Heap(options.policy.collection.detector, options.address_digits)
    heap.sync(messages)
    return heap


def tool_tokens(gc: ContextGC) -> int:
    return schema_tokens(gc.middleware().tools)
