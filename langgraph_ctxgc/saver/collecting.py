"""Collection for a graph that cannot be edited: each run starts from the view, and checkpoints keep the history."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint, CheckpointTuple

from langgraph_ctxgc.calls.model_call import CallOrigin, ModelCall
from langgraph_ctxgc.graph.checkpointers.place import Place
from langgraph_ctxgc.graph.internals import runtime_of
from langgraph_ctxgc.state import dump_state
from langgraph_ctxgc.storage.codec import Serializer
from langgraph_ctxgc.storage.store import Store
from langgraph_ctxgc.storage.stores import same_place

if TYPE_CHECKING:
    from langgraph_ctxgc.graph.host import Host

_KEY = "messages"
_NODE = "between turns"
# A run passes the config of the checkpoint it loaded to every put. Keys with two underscores are not stored.
_HANDED = "__ctxgc_handed"


@dataclass(frozen=True)
class _Handed:
    """The view that a run was given, and the messages it stands for."""

    view: list[BaseMessage] = field(repr=False)
    history: list[BaseMessage] = field(repr=False)

    def undo(self, messages: list[BaseMessage]) -> list[BaseMessage]:
        """Turn a run's messages back into the history, keeping the run's own changes."""
        if messages[: len(self.view)] == self.view:
            return self.history + messages[len(self.view) :]
        if not all(getattr(message, "id", None) for message in (*self.history, *messages)):
            return messages
        given, now = {m.id: m for m in self.view}, {m.id: m for m in messages}
        kept = [m for m in self.history if m.id in now or m.id not in given]
        edited = {id: message for id, message in now.items() if id in given and message != given[id]}
        return [edited.get(m.id, m) for m in kept] + [m for m in messages if m.id not in given]


class BetweenTurns:
    def __init__(self, host: Host, store: Store, serde: Serializer) -> None:
        host.collector.budget(ModelCall(()))  # No model is visible from here, so a budget is required.
        self._host, self._store = host, store
        host.stores.use(store)
        host.stores.protect_like(serde)

    def hand_over(self, config: RunnableConfig, saved: CheckpointTuple) -> CheckpointTuple:
        """Put the view into a checkpoint that the top graph loads to run. `get_state` still gets the history."""
        place, values = Place.of(saved.config), saved.checkpoint["channel_values"]
        if runtime_of(config["configurable"]) is None or place.namespace:
            return saved
        messages = values.get(_KEY)
        if not isinstance(messages, list) or not all(isinstance(message, BaseMessage) for message in messages):
            self._host.collector.alerts.once(
                _NODE,
                f"GCSaver(gc=...) collects nothing, as checkpoints hold no plain list of messages under {_KEY!r}. "
                "Use gc.middleware() or gc.attach().",
            )
            return saved
        # A turn that was interrupted is resumed as it was left.
        end = next((n + 1 for n in range(len(messages) - 1, -1, -1) if _ends_turn(messages[n])), 0)
        if not end:
            return saved
        handed = _Handed(self._view(messages[:end], place.thread_id, config), messages[:end])
        return saved._replace(
            config={"configurable": {**saved.config["configurable"], _HANDED: handed}},
            checkpoint={**saved.checkpoint, "channel_values": {**values, _KEY: handed.view + messages[end:]}},
        )

    def _view(self, history: list[BaseMessage], thread_id: str, config: RunnableConfig) -> list[BaseMessage]:
        store, collector = self._host.stores.use(self._store), self._host.collector
        origin = self._origin(thread_id, config)
        # The graph has no key for the collector's state. On a fork, the collector sees that the history changed.
        call = ModelCall(history, store.directives.of(thread_id).get(_NODE), origin, recall=False, sees_all=False)
        request = collector.prepare(call)
        store.directives.put(thread_id, _NODE, dump_state(request.state))
        return request.messages

    def _origin(self, thread_id: str, config: RunnableConfig) -> CallOrigin:
        configurable, store = config["configurable"], self._host.stores.use(self._store)
        runtime = runtime_of(configurable)
        context, graph_store = (runtime.context, runtime.store) if runtime else (None, None)
        origin = CallOrigin(thread_id, "", _NODE, store, configurable, context=context, graph_store=graph_store)
        owners = self._host.ownership.marks(configurable)
        return replace(origin, owners=owners, saver_has_store=same_place(store, self._store))

    def writing(self, config: RunnableConfig) -> None:
        """Have the saver record a thread's user. The collector never sees a thread of only one turn."""
        self._store.owners.set_rule(Place.of(config).thread_id, self._host.ownership.marks)

    def take_back(self, config: RunnableConfig, checkpoint: Checkpoint) -> Checkpoint:
        """The checkpoint to store for a run that may have been handed a view."""
        handed, values = config["configurable"].get(_HANDED), checkpoint["channel_values"]
        if not isinstance(handed, _Handed) or Place.of(config).namespace or not isinstance(values.get(_KEY), list):
            return checkpoint
        return {**checkpoint, "channel_values": {**values, _KEY: handed.undo(values[_KEY])}}


def _ends_turn(message: BaseMessage) -> bool:
    return isinstance(message, AIMessage) and not message.tool_calls and not message.invalid_tool_calls
