"""Find a phrase or a message in the history and in requests."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.formats.values import as_json, as_text
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import Exchange, HeapObject
from langgraph_ctxgc.markers import inline
from langgraph_ctxgc.providers.blocks import text_of

_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[\"\\/ntr])")
_QUOTES = str.maketrans("«»“”‘’", '""""\'\'')


@dataclass(frozen=True)
class Occurrence:
    """A place in the history: a message's own text, a result or an argument."""

    item: HeapObject
    address: str
    exchange: Exchange | None = None

    @property
    def is_result(self) -> bool:
        return self.exchange is not None and self.address == self.exchange.address

    @property
    def in_words(self) -> str:
        if self.exchange:
            call = f"{self.exchange.tool} {inline(as_json(self.exchange.args), 100)}"
            return f"the result of {call}" if self.is_result else f"an argument of the agent's call of {call}"
        speakers = {"user": "a message of the user", "step": "a reply of the agent", "system": "a system message"}
        return speakers.get(self.item.kind, "a result that answers no call")


def address_of(heap: Heap, name: str) -> str | None:
    """The address of the message with this id or address, if there is one."""
    for item in reversed(heap.objects):
        if result := next((x for x in item.exchanges if x.message and x.message.id == name), None):
            return result.address
        if item.message_id == name:
            return item.address
    return name if heap.get(name) else None


def source_at(heap: Heap, address: str) -> Occurrence:
    item = heap.get(address)
    assert item
    return Occurrence(item, address, heap.exchange(address))


class Phrase:
    """A text to search for. Letter case, white space, the kind of quotes and JSON's escapes are ignored."""

    def __init__(self, text: str) -> None:
        self._plain = _plain(text)

    def holders(self, request: Sequence[BaseMessage]) -> list[BaseMessage]:
        return [message for message in request if any(map(self._is_in, _texts_of(message)))]

    def sources(self, heap: Heap) -> list[Occurrence]:
        """Where the history has the phrase, oldest first."""
        return [source for item in heap.objects for source, text in _parts_of(item) if self._is_in(text)]

    def _is_in(self, text: str) -> bool:
        return self._plain in _plain(text)


def _parts_of(item: HeapObject) -> Iterator[tuple[Occurrence, str]]:
    yield Occurrence(item, item.address), "\n".join([item.text, *item.strays])
    for x in item.exchanges:
        yield from ((Occurrence(item, f"{x.address}.{name}", x), as_text(value)) for name, value in x.args.items())
        yield Occurrence(item, x.address, x), x.result.text


def _texts_of(message: BaseMessage) -> Iterator[str]:
    yield text_of(message)
    yield from (as_text(value) for call in getattr(message, "tool_calls", ()) for value in call["args"].values())


def _plain(text: str) -> str:
    unescaped = _ESCAPE.sub(lambda found: _unescaped(found[1]), text)
    return " ".join(unescaped.translate(_QUOTES).casefold().split())


def _unescaped(code: str) -> str:
    return chr(int(code[1:], 16)) if code[0] == "u" else " " if code in "ntr" else code
