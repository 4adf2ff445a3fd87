"""The agent's tools that belong to the guards."""

from typing import Any

from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool

from langgraph_ctxgc.graph.host import Host
from langgraph_ctxgc.graph.tools import agent_tool, conversation
from langgraph_ctxgc.guards.duplicates import ALLOWED, REPEAT_TOOL
from langgraph_ctxgc.guards.milestones import MILESTONE_TOOL, RECORDED, Milestone
from langgraph_ctxgc.guards.tried import TRIED_TOOL, tried
from langgraph_ctxgc.runtime.guarding import guarding_of


def milestone_tool(host: Host) -> BaseTool:
    def milestone(**parts: Any) -> str:
        Milestone.from_json(parts).require_room()
        return RECORDED

    properties = {name: {"type": "string"} for name in ("goals", "done", "constraints", "remaining")}
    description = "Record progress when a subtask ends. One item per line."
    return agent_tool(MILESTONE_TOOL, description, {"properties": properties}, milestone)


def tried_tool(host: Host) -> BaseTool:
    def look_up(query: Any = "") -> str:
        with conversation(host, ensure_config()) as thread:
            objects, log = list(thread.heap.objects), guarding_of(host.collector).gate(thread.site).log
        return tried(str(query), objects, log, thread.site.scope)

    parameters = {"properties": {"query": {"type": "string"}}, "required": ["query"]}
    return agent_tool(TRIED_TOOL, "List your earlier calls that hold these words, with outcomes.", parameters, look_up)


def repeat_tool(host: Host) -> BaseTool:
    parameters = {"properties": {"reason": {"type": "string"}}, "required": ["reason"]}
    description = "Let a call that was refused as a duplicate run once more."
    return agent_tool(REPEAT_TOOL, description, parameters, lambda reason="": ALLOWED)
