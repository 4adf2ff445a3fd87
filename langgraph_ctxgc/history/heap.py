"""A message history as addressed objects, kept up to date at the cost of what is new."""

from __future__ import annotations

import hashlib
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolCall, ToolMessage

from langgraph_ctxgc.formats.unicode import encodable
from langgraph_ctxgc.formats.values import as_json
from langgraph_ctxgc.history.objects import Exchange, HeapObject, Kind, Text, owner_of
from langgraph_ctxgc.history.snapshots import Snapshots
from langgraph_ctxgc.providers.blocks import addressed_text_of, items_of, media_of, text_of
from langgraph_ctxgc.providers.links import Links
from langgraph_ctxgc.providers.pairing import match_results
from langgraph_ctxgc.providers.server_tools import answered_id, program_calls, served_in

if TYPE_CHECKING:
    from langgraph_ctxgc.settings import Detector


SHORT_ADDRESS = 6
"""Digits. Tokenizers take them three at a time, so they are cheaper than hex."""
LONG_ADDRESS = 9
"""Digits, for threads of very many objects. A short address is the end of the long one."""


class Heap:
    """Addresses come from content, so they survive restarts, forks, missing ids and the deletion of other messages."""

    def __init__(self, detector: Detector | None = None, digits: int = SHORT_ADDRESS) -> None:
        self.history: Sequence[BaseMessage] = ()
        self.head = 0
        """How many system messages open the history. They are no objects, and never collected."""
        self.objects: list[HeapObject] = []
        self.links = Links()
        """Between the objects, by their indexes."""
        self.task: HeapObject | None = None
        self.latest_user: HeapObject | None = None
        self.former: list[HeapObject] = []
        """The objects as they were before the last deletion or edit."""
        self.characters = 0
        self.folded = 0
        """How many messages lead up to the first step in view. Only their content is watched for edits in place."""
        self.edition = object()
        """Replaced whenever anything but an append has happened to the history."""
        self._detector, self._digits = detector, digits
        self._snapshots = Snapshots()
        self._by_address: dict[str, HeapObject] = {}
        self._first_use: dict[str, int] = {}
        self._copies: Counter[bytes] = Counter()
        self._contents: list[tuple[bytes, int]] = []

    def sync(self, history: Sequence[BaseMessage], *, appended: bool = False) -> None:
        """`appended`: the caller vouches that the history starts with the very messages of the last one."""
        head = next((i for i, m in enumerate(history) if not isinstance(m, SystemMessage)), len(history))
        if head != self.head:
            same = 0
        else:
            same = (
                len(self.history) if appended else head + self._snapshots.unchanged(history[head:], self.folded - head)
            )
        grows = same < len(history) and isinstance(history[same], ToolMessage)
        keep = len(self.objects)
        while keep and (self.objects[keep - 1].end > same or (grows and self.objects[keep - 1].end == same)):
            keep -= 1
        before = list(self.objects) if keep < len(self.objects) else []
        self._truncate(keep)
        self.history, self.head = list(history), head
        start = self.objects[-1].end if self.objects else head
        self._snapshots.replace_from(start - head, history[start:])
        while start < len(history):
            start = self._add(start)
        if any(old.address not in self._by_address for old in before[keep:]):
            self.former = before

    def unchanged_through(self, address: str | None, chain: int | None) -> HeapObject | None:
        """The object at `address`, if the history up to it is still the one that `chain` was taken from."""
        item = self.get(address)
        return item if item and item.chain == chain else None

    def get(self, address: str | None) -> HeapObject | None:
        return self._by_address.get(owner_of(address)) if address else None

    def exchange(self, address: str) -> Exchange | None:
        """The call that the address of a result or an argument names."""
        owner, number = self.get(address), [*address.split(".", 2), ""][1]
        if owner and number.isascii() and number.isdigit() and len(number) < 9:
            return (
                next(iter((*owner.exchanges, *owner.served)[int(number) - 1 : int(number)]), None)
                if int(number)
                else None
            )
        return None

    def messages_of(self, item: HeapObject) -> Sequence[BaseMessage]:
        return self.history[item.start : item.end]

    def reused_ids(self, item: HeapObject) -> set[str]:
        """Those of its call ids that an earlier step has."""
        return {id for id in _call_ids(item) if self._first_use[id] < item.index}

    def _truncate(self, keep: int) -> None:
        if keep == len(self.objects):
            return
        self.edition, self.folded = object(), min(self.folded, self.objects[keep].start)
        for item, (content, size) in zip(self.objects[keep:], self._contents[keep:], strict=True):
            del self._by_address[item.address]
            self._copies[content] -= 1
            if not self._copies[content]:
                del self._copies[content]
            self.characters -= size
            for id in _call_ids(item):
                if self._first_use.get(id) == item.index:
                    del self._first_use[id]
        del self.objects[keep:], self._contents[keep:]
        self.links.truncate(keep)
        self.task = next((o for o in self.objects if o.kind == "user"), None)
        self.latest_user = next((o for o in reversed(self.objects) if o.kind == "user"), None)

    def _add(self, start: int) -> int:
        first, end = self.history[start], start + 1
        calls: list[ToolCall] = []
        results: list[ToolMessage] = []
        matches: list[int | None] = []
        unmatched: list[int] = []
        if isinstance(first, AIMessage):
            while end < len(self.history) and isinstance(result := self.history[end], ToolMessage):
                results.append(result)
                end += 1
            calls, (matches, unmatched) = list(_calls(first)), match_results(first, results)
        said, texts = text_of(first), [text_of(result) for result in results]
        kind = _kind(first)
        # Results that answer no call are left out: in an archive, the edit of an older result looks like one.
        stray = set(unmatched)
        answers = [text for at, text in enumerate(texts) if at not in stray]
        called = (f"{call['id']} {call['name']}{as_json(call['args'])}" for call in calls)
        parts = [kind, addressed_text_of(first) if items_of(first) else said, *called, *answers]
        address = self._claim("s" if kind in ("step", "stray") else "u", parts)
        if kind == "user" and items_of(first) and not (said or media_of(first)):
            kind = "stray"  # An approval or a result has the user's role, but none of the user's words.
        for_code = program_calls(first)
        exchanges = tuple(
            Exchange(f"{address}.{n}", call, Text(""), None, None, None)
            if at is None
            else Exchange(
                f"{address}.{n}", call, Text(texts[at]), results[at], at + 1, self._detector, call["id"] in for_code
            )
            for n, (call, at) in enumerate(zip(calls, matches, strict=True), 1)
        )
        chain = zlib.crc32(address.encode(), self.objects[-1].chain if self.objects else 0)
        strays = tuple(texts[at] for at in unmatched)
        served = tuple(self._served(first, address, len(exchanges) + 1))
        ends_turn = kind == "user" or (kind == "step" and not exchanges)
        place = 0 if ends_turn else self.objects[-1].place_in_turn + 1 if self.objects else 1
        item = HeapObject(
            address, kind, len(self.objects), first.id, start, end, Text(said), exchanges, strays, chain, served, place
        )
        self.links.add(self.history[start:end], from_user=kind == "user")
        self.objects.append(item)
        self._by_address[address] = item
        for id in _call_ids(item):
            self._first_use.setdefault(id, item.index)
        if kind == "user":
            self.task, self.latest_user = self.task or item, item
        return end

    def _served(self, message: BaseMessage, address: str, first_number: int) -> Iterator[Exchange]:
        holders = (self.links.holder(answered_id(item)) for item in items_of(message))
        earlier = {str(x.call["id"]): x.call for at in holders if at is not None for x in self.objects[at].served}
        for number, (call, text, failed) in enumerate(served_in(message, earlier), first_number):
            status = "error" if failed else "success"
            result = None if text is None else ToolMessage(text, tool_call_id=call["id"], status=status)
            yield Exchange(f"{address}.{number}", call, Text(text or ""), result, None, None)

    def _claim(self, letter: str, parts: list[str]) -> str:
        content = hashlib.blake2b(encodable("\0".join(parts)).encode(), digest_size=16).digest()
        size, attempt = sum(map(len, parts)), self._copies[content]
        self._contents.append((content, size))
        self._copies[content] += 1
        self.characters += size
        while True:
            number = int.from_bytes(hashlib.blake2b(content + str(attempt).encode(), digest_size=8).digest())
            address = f"{letter}{number % 10**self._digits:0{self._digits}d}"
            if address not in self._by_address:
                return address
            attempt += 1


def _kind(message: BaseMessage) -> Kind:
    if isinstance(message, AIMessage):
        return "step"
    if isinstance(message, ToolMessage):
        return "stray"
    return "system" if isinstance(message, SystemMessage) else "user"


def _calls(reply: AIMessage) -> Iterator[ToolCall]:
    yield from reply.tool_calls
    for call in reply.invalid_tool_calls:
        yield ToolCall(name=call["name"] or "unknown", args={"unparsed": call["args"] or ""}, id=call["id"])


def _call_ids(item: HeapObject) -> Iterator[str]:
    return (id for exchange in item.exchanges if (id := exchange.call["id"]))
