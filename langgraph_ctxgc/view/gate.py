"""Decides when to commit. That breaks the prompt cache, so it waits until it is free, pays off or is forced."""

from dataclasses import replace
from typing import Literal

from langgraph_ctxgc.budget.calibration import cache_is_off
from langgraph_ctxgc.budget.inputs import ViewInputs
from langgraph_ctxgc.history.objects import RECALL_TOOL
from langgraph_ctxgc.providers.catalog import OUTPUT_PRICE
from langgraph_ctxgc.state import Sent
from langgraph_ctxgc.view.fixed import fixed_tokens, free_room
from langgraph_ctxgc.view.view import View

Reason = Literal["budget full", "cache cold", "saving beats rewrite", "requested", "history changed"]

_WORTH_A_FREE_COMMIT = 0.12


def threshold(inputs: ViewInputs) -> float:
    return inputs.budget - inputs.room + inputs.room * inputs.policy.collection.threshold


def planning_started(view: View) -> bool:
    return view.tokens >= threshold(view.inputs)


def reason_to_commit(view: View) -> Reason | None:
    inputs, sent = view.inputs, view.state.sent
    if view.tokens > inputs.limit:
        return "budget full"
    new_turn = view.heap.objects[-1].kind == "user"
    if view.heap.links.open_turn():
        return None
    if view.tokens < sent.replan_above or (inputs.provider.prefers_turn_commit and not new_turn):
        return None
    calibration, cache = view.state.calibration, inputs.provider.cache
    ttl = cache.ttl if calibration.ttl is None else calibration.ttl
    expired = sent.newest is None or inputs.now - sent.at > ttl
    # A note repeats the whole request, so a cold cache makes no commit free.
    expired = expired and not (inputs.policy.handoff and sent.newest)
    if not planning_started(view):
        # A thread that has outgrown its budget before will do so again, so it takes a free commit when it can.
        worthwhile = view.tokens - _expected_after(view) >= inputs.room * _WORTH_A_FREE_COMMIT
        return "cache cold" if expired and ttl and view.state.commit and worthwhile else None
    if expired or cache_is_off(calibration):
        return "cache cold"
    if any(exchange.tool == RECALL_TOOL for exchange in view.heap.objects[-1].exchanges):
        return None  # The agent is short of context just now, and a search leaves out what is still in sight.
    # We commit once resending old messages has cost as much as rebuilding the cache would. The alternative is to
    # commit later, not never, and at this point the cost per call is least.
    rewrite = (cache.write - cache.read) * (_expected_after(view) - inputs.overhead)
    return "saving beats rewrite" if sent.carried >= rewrite + _note_price(view) else None


def _note_price(view: View) -> float:
    """In uncached input tokens. On a cold cache a note pays in full for the prefix, but so would the next call."""
    price, cache = view.inputs.policy.handoff, view.inputs.provider.cache
    if price is None:
        return 0
    return view.state.sent.tokens * cache.read + price.instruction * cache.write + price.note * OUTPUT_PRICE


def record_sending(view: View, *, committed: bool) -> Sent:
    inputs, sent = view.inputs, view.state.sent
    garbage = max(view.tokens - _expected_after(view), 0)
    return replace(
        Sent() if committed else sent,
        newest=view.heap.objects[-1].address,
        chain=view.heap.objects[-1].chain,
        at=inputs.now,
        gap=round(inputs.now - sent.at, 1) if sent.newest else 0.0,
        tokens=view.tokens,
        budget=inputs.budget,
        overhead=inputs.overhead,
        recall=inputs.recall,
        queries=inputs.queries,
        extends=sent.newest is not None and not committed,
        observed=False,
        retained=view.tokens - fixed_tokens(view) if committed else sent.retained,
        carried=0.0 if committed else round(sent.carried + inputs.provider.cache.read * garbage, 1),
    )


def _expected_after(view: View) -> int:
    """What the last commit left is the best guess of what the next will."""
    guess = free_room(view) * view.inputs.policy.layers.retained
    return fixed_tokens(view) + (view.state.sent.retained or int(guess))
