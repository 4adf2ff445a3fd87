"""Turn our tools into LangChain tools, and find the thread that calls them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.calls.tool_spec import ToolAnswer, ToolSpec, ToolThread
from langgraph_ctxgc.errors import InputError, PinError
from langgraph_ctxgc.graph.channel import MISSING, entries_in_replies, read_channel
from langgraph_ctxgc.graph.host import Host
from langgraph_ctxgc.graph.shapes import messages_in
from langgraph_ctxgc.state import STATE_KEY, State, load_state

_call_id: ContextVar[str | None] = ContextVar("ctxgc_call_id", default=None)


@contextmanager
def conversation(host: Host, config: RunnableConfig) -> Iterator[ToolThread]:
    channel, history = _calling_list(host, config)
    running, pending = _running_step(history)
    entries = read_channel(config, STATE_KEY)
    entries = entries_in_replies(history) if entries is MISSING else entries
    states = filter(None, map(load_state, entries.values() if isinstance(entries, dict) else ()))
    origin = host.origin(config, channel=channel)
    if pending:
        history = host.rewrites.readable(origin.thread_id, history[:running], history[running])
    with host.collector.heaps.open(origin, history) as heap:
        # Of several model nodes, the one that made this call sent its request last.
        state = max(states, key=lambda s: ((last := heap.get(s.sent.newest)) and last.index) or 0, default=State())
        yield ToolThread(origin, heap, state, pending)


def is_tool_run_of(thread_id: str, host: Host, config: RunnableConfig) -> bool:
    """Whether the calling code runs in a graph of this thread whose messages can be read."""
    if str(config.get("configurable", {}).get("thread_id")) != thread_id:
        return False
    try:
        return bool(_calling_list(host, config)[1])
    except InputError:
        return False


def _calling_list(host: Host, config: RunnableConfig) -> tuple[str, list[BaseMessage]]:
    """A state may keep a list of messages for each of several agents."""
    values = {key: read_channel(config, key) for key in [*host.message_keys, "__root__"]}
    lists = [(key, messages_in(value, "")) for key, value in values.items() if isinstance(value, list | tuple)]
    if len(lists) > 1:
        lists = [found for found in lists if _call_id.get() in [call["id"] for call in _running_step(found[1])[1]]]
    if len(lists) != 1:
        raise InputError("This tool works only in the tool node of a running graph, for the list that holds its call.")
    key, history = lists[0]
    return "messages" if key == "__root__" else key, history


def _running_step(history: list[BaseMessage]) -> tuple[int, list[Any]]:
    start = next((i for i in range(len(history) - 1, -1, -1) if history[i].type != "tool"), 0)
    return start, list(getattr(history[start], "tool_calls", ())) if history else []


class AgentTool(StructuredTool):
    on_bound: Callable[[], None] = lambda: None
    """Called when a model or a ToolNode reads the schema. A node's own tools are otherwise out of our sight."""

    @property
    def tool_call_schema(self) -> Any:
        self.on_bound()
        return super().tool_call_schema

    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        self.on_bound()
        return super().get_input_schema(config)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """A hand-written schema has no place to inject the call's id."""
        self.on_bound()
        token = _call_id.set(kwargs.get("tool_call_id"))
        try:
            return super().run(*args, **kwargs)
        finally:
            _call_id.reset(token)


@dataclass(frozen=True)
class _GraphToolRun:
    host: Host

    def origin(self) -> CallOrigin:
        return self.host.origin(ensure_config())

    def conversation(self) -> AbstractContextManager[ToolThread]:
        return conversation(self.host, ensure_config())


def agent_tool(spec: ToolSpec, host: Host, on_bound: Callable[[], None] = lambda: None) -> BaseTool:
    """A tool with a hand-written schema, whose refusals reach the agent as error results."""

    def guarded(**arguments: Any) -> ToolAnswer:
        try:
            if unknown := arguments.keys() - spec.properties.keys():
                raise InputError(f"There is no argument {min(unknown)!r}. Use {', '.join(spec.properties)}.")
            return spec.run(_GraphToolRun(host), **{k: value for k, value in arguments.items() if value is not None})
        except (InputError, PinError) as error:
            raise ToolException(str(error)) from error

    schema = {"type": "object", "properties": deepcopy(spec.properties)}
    if spec.required:
        schema["required"] = list(spec.required)
    return AgentTool(
        name=spec.name,
        description=spec.description,
        args_schema=schema,
        func=guarded,
        handle_tool_error=True,
        on_bound=on_bound,
    )
