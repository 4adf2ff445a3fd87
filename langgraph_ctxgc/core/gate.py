"""When to commit. A commit breaks the prefix cache, so it waits for a moment when that is free, pays, or must be."""

from dataclasses import replace
from typing import Literal

from langgraph_ctxgc.core.calibration import cache_is_off
from langgraph_ctxgc.core.frame import Frame
from langgraph_ctxgc.core.plan import fixed_tokens, free_room
from langgraph_ctxgc.core.state import Sent
from langgraph_ctxgc.core.view import View

Reason = Literal["budget full", "cache cold", "saving beats rewrite", "requested", "history changed"]

_WORTH_A_FREE_COMMIT = 0.12


def threshold(frame: Frame) -> float:
    return frame.budget * frame.policy.collection.threshold


def planning_started(view: View) -> bool:
    return view.tokens >= threshold(view.frame)


def reason_to_commit(view: View) -> Reason | None:
    frame, sent = view.frame, view.state.sent
    if view.tokens > frame.limit:
        return "budget full"
    new_turn = view.heap.objects[-1].kind == "user"
    if view.tokens < sent.replan_above or (frame.provider.prefers_turn_commit and not new_turn):
        return None
    calibration, cache = view.state.calibration, frame.provider.cache
    ttl = cache.ttl if calibration.ttl is None else calibration.ttl
    expired = sent.newest is None or frame.now - sent.at > ttl
    if not planning_started(view):
        # A thread that has outgrown its budget before will do so again, so it takes a free commit when it can.
        worthwhile = view.tokens - _expected_after(view) >= frame.budget * _WORTH_A_FREE_COMMIT
        return "cache cold" if expired and ttl and view.state.commit and worthwhile else None
    if expired or cache_is_off(calibration):
        return "cache cold"
    # The alternative is to commit later, not never. As in any stock-keeping problem, the cost per call is least
    # when what carrying the garbage has cost since the last commit equals the price of one rewrite.
    rewrite = (cache.write - cache.read) * (_expected_after(view) - frame.overhead)
    return "saving beats rewrite" if sent.carried >= rewrite else None


def record_sending(view: View, *, committed: bool) -> Sent:
    frame, sent = view.frame, view.state.sent
    garbage = max(view.tokens - _expected_after(view), 0)
    return replace(
        Sent() if committed else sent,
        newest=view.heap.objects[-1].address,
        chain=view.heap.objects[-1].chain,
        at=frame.now,
        gap=round(frame.now - sent.at, 1) if sent.newest else 0.0,
        tokens=view.tokens,
        budget=frame.budget,
        overhead=frame.overhead,
        recall=frame.recall,
        extends=sent.newest is not None and not committed,
        observed=False,
        retained=view.tokens - fixed_tokens(view) if committed else sent.retained,
        carried=0.0 if committed else round(sent.carried + frame.provider.cache.read * garbage, 1),
    )


def _expected_after(view: View) -> int:
    """What the last commit left is the best guess of what the next will."""
    guess = free_room(view) * view.frame.policy.layers.retained
    return fixed_tokens(view) + (view.state.sent.retained or int(guess))
