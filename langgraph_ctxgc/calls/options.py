"""The settings that every model call needs."""

from collections.abc import Callable
from dataclasses import dataclass

from langgraph_ctxgc.budget.inputs import Policy
from langgraph_ctxgc.history.heap import SHORT_ADDRESS
from langgraph_ctxgc.providers.catalog import Cache, Provider

DEFAULT_BUDGET = 100_000


@dataclass(frozen=True)
class Options:
    budget: int | None
    policy: Policy
    clock: Callable[[], float]
    provider: Provider | None = None
    cache: Cache | None = None
    address_digits: int = SHORT_ADDRESS
