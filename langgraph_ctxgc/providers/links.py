"""Which steps of a conversation refer to each other, and whether the provider's turn is open.

A block that names an id is linked to the message that holds the id: a result to its call, an approval to its
request, a program's calls to the program. Linked blocks are sent all together or not at all.
"""

from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langgraph_ctxgc.providers.blocks import (
    Block,
    field_of,
    fields_in,
    kind_of,
    native,
    type_of,
    without,
)
from langgraph_ctxgc.providers.calls import call_id
from langgraph_ctxgc.providers.citations import cited_in, sources_in
from langgraph_ctxgc.providers.lasting import container_of, settings_in
from langgraph_ctxgc.providers.server_tools import answered_id, caller_id, is_paused, program_calls, waits


@dataclass(eq=False)
class _Link:
    places: list[int]
    """The first holds the id."""


@dataclass
class _Place:
    holds: set[str] = field(default_factory=set)
    links: dict[str, _Link] = field(default_factory=dict)
    answers: set[str] = field(default_factory=set)
    orphans: set[str] = field(default_factory=set)
    """Ids that it answers and that no message holds."""
    waiting: dict[str, int] = field(default_factory=dict)
    """The calls that have no result up to here, with their places."""
    writer: str | None = None
    """The provider of the latest reply."""
    abandons: bool = False
    open_from: int | None = None
    paused: bool = False
    cites: frozenset[str] = frozenset()


class Links:
    """A place is the number of a step, or of a message that belongs to none."""

    def __init__(self) -> None:
        self._places: list[_Place] = []
        self._holders: dict[str, list[int]] = {}
        self._settings: dict[int, list[tuple[str, bool]]] = {}
        self.sources: dict[int, list[str]] = {}
        """What can be cited, by place."""
        self.containers: dict[int, dict[str, Any]] = {}

    def add(self, messages: Sequence[BaseMessage], *, from_user: bool) -> None:
        first, at, here = messages[0], len(self._places), _Place()
        before = self._places[-1] if self._places else _Place()
        self._places.append(here)
        here.waiting, here.cites = dict(before.waiting), cited_in(first)
        for id in (first.id, *(call["id"] for call in getattr(first, "tool_calls", ()))):
            self._hold(id)
        for block in first.content if isinstance(first.content, list) and first.type != "tool" else ():
            if isinstance(block, dict):
                self._read(native(block), first)
        approved = [place for id, place in before.waiting.items() if id not in here.waiting]
        here.writer = first.response_metadata.get("model_provider") if isinstance(first, AIMessage) else before.writer
        if from_user or (here.writer != before.writer and not program_calls(first)):
            here.abandons = any(place < at for place in here.waiting.values())
            here.waiting = {id: place for id, place in here.waiting.items() if place == at}
        if isinstance(first, AIMessage):
            here.paused = is_paused(first)
            starts = [*here.waiting.values(), *(here.links[id].places[0] for id in program_calls(first).values())]
            starts += [at] if here.paused else []
            starts += [before.open_from or 0] if starts and before.paused else []
        else:  # An approved call runs at the next request.
            starts = approved + ([] if from_user or before.open_from is None else [before.open_from])
        here.open_from = min(starts, default=None)
        if sources := [source for message in messages for source in sources_in(message)]:
            self.sources[at] = sources
        if settings := list(settings_in(first)):
            self._settings[at] = settings
        if container := container_of(first):
            self.containers[at] = container

    def truncate(self, keep: int) -> None:
        while len(self._places) > keep:
            gone, at = self._places.pop(), len(self._places)
            for link in set(gone.links.values()):
                link.places.remove(at)
            for id in gone.holds:
                self._holders[id].pop()
                if not self._holders[id]:
                    del self._holders[id]
            for by_place in (self.sources, self._settings, self.containers):
                by_place.pop(at, None)

    def open_turn(self, last: int | None = None) -> range:
        """The places of the turn that the provider has yet to finish, in a request that ends at `last`."""
        last = len(self._places) - 1 if last is None else last
        start = self._places[last].open_from if last >= 0 else None
        return range(0) if start is None else range(start, last + 1)

    def linked(self, places: Collection[int]) -> set[int]:
        """These places, and those that share a link with one of them."""
        links = {link for at in places for link in self._places[at].links.values()}
        return {*places, *(at for link in links for at in link.places)}

    def removable(self, places: Collection[int]) -> set[int]:
        """Those that may be deleted from the history without making what stays look different to us."""
        newest_container = list(self.containers)[-1:]
        staying = self.linked(set(range(len(self._places))).difference(places).union(newest_container))
        for at, place in enumerate(self._places):  # A call that stayed without its result would seem to wait.
            if at in staying:
                staying.update(other for link in place.links.values() if link.places[0] == at for other in link.places)
        return {*places} - staying

    def lasting(self) -> set[int]:
        """The places that set up something which still holds."""
        latest: dict[str, int] = {}
        for at, settings in self._settings.items():
            latest.update({name: at for name, replaces in settings if replaces or name not in latest})
        return set(latest.values())

    def holder(self, id: str) -> int | None:
        return self._holders[id][-1] if id in self._holders else None

    def cites(self, at: int) -> frozenset[str]:
        return self._places[at].cites

    def abandons(self, at: int) -> bool:
        """Whether the user or another provider spoke here while a call waited, which is then left out."""
        return self._places[at].abandons

    def broken(self, shown: Collection[int], masked: Mapping[int, Collection[str]]) -> dict[int, frozenset[str]]:
        """The ids whose blocks cannot be sent, by place, if only `shown` are sent and without the `masked` ids."""
        tied = [(at, place) for at in shown if (place := self._places[at]).links or place.orphans or at in masked]
        links = {link for _, place in tied for link in place.links.values()}
        bad = {link for at, place in tied for id, link in place.links.items() if id in masked.get(at, ())}
        bad -= {link for at in self.open_turn() for link in self._places[at].links.values()}
        bad.update(link for link in links if not all(at in shown for at in link.places))
        bad.update(place.links[id] for at, place in tied for id in self._abandoned(at))
        found = {
            at: {id for id, link in place.links.items() if link in bad}
            | place.orphans
            | {id for id in masked.get(at, ()) if id not in place.links}
            for at, place in tied
        }
        return {at: frozenset(ids) for at, ids in found.items() if ids}

    def _abandoned(self, at: int) -> Iterator[str]:
        place = self._places[at]
        for id, holder in place.waiting.items():
            given_up = holder == at and self._places[-1].waiting.get(id) != at
            if given_up and not any(id in self._places[other].answers for other in place.links[id].places):
                yield id

    def _read(self, block: dict[str, Any], message: BaseMessage) -> None:
        here, at, item = self._places[-1], len(self._places) - 1, kind_of(block) == "other"
        answered = answered_id(block) if item else ""
        if (program := caller_id(block)) and program not in self._holders:
            self._hold(program)  # OpenAI's client does not keep the program's own item.
        names = (answered, program, *(_mentions(block) if item and not answered else ()))
        joined = [self._join(id) for id in names if id in self._holders]
        if answered:
            (here.answers if answered in self._holders else here.orphans).add(answered)
            here.waiting.pop(answered, None)
        for id in _own_ids(block):
            self._hold(id)
            if item and (joined or waits(block, message)):  # What answers a linked block is part of that link.
                here.links.setdefault(id, joined[0] if joined else _Link([at]))
            if item and waits(block, message):
                here.waiting[id] = at

    def _hold(self, id: str | None) -> None:
        if id and id not in self._places[-1].holds:
            self._places[-1].holds.add(id)
            self._holders.setdefault(id, []).append(len(self._places) - 1)

    def _join(self, id: str) -> _Link:
        holder, at = self._holders[id][-1], len(self._places) - 1
        link = self._places[at].links[id] = self._places[holder].links.setdefault(id, _Link([holder]))
        if link.places[-1] != at:
            link.places.append(at)
        return link


