"""Add the collector to a StateGraph that the user has already built."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langgraph.graph import StateGraph
from langgraph.prebuilt import ToolNode

from langgraph_ctxgc.errors import SettingsError
from langgraph_ctxgc.graph.channel import PrivateState
from langgraph_ctxgc.graph.host import NodeSpec
from langgraph_ctxgc.graph.internals import add_state_keys
from langgraph_ctxgc.graph.tool_node import GuardedNode, guard_tool_node, is_guarded
from langgraph_ctxgc.graph.wrapped_node import WrappedNode

Builder = StateGraph[Any, Any, Any, Any]


def attach(builder: Builder, model_nodes: Sequence[str], tool_nodes: Sequence[str], spec: NodeSpec) -> None:
    """Nodes are wrapped in place, so every edge, Command and Send that led to them still does."""
    _check(builder, model_nodes, tool_nodes, spec)
    runners = [builder.nodes[name].runnable for name in tool_nodes]
    if spec.tools is None and runners and all(isinstance(runner, ToolNode) for runner in runners):
        tools = [tool for runner in runners if isinstance(runner, ToolNode) for tool in runner.tools_by_name.values()]
        spec = replace(spec, tools=tools)
    if "__root__" not in builder.channels:
        add_state_keys(builder, PrivateState)
    for name in model_nodes:
        model = builder.nodes[name]
        builder.nodes[name] = replace(model, runnable=WrappedNode(model.runnable, spec))
    for name in tool_nodes:
        node: Any = builder.nodes[name].runnable
        guarded = guard_tool_node(node, spec.host) if isinstance(node, ToolNode) else GuardedNode(node, spec)
        builder.nodes[name] = replace(builder.nodes[name], runnable=guarded)
    collector = spec.host.collector
    if collector.guards.needs_durable_log and not any(is_guarded(n.runnable) for n in builder.nodes.values()):
        collector.alerts.once(
            "unguarded", "Tools with side effects are declared, but no node is guarded. Pass tool_node=... to attach."
        )


def _check(builder: Builder, model_nodes: Sequence[str], tool_nodes: Sequence[str], spec: NodeSpec) -> None:
    if not isinstance(builder, StateGraph) or builder.compiled:
        raise SettingsError("attach takes a StateGraph before compile(). For create_agent, use gc.middleware().")
    if not model_nodes:
        raise SettingsError("attach needs the name of at least one model_node.")
    names = [*model_nodes, *tool_nodes]
    for name in names:
        if name not in builder.nodes:
            known = ", ".join(map(repr, builder.nodes)) or "none yet"
            raise SettingsError(f"The graph has no node {name!r}. Add it before attach; its nodes are {known}.")
        node = builder.nodes[name].runnable
        if isinstance(node, WrappedNode) or is_guarded(node) or names.count(name) > 1:
            raise SettingsError(f"The node {name!r} would be wrapped twice. Attach or wrap each node once.")
    if not {spec.messages_key, "__root__"} & builder.channels.keys():
        raise SettingsError(f"The graph's state has no key {spec.messages_key!r}. Name it with messages_key=...")
