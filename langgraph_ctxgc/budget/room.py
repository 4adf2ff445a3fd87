"""How much of the budget the conversation has, once system text and tool schemas have taken theirs."""

# A few steps, a digest and a result of ordinary size.
_WORKABLE = 4_000


def room_for_shares(budget: int, overhead: int) -> int:
    """The tokens that every share in the settings refers to.

    The shares leave slack for an overhead of up to a quarter of the budget, so until then this is the budget.
    From half on it is just what the overhead leaves, and in between it goes evenly from the one to the other.
    """
    slack = max(0, min(overhead, budget // 2 - overhead))
    return max(0, budget - overhead + slack)


def lacking_room(budget: int, overhead: int) -> int:
    """How much larger the budget must be for commits to be rare. 0 unless it is the overhead that crowds it."""
    return max(0, _WORKABLE - (budget - overhead)) if overhead > budget // 2 else 0
