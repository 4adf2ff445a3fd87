"""Put a user's tool node under the guards."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langgraph.prebuilt import ToolNode

from langgraph_ctxgc.calls.background import off_loop
from langgraph_ctxgc.errors import SettingsError
from langgraph_ctxgc.graph.host import Host, NodeSpec
from langgraph_ctxgc.graph.internals import ToolNodeParts
from langgraph_ctxgc.graph.shapes import map_update, messages_in, value_in, with_messages
from langgraph_ctxgc.graph.stopping import appending
from langgraph_ctxgc.graph.tool_call import Admitted, Step

_GUARDED = "_ctxgc_guarded"
_step: ContextVar[Step] = ContextVar("ctxgc_step")


def is_guarded(node: object) -> bool:
    return isinstance(node, GuardedNode) or hasattr(node, _GUARDED)


def guard_tool_node(node: ToolNode, host: Host) -> ToolNode:
    """A copy that is still a ToolNode. Its `wrap_tool_call` hook would change which errors it handles."""
    if is_guarded(node):
        raise SettingsError("This ToolNode is already guarded. Attach or wrap each node once.")
    host.guards_tools = True
    guarded = copy.copy(node)
    parts = ToolNodeParts(guarded)
    parts.redirect(_Hooks(guarded, parts, host))
    setattr(guarded, _GUARDED, True)
    return guarded


class _Hooks:
    """Methods, since `compile()` searches a node's closures for subgraphs and never ends on one that holds the node."""

    def __init__(self, node: ToolNode, parts: ToolNodeParts, host: Host) -> None:
        self._node, self._parts, self._host = node, parts, host

    def run(self, input: Any, config: RunnableConfig, runtime: Any) -> Any:
        with self._in_step(input, config):
            return self._parts.run(input, config, runtime)

    async def arun(self, input: Any, config: RunnableConfig, runtime: Any) -> Any:
        with self._in_step(input, config):
            return await self._parts.arun(input, config, runtime)

    def run_one(self, call: ToolCall, *rest: Any) -> Any:
        return _step.get().run(call, lambda: self._parts.run_one(call, *rest))

    async def arun_one(self, call: ToolCall, *rest: Any) -> Any:
        return await _step.get().arun(call, lambda: self._parts.arun_one(call, *rest))

    @contextmanager
    def _in_step(self, input: Any, config: RunnableConfig) -> Iterator[None]:
        history = _history(self._parts.state_in(input, config), self._parts.messages_key)
        token = _step.set(Step(self._host, history, list(self._node.tools_by_name.values()), config))
        try:
            yield
        finally:
            _step.reset(token)


class GuardedNode(Runnable[Any, Any]):
    """Any other node that runs the last reply's calls. It is shown only those that may run."""

    def __init__(self, node: Runnable[Any, Any], spec: NodeSpec) -> None:
        self.name, self._node, self._spec = node.name, node, spec
        spec.host.guards_tools = True

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        batch = _Batch(self._spec, input, config or ensure_config())
        with batch.step.running(batch.to_run):
            output = self._node.invoke(batch.input, config, **kwargs) if batch.needs_node else batch.nothing
        return batch.finish(output)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        batch = await off_loop(_Batch, self._spec, input, config or ensure_config())
        with batch.step.running(batch.to_run):
            output = await self._node.ainvoke(batch.input, config, **kwargs) if batch.needs_node else batch.nothing
        return await off_loop(batch.finish, output)


class _Batch:
    def __init__(self, spec: NodeSpec, state: Any, config: RunnableConfig) -> None:
        self._key, self._state = spec.messages_key, state
        self._history = _history(state, self._key)
        self._reply = self._history[-1] if self._history else None
        self.step = Step(spec.host, self._history, spec.tools or (), config)
        judged = _admit_all(self.step, self.step.calls if isinstance(self._reply, AIMessage) else [])
        self.to_run = [admitted for admitted in judged if not admitted.answer]
        self._answers = [admitted.answer for admitted in judged if admitted.answer]
        self.needs_node = bool(self.to_run) or not judged
        self.input, self._shown = state, self._reply
        if self._reply and self._answers:
            self._shown = self._reply.model_copy(update={"tool_calls": [admitted.call for admitted in self.to_run]})
            self.input = with_messages(state, self._key, [*self._history[:-1], self._shown])
        self.nothing = appending(state, self._key, [], config)

    def finish(self, output: Any) -> Any:
        for admitted in self.to_run:
            admitted.finish(output)
        if not self._answers:
            return output
        if isinstance(self._state, list):
            return self._with_answers(output)
        return map_update(output, self._key, self._with_answers)

    def _with_answers(self, written: Any) -> list[Any]:
        messages = list(written) if isinstance(written, list | tuple) else [written]
        answers, self._answers = self._answers, []
        # The answers go beside the other results, ahead of anything that the node adds after them.
        places = [
            n for n, m in enumerate(messages) if isinstance(m, ToolMessage) or m is self._shown or m is self._reply
        ]
        after = places[-1] + 1 if places else len(messages)
        return [self._reply if m is self._shown else m for m in (*messages[:after], *answers, *messages[after:])]


def _admit_all(step: Step, calls: Sequence[ToolCall]) -> list[Admitted]:
    judged: list[Admitted] = []
    try:
        judged.extend(map(step.admit, calls))
    except BaseException:
        for admitted in judged:
            admitted.admission.paused()
        raise
    return judged


def _history(state: Any, key: str) -> list[BaseMessage]:
    """Empty for a node that is sent something other than the conversation."""
    messages = state if isinstance(state, list) else value_in(state, key)
    try:
        return messages_in(messages, key) if isinstance(messages, list | tuple) else []
    except (ValueError, NotImplementedError):
        return []
