"""Every way in, with the retriever node where a graph is wired by hand."""

from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from tests.support.agents import State, build, read_file


def build_with_facts(way, gc, model, tools=(read_file,), checkpointer=None):
    if way != "nodes":
        return build(way, gc, model, tools, checkpointer=checkpointer)
    builder = StateGraph(State).add_node("collector", gc.collector_node()).add_node("retriever", gc.retriever_node())
    builder.add_node("agent", lambda state: {"messages": [model.invoke(gc.view(state))]})
    builder.add_node("tools", ToolNode([*tools, *gc.tools])).add_conditional_edges("agent", tools_condition)
    for edge in [(START, "collector"), ("collector", "retriever"), ("retriever", "agent"), ("tools", "collector")]:
        builder.add_edge(*edge)
    return builder.compile(checkpointer=checkpointer)
