"""Run a request of our own inside a graph: seen in traces, but not in the user's streams."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage, get_buffer_string
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig, RunnableLambda
from langgraph.constants import TAG_NOSTREAM

from langgraph_ctxgc.calls.background import in_background
from langgraph_ctxgc.calls.model_call import Request

_TIME_OUT = 180.0  # seconds
_UNSTAMPED = re.compile(r"(lc_[0-9a-f-]{36})?")
"""The id of a message that was given none."""


@dataclass(frozen=True)
class ErrandRunner:
    """How to reach a model with a prepared request.

    An interrupt counts as an error. A resumed task does not repeat the errand, so its answer would go to the next one.
    """

    send: Callable[[Request], BaseMessage] | None = None
    asend: Callable[[Request], Awaitable[BaseMessage]] | None = None

    def run(self, request: Request, config: RunnableConfig) -> BaseMessage | Exception:
        assert request.errand
        if request.errand.known:
            return request.errand.known
        run, context = self._traced(request), copy_context()
        try:
            return in_background(lambda: context.run(run.invoke, None, _quiet(config)), "ctxgc-errand").result(
                _TIME_OUT
            )
        except Exception as error:
            return error

    async def arun(self, request: Request, config: RunnableConfig) -> BaseMessage | Exception:
        assert request.errand
        if request.errand.known:
            return request.errand.known
        try:
            return await asyncio.wait_for(self._traced(request).ainvoke(None, _quiet(config)), _TIME_OUT)
        except Exception as error:
            return error

    def _traced(self, request: Request) -> Runnable[None, BaseMessage]:
        def send(_: None) -> BaseMessage:
            assert self.send
            return self.send(request)

        async def asend(_: None) -> BaseMessage:
            assert self.asend
            return await self.asend(request)

        assert request.errand
        return RunnableLambda(send, asend, name=request.errand.name)


def agent_model_runner(model: Runnable[Any, Any]) -> ErrandRunner:
    """`model` is the one that the node calls, with its tools bound."""
    return _runner(model, lambda request: request.with_system)


def helper_model_runner(model: BaseChatModel) -> ErrandRunner:
    """Another model has neither the tools nor the cache, so it reads the conversation as text."""
    return _runner(
        model, lambda request: [HumanMessage(get_buffer_string(request.messages[:-1])), request.messages[-1]]
    )


class NoModelReply(Exception):
    """Later middleware answered in the model's place, as ModelRetryMiddleware does when it gives up."""


def model_reply(result: Sequence[BaseMessage]) -> BaseMessage:
    """Of a middleware's handler. A chat model's reply has metadata, or at least the id of its run."""
    reply = result[0]
    if _UNSTAMPED.fullmatch(reply.id or "") and not (reply.response_metadata or getattr(reply, "usage_metadata", None)):
        raise NoModelReply
    return reply


def is_chat_model(node: object) -> bool:
    return isinstance(node.bound if isinstance(node, RunnableBinding) else node, BaseChatModel)


def _runner(model: Runnable[Any, Any], prompt: Callable[[Request], Sequence[BaseMessage]]) -> ErrandRunner:
    return ErrandRunner(lambda request: model.invoke(prompt(request)), lambda request: model.ainvoke(prompt(request)))


def _quiet(config: RunnableConfig) -> RunnableConfig:
    """The tag keeps it out of the messages stream. `astream_events` ignores tags, so its handler is left out."""
    callbacks = config.get("callbacks")
    if isinstance(callbacks, BaseCallbackManager):
        callbacks = callbacks.copy()
        for handler in [handler for handler in callbacks.handlers if hasattr(handler, "tap_output_aiter")]:
            callbacks.remove_handler(handler)
    return {**config, "callbacks": callbacks, "tags": [*config.get("tags", []), TAG_NOSTREAM]}
