"""Prepare a request, send it, and try again if the provider refuses its size or its reasoning."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp

from langgraph_ctxgc.calls.background import off_loop
from langgraph_ctxgc.calls.model_call import ModelCall, Request
from langgraph_ctxgc.collector.collector import Collector
from langgraph_ctxgc.errors import BudgetError
from langgraph_ctxgc.graph.announce import announce
from langgraph_ctxgc.graph.errands import ErrandRunner
from langgraph_ctxgc.graph.tracing import traced
from langgraph_ctxgc.providers.refusals import is_overflow, overflow_sizes, refuses_reasoning, refuses_roles

T = TypeVar("T")

_RETRIES = 3
_SHRINK = 0.7

logger = logging.getLogger("langgraph_ctxgc")


class RetryingCall:
    def __init__(
        self,
        collector: Collector,
        describe: Callable[[], ModelCall],
        config: RunnableConfig,
        errands: ErrandRunner | None = None,
    ) -> None:
        """`describe` may block, on the store or the tokenizer."""
        self._collector, self._describe, self._config = collector, describe, config
        self.traced_config = config
        """With the figures of the request that is being sent."""
        self._errands = errands
        self._call: ModelCall | None = None
        self._overflows: list[Exception] = []

    def run(self, send: Callable[[Request], T]) -> tuple[Request, T]:
        while True:
            request = self.prepare()
            try:
                with traced(self._collector, request, self._config) as self.traced_config:
                    return request, send(request)
            except Exception as error:
                if not self._will_retry(request, error):
                    raise

    async def arun(self, send: Callable[[Request], Awaitable[T]]) -> tuple[Request, T]:
        while True:
            request = await off_loop(self._prepare_once)
            if request.errand and self._errands:
                self._call = self._collector.after_errand(request, await self._errands.arun(request, self._config))
                continue
            try:
                with traced(self._collector, request, self._config) as self.traced_config:
                    return request, await send(request)
            except Exception as error:
                if not self._will_retry(request, error):
                    raise

    def prepare(self) -> Request:
        request = self._prepare_once()
        while request.errand and self._errands:
            self._call = self._collector.after_errand(request, self._errands.run(request, self._config))
            request = self._prepare_once()
        return request

    def _prepare_once(self) -> Request:
        try:
            request = self._collector.prepare(self._call or replace(self._describe(), runs_errands=bool(self._errands)))
        except BudgetError as error:
            if self._overflows:
                raise BudgetError(f"The provider refused the request as too long. {error}") from self._overflows[-1]
            raise
        announce(request.events, self._config, stream=request.call.origin.stream_events)
        return request

    def _will_retry(self, request: Request, error: Exception) -> bool:
        if isinstance(error, GraphBubbleUp):
            return False
        if refuses_reasoning(error) and not request.call.reasoning_refused:
            logger.warning("The provider refused earlier reasoning. The request is sent again without it.")
            self._call = replace(request.call, reasoning_refused=True)
            return True
        if refuses_roles(error) and not request.provider.alternates:
            logger.warning("The provider wants roles to alternate. The request is sent again with turns added.")
            self._call = replace(request.call, roles_refused=True)
            return True
        if len(self._overflows) == _RETRIES or not is_overflow(error):
            return False
        self._overflows.append(error)
        sent, limit = overflow_sizes(error)
        shrink = min(0.9 * limit / sent, 0.85) if sent and limit else _SHRINK ** len(self._overflows)
        logger.warning("The provider refused a request of about %d tokens. A smaller one is sent.", request.tokens)
        self._call = replace(request.call, ceiling=max(int(request.tokens * shrink), 1))
        return True
