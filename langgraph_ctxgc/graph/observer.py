"""See through callbacks what a wrapped node really sends to its model, which need not be the view it was given."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.tracers.context import register_configure_hook

from langgraph_ctxgc.calls.model_call import Request
from langgraph_ctxgc.collector.collector import Collector
from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.providers.blocks import text_of
from langgraph_ctxgc.state import Note, State
from langgraph_ctxgc.state_keys import with_entries
from langgraph_ctxgc.storage.audit import AuditEntry, Event
from langgraph_ctxgc.tokens import count_tokens
from langgraph_ctxgc.usage.figures import CallFigures
from langgraph_ctxgc.view.render import besides_text

Prompt = Sequence[BaseMessage]

# LangChain adds the handler in this variable to every run that starts, whatever config the node passes on.
_current: "ContextVar[Observer | None]" = ContextVar("ctxgc_observer", default=None)
register_configure_hook(_current, inheritable=True)

_PLAIN_WORDS = re.compile(r"\w[\w ]{0,59}")
_SAMPLED_CHARACTERS = 1_000


class Observer(BaseCallbackHandler):
    """Watches one run of a node. A node that calls its provider without LangChain shows nothing."""

    run_inline = True

    def __init__(self, request: Request) -> None:
        self.request = request
        self._prompts: list[Prompt] = []
        self._ran_tools = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        if _current.get() is self:  # A wrapped node inside this one reports for itself.
            self._prompts += map(list, messages)

    def on_llm_start(self, serialized: Any, prompts: list[str], **kwargs: Any) -> None:
        self.on_chat_model_start(serialized, [[HumanMessage(prompt)] for prompt in prompts])

    def on_tool_start(self, *args: Any, **kwargs: Any) -> None:
        self._ran_tools = True

    @property
    def can_run_again(self) -> bool:
        """Whether another view could help, and trying one would repeat no tool call."""
        return not self._ran_tools and (not self._prompts or self._draws_on_view(self._prompts[-1]))

    @cached_property
    def sent_as_logged(self) -> bool:
        return not self._prompts or (len(self._prompts) == 1 and _alike(self._prompts[0], self.request.with_system))

    def report(self, collector: Collector) -> Request:
        """Correct the audit log and warn. Returns the request with what was learnt. May block."""
        request = self.request
        if not self.sent_as_logged:
            sizes = list(map(self._tokens, self._prompts))
            self._amend_log(sizes)
            if harm := self._harm(sizes, collector.budget(request.call)):
                node = request.call.origin.node
                collector.alerts.once(f"prompt of {node}", f"The node {node!r} {harm}")
        if not self._prompts:
            return request
        entries = collector.system_prompts.observed(request.state, _system_of(self._prompts[0]))
        return replace(request, state=with_entries(request.state, entries))

    def _tokens(self, prompt: Prompt) -> int:
        """A node that only adds system text is the common case, and needs no counting of the rest."""
        logged, tools = self.request.with_system, self.request.call.tool_tokens
        theirs, ours = _system_of(prompt), _system_of(logged)
        if _alike(prompt[len(theirs) :], logged[len(ours) :]):
            return self.request.tokens + self._count(theirs) - self._count(ours)
        return tools + self._count(prompt)

    def _count(self, messages: Prompt) -> int:
        prices = self.request.provider.media
        return sum(count_tokens(text_of(m)) + besides_text(m, prices) for m in messages)

    def _amend_log(self, sizes: Sequence[int]) -> None:
        """The first prompt takes the place of the logged request, and each further one is a call of its own."""
        origin = self.request.call.origin
        logged = next((event for event in self.request.events if event.kind == "call"), None)
        if not (origin.store and origin.scope and logged):
            return
        entries = [
            AuditEntry(_as_observed(logged, tokens, first=number == 0, whole=self._holds_view(prompt)), prompt)
            for number, (prompt, tokens) in enumerate(zip(self._prompts, sizes, strict=True))
        ]
        with suppress(StoreError):  # It was reported when the request was logged.
            origin.store.audit.append(origin.scope, entries)

    def _harm(self, sizes: Sequence[int], budget: int) -> str | None:
        """What the node's own way of building its prompt has cost, and the cure."""
        request, key = self.request, self.request.call.origin.channel
        cure = (
            f"Build the prompt from all of state[{key!r}], or name the key that holds the conversation with "
            "messages_key=..."
        )
        if not any(map(self._draws_on_view, self._prompts)):
            return (
                f"sent its model {max(sizes):,} tokens that do not come from state[{key!r}], so neither the budget of "
                f"{budget:,} nor any pin applies. {cure}"
            )
        tokens, prompt = max(zip(sizes, self._prompts, strict=True), key=lambda pair: pair[0])
        undeclared = self._count(_system_of(prompt)) - self._count(_system_of(self.request.with_system))
        if tokens - max(undeclared, 0) > budget:
            if self._ran_tools:
                cure = "It is an agent of its own, so put the collector inside: gc.middleware() or gc.pre_model_hook()."
            return f"sent its model {tokens:,} tokens, over the budget of {budget:,}, by adding to the view. {cure}"
        if tokens > budget and undeclared > budget // 2:  # Usage reports reveal a smaller one.
            return (
                f"sent its model {tokens:,} tokens, over the budget of {budget:,}, as its system prompt has "
                f"{undeclared:,} more than were declared. Declare it with system_prompt=..."
            )
        pins = [_sample(note.text) for note in _notes(request.state) if note.layer == "L0"]
        if pins and not any(map(self._holds_view, self._prompts)):
            given, sent = _text(request.messages), "\n".join(map(_text, self._prompts))
            if any(pin in given and pin not in sent for pin in pins):
                return f"left a pin out of its prompt. {cure}"
        return None

    def _holds_view(self, prompt: Prompt) -> bool:
        view = self.request.messages[len(_system_of(self.request.messages)) :]
        return _alike(prompt[len(_system_of(prompt)) :][: len(view)], view)

    def _draws_on_view(self, prompt: Prompt) -> bool:
        view = self.request.messages
        if not view or _alike(prompt[-1:], view[-1:]):
            return True
        text = _text(prompt)
        samples = [sample for message in view if message.type != "system" and (sample := _sample(text_of(message)))]
        return not samples or any(sample in text for sample in samples)


