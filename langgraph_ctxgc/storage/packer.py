"""Cuts values into content nodes, along the lines where they change, and puts them together again.

A long list or dict becomes a tree of slices, so that adding to it makes a few small nodes however long it is.
A message is a node, and so is its long content. Whatever is not cut is left to the checkpointer's serializer.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage
from langchain_core.utils.iter import batch_iterate
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.storage.codec import Serializer
from langgraph_ctxgc.storage.content import TEXT, Loaded, Node
from langgraph_ctxgc.storage.memo import IMMUTABLE, Memo

T = TypeVar("T")

# The first byte of a node's body.
_VALUE, _MESSAGE, _LIST, _DICT, _SLICES, _BOX = b"v", b"m", b"l", b"d", b"s", b"b"

FAN_OUT = 32
_MAX_DEPTH = 8
_LONG_TEXT = 200
# A node costs about 100 bytes of row and index, so small things are not worth cutting.
_WHOLE_BYTES, _WHOLE_BYTES_PER_ITEM = 512, 64


@dataclass(frozen=True)
class Box:
    """How to take apart and rebuild a container class that may hold messages."""

    name: str
    open: Callable[[Any], Any]
    close: Callable[[Any], Any]


class Packer:
    def __init__(self, serde: Serializer, boxes: Mapping[type, Box] | None = None) -> None:
        self._serde = serde
        self._boxes = boxes or {}
        self._memo = Memo()
        self._screen: Serializer | None = None

    def screen_with(self, serde: Serializer) -> None:
        """Keep texts and messages as this serializer gives them back: a user's own may redact them."""
        inner = serde.serde if type(serde) is EncryptedSerializer else serde
        if type(inner) is not JsonPlusSerializer:
            self._screen = inner

    def _screened(self, value: T) -> T:
        back = self._screen.loads_typed(self._screen.dumps_typed(value)) if self._screen else value
        return back if isinstance(back, type(value)) else value

    def pack(self, value: Any, depth: int = 0) -> Node:
        kind = type(value)
        if kind is str:
            return Node.of(self._screened(value))
        if isinstance(value, BaseMessage):
            return self._memo.message(value, self._message_node)
        if box := self._boxes.get(kind):
            return Node.of(_BOX + box.name.encode(), [self.pack(box.open(value), depth + 1)])
        if depth < _MAX_DEPTH and (kind is list or (kind is dict and all(type(key) is str for key in value))):
            return self._pack_collection(value.copy(), depth)
        return Node.of(_VALUE + self._dump(value))

    def pack_any(self, message: BaseMessage) -> Node:
        """Pack a message, even if parts of it cannot be serialized."""
        try:
            return self.pack(message)
        except TypeError:
            return self.pack(self.storable(message))

    def storable(self, message: BaseMessage) -> BaseMessage:
        """The message with a description in place of each object that cannot be serialized.

        Without a checkpointer, a message may carry any object.
        """
        try:
            self.pack(message)
        except TypeError:
            return message.model_copy(update={name: _plain(value) for name, value in message})
        return message

    def _pack_collection(self, value: Any, depth: int) -> Node:
        count, span = len(value), FAN_OUT
        full = count == FAN_OUT and type(value) is list
        if full and (known := self._memo.run(value)):
            return known
        if not self._has_messages(value, depth):
            whole = self._dump(value)
            if len(whole) < _WHOLE_BYTES + _WHOLE_BYTES_PER_ITEM * min(count, FAN_OUT):
                return Node.of(_VALUE + whole)
            if count > FAN_OUT and len(whole) < count * 16:  # Numbers, say: 32 would make a tiny node.
                span = 128
        if count <= FAN_OUT:
            if type(value) is dict:
                return Node.of(_DICT + self._dump(list(value)), [self.pack(item, depth + 1) for item in value.values()])
            node = Node.of(_LIST, [self.pack(item, depth + 1) for item in value])
            if full:
                self._memo.note_run(value, node)
            return node
        while span * FAN_OUT < count:
            span *= FAN_OUT
        slices = map(type(value), batch_iterate(span, value if type(value) is list else value.items()))
        return Node.of(_SLICES, [self._pack_collection(part, depth) for part in slices])

    def _has_messages(self, value: Any, depth: int) -> bool:
        """Guess from a sample whether a value holds messages. A wrong "no" costs only time."""
        kind = type(value)
        if kind in IMMUTABLE or depth >= _MAX_DEPTH:
            return False
        if kind is list:
            return any(self._has_messages(item, depth + 1) for item in value[:1] + value[1:][-1:])
        if kind is dict:
            return any(self._has_messages(item, depth + 1) for item in islice(value.copy().values(), FAN_OUT))
        return kind in self._boxes or isinstance(value, BaseMessage)

    def _message_node(self, message: BaseMessage) -> Node:
        """Pack a message. Long content gets its own node, as it recurs under another id or before it has one."""
        message = self._screened(message)
        content = message.content
        if type(content) is str and len(content) < _LONG_TEXT and content.isascii():
            return Node.of(_MESSAGE + self._dump(message))
        shell = message.model_copy(update={"content": ""})
        return Node.of(_MESSAGE + self._dump(shell), [self.pack(content, _MAX_DEPTH - 2)])

    def unpack(self, root: bytes, loaded: Loaded) -> Any:
        """Rebuild a value from its nodes. It shares no object with the result of any other call."""
        links, body = loaded[root]
        kind, payload = body[:1], body[1:]
        if kind == TEXT:
            return payload.decode("utf-8", "surrogatepass")
        if kind == _VALUE:
            return self._load(payload)
        children = [self.unpack(link, loaded) for link in links]
        if kind == _MESSAGE:
            message = self._load(payload)
            if children:  # A strict serializer gives a class that it does not trust back as a dict.
                (message if isinstance(message, dict) else message.__dict__)["content"] = children[0]
            return message
        if kind == _LIST:
            return children
        if kind == _DICT:
            return dict(zip(self._load(payload), children, strict=True))
        if kind == _SLICES:
            if isinstance(children[0], list):
                return list(chain.from_iterable(children))
            return {key: item for part in children for key, item in part.items()}
        for box in self._boxes.values():
            if body == _BOX + box.name.encode():
                return box.close(children[0])
        raise StoreError(f"Content {root.hex()} was written by a newer release. Upgrade langgraph-ctxgc.")

    def _dump(self, value: Any) -> bytes:
        kind, data = self._serde.dumps_typed(value)
        return kind.encode() + b"\x00" + data

    def _load(self, payload: bytes) -> Any:
        kind, _, data = payload.partition(b"\x00")
        return self._serde.loads_typed((kind.decode(), data))


def joined(slices: Sequence[Node]) -> Node:
    """The node that `pack` makes of a list of messages, given the nodes of its slices of `FAN_OUT`."""
    if len(slices) <= FAN_OUT:
        return Node.of(_SLICES, slices) if len(slices) > 1 else slices[0]
    return joined([joined(batch) for batch in batch_iterate(FAN_OUT, slices)])


def slices_in(node: Node) -> list[Node]:
    """The nodes whose children are the items of a packed list, in order. The list may be boxed."""
    kind = node.body[:1]  # A text's first character equals none of these bytes.
    if kind in (_SLICES, _BOX):
        return list(chain.from_iterable(map(slices_in, node.children)))
    return [node] if kind == _LIST else []


def is_message(node: Node) -> bool:
    return node.body[:1] == _MESSAGE


def _plain(value: Any, depth: int = 0) -> Any:
    """The value with a description in place of each part that is not JSON."""
    if value is None or isinstance(value, str | bool | float) or (isinstance(value, int) and abs(value) < 2**63):
        return value
    if depth < 100 and isinstance(value, dict):
        return {str(key): _plain(item, depth + 1) for key, item in value.items()}
    if depth < 100 and isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    return f"<{type(value).__name__}>"
