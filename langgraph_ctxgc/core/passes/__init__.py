"""Passes propose edits. They change nothing, and the planner decides."""

from langgraph_ctxgc.core.passes.draft import Draft, Pass
from langgraph_ctxgc.core.passes.fold import Fold
from langgraph_ctxgc.core.passes.mask import Mask
from langgraph_ctxgc.core.passes.prune import Prune

__all__ = ["Draft", "Fold", "Mask", "Pass", "Prune"]
