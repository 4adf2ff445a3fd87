"""A tool that we offer the agent, with no knowledge of the graph that runs it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.errors import SettingsError
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.state import State

STRING = {"type": "string"}

ToolAnswer = str | list[dict[str, Any]]
"""Text, or content blocks."""


@dataclass(frozen=True)
class ToolThread:
    """The thread that a tool call belongs to, and no other."""

    origin: CallOrigin
    heap: Heap
    """Without the step that is running."""
    state: State
    pending: list[Any]
    """The calls of the running step."""


class ToolRun(Protocol):
    def origin(self) -> CallOrigin: ...

    def conversation(self) -> AbstractContextManager[ToolThread]: ...


@dataclass(frozen=True)
class ToolSpec:
    """Its schema is sent with every request, so each word counts."""

    name: str
    description: str
    properties: Mapping[str, Any]
    run: Callable[..., ToolAnswer]
    """Takes a ToolRun, then the agent's arguments. An InputError or PinError reaches the agent as an error result."""
    required: Sequence[str] = ()
    offered: Literal["always", "beside side effects", "when named"] = "always"


def chosen_tools(specs: Sequence[ToolSpec], names: Sequence[str] | None) -> list[ToolSpec]:
    """`names` is `ContextGC(agent_tools=...)`. A tool that is named is always offered."""
    if names is None:
        return [spec for spec in specs if spec.offered != "when named"]
    known = [spec.name for spec in specs]
    if unknown := set(names) - set(known):
        raise SettingsError(f"There is no agent tool {min(unknown)!r}. Choose from {', '.join(known)}.")
    return [replace(spec, offered="always") for spec in specs if spec.name in names]
