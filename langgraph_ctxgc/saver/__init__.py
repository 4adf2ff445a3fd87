"""The checkpointer."""

from langgraph_ctxgc.saver.gc_saver import GCSaver

__all__ = ["GCSaver"]
