"""Counts the tokens of every call to the helper model, retries and late answers included."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

from langgraph_ctxgc.tokens import count_tokens


@dataclass(frozen=True)
class HelperUsage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    reported: bool = False
    """The provider gave these figures."""


class Meter(BaseCallbackHandler):
    """Reports each call's tokens: the provider's figures, or a count of its own where there are none."""

    def __init__(self, record: Callable[[HelperUsage], None]) -> None:
        self._record = record
        self._sent: dict[UUID, list[BaseMessage]] = {}

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        self._sent[kwargs["run_id"]] = messages[0]

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        sent = self._sent.pop(kwargs["run_id"], [])
        reply = getattr(response.generations[0][0], "message", None)
        if reported := getattr(reply, "usage_metadata", None):
            self._record(HelperUsage(1, reported["input_tokens"], reported["output_tokens"], reported=True))
        else:
            self._record(HelperUsage(1, _size(sent), _size([reply] if reply else [])))

    def on_llm_error(self, error: BaseException, **kwargs: Any) -> None:
        self._record(HelperUsage(1, _size(self._sent.pop(kwargs["run_id"], []))))


def _size(messages: list[BaseMessage]) -> int:
    return sum(count_tokens(f"{message.text}{getattr(message, 'tool_calls', None) or ''}") for message in messages)
