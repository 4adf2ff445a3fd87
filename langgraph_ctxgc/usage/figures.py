"""The figures of one model call, and what it cost with the collector and would have cost without."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.providers.usage import TokenCounts

DETAIL_KEY = "usage"
_VERSION = 1
ASSUMED_WINDOW = 128_000
"""For a model that is out of sight or has no profile. Most are larger, so it errs towards a smaller saving."""


_OF_THE_STEP = "commits recalls queries repeats fetched_from output refusals retry follows previous"


@dataclass(frozen=True)
class CallFigures:
    """What a "call" event holds beside the size of its request. Tokens are in our own count."""

    uncollected: int = 0
    """The request without the collector. None would have been made after a step that only used its tools: then 0."""
    prefix: int = 0
    """The start of the request that had been sent before."""
    uncollected_prefix: int = 0
    extends: bool = False
    """The prefix is the whole request before."""
    warm: bool = False
    """The cache should still hold the prefixes."""
    read: float = 1.0
    write: float = 1.0
    scale: float = 1.0
    hidden: int = 0
    """With `scale`, what turns our count into the provider's."""
    commits: int = 0
    recalls: int = 0
    queries: int = 0
    repeats: int = 0
    """Calls of the user's tools that got again a result which we had removed."""
    fetched_from: Sequence[str] = ()
    """The tools whose results were recalled or repeated."""
    output: int = 0
    """What the model wrote in order to use our tools, or to repeat a call."""
    window: int = 0
    """In the provider's tokens. 0 if it is unknown."""
    view_unused: bool = False
    refusals: int = 0
    retry: bool = False
    """It takes the place of the request before, which the provider refused."""
    follows: str | None = None
    """The address of the call before on this branch, which after a fork is not the one before in the log."""
    previous: tuple[str, int, int, int] | None = None
    """The address of the call before, and its input, cache read and cache write as the provider reported them."""

    def as_detail(self) -> dict[str, Any]:
        stated = {name: value for name, value in vars(self).items() if value != getattr(CallFigures, name)}
        return {DETAIL_KEY: {"v": _VERSION, **stated, **({"previous": list(self.previous)} if self.previous else {})}}

    def without_counts(self) -> Self:
        """For a further prompt that a node sent after the same step."""
        blank = CallFigures()
        return replace(self, **{name: getattr(blank, name) for name in _OF_THE_STEP.split()})

    @property
    def fetches(self) -> int:
        return self.recalls + self.queries + self.repeats

    @classmethod
    def in_detail(cls, detail: Mapping[str, Any]) -> Self | None:
        """None for a call that release 0.1.0 logged."""
        if (stored := detail.get(DETAIL_KEY)) is None:
            return None
        if stored["v"] > _VERSION:
            raise StoreError(
                f"This thread's usage figures have format {stored['v']}, and this release reads {_VERSION}. "
                "Upgrade langgraph-ctxgc."
            )
        return cls(**{name: value for name, value in stored.items() if name in cls.__dataclass_fields__})


@dataclass(frozen=True)
class Charge:
    """A request in the provider's tokens. Its bill is in tokens of uncached input."""

    tokens: float
    cached: float
    bill: float
    beyond_window: bool = False
    """It stands for a request that the model would not have taken."""


def charges(counted: int, figures: CallFigures, reported: TokenCounts | None, window: int) -> tuple[Charge, Charge]:
    """For the request that was sent, whose size by our count is `counted`, and for the uncollected one."""
    sent, other = _as_reported(counted, figures, reported) if reported else _as_estimated(counted, figures)
    if figures.view_unused:
        return sent, sent
    if not figures.uncollected:
        return sent, Charge(0, 0, 0)
    return sent, _within(max(window, sent.tokens), other, figures.read)


def _within(window: float, charge: Charge, read: float) -> Charge:
    """The oldest tokens go, and the cache is taken to survive that. No real way of dropping them is as cheap."""
    if charge.tokens <= window:
        return charge
    fresh = charge.tokens - charge.cached
    fresh_price = (charge.bill - read * charge.cached) / fresh if fresh else read
    return replace(_priced(window, window - fresh, read, fresh_price), beyond_window=True)


def _as_estimated(counted: int, figures: CallFigures) -> tuple[Charge, Charge]:
    def charge(tokens: int, prefix: int) -> Charge:
        cached = figures.scale * prefix + figures.hidden if figures.warm else 0
        return _priced(figures.scale * tokens + figures.hidden, cached, figures.read, figures.write)

    return charge(counted, figures.prefix), charge(figures.uncollected, figures.uncollected_prefix)


def _as_reported(counted: int, figures: CallFigures, reported: TokenCounts) -> tuple[Charge, Charge]:
    """Only the difference between the two requests is estimated, so that equal requests get equal bills."""
    tokens, cached = reported.input_tokens, reported.cache_read
    scale = min(figures.scale, tokens / max(counted, 1))
    fresh_price = 1 + (figures.write - 1) * reported.cache_write / max(tokens - cached, 1)
    other = tokens + scale * (figures.uncollected - counted)
    if figures.extends:  # This request shows whether the cache was warm, which beats our guess.
        hit = cached > scale * figures.prefix / 2
        other_cached = cached + scale * (figures.uncollected_prefix - figures.prefix) * hit
    else:
        unchanged = other - scale * (figures.uncollected - figures.uncollected_prefix)
        other_cached = max(cached, unchanged * figures.warm)
    return _priced(tokens, cached, figures.read, fresh_price), _priced(other, other_cached, figures.read, fresh_price)


def _priced(tokens: float, cached: float, read: float, write: float) -> Charge:
    cached = max(0, min(cached, tokens))
    return Charge(tokens, cached, read * cached + write * (tokens - cached))
