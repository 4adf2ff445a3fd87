"""The text that an address names, byte for byte."""

from langgraph_ctxgc.formats.values import as_text
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.labels import step_line
from langgraph_ctxgc.history.objects import HeapObject


def text_at(heap: Heap, address: str) -> str | None:
    """A result, an argument, a whole object, or an outline of the steps in a range `first..last`."""
    first, is_range, last = address.partition("..")
    start, end = heap.get(first), heap.get(last)
    if is_range and start and end:
        return "\n".join(map(step_line, heap.objects[min(start.index, end.index) : max(start.index, end.index) + 1]))
    item, exchange = heap.get(address), heap.exchange(address)
    if item and address == item.address:
        return whole_text(item)
    if exchange and address == exchange.address:
        return exchange.result.text
    name = address.split(".", 2)[-1]
    return as_text(exchange.args[name]) if exchange and name in exchange.args else None


def whole_text(item: HeapObject) -> str:
    parts = [item.text] if item.text else []
    for exchange in (*item.served, *item.exchanges):
        parts.append(f"[{exchange.address} called {exchange.tool}]")
        parts += [f"{name}: {as_text(value)}" for name, value in exchange.args.items()]
        parts += [f"[{exchange.address} returned]", exchange.result.text]
    return "\n".join([*parts, *item.strays])
