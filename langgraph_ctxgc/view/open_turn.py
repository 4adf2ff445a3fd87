"""What a commit must leave in place because the provider still needs it."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from langgraph_ctxgc.budget.inputs import ViewInputs
from langgraph_ctxgc.errors import Alerts
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.providers.server_tools import as_the_model_reads
from langgraph_ctxgc.state import Edit
from langgraph_ctxgc.tokens import count_tokens
from langgraph_ctxgc.view.render import besides_text
from langgraph_ctxgc.view.view import removes_object

_BAREST_REST = 800
"""Tokens: a cut task, an empty digest and stubs for the newest results."""


def allowed(heap: Heap, edits: Iterable[Edit]) -> Iterator[Edit]:
    """Those that the provider can take. Of an open turn, only the results that the model reads may be shortened."""
    turn = heap.links.open_turn()
    needed = heap.links.linked(turn) | heap.links.lasting()
    for edit in edits:
        item, exchange = heap.get(edit.address), heap.exchange(edit.address)
        if item is None or (removes_object(edit) and item.index in needed):
            continue
        if exchange and exchange.for_code:
            continue
        if item.index not in turn or (exchange and exchange.offset and edit.address == exchange.address):
            yield edit


def parted(heap: Heap, edits: Collection[Edit], staying: Iterable[HeapObject]) -> set[Edit]:
    """The edits that would remove an object while one of `staying` that it is linked to is not removed."""
    removals = {item.index: edit for edit in edits if removes_object(edit) and (item := heap.get(edit.address))}
    linked = heap.links.linked({item.index for item in staying if item.kind != "user"} - removals.keys())
    return {edit for index, edit in removals.items() if index in linked}


def with_room_for_open_turn(inputs: ViewInputs, alerts: Alerts) -> ViewInputs:
    """An open turn cannot be cut, and the provider has already read it. If it cannot fit, it comes on top."""
    heap, turn = inputs.heap, inputs.heap.links.open_turn()
    if not turn:
        return inputs
    size = sum(_uncuttable(inputs, heap.objects[index]) for index in turn)
    pins = sum(count_tokens(note.text) for note in inputs.standing)
    if not inputs.overhead + pins + _BAREST_REST <= inputs.limit < inputs.overhead + pins + _BAREST_REST + size:
        return inputs
    alerts.once(
        "open turn",
        f"A turn that the provider has yet to finish takes {size:,} tokens and must go back whole, so requests are "
        "over the budget until it ends. Raise the budget, or limit what the provider's tools return.",
    )
    return replace(inputs, budget=inputs.budget + size)


def _uncuttable(inputs: ViewInputs, item: HeapObject) -> int:
    first = as_the_model_reads(inputs.heap.messages_of(item))[:1]
    return sum(item.said.tokens + besides_text(message, inputs.provider.media) for message in first) or 1