def _as_observed(logged: Event, tokens: int, *, first: bool, whole: bool) -> Event:
    """A saving is claimed only for a prompt that holds the `whole` view. The rest would be sent without us too."""
    figures, added = CallFigures.in_detail(logged.detail) or CallFigures(), tokens - (logged.tokens_after or 0)
    if not first:
        figures = figures.without_counts()
    if whole:
        uncollected = figures.uncollected and figures.uncollected + added
        prefix, other_prefix = figures.prefix + added, figures.uncollected_prefix + added
    else:
        uncollected, prefix, other_prefix = tokens, 0, 0
    figures = replace(figures, uncollected=uncollected, prefix=prefix, uncollected_prefix=other_prefix, hidden=0)
    detail = {**logged.detail, **figures.as_detail(), "observed": True, **({"amends": True} if first else {})}
    return replace(logged, tokens_after=tokens, detail=detail)


def _notes(state: State) -> list[Note]:
    return [*(state.commit.standing if state.commit else ()), *(n for each in state.attachments for n in each.notes)]


def _system_of(prompt: Prompt) -> Prompt:
    return list(takewhile(lambda message: message.type == "system", prompt))


def _alike(one: Prompt, other: Prompt) -> bool:
    """Callbacks get copies of messages with media, in another format, so the text stands for the content."""
    return len(one) == len(other) and all(a is b or _essence(a) == _essence(b) for a, b in zip(one, other, strict=True))


def _essence(message: BaseMessage) -> tuple[object, ...]:
    return message.type, text_of(message), getattr(message, "tool_calls", None)


def _text(prompt: Prompt) -> str:
    return "\n".join(map(text_of, prompt))


def _sample(text: str) -> str:
    """A stretch of it that survives being quoted, escaped or put into a template."""
    return str(max(_PLAIN_WORDS.findall(text[:_SAMPLED_CHARACTERS]), key=len, default="")).strip()
