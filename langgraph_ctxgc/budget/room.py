"""How much of the budget the conversation has, once system text and tool schemas have taken theirs."""

from langgraph_ctxgc.errors import Alerts
from langgraph_ctxgc.state import Calibration

# A few steps, a digest and a result of ordinary size.
_WORKABLE = 4_000


def room_for_shares(budget: int, overhead: int) -> int:
    """The tokens that every share in the settings refers to.

    The shares leave slack for an overhead of up to a quarter of the budget, so until then this is the budget.
    From half on it is just what the overhead leaves, and in between it goes evenly from the one to the other.
    """
    slack = max(0, min(overhead, budget // 2 - overhead))
    return max(0, budget - overhead + slack)


def warn_if_crowded(alerts: Alerts, budget: int, overhead: int, known: Calibration) -> None:
    """Only if it is the overhead that leaves too little room for commits to be rare."""
    if overhead > budget // 2 and (lacking := _WORKABLE - (budget - overhead)) > 0:
        lowered = known.scale > 1 or known.hidden or known.ceiling
        size = f"{budget:,} tokens" + (" (what the provider's count leaves of it)" if lowered else "")
        alerts.once(
            "crowded",
            f"The budget is too small: system text and tool schemas take {overhead:,} of its {size}, so "
            f"results are cut short and commits will be frequent. Raise it by at least {lacking:,}, bind fewer "
            "tools or shorten the system prompt.",
        )
