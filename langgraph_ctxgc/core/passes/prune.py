"""Prune: remove what says nothing new."""

from collections.abc import Iterator
from dataclasses import dataclass

from langgraph_ctxgc.core.objects import Exchange, HeapObject
from langgraph_ctxgc.core.passes.draft import Draft
from langgraph_ctxgc.core.state import Edit

_STUB_TOKENS = 30
_ACKNOWLEDGEMENT = 12
_BRIEF_REMARK = 80


@dataclass(frozen=True)
class Prune:
    """Duplicates, reads and plans that a later one supersedes, and empty acknowledgements."""

    def propose(self, draft: Draft) -> Iterator[Edit]:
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
    yield action.key, exchange.result.text
    if exchange.succeeded and action.kind in ("read", "search"):
        yield "read", action.key
    if exchange.succeeded and action.kind == "plan" and _is_list(exchange):
        yield "list", exchange.tool


def _reason(exchange: Exchange, later: dict[tuple[str, str], str]) -> str:
    action = exchange.action
    if same := later.get((action.key, exchange.result.text)):
        return f"same as {same}"
    if newer := later.get(("read", action.key)) or (_is_list(exchange) and later.get(("list", exchange.tool))):
        return f"superseded by {newer}"
    trivial = len(exchange.result.text.strip()) <= _ACKNOWLEDGEMENT and len(exchange.arguments.text) <= _ACKNOWLEDGEMENT
    return "empty acknowledgement" if trivial and exchange.succeeded and not action.changed else ""


def _is_list(exchange: Exchange) -> bool:
    return any(isinstance(value, list) for value in exchange.args.values())


def _may_vanish(item: HeapObject) -> bool:
    return len(item.text) <= _BRIEF_REMARK and not any(x.action.changed for x in item.exchanges)
