"""Mask: keep the decision, drop the bulk."""

from collections.abc import Iterator
from dataclasses import dataclass

from langgraph_ctxgc.core.objects import HeapObject
from langgraph_ctxgc.core.passes.draft import Draft
from langgraph_ctxgc.core.state import Edit
from langgraph_ctxgc.core.values import as_text
from langgraph_ctxgc.providers.blocks import media_tokens

_RESULT_TOKENS = 60
_ARGUMENT_CHARACTERS = 400


@dataclass(frozen=True)
class Mask:
    """Results and large arguments outside the recent steps. The survivors worth most for their size are spared."""

    def propose(self, draft: Draft) -> Iterator[Edit]:
        older = draft.older_than(draft.recent_tokens)
        spare = draft.masked_tokens // 3
        for item in sorted(older, key=lambda o: -draft.standing(o).worth / draft.tokens(o)):
            standing = draft.standing(item)
            if standing.references and standing.generation == "survivor" and draft.tokens(item) <= spare:
                spare -= draft.tokens(item)
            else:
                yield from mask_bulk(item, "older than the recent steps")


def mask_bulk(item: HeapObject, reason: str, *, results: bool = True) -> Iterator[Edit]:
    for exchange in item.exchanges:
        if results and exchange.message and (exchange.result.tokens > _RESULT_TOKENS or media_tokens(exchange.message)):
            yield Edit("mask", exchange.address, reason)
        for name, value in exchange.args.items():
            if len(as_text(value)) > _ARGUMENT_CHARACTERS:
                yield Edit("mask", f"{exchange.address}.{name}", reason)
