"""A user's model node, run on the view in place of the history."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, get_type_hints

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.types import Command

from langgraph_ctxgc.calls.background import off_loop
from langgraph_ctxgc.calls.model_call import Request
from langgraph_ctxgc.errors import SettingsError
from langgraph_ctxgc.graph.channel import (
    MISSING,
    entries_in_replies,
    entry_of,
    read_channel,
    update_for,
    with_private_key,
)
from langgraph_ctxgc.graph.errands import ErrandRunner
from langgraph_ctxgc.graph.host import NodeSpec
from langgraph_ctxgc.graph.internals import as_runnable
from langgraph_ctxgc.graph.mistakes import USE_MIDDLEWARE, Lacks
from langgraph_ctxgc.graph.observer import Observer
from langgraph_ctxgc.graph.retries import RetryingCall
from langgraph_ctxgc.graph.shapes import (
    UpdateMapper,
    map_sends,
    map_update,
    messages_in,
    value_in,
    with_messages,
    with_write,
    with_write_in,
)
from langgraph_ctxgc.graph.stopping import appending, final_message, worth_a_look
from langgraph_ctxgc.state import STATE_KEY


class WrappedNode(Runnable[Any, Any]):
    """In a graph without our key, the collector's state rides in the metadata of the node's replies."""

    bind_tools = wrap_tool_call = Lacks(f"gc.wrap() makes a node for a StateGraph. {USE_MIDDLEWARE}")

    def __init__(self, node: Any, spec: NodeSpec) -> None:
        if not (callable(node) or isinstance(node, Runnable)):
            raise SettingsError(f"{node!r} is no node. Wrap the function or Runnable that calls the model.")
        self.name = getattr(node, "name", None) or getattr(node, "__name__", None)
        self._node = as_runnable(node, self.name)
        self._spec, self._errands = spec, spec.errands(node)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        visit = _Visit(self._spec, input, config or ensure_config(), self._errands)
        if visit.may_stop and (stop := visit.stop()) is not None:
            return stop

        def send(request: Request) -> _Attempt:
            with visit.attempt(request) as attempt:
                attempt.result = self._node.invoke(attempt.input, visit.call.traced_config, **kwargs)
            return attempt

        return visit.update(visit.call.run(send)[1])

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        visit = _Visit(self._spec, input, config or ensure_config(), self._errands)
        if visit.may_stop and (stop := await off_loop(visit.stop)) is not None:
            return stop

        async def send(request: Request) -> _Attempt:
            with visit.attempt(request) as attempt:
                attempt.result = await self._node.ainvoke(attempt.input, visit.call.traced_config, **kwargs)
            return attempt

        _, attempt = await visit.call.arun(send)
        return await off_loop(visit.update, attempt)


@dataclass
class _Attempt:
    """The node's run on one view. It ends in a result or in an error."""

    input: Any
    mapper: UpdateMapper
    observer: Observer
    result: Any = None
    error: Exception | None = None


class _Visit:
    """One run of the node."""

    def __init__(self, spec: NodeSpec, state: Any, config: RunnableConfig, errands: ErrandRunner | None) -> None:
        self._spec, self._state, self._config = spec, state, config
        self._name = config.get("metadata", {}).get("langgraph_node", "")
        self._history = messages_in(state, spec.messages_key)
        self.may_stop = worth_a_look(spec.host, self._history)
        entries = read_channel(config, STATE_KEY)
        self._has_key = entries is not MISSING
        stored = entry_of(entries if self._has_key else entries_in_replies(self._history, self._name), self._name)
        key = spec.messages_key
        was_sent = not isinstance(state, list | tuple) and read_channel(config, key) != value_in(state, key)
        self.call = RetryingCall(
            spec.host.collector,
            lambda: replace(spec.call(self._history, stored, config, self._name), one_of_many=was_sent),
            config,
            errands,
        )

    def stop(self) -> Any:
        """The update that ends the run in the node's place, if the guards want that."""
        message = final_message(self._spec.host, self._history, self._config)
        return message and appending(self._state, self._spec.messages_key, [message], self._config)

    @contextmanager
    def attempt(self, request: Request) -> Iterator[_Attempt]:
        """An error passes only if the call may be tried again. Any other is left to `update`."""
        mapper = UpdateMapper(self._history, request.messages)
        state = with_messages(self._state, self._spec.messages_key, list(mapper.view))
        attempt = _Attempt(state, mapper, Observer(request))
        try:
            with attempt.observer.watching():
                yield attempt
        except Exception as error:
            if attempt.observer.can_run_again and not isinstance(error, GraphBubbleUp):
                raise
            attempt.error = error

    def update(self, attempt: _Attempt) -> Any:
        """What the node would have returned or raised had it been given the history, and our own write."""
        request, error = attempt.observer.report(self._spec.host.collector), attempt.error
        if isinstance(error, ParentCommand):
            # A handoff: a graph inside the node ends by raising its update at us.
            command, ours = self._restored(request, attempt.mapper, error.args[0])
            error.args = (with_write_in(command, ours) if ours and command.graph != Command.PARENT else command,)
        if error:
            raise error
        result, ours = self._restored(request, attempt.mapper, attempt.result)
        return with_write(result, ours) if ours else result

    def _restored(self, request: Request, mapper: UpdateMapper, result: Any) -> tuple[Any, dict[str, Any]]:
        key = self._spec.messages_key
        if isinstance(result, BaseMessage) or (isinstance(self._state, list) and isinstance(result, list)):
            result, self._has_key = mapper.restore(result), False
        else:
            result = map_update(result, key, mapper.restore)
        reply = next((message for message in mapper.new if isinstance(message, AIMessage)), None)
        result = map_sends(result, key, mapper.restore)
        update = update_for(request, self._spec.host.collector.answered(request, reply), self._name, key)
        if not self._has_key:
            entries = update.pop(STATE_KEY)
            if reply is not None:
                reply.response_metadata = {**reply.response_metadata, STATE_KEY: entries}
        return result, update


def wrap_node(node: Any, spec: NodeSpec) -> Runnable[Any, Any]:
    """`add_node` learns a node's input schema and destinations from the annotations of its `__call__`."""
    if hasattr(node, "tools_by_name"):
        from langgraph_ctxgc.graph.tool_node import guard_tool_node  # langgraph.prebuilt is slow to import

        return guard_tool_node(node, spec.host)
    hints, schema = _annotations(node)

    def call(self: WrappedNode, state: Any, config: RunnableConfig | None = None) -> Any:
        return self.invoke(state, config)

    extended = with_private_key(schema) if isinstance(schema, type) and get_type_hints(schema) else None
    call.__annotations__ = {"return": hints.get("return", Any), **({"state": extended} if extended else {})}
    annotated: type[WrappedNode] = type(WrappedNode.__name__, (WrappedNode,), {"__call__": call})
    return annotated(node, spec)


def _annotations(node: Any) -> tuple[dict[str, Any], Any]:
    try:
        hints = get_type_hints(node if inspect.isroutine(node) else node.__call__)
        return hints, hints.get(next(iter(inspect.signature(node).parameters)))
    except (AttributeError, NameError, TypeError, ValueError, StopIteration):
        return {}, None
