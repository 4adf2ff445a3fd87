"""The one module that knows LangGraph's private names, and the public ones that older versions lack.

None of them is needed to import the package. Where one is missing, what depends on it warns or raises when it is used.
"""

# mypy: implicit-reexport

import inspect
import sys
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import Runnable
from langgraph.types import Send

from langgraph_ctxgc.errors import Alerts, SettingsError, StoreError

if TYPE_CHECKING:
    from langgraph.channels.base import BaseChannel
    from langgraph.runtime import Runtime

_alerts = Alerts()


def _lacks(name: str, effect: str) -> str:
    return (
        f"LangGraph {version('langgraph')} lacks {name}, so {effect}. "
        "Upgrade langgraph-ctxgc, or go back to the LangGraph that it last worked with."
    )


@dataclass(frozen=True)
class _Name:
    module: str
    name: str
    effect: str = ""
    """What follows if it is missing."""

    def find(self) -> Any:
        try:
            return getattr(sys.modules.get(self.module) or import_module(self.module), self.name, None)
        except ImportError:
            return None

    def or_warn(self) -> Any:
        if (found := self.find()) is None:
            _alerts.once(self.name, _lacks(self.name, self.effect))
        return found

    def or_raise(self) -> Any:
        if (found := self.find()) is None:
            raise SettingsError(_lacks(self.name, self.effect))
        return found


# The running graph

_CONSTANTS = "langgraph._internal._constants"
_CHECKPOINTER = _Name(
    _CONSTANTS, "CONFIG_KEY_CHECKPOINTER", "a GCSaver's store is used only if it is also given as ContextGC(store=...)"
)
_RUNTIME = _Name(_CONSTANTS, "CONFIG_KEY_RUNTIME", "no events are streamed, and GCSaver(gc=...) collects nothing")
_DURABILITY = _Name(_CONSTANTS, "CONFIG_KEY_DURABILITY", "a run that was killed before it saved counts as deleted")
_READ = _Name(
    _CONSTANTS, "CONFIG_KEY_READ", "the agent's tools fail, and collector nodes and hooks decide afresh at each call"
)


def checkpointer_of(configurable: Mapping[str, Any]) -> object:
    return configurable.get(_CHECKPOINTER.or_warn())


def runtime_of(configurable: Mapping[str, Any]) -> "Runtime[Any] | None":
    """None outside a run, as in `get_state`."""
    return configurable.get(_RUNTIME.or_warn())


def saves_at_exit(configurable: Mapping[str, Any]) -> bool:
    return configurable.get(_DURABILITY.or_warn()) == "exit"


def step_of(checkpoint_id: str) -> int:
    """A checkpoint's id carries its step, from -2 on. A subgraph has no other way to learn that of the top graph."""
    return (uuid.UUID(checkpoint_id).clock_seq + 2) % 2**14 - 2


def state_reader(configurable: Mapping[str, Any]) -> Callable[[str], Any] | None:
    """Reads a key of the running graph's state, and raises KeyError if there is no such key."""
    return configurable.get(_READ.or_warn())


def channels_of(configurable: Mapping[str, Any]) -> "dict[str, BaseChannel[Any, Any, Any]]":
    """The running graph's channels by key. They are one of the arguments that the reader was made with."""
    from langgraph.channels.base import BaseChannel

    if (read := state_reader(configurable)) is None:
        return {}
    for given in getattr(read, "args", ()):
        if isinstance(given, dict) and isinstance(next(iter(given.values()), None), BaseChannel):
            return given
    effect = "keep_in_state removes nothing, and the guards take it that the state's messages have a reducer"
    _alerts.once("channels", _lacks("a task's channels", effect))
    return {}


# People in the loop

_NO_REVIEWS = "the guards may refuse a call that a person has approved, and log an edited one as the model wrote it"
_SCRATCHPAD = _Name(_CONSTANTS, "CONFIG_KEY_SCRATCHPAD", _NO_REVIEWS)
_INTERRUPT = _Name(_CONSTANTS, "INTERRUPT", _NO_REVIEWS)
_EDITS = _Name("langchain.agents.middleware.human_in_the_loop", "_EDITED_TOOL_CALLS_KEY")


def answers_to_task(configurable: Mapping[str, Any]) -> list[Any]:
    """What the running task was resumed with, whether or not its `interrupt()` calls have been reached yet."""
    if (scratchpad := configurable.get(_SCRATCHPAD.or_warn())) is None:
        return []
    unclaimed = scratchpad.get_null_resume(False)
    return [*scratchpad.resume, *([] if unclaimed is None else [unclaimed])]


def interrupts_in(writes: Iterable[tuple[str, str, Any]]) -> list[Any]:
    """The values that `interrupt()` was called with, among a checkpoint's pending writes."""
    raised = (value for _, channel, value in writes if channel == _INTERRUPT.or_warn())
    return [one.value for value in raised for one in (value if isinstance(value, list | tuple) else [value])]


def reviewers_edits_key() -> str:
    """Where HumanInTheLoopMiddleware keeps edited calls. A version that has no such key edits the reply itself."""
    return _EDITS.find() or ""


