"""The agent's own tools. Their schemas are sent with every request, so each word counts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from langgraph_ctxgc.core.heap import Heap
from langgraph_ctxgc.core.ledgers.pins import PIN_TOOL, PINNED, UNPINNED, with_agent_pins, with_pin
from langgraph_ctxgc.core.objects import RECALL_TOOL
from langgraph_ctxgc.core.state import STATE_KEY, State, load_state
from langgraph_ctxgc.errors import InputError, PinError
from langgraph_ctxgc.graph.channel import MISSING, read_channel
from langgraph_ctxgc.graph.host import Host
from langgraph_ctxgc.graph.shapes import messages_in
from langgraph_ctxgc.graph.wrapped_node import entries_in_replies
from langgraph_ctxgc.runtime.call import Site
from langgraph_ctxgc.runtime.collector import DEFAULT_BUDGET
from langgraph_ctxgc.runtime.past import Past
from langgraph_ctxgc.runtime.recall import Wanted, paged, recall_text

_PAGE_SHARE = 0.95
"""Of the size at which results are trimmed, so that a page always arrives whole."""
_call_id: ContextVar[str | None] = ContextVar("ctxgc_call_id", default=None)


@dataclass(frozen=True)
class Conversation:
    """The thread that a tool call belongs to, and no other."""

    site: Site
    heap: Heap
    """Without the step that is running."""
    state: State
    pending: list[Any]
    """The calls of the running step."""


@contextmanager
def conversation(host: Host, config: RunnableConfig) -> Iterator[Conversation]:
    channel, history = _calling_list(host, config)
    running, pending = _running_step(history)
    entries = read_channel(config, STATE_KEY)
    entries = entries_in_replies(history) if entries is MISSING else entries
    states = filter(None, map(load_state, entries.values() if isinstance(entries, dict) else ()))
    site = host.site(config, channel=channel)
    with host.collector.heaps.open(site, history[:running] if pending else history) as heap:
        # Of several model nodes, the one that made this call sent its request last.
        state = max(states, key=lambda s: ((last := heap.get(s.sent.newest)) and last.index) or 0, default=State())
        yield Conversation(site, heap, state, pending)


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
    """A hand-written schema has no place to inject the call's id."""

    def run(self, *args: Any, **kwargs: Any) -> Any:
        token = _call_id.set(kwargs.get("tool_call_id"))
        try:
            return super().run(*args, **kwargs)
        finally:
            _call_id.reset(token)


def agent_tool(name: str, description: str, parameters: dict[str, Any], run: Callable[..., str]) -> BaseTool:
    """A tool with a hand-written schema, whose refusals reach the agent as error results."""

    def guarded(**arguments: Any) -> str:
        try:
            if unknown := arguments.keys() - parameters["properties"].keys():
                raise InputError(f"There is no argument {min(unknown)!r}. Use {', '.join(parameters['properties'])}.")
            return run(**{key: value for key, value in arguments.items() if value is not None})
        except (InputError, PinError) as error:
            raise ToolException(str(error)) from error

    schema = {"type": "object", **parameters}
    return AgentTool(name=name, description=description, args_schema=schema, func=guarded, handle_tool_error=True)


def recall_tool(host: Host) -> BaseTool:
    def recall(address: Any = "", lines: Any = "", page: Any = 1, query: Any = "") -> str:
        if not str(page).isdecimal() or len(str(page)) > 6:
            raise InputError("page is a whole number, from 1.")
        options = host.collector.options
        with conversation(host, ensure_config()) as thread:
            wanted = Wanted(str(address), str(lines), str(query))
            text = recall_text(thread.heap, thread.state, wanted, Past.at(thread.site))
            budget = thread.state.sent.budget or options.budget or DEFAULT_BUDGET
        return paged(text, int(page), max(int(budget * min(options.policy.trim.above, 0.4) * _PAGE_SHARE) - 20, 50))

    string = {"type": "string"}
    properties = {"address": string, "lines": string, "page": {"type": "integer"}, "query": string}
    description = 'Get back text that left your context, by address (lines like "10-40") or by search query.'
    return agent_tool(RECALL_TOOL, description, {"properties": properties}, recall)


def pin_tool(host: Host) -> BaseTool:
    def pin(name: Any = "", text: Any = "") -> str:
        with conversation(host, ensure_config()) as thread:
            arrived = (x for item in thread.heap.objects[-1:] for x in item.exchanges)
            pins = {**host.pins.rules, **with_agent_pins(thread.state.pins, arrived)}
        # Calls of one step run side by side, so each counts those ahead of it.
        for call in thread.pending:
            other_name, other_text = call["args"].get("name"), call["args"].get("text") or ""
            if call["name"] == PIN_TOOL:
                if (other_name, other_text) == (name, text):
                    break
                with suppress(PinError):
                    pins = with_pin(pins, "agent", other_name, str(other_text), host.pins.room)
        with_pin(pins, "agent", name, str(text), host.pins.room)
        return PINNED if str(text) else UNPINNED

    parameters = {"properties": {"name": {"type": "string"}, "text": {"type": "string"}}, "required": ["name"]}
    return agent_tool(PIN_TOOL, "Keep a short note in your context for good. No text removes it.", parameters, pin)
