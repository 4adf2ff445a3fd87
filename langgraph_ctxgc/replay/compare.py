"""Replay conversations under every policy and budget."""

import math
from collections.abc import Sequence
from typing import Any

from langgraph_ctxgc.errors import InputError, SettingsError
from langgraph_ctxgc.providers.catalog import Cache
from langgraph_ctxgc.replay.baselines import BulkMasking, NoCollection, Policy, SlidingWindow
from langgraph_ctxgc.replay.recording import Recording
from langgraph_ctxgc.replay.results import NONE, Replay, Run
from langgraph_ctxgc.replay.score import play
from langgraph_ctxgc.replay.sources import Source, conversations_of
from langgraph_ctxgc.settings import require_count


def replay(
    *sources: Source,
    budget: int | Sequence[int] = 32_000,
    cache: Cache | str = "generic",
    price: float = 3.0,
    progress: bool = False,
) -> Replay:
    """Compare the collector with no collection, a sliding window and bulk masking on recorded conversations.

    Args:
        sources: Log files, checkpoint databases, folders of them, or lists of messages.
        budget: The input tokens that a request may have. Several budgets make a sweep.
        cache: The terms of the prompt cache, or the name of a preset.
        price: Dollars for a million uncached input tokens.
        progress: Show a progress bar on standard error when there are several files.
    """
    budgets = _budgets(budget)
    if not isinstance(price, int | float) or not 1e-6 <= price < math.inf:
        raise SettingsError(f"price is {price!r}. Give the dollars that a million input tokens cost, such as 3.")
    terms = cache if isinstance(cache, Cache) else Cache.preset(cache)
    runs = []
    for conversation in conversations_of(sources, progress=progress):
        recording = Recording(conversation)
        for each in budgets:
            policies: dict[str, Policy] = {
                NONE: NoCollection(),
                "sliding window": SlidingWindow(each, recording.sizes),
                "bulk masking": BulkMasking(each, recording.sizes),
            }
            played = {n: play(recording, p, budget=each, cache=terms, price=price) for n, p in policies.items()}
            runs.append(Run(conversation.name, conversation.format, each, {n: p.score for n, p in played.items()}, ()))
    if not runs:
        raise InputError("There is no conversation to replay. Name a log file, a checkpoint database or a folder.")
    return Replay(tuple(runs), terms, price)


def _budgets(given: Any) -> list[int]:
    budgets = given if isinstance(given, Sequence) and not isinstance(given, str) and given else [given]
    for budget in budgets:
        require_count("budget", budget, least=1)
    return sorted(set(budgets))
