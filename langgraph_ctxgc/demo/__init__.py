"""One coding task for a real agent graph, with a scripted model. It serves `ctxgc demo` and the notebooks."""

from langgraph_ctxgc.demo.scripted import ScriptedModel
from langgraph_ctxgc.demo.task import TURNS, Trimming
from langgraph_ctxgc.demo.workspace import Workspace

__all__ = ["TURNS", "ScriptedModel", "Trimming", "Workspace"]
