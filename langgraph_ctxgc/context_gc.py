"""ContextGC: takes the settings, and makes the middleware, the nodes and the tools."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, Self

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config

from langgraph_ctxgc.budget.inputs import Policy
from langgraph_ctxgc.calls.model_call import ModelCall
from langgraph_ctxgc.calls.options import Options
from langgraph_ctxgc.calls.tool_spec import chosen_tools
from langgraph_ctxgc.collector.archiving import Archiving
from langgraph_ctxgc.collector.collector import Collector
from langgraph_ctxgc.collector.system_prompt import SystemPrompts
from langgraph_ctxgc.errors import Alerts, SettingsError
from langgraph_ctxgc.facts.access import FactEngines
from langgraph_ctxgc.facts.graph_memories import GraphMemories
from langgraph_ctxgc.facts.lessons import remember_tool
from langgraph_ctxgc.facts.memory import Memory
from langgraph_ctxgc.graph.channel import can_remove, entries_in_replies
from langgraph_ctxgc.graph.host import Host, NodeSpec
from langgraph_ctxgc.graph.mistakes import NotAPart, must_be_called
from langgraph_ctxgc.graph.nodes import CollectorNode, PreModelHook, view_of
from langgraph_ctxgc.graph.ownership import Ownership
from langgraph_ctxgc.graph.shapes import messages_in, value_in
from langgraph_ctxgc.graph.wrapped_node import wrap_node
from langgraph_ctxgc.guards.declarations import Guards
from langgraph_ctxgc.guards.guarding import Guarding
from langgraph_ctxgc.handoff.compact import compact_tool
from langgraph_ctxgc.handoff.handoff import PRICE, Handoff
from langgraph_ctxgc.history.heap import LONG_ADDRESS, SHORT_ADDRESS
from langgraph_ctxgc.history.objects import QUERY_TOOL, RECALL_TOOL
from langgraph_ctxgc.pins.pinning import Pins
from langgraph_ctxgc.providers.catalog import Cache, provider_named
from langgraph_ctxgc.recall.query import query_tool
from langgraph_ctxgc.recall.tool import recall_tool
from langgraph_ctxgc.settings import (
    Collection,
    Layers,
    Trim,
    layers_below,
    require_count,
    require_strings,
    require_type,
)
from langgraph_ctxgc.state import STATE_KEY, load_state
from langgraph_ctxgc.storage.stores import HasStore, Stores
from langgraph_ctxgc.thread import Thread
from langgraph_ctxgc.usage.metering import HelperBills, Metering
from langgraph_ctxgc.usage.period import When
from langgraph_ctxgc.usage.stored import stored_usage
from langgraph_ctxgc.usage.totals import DEFAULT_PRICE, Usage

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel
    from langchain_core.tools import BaseTool
    from langgraph.checkpoint.serde.base import SerializerProtocol
    from langgraph.graph import StateGraph

    from langgraph_ctxgc.erasure import Erasure
    from langgraph_ctxgc.facts.api import Facts
    from langgraph_ctxgc.planning.composition import Composition
    from langgraph_ctxgc.planning.plan import Plan
    from langgraph_ctxgc.storage.database import Location


class ContextGC(NotAPart):
    """Keeps an agent's prompt small, cheap and valid. One object serves any number of graphs and threads.

    Args:
        budget: Input tokens that a request may have. By default the smaller of 100,000 and the model's window less
            room for output. Required where the model is not visible, which is everywhere but in the middleware.
        pins: Rules that every request holds.
        store: A SQLite path, PostgreSQL URL or GCSaver. By default the store of the graph's GCSaver, else memory.
        serde: The checkpointer's encrypting serializer, to use the store before a run has revealed it.
        model: A helper chat model that writes facts and summaries in the background. None is needed.
        embeddings: For searching facts by meaning, in place of the small default model.
        handoff: Before each commit, the agent's own model writes a note, in one more call that is mostly cached.
            False turns that off. True warns where no model can be reached.
        clock: Returns epoch seconds. The only source of time.
        enforce: Whether guards refuse and stop, or only annotate.
        max_steps: The most tool calls in one run, or None for no limit. "auto" ends a run only once 500 calls in a
            row have brought nothing new.
        provider: "provider" or "provider:model", where it cannot be recognised.
        cache: Cache prices and lifetime, in place of the provider's.
        agent_tools: Which of our tools the agent gets. By default those that the settings call for.
        stream_events: Whether trims, commits and refusals appear in `stream_mode="custom"`.
    """

    def __init__(
        self,
        budget: int | None = None,
        *,
        pins: Sequence[str] = (),
        store: Location | HasStore | None = None,
        serde: SerializerProtocol | None = None,
        model: BaseChatModel | None = None,
        embeddings: Embeddings | None = None,
        handoff: bool | None = None,
        clock: Callable[[], float] = time.time,
        enforce: bool = True,
        max_steps: int | Literal["auto"] | None = "auto",
        provider: str | None = None,
        cache: Cache | None = None,
        agent_tools: Sequence[str] | None = None,
        layers: Layers = Layers(),
        trim: Trim = Trim(),
        collection: Collection = Collection(),
        memory: Memory | None = None,
        guards: Guards = Guards(),
        stream_events: bool = False,
    ) -> None:
        if budget is not None:
            require_count("budget", budget, least=1)
        if not callable(clock):
            raise SettingsError(f"clock is {clock!r}. Give a function that returns epoch seconds, such as time.time.")
        require_type("handoff", handoff, bool, optional=True)
        writes_notes = handoff is not False
        require_type("enforce", enforce, bool)
        require_type("stream_events", stream_events, bool)
        require_type("cache", cache, Cache, optional=True)
        require_type("layers", layers, Layers)
        require_type("trim", trim, Trim)
        require_type("collection", collection, Collection)
        layers = layers_below(collection.threshold, layers)
        known = None if provider is None else provider_named(provider)
        digits = SHORT_ADDRESS if collection.keep_in_state is None else LONG_ADDRESS
        options = Options(
            budget, Policy(layers, trim, collection, PRICE if writes_notes else None), clock, known, cache, digits
        )
        alerts, stores = Alerts(), Stores(store, serde)
        self._facts = FactEngines(memory, embeddings, clock, has_helper=model is not None, has_store=stores.chosen)
        helper_bills = HelperBills()
        pinned = Pins(require_strings("pins", pins), layers.pins)
        guarding = Guarding(guards, max_steps, alerts, enforce=enforce, clock=clock)
        # Schemas lead the prompt, so a new order would break every thread's cache.
        specs = [recall_tool(options), query_tool(options), pinned.tool(), remember_tool(self._facts)]
        named = None if agent_tools is None else require_strings("agent_tools", agent_tools)
        self._tool_specs = chosen_tools([*specs, *guarding.tools(), compact_tool(options)], named)
        helper = None
        if model is not None:
            from langgraph_ctxgc.helper.work import HelperWork

            helper = HelperWork(model, self._facts, helper_bills, summarises=handoff is not True)
        collector = Collector(
            options,
            alerts,
            pinned,
            guarding,
            SystemPrompts(alerts),
            Archiving(collection.keep_in_state, can_remove, alerts),
            self._facts,
            GraphMemories(memory.store_namespace, alerts) if memory and memory.store_namespace else None,
            Metering(budget, self._tool_specs, helper_bills),
            Handoff(clock, alerts) if writes_notes else None,
            helper,
        )
        stores.on_first_use.append(lambda used: used.database.on_thread_deleted.append(collector.forget))
        keeper = self._facts.keeper
        stores.on_first_use.append(lambda used: keeper.keep(used.database))
        tools, ownership = frozenset(spec.name for spec in self._tool_specs), Ownership(self._facts.memory)
        self._host = Host(collector, stores, ownership, tools, model, stream_events, insists_on_notes=handoff is True)

    @property
    def facts(self) -> Facts:
        """Facts that outlive the prompt: add, search, roll back, import and export them."""
        from langgraph_ctxgc.facts.api import Facts

        return Facts(lambda: self._facts.ask(self._host.origin(ensure_config())))

    @property
    def tools(self) -> list[BaseTool]:
        """The agent's tools, to bind in a hand-built graph. The first is `recall`."""
        self._host.bindable = self._tools
        return list(self._tools)

    @must_be_called
    def middleware(self, *, replace_summarizer: bool = False) -> AgentMiddleware[Any, Any, Any]:
        """For `create_agent` and `create_deep_agent`. It brings the agent's tools.

        `replace_summarizer` takes the place of a deep agent's own summariser, in its default sub-agent too.
        """
        from langgraph_ctxgc.graph.middleware import ContextGCMiddleware

        return ContextGCMiddleware(self._host, self._tool_specs, replaces_summarizer=replace_summarizer)

    def attach(
        self,
        builder: StateGraph[Any, Any, Any, Any],
        *,
        model_node: str | Sequence[str],
        tool_node: str | Sequence[str] = (),
        system_prompt: str | SystemMessage | None = None,
        tools: Sequence[Any] | None = None,
        messages_key: str = "messages",
        model: Runnable[Any, Any] | None = None,
    ) -> None:
        """Wrap the model and tool nodes of a StateGraph in place, before `compile()`.

        `system_prompt` and `tools` declare what the model node adds by itself, so that the budget covers it from the
        first call. They are counted, never sent. `tools` defaults to those of the ToolNode.
        `model` is the one that the node calls, with its tools bound. With `system_prompt`, it writes the handoff notes.
        """
        from langgraph_ctxgc.graph.attach import attach

        attach(
            builder,
            _names(model_node),
            _names(tool_node),
            NodeSpec(self._host, system_prompt, tools, messages_key, model),
        )

    def wrap(
        self,
        node: Callable[..., Any] | Runnable[Any, Any],
        *,
        system_prompt: str | SystemMessage | None = None,
        tools: Sequence[Any] | None = None,
        messages_key: str = "messages",
        model: Runnable[Any, Any] | None = None,
    ) -> Runnable[Any, Any]:
        """A model node that reads the view, or a ToolNode under the guards. The arguments are those of `attach`."""
        return wrap_node(node, NodeSpec(self._host, system_prompt, tools, messages_key, model))

    def collector_node(
        self,
        *,
        system_prompt: str | SystemMessage | None = None,
        tools: Sequence[Any] | None = None,
        messages_key: str = "messages",
    ) -> Runnable[Any, Any]:
        """A node to run ahead of a model node that calls `view`."""
        return CollectorNode(NodeSpec(self._host, system_prompt, tools, messages_key), "collect", "collector")

    def retriever_node(self, *, messages_key: str = "messages") -> Runnable[Any, Any]:
        """A node that adds the relevant facts, to run between the collector node and the model node."""
        return CollectorNode(NodeSpec(self._host, messages_key=messages_key), "retrieve", "retriever")

    def view(self, state: Any, *, messages_key: str = "messages") -> list[BaseMessage]:
        """The messages to send, given a model node's state or a list of messages."""
        return view_of(state, NodeSpec(self._host, messages_key=messages_key))

    def pre_model_hook(
        self, *, system_prompt: str | SystemMessage | None = None, tools: Sequence[Any] | None = None
    ) -> Runnable[Any, Any]:
        """For `create_react_agent`. The view passes through the state there, so checkpoints store it too."""
        return PreModelHook(NodeSpec(self._host, system_prompt, tools), "whole", "pre_model_hook")

    def plan(self, messages: Any, *, messages_key: str = "messages") -> Plan:
        """What a commit would do now, to a list of messages or to a thread's state values. Changes nothing."""
        from langgraph_ctxgc.collector.commits import make_plan

        with self._host.collector.preview(self._previewed(messages, messages_key)) as (context, view):
            return make_plan(view, self._host.collector.proposed_passes(context))

    def inspect(self, messages: Any, *, messages_key: str = "messages") -> Composition:
        """The next request for a list of messages or a thread's state values: layers, objects and open failures."""
        from langgraph_ctxgc.planning.composition import compose

        with self._host.collector.preview(self._previewed(messages, messages_key)) as (context, view):
            return compose(self._host.collector.decide(context, view))

    def thread(self, thread: str | RunnableConfig) -> Thread:
        """One thread's pins, commits and audit log, by its id or its config."""
        thread_id = thread.get("configurable", {}).get("thread_id") if isinstance(thread, Mapping) else thread
        if thread_id is None:
            raise SettingsError('Name the thread by its id, or by a config like {"configurable": {"thread_id": "1"}}.')
        return Thread(str(thread_id), self._host)

    def usage(
        self,
        *,
        since: When | None = None,
        until: When | None = None,
        price: float = DEFAULT_PRICE,
        window: int | None = None,
    ) -> Usage:
        """Tokens and bill of every thread in the store, with the collector and without.

        Args:
            since: How long ago ("7d", "12h", a timedelta), a day ("2026-03-01", "yesterday") or a time.
            until: The same. A day counts whole, in UTC.
            price: Dollars for a million uncached input tokens.
            window: The input tokens that the model takes, in place of what its profile said.
        """
        return stored_usage(self._host.stores.use(), None, self._host.collector.options, price, since, until, window)

    def erase(self, namespace: str, *, dry_run: bool = False) -> Erasure:
        """Forget a user: all versions of the namespace's facts, and the threads that ran for them. Safe to repeat.

        A run names its user under the key `Memory.namespace_from`, by default "user_id". The result's `remains` says
        what is out of reach, such as another kind of checkpointer or threads that name no user.
        """
        from langgraph_ctxgc.erasure import erase

        return erase(self._host.stores, namespace, self._facts.keeper, self._host.ownership, dry_run=dry_run)

    def close(self) -> None:
        """Finish the helper model's work, then close the store, unless it is a GCSaver's. It takes 30 s at most."""
        self._host.collector.close()
        self._host.stores.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _tools(self) -> list[BaseTool]:
        from langgraph_ctxgc.graph.agent_tools import agent_tool

        host, offered = self._host, [spec for spec in self._tool_specs if spec.offered == "always"]
        return [agent_tool(spec, host, partial(host.bound_tools.add, spec.name)) for spec in offered]

    def _previewed(self, state: Any, key: str) -> ModelCall:
        history = messages_in(state, key)
        entries = value_in(state, STATE_KEY) or entries_in_replies(history)
        stored = max(entries.values(), key=lambda entry: entry.get("sent", {}).get("at", 0), default=None)
        call = ModelCall(
            history, stored, recall=RECALL_TOOL in self._host.tools, queries=QUERY_TOOL in self._host.tools
        )
        if (known := load_state(stored)) and known.sent.newest:
            call = replace(
                call,
                window=known.sent.budget,
                recall=known.sent.recall,
                queries=known.sent.queries,
                overhead=known.sent.overhead,
            )
        return call


def _names(nodes: str | Sequence[str] | None) -> tuple[str, ...]:
    return (nodes,) if isinstance(nodes, str) else tuple(nodes or ())