# Nodes and graphs

_FIELDS = "langgraph._internal._fields"
_ONLY_DICTS = "a wrapped node must return a dict or a Command"
_ANNOTATED_KEYS = _Name(_FIELDS, "get_cached_annotated_keys", _ONLY_DICTS)
_UPDATE_AS_TUPLES = _Name(_FIELDS, "get_update_as_tuples", _ONLY_DICTS)
_COERCE = _Name("langgraph._internal._runnable", "coerce_to_runnable", "gc.wrap takes no function: use gc.attach")


def update_in(state: object) -> dict[str, Any] | None:
    """What LangGraph writes when a node returns this dataclass or Pydantic model. None for any other object."""
    keys = _ANNOTATED_KEYS.or_raise()(type(state))
    return dict(_UPDATE_AS_TUPLES.or_raise()(state, keys)) if keys else None


def as_runnable(node: Any, name: str | None) -> Runnable[Any, Any]:
    """A node as `add_node` would run it, with `config`, `runtime` and `store` injected."""
    return node if isinstance(node, Runnable) else _COERCE.or_raise()(node, name=name, trace=False)


def add_state_keys(builder: object, schema: type[Any]) -> None:
    """Give a graph the keys of `schema`, without adding them to its input or output."""
    if add := getattr(builder, "_add_schema", None):
        add(schema)
    else:
        _alerts.once("schema", _lacks("_add_schema", "the collector's state travels in the metadata of replies"))


def tools_of(tool_runtime: object) -> Sequence[Any]:
    """All tools of the node that runs a call. Empty where LangGraph is too old to say."""
    return getattr(tool_runtime, "tools", ())


class ToolNodeParts:
    """The methods by which a ToolNode runs a step (`run`) and one call of it (`run_one`)."""

    def __init__(self, node: Any) -> None:
        self._node = node
        try:
            self.run, self.arun = node._func, node._afunc
            self.run_one, self.arun_one = node._run_one, node._arun_one
            self.messages_key, self._extract_state = node._messages_key, node._extract_state
        except AttributeError as error:
            effect = "a ToolNode cannot be guarded: call it from a function, and make that the tool node"
            raise SettingsError(_lacks(f"ToolNode.{error.name}", effect)) from None
        self._needs_config = "config" in inspect.signature(self._extract_state).parameters

    def state_in(self, input: Any, config: Mapping[str, Any]) -> Any:
        """The graph's state, also where the node was sent a single call."""
        return self._extract_state(input, config) if self._needs_config else self._extract_state(input)

    def redirect(self, hooks: Any) -> None:
        """Have the node call the four methods of `hooks` in place of its own."""
        vars(self._node).update(func=hooks.run, afunc=hooks.arun, _run_one=hooks.run_one, _arun_one=hooks.arun_one)


# Checkpointers


def postgres_cursor(saver: Any) -> Any:
    """A context manager for a cursor of a PostgresSaver or AsyncPostgresSaver, under the saver's own lock."""
    if not hasattr(saver, "_cursor"):
        effect = "single checkpoints cannot be deleted from it: use delete_thread"
        raise SettingsError(_lacks(f"{type(saver).__name__}._cursor", effect))
    return saver._cursor(pipeline=True)


def send_parts(send: Send) -> dict[str, Any]:
    return {"node": send.node, "arg": send.arg, "timeout": getattr(send, "timeout", None)}


def send_from(parts: Mapping[str, Any]) -> Send:
    """A Send has had a timeout since LangGraph 1.2."""
    if parts["timeout"] is None:
        return Send(parts["node"], parts["arg"])
    if "timeout" not in inspect.signature(Send).parameters:
        raise StoreError("This checkpoint has a Send with a timeout, which needs langgraph 1.2. Upgrade langgraph.")
    return Send(**parts)


def _type(module: str, name: str, base: type = object) -> type:
    """A LangGraph that lacks a type makes no values of it, so a class without instances stands in."""
    return _Name(f"langgraph.checkpoint.{module}", name).find() or type(name, (base,), {})


if TYPE_CHECKING:
    from langgraph.checkpoint.base import DeltaChannelHistory, TranscriptConflictError
    from langgraph.checkpoint.serde.types import _DeltaSnapshot as DeltaSnapshot
    from langgraph.checkpoint.serde.types import _Transcript as Transcript
    from langgraph.checkpoint.serde.types import _TranscriptEntry as TranscriptEntry
    from langgraph.checkpoint.serde.types import _TranscriptRef as TranscriptRef
    from langgraph.checkpoint.serde.types import _TranscriptWrite as TranscriptWrite
else:
    DeltaChannelHistory = _type("base", "DeltaChannelHistory", dict)
    TranscriptConflictError = _type("base", "TranscriptConflictError", ValueError)
    DeltaSnapshot = _type("serde.types", "_DeltaSnapshot")
    Transcript = _type("serde.types", "_Transcript")
    TranscriptEntry = _type("serde.types", "_TranscriptEntry")
    TranscriptRef = _type("serde.types", "_TranscriptRef")
    TranscriptWrite = _type("serde.types", "_TranscriptWrite")
