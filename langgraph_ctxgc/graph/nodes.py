"""The collector and retriever as nodes of their own, and the hook for `create_react_agent`."""

import asyncio
from dataclasses import replace
from typing import Any, Literal

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langgraph.types import interrupt

from langgraph_ctxgc.core.state import STATE_KEY, State, load_state
from langgraph_ctxgc.core.view import OUR_ID
from langgraph_ctxgc.errors import SettingsError
from langgraph_ctxgc.graph.channel import MISSING, PrivateState, entry_of, read_channel, update_for
from langgraph_ctxgc.graph.declared import Declared
from langgraph_ctxgc.graph.model_call import ModelCall
from langgraph_ctxgc.graph.shapes import messages_in
from langgraph_ctxgc.graph.stopping import final_message, worth_a_look
from langgraph_ctxgc.runtime.call import Call, Request
from langgraph_ctxgc.runtime.retrieval import Retrieval

_ENTRY = "collector"


class CollectorNode(Runnable[Any, dict[str, Any]]):
    """Decides the next request and writes that decision to the state. It writes no message."""

    def __init__(self, declared: Declared, stage: Literal["whole", "collect", "retrieve"], name: str) -> None:
        self._declared, self._stage, self.name = declared, stage, name
        [self._retrieval] = [e for e in declared.host.collector.extensions if isinstance(e, Retrieval)]
        self._retrieval.has_node |= stage == "retrieve"

    def __call__(self, state: PrivateState, config: RunnableConfig | None = None) -> dict[str, Any]:
        """`add_node` reads this annotation, which adds our key to the graph."""
        return self.invoke(state, config)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> dict[str, Any]:
        config = config or ensure_config()
        key = self._declared.messages_key
        found = read_channel(config, key)
        history = messages_in(input if found is MISSING else {key: found}, key)
        stored = entry_of(read_channel(config, STATE_KEY), _ENTRY)
        host = self._declared.host
        if self._stage != "retrieve" and worth_a_look(host, history) and (stop := final_message(host, history, config)):
            # The model node comes next whatever this one writes, so only a pause can keep it from running.
            interrupt({"ctxgc": "stopped", "reason": stop.text})

        def describe() -> Call:
            if self._stage != "retrieve":
                return replace(self._declared.call(history, stored, config, _ENTRY), stage=self._stage)
            sent = (load_state(stored) or State()).sent
            if sent.newest is None:
                raise SettingsError("The retriever node ran first. Put it after gc.collector_node().")
            site = host.site(config, _ENTRY, key)
            return Call(history, stored, site, overhead=sent.overhead, recall=sent.recall, stage="retrieve")

        request = ModelCall(host.collector, describe, config).prepare()
        if self._stage == "collect" and self._retrieval.is_missed(request.call.site):
            host.collector.alerts.once(
                "retriever",
                "There are facts, but none can reach the model: this graph has no retriever node. Put "
                "gc.retriever_node() between the collector node and the model node.",
            )
        return self._update(request)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> dict[str, Any]:
        return await asyncio.to_thread(self.invoke, input, config)

    def _update(self, request: Request) -> dict[str, Any]:
        return update_for(request, request.state, _ENTRY, self._declared.messages_key)


class _HookInput(PrivateState, total=False):
    messages: list[Any]


class PreModelHook(CollectorNode):
    def __call__(self, state: _HookInput, config: RunnableConfig | None = None) -> dict[str, Any]:  # type: ignore[override]
        return self.invoke(state, config)

    def _update(self, request: Request) -> dict[str, Any]:
        # The messages stream shows whatever a node writes under a new id, so ours borrow one that it has seen.
        seen = next((message.id for message in request.call.history), None)
        view = [
            m.model_copy(update={"id": seen}) if (m.id or OUR_ID).startswith(OUR_ID) else m for m in request.messages
        ]
        return {**super()._update(request), "llm_input_messages": view}


def view_of(state: Any, declared: Declared) -> list[BaseMessage]:
    """The request that the collector node prepared. If none ran for this history, one is made now and not kept."""
    config, collector = ensure_config(), declared.host.collector
    history = messages_in(state, declared.messages_key)
    stored = entry_of(read_channel(config, STATE_KEY), _ENTRY)
    call = Call(history, stored, declared.host.site(config, _ENTRY, declared.messages_key))
    if (prepared := collector.render(call)) is not None:
        return prepared
    if config.get("metadata", {}).get("langgraph_node") and history:
        collector.alerts.once(
            "view",
            "gc.view() ran without a collector node just before it, so its decisions are not kept and the prompt "
            "cache will break. Route every edge to this node through gc.collector_node(), or use gc.attach().",
        )
    return collector.prepare(replace(call, recall=declared.host.has_recall and declared.host.tools_taken)).messages
