"""The middleware for `create_agent` and `create_deep_agent`."""

import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware.types import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    PrivateStateAttr,
    ToolCallRequest,
)
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langgraph.types import Command
from langsmith.utils import tracing_is_enabled

from langgraph_ctxgc.budget.schemas import deferred_tokens, schema_tokens, tool_name
from langgraph_ctxgc.calls.background import off_loop
from langgraph_ctxgc.calls.model_call import ModelCall, Request
from langgraph_ctxgc.calls.tool_spec import ToolSpec
from langgraph_ctxgc.errors import SettingsError
from langgraph_ctxgc.graph.agent_tools import AgentTool, agent_tool
from langgraph_ctxgc.graph.caching import CachingSender
from langgraph_ctxgc.graph.channel import entry_of, merge_entries, update_for
from langgraph_ctxgc.graph.errands import ErrandRunner, model_reply
from langgraph_ctxgc.graph.host import Host
from langgraph_ctxgc.graph.internals import tools_of
from langgraph_ctxgc.graph.pauses import Pauses
from langgraph_ctxgc.graph.retries import RetryingCall
from langgraph_ctxgc.graph.stopping import final_message, worth_a_look
from langgraph_ctxgc.graph.subagents import watching_subagent
from langgraph_ctxgc.graph.tool_call import Step
from langgraph_ctxgc.history.objects import QUERY_TOOL, RECALL_TOOL
from langgraph_ctxgc.providers.catalog import input_window, provider_of_model
from langgraph_ctxgc.providers.models import conflicts_of, silent_window
from langgraph_ctxgc.state import STATE_KEY

_NODE = "model"

ToolResult = ToolMessage | Command[Any]


class CollectedState(AgentState[Any]):
    _ctxgc: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, merge_entries]]


