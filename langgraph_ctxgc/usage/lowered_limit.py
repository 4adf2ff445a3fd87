"""Logs and explains why a call's limit was below the budget that the user set."""

from collections.abc import Mapping
from typing import Any

from langgraph_ctxgc.calls.model_call import ModelCall
from langgraph_ctxgc.calls.options import DEFAULT_BUDGET
from langgraph_ctxgc.state import Calibration
from langgraph_ctxgc.usage.figures import CallFigures


def budget_detail(given: int | None, limit: int, call: ModelCall, known: Calibration) -> dict[str, Any]:
    """For a "call" event, whose "budget" is the limit. Empty if nothing lowered it."""
    budget = given or min(DEFAULT_BUDGET, call.window or DEFAULT_BUDGET)
    if limit >= budget:
        return {}
    is_window = call.silent_window is not None and call.silent_window < budget
    return {
        "budget_set": budget,
        "lowered_by": "refusal" if limit == known.ceiling else "window" if is_window else "count",
    }


def budget_in_words(detail: Mapping[str, Any], verb: str = "is") -> str:
    """Of a "call" event."""
    limit, figures = detail["budget"], CallFigures.in_detail(detail) or CallFigures()
    counted = f"the provider counts {figures.scale:g} tokens for each of ours"
    counted += f", and {figures.hidden:,} more that we do not see" if figures.hidden else ""
    if "budget_set" not in detail:
        if (figures.scale, figures.hidden) == (1, 0):
            return f"The budget is {limit:,} tokens."
        # Release 0.2.0 logged only the limit.
        about = round(limit * figures.scale + figures.hidden, -1)
        return f"The budget is about {about:,.0f} tokens. By our count the limit {verb} {limit:,}, because {counted}."
    why = {
        "refusal": "the provider refused a larger request",
        "window": "the server's window is smaller, and it would drop messages in silence",
    }.get(detail["lowered_by"], counted)
    return f"The budget is {detail['budget_set']:,} tokens. By our count the limit {verb} {limit:,}, because {why}."
