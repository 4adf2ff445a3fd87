"""LangChain's summariser, as a policy to compare the collector with."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from langgraph_ctxgc.replay.policies import Prompt, Writer, side_call
from langgraph_ctxgc.replay.sizes import Sizes
from langgraph_ctxgc.storage.audit import Event
from langgraph_ctxgc.tokens import count_tokens

_SUMMARISE_AT, _SUMMARY_KEEPS = 0.85, 0.25
"""Shares of the budget."""


class Summariser:
    """Runs SummarizationMiddleware, with nothing cut from what it is asked to summarise."""

    def __init__(self, write: Writer, budget: int, sizes: Sizes, history: Sequence[BaseMessage]) -> None:
        from langchain.agents.middleware import SummarizationMiddleware

        self._write, self._budget = write, budget
        self._system: list[BaseMessage] = [m for m in history[:1] if isinstance(m, SystemMessage)]
        self._messages: list[BaseMessage] = []
        self._bills: list[Event] = []
        self._model = _Relay(write=self._summarise)
        room = max(budget - sizes.total(self._system), budget // 4)
        self._middleware: Any = SummarizationMiddleware(
            self._model,
            trigger=("tokens", max(int(_SUMMARISE_AT * room), 1)),
            keep=("tokens", max(int(_SUMMARY_KEEPS * room), 1)),
            token_counter=cast(Any, sizes.total),
            trim_tokens_to_summarize=None,
        )

    def prompt(self, new: Sequence[BaseMessage], time: float) -> Prompt:
        self._messages += [message for message in new if not isinstance(message, SystemMessage)]
        self._bills = []
        update = self._middleware.before_model({"messages": self._messages}, None)
        if self._model.failure:
            raise self._model.failure
        if update:
            self._messages = [message for message in update["messages"] if not isinstance(message, RemoveMessage)]
        return Prompt([*self._system, *self._messages], events=self._bills)

    def _summarise(self, messages: Sequence[BaseMessage]) -> str:
        request = "\n".join(message.text for message in messages)
        summary = self._write(request, self._budget // 8)
        self._bills.append(side_call(count_tokens(request), summary))  # It shares no prefix with the agent's requests.
        return summary


class _Relay(BaseChatModel):
    """A chat model that hands each request to a function."""

    write: Callable[[Sequence[BaseMessage]], str]
    failure: Exception | None = None
    """Held back, since a middleware would retry it or go on without a summary, and the quiz must stop."""

    @property
    def _llm_type(self) -> str:
        return "ctxgc-quiz"

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        try:
            text = self.write(messages)
        except Exception as error:
            self.failure, text = error, ""
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text))])
