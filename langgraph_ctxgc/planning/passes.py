"""Passes propose edits: trim, prune, mask and fold. They change nothing, and the planner decides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from langgraph_ctxgc.formats.values import as_text
from langgraph_ctxgc.history.objects import Exchange, HeapObject
from langgraph_ctxgc.history.worth import Standing, standing_of
from langgraph_ctxgc.providers.blocks import media_of
from langgraph_ctxgc.state import Edit
from langgraph_ctxgc.view.view import View

_STUB_TOKENS = 30
_ACKNOWLEDGEMENT = 12
_BRIEF_REMARK = 80
_RESULT_TOKENS = 60
_ARGUMENT_CHARACTERS = 400


class Draft:
    """The view as the earlier passes left it."""

    def __init__(self, view: View, room: int) -> None:
        self._view = view
        layers = view.inputs.policy.layers
        self.objects: list[HeapObject] = list(view.shown)
        """Everything in view, oldest first. Edits to what is in active use are deferred."""
        self.recent_tokens = int(room * layers.recent)
        """How much of the newest objects should stay verbatim."""
        self.masked_tokens = int(room * layers.masked)
        """How much should stay of those before them."""

    def tokens(self, item: HeapObject) -> int:
        """Its size with the edits so far."""
        return self._view.rendering(item).tokens

    def standing(self, item: HeapObject) -> Standing:
        """Its age, references, generation and worth."""
        return standing_of(self._view.heap, item)

    def older_than(self, tokens: int) -> list[HeapObject]:
        """The objects that lie before the newest `tokens` of the view."""
        end = len(self.objects)
        while end and (tokens := tokens - self.tokens(self.objects[end - 1])) >= 0:
            end -= 1
        return self.objects[:end]


@dataclass(frozen=True)
class Prune:
    """Duplicates, reads and plans that a later one supersedes, and empty acknowledgements."""

    def propose(self, draft: Draft) -> Iterator[Edit]:
        """See `Pass`."""
        later: dict[tuple[str, str], str] = {}
        for item in reversed(draft.objects):
            reasons = {x: _reason(x, later) for x in item.exchanges}
            if reasons and all(reasons.values()) and _may_vanish(item):
                yield Edit("prune", item.address, next(iter(reasons.values())))
                continue
            for exchange, reason in reasons.items():
                if reason and exchange.result.tokens > _STUB_TOKENS:
                    yield Edit("prune", exchange.address, reason)
                elif not reason:
                    later.update(dict.fromkeys(_supersedes(exchange), exchange.address))


def _supersedes(exchange: Exchange) -> Iterator[tuple[str, str]]:
    action = exchange.action
    if not exchange.has_media:
        yield action.key, exchange.result.text
    if exchange.succeeded and action.kind in ("read", "search"):
        yield "read", action.key
    if exchange.succeeded and action.kind == "plan" and _is_list(exchange):
        yield "list", exchange.tool


def _reason(exchange: Exchange, later: dict[tuple[str, str], str]) -> str:
    action = exchange.action
    if not exchange.has_media and (same := later.get((action.key, exchange.result.text))):
        return f"same as {same}"
    if newer := later.get(("read", action.key)) or (_is_list(exchange) and later.get(("list", exchange.tool))):
        return f"superseded by {newer}"
    trivial = len(exchange.result.text.strip()) <= _ACKNOWLEDGEMENT and len(exchange.arguments.text) <= _ACKNOWLEDGEMENT
    return (
        "empty acknowledgement" if trivial and exchange.succeeded and not (action.changed or exchange.has_media) else ""
    )


def _is_list(exchange: Exchange) -> bool:
    return any(isinstance(value, list) for value in exchange.args.values())


def _may_vanish(item: HeapObject) -> bool:
    return len(item.text) <= _BRIEF_REMARK and not (item.served or any(x.action.changed for x in item.exchanges))


@dataclass(frozen=True)
class Mask:
    """Results and large arguments outside the recent steps. The survivors worth most for their size are spared."""

    def propose(self, draft: Draft) -> Iterator[Edit]:
        """See `Pass`."""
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
        if results and exchange.message and (exchange.result.tokens > _RESULT_TOKENS or media_of(exchange.message)):
            yield Edit("mask", exchange.address, reason)
        for name, value in exchange.args.items():
            if len(as_text(value)) > _ARGUMENT_CHARACTERS:
                yield Edit("mask", f"{exchange.address}.{name}", reason)


@dataclass(frozen=True)
class Fold:
    """Everything before the recent and the masked steps, so that what stays has no gaps."""

    def propose(self, draft: Draft) -> Iterator[Edit]:
        """See `Pass`."""
        for item in draft.older_than(draft.recent_tokens + draft.masked_tokens):
            yield Edit("fold", item.address, "older than the recent and masked steps")


def fair_cap(sizes: Sequence[int], total: int) -> int:
    """The largest cap under which `sizes` add up to at most `total`: small ones stay whole."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > total:
            return max(total, 0) // (len(sizes) - done)
        total -= size
    return max(sizes, default=0) + total
