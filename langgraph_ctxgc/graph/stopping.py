"""End a run that the guards have given up on, before its next model call."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import LastValue

from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.errors import SettingsError, StoreError
from langgraph_ctxgc.graph.announce import announce, logger
from langgraph_ctxgc.graph.host import Host, is_durable
from langgraph_ctxgc.graph.internals import channels_of, checkpointer_of
from langgraph_ctxgc.graph.shapes import value_in
from langgraph_ctxgc.storage.audit import AuditEntry, Event

STOPPED = "ctxgc_stopped"
"""In the metadata of a final message: `loop` or `limit`."""


def worth_a_look(host: Host, history: Sequence[BaseMessage]) -> bool:
    """A quick test that spares nearly every call `final_message`, which blocks."""
    guard = host.collector.guards
    opens_a_turn = not history or history[-1].type != "tool"
    return (guard.needs_durable_log and opens_a_turn) or guard.may_stop(history)


def final_message(host: Host, history: Sequence[BaseMessage], config: RunnableConfig) -> AIMessage | None:
    """What to answer in the model's place, if the run must end."""
    guard = host.collector.guards
    if guard.needs_durable_log:
        _require_protection(host, config)
    origin = host.origin(config)
    with host.collector.heaps.open(origin, history, quick=True) as heap:
        stop = guard.reason_to_stop(heap.objects)
    if stop is None:
        return None
    record(origin, Event(host.collector.options.clock(), "stop", stop.guard, detail={"text": stop.reason}), config)
    logger.warning("A guard (%s) has ended a run before it finished. The audit log says why.", stop.guard)
    return AIMessage(f"{stop.for_user} Send another message to go on.", response_metadata={STOPPED: stop.guard})


def appending(state: Any, key: str, messages: list[BaseMessage], config: RunnableConfig) -> Any:
    """An update that adds messages. Without a reducer an update replaces the list, so it must hold the history too."""
    channel = channels_of(config.get("configurable", {})).get("__root__" if isinstance(state, list) else key)
    kept = (state if isinstance(state, list) else value_in(state, key)) if isinstance(channel, LastValue) else []
    return [*kept, *messages] if isinstance(state, list) else {key: [*kept, *messages]}


def record(origin: CallOrigin, event: Event, config: RunnableConfig) -> None:
    with suppress(StoreError):  # the model call warns of an outage
        if origin.store and origin.scope:
            origin.store.audit.append(origin.scope, [AuditEntry(event)])
    announce([event], config, stream=origin.stream_events)


def _require_protection(host: Host, config: RunnableConfig) -> None:
    if not host.guards_tools:
        raise SettingsError(
            "Tools with side effects are declared, but no tool node is guarded, so they could run twice. "
            "Pass tool_node=... to attach, or use gc.wrap(ToolNode(tools))."
        )
    saver = checkpointer_of(config.get("configurable", {}))
    if is_durable(saver) and not host.store_beside(saver).database.durable:
        raise SettingsError(
            "Tools with side effects are declared, but the operation log is in memory while the checkpointer is "
            'durable: after a restart they could run twice. Pass ContextGC(store="agent.db"), or use GCSaver.'
        )
