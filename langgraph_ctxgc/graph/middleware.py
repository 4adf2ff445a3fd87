"""The way in for `create_agent` and `create_deep_agent`."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Any, NotRequired, cast

from langchain.agents.middleware.types import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    PrivateStateAttr,
)
from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langgraph.types import Command

from langgraph_ctxgc.core.objects import RECALL_TOOL
from langgraph_ctxgc.core.state import STATE_KEY
from langgraph_ctxgc.errors import SettingsError
from langgraph_ctxgc.graph.channel import entry_of, merge_entries, update_for
from langgraph_ctxgc.graph.host import Host
from langgraph_ctxgc.graph.model_call import ModelCall
from langgraph_ctxgc.graph.schemas import schema_tokens, tool_name
from langgraph_ctxgc.providers.catalog import input_window, provider_of_model
from langgraph_ctxgc.providers.conflicts import conflicts_of, limit_markers, markers_outside_messages
from langgraph_ctxgc.runtime.call import Call, Request

_NODE = "model"


class CollectedState(AgentState[Any]):
    _ctxgc: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, merge_entries]]


class ContextGCMiddleware(AgentMiddleware[CollectedState, Any, Any]):
    state_schema = CollectedState

    def __init__(self, host: Host, tools: Sequence[BaseTool]) -> None:
        self._host = host
        self.tools = list(tools)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        return self._keep(*self._model_call(request).run(lambda ours: handler(_collected(request, ours))))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ExtendedModelResponse[Any]:
        return self._keep(*await self._model_call(request).arun(lambda ours: handler(_collected(request, ours))))

    def _model_call(self, request: ModelRequest[Any]) -> ModelCall:
        config = ensure_config()
        return ModelCall(self._host.collector, lambda: self._describe(request, config), config)

    def _describe(self, request: ModelRequest[Any], config: RunnableConfig) -> Call:
        for conflict in conflicts_of(request.model, request.model_settings):
            if conflict.fatal:
                raise SettingsError(conflict.explanation)
            self._host.collector.alerts.once(conflict.option, conflict.explanation)
        return Call(
            history=request.messages,
            stored=entry_of(request.state.get(STATE_KEY), _NODE),
            site=self._host.site(config, _NODE),
            system=request.system_message,
            tool_tokens=schema_tokens([*request.tools, *_output_schemas(request.response_format)]),
            provider=provider_of_model(request.model, request.model_settings),
            window=None if self._host.collector.options.budget else input_window(request.model),
            recall=self._host.has_recall and any(tool_name(tool) == RECALL_TOOL for tool in request.tools),
        )

    def _keep(self, ours: Request, response: ModelResponse[Any]) -> ExtendedModelResponse[Any]:
        state = self._host.collector.answered(ours, next(iter(response.result), None))
        return ExtendedModelResponse(response, Command(update=update_for(ours, state, _NODE, "messages")))


def _collected(request: ModelRequest[Any], ours: Request) -> ModelRequest[Any]:
    system = [request.system_message] if request.system_message else []
    reserved = markers_outside_messages(request.model, request.model_settings, request.tools)
    messages = limit_markers([*system, *ours.messages], reserved=reserved)[len(system) :]
    return request.override(messages=cast(list[AnyMessage], messages))


def _output_schemas(response_format: Any) -> list[Any]:
    specs = getattr(response_format, "schema_specs", None) or [getattr(response_format, "schema_spec", None)]
    return [spec.json_schema for spec in specs if spec] or list(
        filter(None, [getattr(response_format, "schema", None)])
    )
