"""The budget and prices under which a replay or a quiz compares its policies."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from langgraph_ctxgc.calls.options import Options
from langgraph_ctxgc.errors import SettingsError
from langgraph_ctxgc.providers.catalog import GENERIC, Cache, Provider, provider_named
from langgraph_ctxgc.settings import require_count, require_price

_DEFAULT_BUDGET = 32_000


@dataclass(frozen=True)
class Conditions:
    budget: int
    provider: Provider
    price: float
    """Dollars for a million uncached input tokens."""

    @classmethod
    def of(cls, options: Options, budget: int | None, cache: Cache | str | None, price: float) -> Self:
        """Check the user's arguments, and take what they leave open from a collector's options."""
        budget = (options.budget or _DEFAULT_BUDGET) if budget is None else budget
        require_count("budget", budget, least=1)
        require_price(price)
        return cls(budget, _provider(options, cache), price)

    @property
    def cache(self) -> Cache:
        return self.provider.cache


def _provider(options: Options, cache: Cache | str | None) -> Provider:
    provider = options.provider or GENERIC
    if cache is None or isinstance(cache, Cache):
        return replace(provider, cache=cache or options.cache or provider.cache)
    with suppress(SettingsError):  # A provider's name also says when it is best to commit.
        return provider_named(cache)
    return replace(provider, cache=Cache.preset(cache))