def without_linked(messages: Sequence[BaseMessage], ids: Container[str], stub: str) -> list[BaseMessage]:
    """A step with `stub` in place of the provider's blocks that hold or name one of `ids`. Its text stays."""
    first = messages[0]
    calls = {id for id, program in program_calls(first).items() if program in ids}

    def goes(block: Block) -> bool:
        if isinstance(block, dict) and kind_of(block) == "other":
            return any(id in ids for id in _ids_in(native(block)))
        return call_id(block) in calls

    if not any(map(goes, first.content)):
        return list(messages)
    content: list[Block] = []
    untied, place = False, None
    for block in first.content:
        if goes(block):
            # OpenAI refuses reasoning without the item that it led to, and an item's id without its reasoning.
            while content and _leads_to_next(content[-1]):
                untied = bool(content.pop())
            place = len(content) if place is None else min(place, len(content))
            continue
        untied = untied and kind_of(block) != "reasoning"
        tied = untied and type_of(block) in ("text", "function_call")
        content.append(without(block, "id") if tied and isinstance(block, dict) else block)
    content.insert(_place_for_text(content, place or 0), {"type": "text", "text": stub})
    kept = {"tool_calls": [c for c in first.tool_calls if c["id"] not in calls]} if isinstance(first, AIMessage) else {}
    results = (m for m in messages[1:] if not (isinstance(m, ToolMessage) and m.tool_call_id in calls))
    return [first.model_copy(update={"content": content, **kept}), *results]


def _leads_to_next(block: Block) -> bool:
    return kind_of(block) == "reasoning" and bool(field_of(block, "id"))


def _place_for_text(content: Sequence[Block], near: int) -> int:
    """After the results that open a reply, and before the calls that close it."""
    while near < len(content) and isinstance(block := content[near], dict) and answered_id(native(block)):
        near += 1
    while near and (kind_of(content[near - 1]) == "call" or _leads_to_next(content[near - 1])):
        near -= 1
    return near


def _ids_in(item: dict[str, Any]) -> set[str]:
    answered = answered_id(item)
    return {answered, caller_id(item), *_own_ids(item), *(() if answered else _mentions(item))}


def _own_ids(block: dict[str, Any]) -> list[str]:
    ids = (block.get("id"), block.get("call_id"))
    return [id for id in ids if id and isinstance(id, str) and id != answered_id(block)]


def _mentions(item: dict[str, Any]) -> Iterator[str]:
    """Any string of a block may be an id, except in what the model gave a tool."""
    return (value for _, value in fields_in(without(item, "type", "id")) if isinstance(value, str))
