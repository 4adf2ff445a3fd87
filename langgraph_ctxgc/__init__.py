"""A garbage collector for the context of LangGraph agents. Only the names exported here are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langgraph_ctxgc.context_gc import ContextGC as ContextGC
    from langgraph_ctxgc.display import Rows as Rows
    from langgraph_ctxgc.erasure import Erasure as Erasure
    from langgraph_ctxgc.errors import BudgetError as BudgetError
    from langgraph_ctxgc.errors import ContextGCError as ContextGCError
    from langgraph_ctxgc.errors import ContextGCWarning as ContextGCWarning
    from langgraph_ctxgc.errors import InputError as InputError
    from langgraph_ctxgc.errors import PinError as PinError
    from langgraph_ctxgc.errors import SettingsError as SettingsError
    from langgraph_ctxgc.errors import StoreError as StoreError
    from langgraph_ctxgc.explain.explanation import Explanation as Explanation
    from langgraph_ctxgc.facts.api import Facts as Facts
    from langgraph_ctxgc.facts.embedder import OnnxEmbeddings as OnnxEmbeddings
    from langgraph_ctxgc.facts.fact import Evidence as Evidence
    from langgraph_ctxgc.facts.fact import Fact as Fact
    from langgraph_ctxgc.facts.fact import Scope as Scope
    from langgraph_ctxgc.facts.fact_table import Version as Version
    from langgraph_ctxgc.facts.memory import Memory as Memory
    from langgraph_ctxgc.guards.declarations import Guards as Guards
    from langgraph_ctxgc.guards.milestones import Milestone as Milestone
    from langgraph_ctxgc.guards.operations import Operation as Operation
    from langgraph_ctxgc.guards.side_effects import idempotency_key as idempotency_key
    from langgraph_ctxgc.history.objects import Exchange as Exchange
    from langgraph_ctxgc.history.objects import HeapObject as HeapObject
    from langgraph_ctxgc.history.objects import Text as Text
    from langgraph_ctxgc.history.worth import Standing as Standing
    from langgraph_ctxgc.planning.composition import Composition as Composition
    from langgraph_ctxgc.planning.composition import Entry as Entry
    from langgraph_ctxgc.planning.passes import Draft as Draft
    from langgraph_ctxgc.planning.passes import Fold as Fold
    from langgraph_ctxgc.planning.passes import Mask as Mask
    from langgraph_ctxgc.planning.passes import Prune as Prune
    from langgraph_ctxgc.planning.plan import Plan as Plan
    from langgraph_ctxgc.providers.catalog import Cache as Cache
    from langgraph_ctxgc.results.outcome import Diagnosis as Diagnosis
    from langgraph_ctxgc.saver import GCSaver as GCSaver
    from langgraph_ctxgc.settings import Collection as Collection
    from langgraph_ctxgc.settings import Layers as Layers
    from langgraph_ctxgc.settings import Pass as Pass
    from langgraph_ctxgc.settings import Trim as Trim
    from langgraph_ctxgc.state import Edit as Edit
    from langgraph_ctxgc.state import Failure as Failure
    from langgraph_ctxgc.storage.audit import Event as Event
    from langgraph_ctxgc.thread import Pin as Pin
    from langgraph_ctxgc.thread import Thread as Thread
    from langgraph_ctxgc.usage.totals import Usage as Usage

# Each name is imported on first use, so that nobody pays for the parts they do not use.
_MODULES = {
    "BudgetError": "errors",
    "Cache": "providers.catalog",
    "Collection": "settings",
    "Composition": "planning.composition",
    "ContextGC": "context_gc",
    "ContextGCError": "errors",
    "ContextGCWarning": "errors",
    "Diagnosis": "results.outcome",
    "Draft": "planning.passes",
    "Edit": "state",
    "Entry": "planning.composition",
    "Erasure": "erasure",
    "Event": "storage.audit",
    "Evidence": "facts.fact",
    "Exchange": "history.objects",
    "Explanation": "explain.explanation",
    "Fact": "facts.fact",
    "Facts": "facts.api",
    "Failure": "state",
    "Fold": "planning.passes",
    "GCSaver": "saver",
    "Guards": "guards.declarations",
    "HeapObject": "history.objects",
    "InputError": "errors",
    "Layers": "settings",
    "Mask": "planning.passes",
    "Milestone": "guards.milestones",
    "Memory": "facts.memory",
    "OnnxEmbeddings": "facts.embedder",
    "Operation": "guards.operations",
    "Pass": "settings",
    "Pin": "thread",
    "PinError": "errors",
    "Plan": "planning.plan",
    "Prune": "planning.passes",
    "Rows": "display",
    "Scope": "facts.fact",
    "SettingsError": "errors",
    "Standing": "history.worth",
    "StoreError": "errors",
    "Text": "history.objects",
    "Thread": "thread",
    "Trim": "settings",
    "Usage": "usage.totals",
    "Version": "facts.fact_table",
    "idempotency_key": "guards.side_effects",
}
__all__ = list(_MODULES)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
