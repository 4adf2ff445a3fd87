"""Fold: move the oldest objects into the digest."""

from collections.abc import Iterator
from dataclasses import dataclass

from langgraph_ctxgc.core.passes.draft import Draft
from langgraph_ctxgc.core.state import Edit


@dataclass(frozen=True)
class Fold:
    """Everything before the recent and the masked steps, so that what stays has no gaps."""

    def propose(self, draft: Draft) -> Iterator[Edit]:
        for item in draft.older_than(draft.recent_tokens + draft.masked_tokens):
            yield Edit("fold", item.address, f"{draft.standing(item).generation} generation")
