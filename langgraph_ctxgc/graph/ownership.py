"""Whom a run is for, as far as erasing is concerned."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.facts.access import run_value
from langgraph_ctxgc.facts.fact import Scope
from langgraph_ctxgc.facts.memory import Memory
from langgraph_ctxgc.graph.internals import runtime_of
from langgraph_ctxgc.storage.owners import MARK_PREFIX


def mark_of(name: str) -> str:
    return MARK_PREFIX + Scope(name).key


@dataclass(frozen=True)
class Ownership:
    memory: Memory

    @property
    def key(self) -> str:
        """Where a run names its user. The default only serves erasing: it shares no facts."""
        return self.memory.namespace_from or "user_id"

    def marks(self, configurable: Mapping[str, Any]) -> frozenset[str]:
        runtime = runtime_of(configurable)
        user = run_value(CallOrigin(configurable=configurable, context=runtime and runtime.context), self.key)
        return frozenset(map(mark_of, filter(None, [user, self.memory.namespace])))
