"""The collector and retriever as nodes of their own, and the hook for `create_react_agent`."""

from dataclasses import replace
from typing import Any, Literal

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langgraph.types import interrupt

from langgraph_ctxgc.calls.background import off_loop
from langgraph_ctxgc.calls.model_call import ModelCall, Request
from langgraph_ctxgc.errors import SettingsError
from langgraph_ctxgc.facts.retrieval import has_facts_for
from langgraph_ctxgc.graph.channel import MISSING, PrivateState, entry_of, read_channel, update_for
from langgraph_ctxgc.graph.host import NodeSpec
from langgraph_ctxgc.graph.internals import channels_of
from langgraph_ctxgc.graph.mistakes import USE_MIDDLEWARE, Lacks
from langgraph_ctxgc.graph.retries import RetryingCall
from langgraph_ctxgc.graph.shapes import messages_in
from langgraph_ctxgc.graph.stopping import final_message, worth_a_look
from langgraph_ctxgc.graph.tracing import trace_ahead
from langgraph_ctxgc.history.objects import QUERY_TOOL, RECALL_TOOL
from langgraph_ctxgc.state import STATE_KEY, State, load_state
from langgraph_ctxgc.view.view import OUR_ID

_ENTRY = "collector"


class CollectorNode(Runnable[Any, dict[str, Any]]):
    """Decides the next request and writes that decision to the state. It writes no message."""

    wrap_tool_call = Lacks(f"A node or a hook is no middleware. {USE_MIDDLEWARE}")

    def __init__(self, spec: NodeSpec, stage: Literal["whole", "collect", "retrieve"], name: str) -> None:
        self._spec, self._stage, self.name = spec, stage, name
        self._errands = None if stage == "retrieve" else spec.errands()
        spec.host.has_retriever_node |= stage == "retrieve"

    def __call__(self, state: PrivateState, config: RunnableConfig | None = None) -> dict[str, Any]:
        """`add_node` reads this annotation, which adds our key to the graph."""
        return self.invoke(state, config)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> dict[str, Any]:
        config = config or ensure_config()
        key = self._spec.messages_key
        found = read_channel(config, key)
        history = messages_in(input if found is MISSING else {key: found}, key)
        stored = entry_of(read_channel(config, STATE_KEY), _ENTRY)
        host = self._spec.host
        if self._stage != "retrieve" and worth_a_look(host, history) and (stop := final_message(host, history, config)):
            # The model node comes next whatever this one writes, so only a pause can keep it from running.
            interrupt({"ctxgc": "stopped", "reason": stop.text})

        if self._stage == "collect":
            host.view_use.check(ModelCall(history, origin=host.origin(config, _ENTRY, key)), host.collector.alerts)

        def describe() -> ModelCall:
            if self._stage != "retrieve":
                return replace(self._spec.call(history, stored, config, _ENTRY), stage=self._stage)
            sent = (load_state(stored) or State()).sent
            if sent.newest is None:
                raise SettingsError("The retriever node ran first. Put it after gc.collector_node().")
            origin = host.origin(config, _ENTRY, key)
            call = ModelCall(history, stored, origin, overhead=sent.overhead, stage="retrieve")
            return replace(call, recall=sent.recall, queries=sent.queries)

        request = RetryingCall(host.collector, describe, config, self._errands).prepare()
        lacks_retriever = self._stage == "collect" and not host.has_retriever_node
        facts, memories = host.collector.facts, host.collector.memories
        if lacks_retriever and (memories or has_facts_for(facts, request.call.origin)):
            host.collector.alerts.once(
                "retriever",
                "There are facts, but none can reach the model: this graph has no retriever node. Put "
                "gc.retriever_node() between the collector node and the model node.",
            )
        traced = request if self._stage == "whole" else host.view_use.prepared(self, request)
        if self._stage != "collect" or lacks_retriever:
            trace_ahead(host.collector, traced, config)
        return self._update(request)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> dict[str, Any]:
        return await off_loop(self.invoke, input, config)

    def _update(self, request: Request) -> dict[str, Any]:
        return update_for(request, request.state, _ENTRY, self._spec.messages_key)


class _HookInput(PrivateState, total=False):
    messages: list[Any]


class PreModelHook(CollectorNode):
    def __call__(self, state: _HookInput, config: RunnableConfig | None = None) -> dict[str, Any]:  # type: ignore[override]
        return self.invoke(state, config)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> dict[str, Any]:
        keys = channels_of((config or ensure_config()).get("configurable", {}))
        if keys and "llm_input_messages" not in keys:
            raise SettingsError(
                "gc.pre_model_hook() hands its view over in the key llm_input_messages, which this graph's state "
                "lacks, so no model would get it. In a StateGraph of your own, use gc.attach(builder, model_node=...)."
            )
        return super().invoke(input, config)

    def _update(self, request: Request) -> dict[str, Any]:
        # The messages stream shows whatever a node writes under a new id, so ours borrow one that it has seen.
        seen = next((message.id for message in request.call.history), None)
        view = [
            m.model_copy(update={"id": seen}) if (m.id or OUR_ID).startswith(OUR_ID) else m for m in request.messages
        ]
        return {**super()._update(request), "llm_input_messages": view}


def view_of(state: Any, spec: NodeSpec) -> list[BaseMessage]:
    """The request that the collector node prepared. If none ran for this history, one is made now and not kept."""
    config, collector = ensure_config(), spec.host.collector
    history = messages_in(state, spec.messages_key)
    stored = entry_of(read_channel(config, STATE_KEY), _ENTRY)
    call = ModelCall(history, stored, spec.host.origin(config, _ENTRY, spec.messages_key))
    if (prepared := collector.render(call)) is not None:
        spec.host.view_use.used(call, prepared)
        return prepared
    if config.get("metadata", {}).get("langgraph_node") and history:
        collector.alerts.once(
            "view",
            "gc.view() ran without a collector node just before it, so its decisions are not kept and the prompt "
            "cache will break. Route every edge to this node through gc.collector_node(), or use gc.attach().",
        )
    bound = spec.host.bound_tools
    view = collector.prepare(replace(call, recall=RECALL_TOOL in bound, queries=QUERY_TOOL in bound)).messages
    spec.host.view_use.used(call, view)
    return view
