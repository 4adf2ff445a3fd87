"""Names a checkpoint by its thread, namespace and id."""

from collections.abc import Mapping
from typing import NamedTuple

from langchain_core.runnables import RunnableConfig

from langgraph_ctxgc.errors import InputError


class Place(NamedTuple):
    thread_id: str
    namespace: str
    checkpoint_id: str

    @classmethod
    def of(cls, config: RunnableConfig) -> "Place":
        given = config.get("configurable", {}) if isinstance(config, Mapping) else {}
        if given.get("thread_id") is None:
            raise InputError('The config names no thread. Pass {"configurable": {"thread_id": ...}}.')
        return cls(str(given["thread_id"]), given.get("checkpoint_ns") or "", given.get("checkpoint_id") or "")

    @property
    def config(self) -> RunnableConfig:
        checkpoint = {"checkpoint_id": self.checkpoint_id} if self.checkpoint_id else {}
        return {"configurable": {"thread_id": self.thread_id, "checkpoint_ns": self.namespace, **checkpoint}}

    @property
    def owner(self) -> str:
        """The name under which the checkpoint and its writes hold content."""
        return f"{self.checkpoint_id}|{self.namespace}"
