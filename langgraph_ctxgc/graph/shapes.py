"""Read and change graph states and node updates, whatever their class."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeGuard

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.types import Command, Overwrite, Send
from pydantic import BaseModel

from langgraph_ctxgc.errors import SettingsError
from langgraph_ctxgc.graph.internals import update_in
from langgraph_ctxgc.state import STATE_KEY
from langgraph_ctxgc.view.view import OUR_ID


def value_in(state: Any, key: str) -> Any:
    return state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)


def messages_in(state: Any, key: str) -> list[BaseMessage]:
    messages = state if isinstance(state, list | tuple) else value_in(state, key)
    if not isinstance(messages, list | tuple):
        raise SettingsError(f"The state has no list of messages under {key!r}. Name the key with messages_key=...")
    # A state without the add_messages reducer may hold dicts and tuples.
    return list(messages) if all(isinstance(m, BaseMessage) for m in messages) else convert_to_messages(messages)


def with_messages(state: Any, key: str, messages: list[BaseMessage]) -> Any:
    if isinstance(state, list):
        return messages
    if isinstance(state, Mapping):
        return {**{name: value for name, value in state.items() if name != STATE_KEY}, key: messages}
    if isinstance(state, BaseModel):
        return state.model_copy(update={key: messages})
    changed = copy.copy(state)
    object.__setattr__(changed, key, messages)
    return changed


def map_update(result: Any, key: str, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to each value that a node's result writes to `key`."""
    if isinstance(result, Command):
        if _is_pairs(result.update):
            return replace(result, update=[(k, change(v) if k == key else v) for k, v in result.update])
        if isinstance(result.update, list | tuple):  # The state is a bare list of messages.
            return replace(result, update=change(result.update))
        return replace(result, update=map_update(result.update, key, change))
    if isinstance(result, list | tuple):
        return [map_update(part, key, change) for part in result]
    if result is not None and not isinstance(result, Mapping) and (update := update_in(result)) is not None:
        result = update
    return {**result, key: change(result[key])} if isinstance(result, Mapping) and key in result else result


def map_sends(result: Any, key: str, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to the messages under `key` that a node's result sends to other nodes."""
    if isinstance(result, Command):
        return replace(result, goto=map_sends(result.goto, key, change))
    if isinstance(result, list | tuple):
        return [map_sends(part, key, change) for part in result]
    if isinstance(result, Send) and isinstance(messages := value_in(result.arg, key), list | tuple):
        result = copy.copy(result)
        result.arg = with_messages(result.arg, key, change(messages))
    return result


def _is_pairs(update: Any) -> TypeGuard[Sequence[tuple[str, Any]]]:
    return isinstance(update, list | tuple) and all(isinstance(u, tuple) and len(u) == 2 for u in update)


def with_write_in(command: Command[Any], update: dict[str, Any]) -> Command[Any]:
    """The same command with one more write, for where only a single command can be passed on."""
    own = command.update or {}
    if isinstance(own, Mapping):
        # A sub-agent that hands over its whole state hands over its own entry too.
        own = {name: value for name, value in own.items() if name != STATE_KEY}
        merged = [*own.items(), *update.items()] if own.keys() & update.keys() else own | update
        return replace(command, update=merged)
    return replace(command, update=[*own, *update.items()]) if _is_pairs(own) else command


def with_write(result: Any, update: dict[str, Any]) -> Any:
    """A node's result with one more write to its own graph's state."""
    own = result.update if isinstance(result, Command) and result.graph is None else result
    if own is None or (isinstance(own, Mapping) and not own.keys() & update.keys()):
        merged = {**(own or {}), **update}
        return replace(result, update=merged) if isinstance(result, Command) else merged
    return [*(result if isinstance(result, list | tuple) else [result]), Command(update=update)]


class UpdateMapper:
    """Maps a node's update back onto the history, so that our stubs never replace the originals.

    A node that returns `state["messages"] + [reply]` gets what it would have got without us: history + [reply].
    """

    def __init__(self, history: Sequence[BaseMessage], view: Sequence[BaseMessage]) -> None:
        self._history = history
        self._places = {id(message): place for place, message in enumerate(history)}
        self._by_id = {message.id: place for place, message in enumerate(history) if message.id}
        self.view = [
            m if m.id or id(m) in self._places else m.model_copy(update={"id": f"{OUR_ID}copy-{number}"})
            for number, m in enumerate(view)
        ]
        """What to give the node. Each message of ours has an id, by which a copy of it is recognised."""
        self._ours = {message.id for message in self.view if id(message) not in self._places}
        self._shown = {place for message in self.view if (place := self._place(message)) is not None}
        self.new: list[Any] = []
        """What the node added."""

    def restore(self, written: Any) -> Any:
        if isinstance(written, Overwrite):
            return Overwrite(self.restore(written.value))
        if not isinstance(written, list | tuple):
            self.new.append(written)
            return written
        echoed: dict[int, Any] = {}
        before: list[Any] = []
        after: list[Any] = []
        ours = False
        for message in self._recognised(written):
            if getattr(message, "type", None) == "remove" and message.id.startswith(OUR_ID):
                continue  # The state never held it, and add_messages raises on an unknown id.
            place = self._place(message)
            if _id(message) in self._ours:
                ours = True
                if place is not None:
                    echoed[place] = self._history[place]
            elif place is not None:
                echoed[place] = message
            else:
                (after if echoed or ours else before).append(message)
        self.new += before + after
        if not echoed and not ours:
            return written if len(before) == len(written) else before
        # What the node never saw stays, unless the node dropped the part of the view that stood for it.
        hidden = any(str(_id(message)).startswith(OUR_ID) for message in written) or self._shown <= echoed.keys()
        kept = [
            echoed.get(place, message)
            for place, message in enumerate(self._history)
            if place in echoed or (hidden and place not in self._shown)
        ]
        return [*before, *kept, *after]

    def _recognised(self, written: Sequence[Any]) -> Sequence[Any]:
        """A node may have copied the list deeply, and messages without an id are then known only by position."""
        if all(map(_id, self.view)):
            return written
        for start in range(min(3, len(written) - len(self.view) + 1)):
            if list(written[start : start + len(self.view)]) == self.view:
                return [*written[:start], *self.view, *written[start + len(self.view) :]]
        return written

    def _place(self, message: Any) -> int | None:
        if getattr(message, "type", None) == "remove":
            return None
        return self._places.get(id(message), self._by_id.get(_id(message) or ""))


def _id(message: Any) -> str | None:
    if getattr(message, "type", None) == "remove":
        return None
    found = message.get("id") if isinstance(message, dict) else getattr(message, "id", None)
    return found if isinstance(found, str) else None