class ContextGCMiddleware(AgentMiddleware[CollectedState, Any, Any]):
    state_schema = CollectedState

    def __init__(self, host: Host, specs: Sequence[ToolSpec], *, replaces_summarizer: bool) -> None:
        self.replaces_summarizer, host.guards_tools = replaces_summarizer, True
        if replaces_summarizer:
            _warn_if_summarizer_stays(host)
        self._host, self.tools = host, [agent_tool(spec, host) for spec in specs]
        # A tool's hints reveal its side effects no earlier than the model call.
        self._on_standby = {id(t) for t, spec in zip(self.tools, specs, strict=True) if spec.offered != "always"}
        self._latest_tools: Sequence[Any] = ()
        """Those of the latest model call, for a LangGraph that does not tell a tool call of the others."""
        self._sender, self._pauses = CachingSender(), Pauses()
        if not tracing_is_enabled():
            # LangChain opens a span around a coroutine function on the loop's default executor, even if nothing is
            # traced, and there it queues behind slow tools. A plain function that returns the coroutine is spared.
            for name in ("awrap_model_call", "awrap_tool_call"):
                setattr(self, name, _as_plain_function(getattr(self, name)))

    @property
    def name(self) -> str:
        """A deep agent swaps its own middleware for one of the same name."""
        return "SummarizationMiddleware" if self.replaces_summarizer else super().name

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        if worth_a_look(self._host, request.messages) and (stop := self._stop(request, ensure_config())):
            return stop
        request = self._with_tools_in_use(request)
        send = partial(self._sender.send, request, handler=handler)
        errands = ErrandRunner(send=lambda ours: model_reply(send(ours).result))
        return self._keep(request, *self._model_call(request, errands).run(send))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ExtendedModelResponse[Any]:
        if worth_a_look(self._host, request.messages) and (
            stop := await off_loop(self._stop, request, ensure_config())
        ):
            return stop
        request = self._with_tools_in_use(request)
        send = partial(self._sender.asend, request, handler=handler)

        async def ask(ours: Request) -> BaseMessage:
            return model_reply((await send(ours)).result)

        sent = await self._model_call(request, ErrandRunner(asend=ask)).arun(send)
        return await off_loop(self._keep, request, *sent)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        with watching_subagent(request.tool_call, self._host.collector.alerts):
            return self._step(request).run(request.tool_call, lambda: handler(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        with watching_subagent(request.tool_call, self._host.collector.alerts):
            return await self._step(request).arun(request.tool_call, lambda: handler(request))

    def _step(self, request: ToolCallRequest) -> Step:
        tools = [request.tool, *(tools_of(request.runtime) or self._latest_tools or self.tools)]
        return Step(self._host, request.state["messages"], tools, request.runtime.config, in_middleware=True)

    def _stop(self, request: ModelRequest[Any], config: RunnableConfig) -> ExtendedModelResponse[Any] | None:
        message = final_message(self._host, request.messages, config)
        return None if message is None else ExtendedModelResponse(ModelResponse([message]))

    def _with_tools_in_use(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        self._latest_tools = request.tools
        guard = self._host.collector.guards
        if not self._on_standby or guard.sees_side_effects(t for t in request.tools if isinstance(t, BaseTool)):
            return request
        return request.override(tools=[tool for tool in request.tools if id(tool) not in self._on_standby])

    def _model_call(self, request: ModelRequest[Any], errands: ErrandRunner | None) -> RetryingCall:
        if request.response_format or request.tool_choice not in (None, "auto", "none"):
            errands = self._host.helper_errands(
                "response_format or tool_choice keeps the model from writing plain text"
            )
        config = ensure_config()
        return RetryingCall(self._host.collector, lambda: self._describe(request, config), config, errands)

    def _describe(self, request: ModelRequest[Any], config: RunnableConfig) -> ModelCall:
        if request.state.get("_summarization_event") and not self.replaces_summarizer:
            self._host.collector.alerts.once(
                "summarizer",
                "The deep agent's own summariser has rewritten the prompt ahead of the collector. "
                "Use gc.middleware(replace_summarizer=True).",
            )
        for conflict in conflicts_of(request.model, request.model_settings, self._host.collector.options.budget):
            if conflict.fatal:
                raise SettingsError(conflict.explanation)
            self._host.collector.alerts.once(conflict.option, conflict.explanation)
        ours = {tool.name for tool in self.tools}
        foreign = {t.name for t in request.tools if isinstance(t, BaseTool) and not isinstance(t, AgentTool)} & ours
        for name in foreign:
            self._host.collector.alerts.once(
                f"tool {name}",
                f"Your tool {name!r} hides the collector's tool of that name. Rename yours, or leave ours out with "
                "ContextGC(agent_tools=[...]).",
            )
        bound = ours.intersection(map(tool_name, request.tools)) - foreign
        call = ModelCall(
            history=request.messages,
            stored=entry_of(request.state.get(STATE_KEY), _NODE),
            origin=self._host.origin(config, _NODE),
            system=request.system_message,
            tool_tokens=schema_tokens([*request.tools, *_output_schemas(request.response_format)]),
            deferred=deferred_tokens(request.tools),
            tools=request.tools,
            provider=provider_of_model(request.model, request.model_settings),
            window=input_window(request.model),
            silent_window=silent_window(request.model, request.model_settings),
            recall=RECALL_TOOL in bound,
            queries=QUERY_TOOL in bound,
        )
        return self._pauses.continued(call, request.state.get("messages", ()))

    def _keep(
        self, request: ModelRequest[Any], ours: Request, response: ModelResponse[Any]
    ) -> ExtendedModelResponse[Any]:
        reply, stored = next(iter(response.result), None), request.state.get("messages", ())
        names = [tool.name for tool in self.tools]
        self._host.rewrites.note(ours.call.origin.thread_id, stored, request.messages, reply, names)
        state = self._host.collector.answered(ours, reply)
        ours = self._pauses.answered(ours, state, reply, stored)
        return ExtendedModelResponse(response, Command(update=update_for(ours, state, _NODE, "messages")))


def _warn_if_summarizer_stays(host: Host) -> None:
    with suppress(PackageNotFoundError):
        if re.match(r"0\.[0-6]\.", installed := version("deepagents")):
            host.collector.alerts.once(
                "summarizer",
                f"replace_summarizer=True needs deepagents 0.7, and {installed} is installed. Its own summariser "
                "stays, and its default sub-agent is not collected. Upgrade deepagents.",
            )


def _as_plain_function(hook: Callable[[Any, Any], Awaitable[Any]]) -> Callable[[Any, Any], Awaitable[Any]]:
    return lambda request, handler: hook(request, handler)


def _output_schemas(response_format: Any) -> list[Any]:
    specs = getattr(response_format, "schema_specs", None) or [getattr(response_format, "schema_spec", None)]
    return [spec.json_schema for spec in specs if spec] or list(
        filter(None, [getattr(response_format, "schema", None)])
    )
