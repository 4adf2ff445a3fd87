"""Learn from what the provider reports: its token count, and whether and how long it caches."""

from dataclasses import replace

from langgraph_ctxgc.providers.usage import TokenCounts
from langgraph_ctxgc.state import Calibration, Sent

_LARGEST_SCALE = 2.5
_MEASURABLE = 500
# Above every provider's minimum for caching.
_CACHEABLE = 5_000
_MISSES_UNTIL_OFF = 4
_SHORTEST_TTL = 60.0
# The model behind a thread may change, and finding a limit again costs one refused request.
_CEILING_SECONDS = 3600


def still_true(known: Calibration, provider: str, now: float) -> Calibration:
    """What was learnt of one provider says nothing of the next, and a ceiling does not last for ever."""
    if known.provider not in ("", provider):
        return Calibration()
    return (
        replace(known, ceiling=None, ceiling_at=0)
        if known.ceiling and now - known.ceiling_at > _CEILING_SECONDS
        else known
    )


def effective_budget(budget: int, calibration: Calibration) -> int:
    """The budget in our own count. Never more than the user's, so that it holds by either count."""
    corrected = int((budget - calibration.hidden) / calibration.scale)
    return min(corrected, calibration.ceiling or corrected)


def cache_is_off(calibration: Calibration) -> bool:
    return not calibration.hits and calibration.misses >= _MISSES_UNTIL_OFF


def learn(
    known: Calibration, sent: Sent, usage: TokenCounts, *, budget: int, ttl: float, sees_all: bool
) -> Calibration:
    """`usage` must be that of the request `sent`. `sees_all`: our count covered system text and tool schemas."""
    # Stale figures, and those that a gateway has summed over rounds of its own, say nothing about this request.
    if not 0 < usage.input_tokens <= sent.tokens * _LARGEST_SCALE + budget // 2:
        return known
    return _learn_cache(_learn_count(known, sent.tokens, usage.input_tokens, budget, sees_all), sent, usage, ttl)


def _learn_count(known: Calibration, counted: int, reported: int, budget: int, sees_all: bool) -> Calibration:
    """Fit reported = scale × counted + hidden."""
    scale, anchor = known.scale, (known.counted, known.reported)
    if not known.counted:
        scale, anchor = reported / counted if sees_all and counted >= 4 * _MEASURABLE else 1.0, (counted, reported)
    elif abs(growth := counted - known.counted) >= _MEASURABLE:
        weight = min(1.0, abs(growth) / (budget / 8))
        scale += weight * (max((reported - known.reported) / growth, 1.0) - scale)
        anchor = (counted, reported)
    scale = round(max(1.0, min(scale, _LARGEST_SCALE, reported / counted)), 3)
    hidden = min(max(0, int(reported - scale * counted)), budget // 2)
    return replace(known, scale=scale, hidden=hidden, counted=anchor[0], reported=anchor[1])


def _learn_cache(known: Calibration, sent: Sent, usage: TokenCounts, preset: float) -> Calibration:
    ttl = preset if known.ttl is None else known.ttl
    if usage.cache_read:
        # A shared system prompt stays warm through other threads, so only a deep hit says how long ours lasts.
        outlived = sent.gap > ttl and sent.extends and usage.cache_read > usage.input_tokens / 2
        return replace(known, hits=True, misses=0, ttl=sent.gap * 1.1 if outlived else known.ttl)
    if not sent.extends or sent.gap > ttl or usage.input_tokens < _CACHEABLE:
        return known
    expired_early = known.hits and sent.gap >= _SHORTEST_TTL
    return replace(known, misses=known.misses + 1, ttl=sent.gap * 0.9 if expired_early else known.ttl)
