"""What every adapter shares: the collector and its stores, and how a run's config becomes a model call."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc.budget.schemas import deferred_tokens, schema_tokens, tool_name
from langgraph_ctxgc.calls.model_call import CallOrigin, ModelCall
from langgraph_ctxgc.collector.collector import Collector
from langgraph_ctxgc.graph.conversations import Conversations
from langgraph_ctxgc.graph.errands import ErrandRunner, agent_model_runner, helper_model_runner, is_chat_model
from langgraph_ctxgc.graph.internals import checkpointer_of, runtime_of
from langgraph_ctxgc.graph.ownership import Ownership
from langgraph_ctxgc.graph.rewritten import Rewrites
from langgraph_ctxgc.graph.view_use import ViewUse
from langgraph_ctxgc.history.objects import QUERY_TOOL, RECALL_TOOL
from langgraph_ctxgc.providers.catalog import input_window
from langgraph_ctxgc.settings import require_type
from langgraph_ctxgc.storage.store import Store
from langgraph_ctxgc.storage.stores import Stores, same_place


@dataclass
class Host:
    collector: Collector
    stores: Stores
    ownership: Ownership
    tools: frozenset[str]
    """The names of our tools that are turned on."""
    helper: BaseChatModel | None = None
    stream_events: bool = False
    insists_on_notes: bool = False
    bound_tools: set[str] = field(default_factory=set)
    """Those of `gc.tools` that a model or a ToolNode was given."""
    bindable: Sequence[Any] = ()
    """`gc.tools`, once they have been asked for."""
    has_retriever_node: bool = False
    guards_tools: bool = False
    """Some graph runs its tools under the guards."""
    rewrites: Rewrites = field(default_factory=Rewrites)
    message_keys: dict[str, None] = field(default_factory=lambda: {"messages": None})
    """Where the graphs keep their messages, so that our tools can find them."""
    view_use: ViewUse = field(default_factory=ViewUse)

    def __post_init__(self) -> None:
        self.conversations = Conversations(self.collector.alerts)

    def origin(self, config: RunnableConfig, node: str | None = None, channel: str = "messages") -> CallOrigin:
        configurable = config.get("configurable", {})
        thread_id = configurable.get("thread_id")
        saver = checkpointer_of(configurable)
        store = self.store_beside(saver)
        if not store.database.durable and is_durable(saver):
            self.collector.alerts.once(
                "volatile store",
                "The checkpointer is durable, but the audit log and facts are kept in memory and will not survive a "
                'restart. Pass ContextGC(store="agent.db"), or use GCSaver.',
            )
        offered = _store_of(saver)
        if offered and thread_id is not None:
            offered.owners.set_rule(str(thread_id), self.ownership.marks)
        saver_has_store = bool(offered and same_place(offered, store))
        witness, deletes_unseen = {}, not (saver_has_store or store.has_saver)
        if deletes_unseen and isinstance(saver, BaseCheckpointSaver) and thread_id is not None:
            witness = self.conversations.enter(store, str(thread_id), saver, config, channel)
        runtime = runtime_of(configurable)
        return CallOrigin(
            thread_id=None if thread_id is None else str(thread_id),
            # The last part names the running task; the rest names its graph.
            namespace=configurable.get("checkpoint_ns", "").rpartition("|")[0],
            node=config.get("metadata", {}).get("langgraph_node", "") if node is None else node,
            store=store,
            configurable=configurable,
            channel=channel,
            context=runtime and runtime.context,
            graph_store=runtime and runtime.store,
            stream_events=self.stream_events,
            owners=self.ownership.marks(configurable),
            witness=witness,
            saver_has_store=saver_has_store,
        )

    def helper_errands(self, obstacle: str, other_cure: str = "") -> ErrandRunner | None:
        """For notes that the agent's own model cannot write. The agent waits for a helper only with `handoff=True`."""
        if not self.insists_on_notes:
            return None
        if self.helper:
            return helper_model_runner(self.helper)
        self.collector.alerts.once(
            "handoff model",
            f"handoff=True, but {obstacle}, so no notes will be written. "
            f"Give ContextGC a helper as model=...{other_cure}.",
        )
        return None

    def store_beside(self, saver: object) -> Store:
        if not isinstance(saver, BaseCheckpointSaver):
            return self.stores.use()
        store = self.stores.use(offered) if (offered := _store_of(saver)) else self.stores.own()
        self.stores.protect_like(saver.serde)
        return store


def _store_of(saver: object) -> Store | None:
    """That of a GCSaver."""
    return store if isinstance(store := getattr(saver, "store", None), Store) else None


def is_durable(saver: object) -> bool:
    if store := _store_of(saver):
        return store.database.durable
    return isinstance(saver, BaseCheckpointSaver) and not isinstance(saver, InMemorySaver)


@dataclass(frozen=True)
class NodeSpec:
    """What a model node adds to the request out of our sight, as far as the user declares it."""

    host: Host
    system_prompt: str | SystemMessage | None = None
    tools: Sequence[Any] | None = None
    messages_key: str = "messages"
    model: Runnable[Any, Any] | None = None

    def __post_init__(self) -> None:
        self.host.collector.budget(ModelCall(()))  # No model is visible from a node, so a budget is required.
        require_type("model", self.model, Runnable, optional=True)
        self.host.message_keys[self.messages_key] = None

    def call(self, history: Sequence[BaseMessage], stored: object, config: RunnableConfig, node: str) -> ModelCall:
        system = SystemMessage(self.system_prompt) if isinstance(self.system_prompt, str) else self.system_prompt
        tools = self.host.bindable if self.tools is None and self.host.bound_tools else self.tools or ()
        return ModelCall(
            history=history,
            stored=stored,
            origin=self.host.origin(config, node, self.messages_key),
            system=system,
            tool_tokens=schema_tokens(tools),
            deferred=deferred_tokens(tools),
            tools=tools,
            recall=self._recall_is_bound(),
            window=input_window(self.model),
            queries=QUERY_TOOL in self._bound(),
            sees_all=False,
        )

    def errands(self, node: object = None) -> ErrandRunner | None:
        """A node may do more than call its model, so it is never run twice."""
        if self.host.collector.options.policy.handoff is None:
            return None
        if model := self.model or (node if isinstance(node, Runnable) and is_chat_model(node) else None):
            return agent_model_runner(model)
        return self.host.helper_errands(
            "this node's model is out of reach", ", or give attach or wrap the model with its tools bound, as model=..."
        )

    def _recall_is_bound(self) -> bool:
        host, bound = self.host, RECALL_TOOL in self._bound()
        if RECALL_TOOL in host.tools and not bound:
            host.collector.alerts.once(
                "recall",
                "The agent cannot get collected text back, because it lacks the recall tool. Add it to the model and "
                "the tool node: tools = [*tools, *gc.tools]; model.bind_tools(tools); ToolNode(tools).",
            )
        return bound

    def _bound(self) -> frozenset[str]:
        return self.host.tools.intersection(self.host.bound_tools if self.tools is None else map(tool_name, self.tools))
