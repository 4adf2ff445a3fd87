"""Send the middleware's request with the cache markers that its provider needs, or without if they are refused."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from langchain.agents.middleware.types import ModelRequest
from langchain_core.messages import AIMessage, AnyMessage, SystemMessage
from langchain_core.runnables import ensure_config

from langgraph_ctxgc.budget.calibration import cache_is_off
from langgraph_ctxgc.calls.model_call import Request
from langgraph_ctxgc.providers.cache_markers import MarkableParts, limit_markers, place_markers
from langgraph_ctxgc.providers.pairing import taking_turns
from langgraph_ctxgc.providers.refusals import refuses_markers
from langgraph_ctxgc.providers.usage import usage_of
from langgraph_ctxgc.view.view import OUR_ID

T = TypeVar("T")

_UNREAD_WRITES = 4

logger = logging.getLogger("langgraph_ctxgc")


class CachingSender:
    """Later middleware and gateways are out of sight, so only a refusal shows that our markers do not suit them."""

    def __init__(self) -> None:
        self._refused = False

    def send(self, request: ModelRequest[Any], ours: Request, handler: Callable[[ModelRequest[Any]], T]) -> T:
        plain, marked = self._forms(request, ours)
        if marked is None:
            return handler(plain)
        try:
            return handler(marked)
        except Exception as error:
            if not refuses_markers(error):
                raise
        return self._give_up_marking(handler(plain))

    async def asend(
        self, request: ModelRequest[Any], ours: Request, handler: Callable[[ModelRequest[Any]], Awaitable[T]]
    ) -> T:
        plain, marked = self._forms(request, ours)
        if marked is None:
            return await handler(plain)
        try:
            return await handler(marked)
        except Exception as error:
            if not refuses_markers(error):
                raise
        return self._give_up_marking(await handler(plain))

    def _forms(self, request: ModelRequest[Any], ours: Request) -> tuple[ModelRequest[Any], ModelRequest[Any] | None]:
        """The collected request without markers of ours, and with them if it should have any."""
        messages = taking_turns(ours.messages, OUR_ID) if ours.provider.alternates else ours.messages
        prompt = MarkableParts(
            [*filter(None, [request.system_message]), *messages], request.tools, request.model_settings
        )
        plain = _overridden(request, limit_markers(prompt, request.model))
        # A deep agent sets up to four markers itself, after all of its user's middleware.
        deep = ensure_config().get("metadata", {}).get("ls_integration") == "deepagents"
        if self._refused or deep or _writes_in_vain(ours):
            return plain, None
        marked = place_markers(prompt, request.model, ours.provider)
        return plain, None if marked is prompt else _overridden(request, marked)

    def _give_up_marking(self, response: T) -> T:
        logger.warning("A request was refused with the collector's cache markers and taken without. No more are set.")
        self._refused = True
        return response


def _writes_in_vain(ours: Request) -> bool:
    """A write costs more than no caching. Markers get another try once a commit has folded these replies."""
    if not cache_is_off(ours.state.calibration):
        return False
    usages = (usage_of(message) for message in ours.messages if isinstance(message, AIMessage))
    return sum(bool(usage and usage.cache_write) for usage in usages) >= _UNREAD_WRITES


def _overridden(request: ModelRequest[Any], prompt: MarkableParts) -> ModelRequest[Any]:
    messages = list(prompt.messages)
    system = cast(SystemMessage, messages.pop(0)) if request.system_message else None
    return request.override(
        system_message=system,
        messages=cast(list[AnyMessage], messages),
        tools=list(prompt.tools),
        model_settings=dict(prompt.settings),
    )
