"""The running graph's channels: the collector's private key, with an entry for each model node, and the messages."""

import dataclasses
import types
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Annotated, Any

from langchain_core.messages import BaseMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels.base import BaseChannel
from pydantic import BaseModel
from typing_extensions import TypedDict, is_typeddict

from langgraph_ctxgc.calls.model_call import CallOrigin, Request
from langgraph_ctxgc.graph.internals import channels_of, state_reader
from langgraph_ctxgc.state import STATE_KEY, State, dump_state

MISSING: Any = object()


def merge_entries(known: Any, update: Any) -> dict[str, Any]:
    """Parallel model nodes write in the same step, each its own entry."""
    return {
        **(known if isinstance(known, Mapping) else {}),
        **(update if isinstance(update, Mapping) else {"": update}),
    }


Entries = Annotated[dict[str, Any], merge_entries]


class PrivateState(TypedDict, total=False):
    _ctxgc: Entries


def read_channel(config: RunnableConfig, name: str) -> Any:
    """A key of the running graph's state, whatever the node's own input is. MISSING if the graph has no such key."""
    read = state_reader(config.get("configurable", {}))
    try:
        return read(name) if read else MISSING
    except KeyError:
        return MISSING


def entry_of(entries: Any, node: str) -> object:
    """Whatever is not a mapping is passed on, so that it is noticed as damage."""
    if isinstance(entries, Mapping):
        return entries.get(node)
    return None if entries is MISSING else entries


def update_for(request: Request, state: State, node: str, messages_key: str) -> dict[str, Any]:
    removals = {messages_key: [RemoveMessage(id=id) for id in request.removals]} if request.removals else {}
    return {STATE_KEY: {node: dump_state(state)}, **removals}


@cache
def with_private_key(schema: type[Any]) -> type[Any] | None:
    """As a node's input schema, it adds our key to the graph and still gives the node an instance of `schema`."""
    if is_typeddict(schema):
        return _subclass(schema, {})
    if not (dataclasses.is_dataclass(schema) or issubclass(schema, BaseModel)):
        return None

    def construct(cls: type[Any], /, **values: Any) -> Any:
        return schema(**{name: value for name, value in values.items() if name != STATE_KEY})

    return _subclass(schema, {"__new__": construct})


def _subclass(schema: type[Any], members: dict[str, Any]) -> type[Any]:
    body = {"__annotations__": {STATE_KEY: Entries}, "__module__": schema.__module__, **members}
    return types.new_class(schema.__name__, (schema,), exec_body=lambda namespace: namespace.update(body))


def can_remove(origin: CallOrigin, message: BaseMessage) -> bool:
    """Whether the graph's reducer honours a removal, tried on a copy of its channel. `operator.add` would append it."""
    channels = channels_of(origin.configurable).values()
    return any(_holds(channel, message) and _removes(channel, message) for channel in channels)


def _holds(channel: BaseChannel[object, object, object], message: BaseMessage) -> bool:
    value = channel.get() if channel.is_available() else None
    return isinstance(value, list) and any(getattr(item, "id", None) == message.id for item in value)


def _removes(channel: BaseChannel[object, object, object], message: BaseMessage) -> bool:
    try:
        trial = channel.from_checkpoint([message.model_copy()])
        trial.update([[RemoveMessage(id=str(message.id))]])
        return trial.get() == []
    except Exception:  # A user's reducer may raise anything at what it does not know.
        return False


def entries_in_replies(history: Sequence[BaseMessage], node: str | None = None) -> Mapping[str, Any]:
    carried = (message.response_metadata.get(STATE_KEY) for message in reversed(history))
    return next((e for e in carried if isinstance(e, Mapping) and (node is None or node in e)), {})
