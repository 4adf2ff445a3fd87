"""The archive of one conversation as addressed objects, for what is no longer in its history."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.calls.sessions import without_foreign
from langgraph_ctxgc.history.heap import LONG_ADDRESS, SHORT_ADDRESS, Heap
from langgraph_ctxgc.history.objects import owner_of
from langgraph_ctxgc.recall.versions import versions
from langgraph_ctxgc.storage.store import Store

_IRREGULAR = "+"
_BATCH = 200
_MOST_MATCHES = 30


@dataclass(frozen=True)
class _Span:
    """An archived object. Its label is the long address it has when no other object competes for it."""

    label: str
    hashes: list[bytes]
    irregular: bool
    """Its calls and results do not pair up, so it may hold a later version of a part of another step."""


class ArchivedHistory:
    """Reads one thread and one namespace. Objects are labelled once, so that a look-up loads only a few."""

    def __init__(self, store: Store, origin: CallOrigin) -> None:
        self._store, self._origin, self._archive_key = store, origin, origin.archive_key

    @classmethod
    def at(cls, origin: CallOrigin) -> "ArchivedHistory | None":
        return cls(origin.store, origin) if origin.store and origin.thread_id is not None else None

    def is_empty(self) -> bool:
        return not self._store.archive.channels(str(self._origin.thread_id), self._origin.namespace)

    def holding(self, address: str) -> Heap:
        """A heap with the object or range at `address`, if the archive has it."""
        ends = [owner_of(end) for end in address.split("..", 1)]
        digits = LONG_ADDRESS if len(ends[0]) > LONG_ADDRESS else SHORT_ADDRESS
        spans = self._spans()
        labels = [span.label[0] + span.label[-digits:] for span in spans]
        found = [place for place, label in enumerate(labels) if label in ends]
        if {labels[place] for place in found} != set(ends):
            # An object that repeats another has an address of its own, which only a heap with both can tell.
            repeated = {label for label, count in Counter(labels).items() if count > 1}
            found = [place for place, label in enumerate(labels) if label in ends or label in repeated]
        if len(ends) > 1 and found:
            found = list(range(found[0], found[-1] + 1))
        heap = self._heap((spans[place] for place in found), digits)
        if not all(map(heap.get, ends)) and any(span.irregular for span in spans):
            return self.whole(digits)
        return heap

    def matching(self, query: str, digits: int) -> Heap:
        """A heap with the objects that match."""
        hashes = set(self._store.archive.matches(self._archive_key, query, _MOST_MATCHES))
        spans = {span.label: span for span in self._spans() if not hashes.isdisjoint(span.hashes)}
        return self._heap(spans.values(), digits)

    def moved_out(self, trail: str) -> list[str] | None:
        """The addresses that left the state of the branch with this trail, in order. None if the log cannot tell."""
        scopes = (
            s for s in self._store.audit.scopes(str(self._origin.thread_id)) if s.namespace == self._origin.namespace
        )
        moves = [record.event for scope in scopes for record in self._store.audit.records(scope, kinds=["move"])]
        by_trail, found = {event.detail.get("trail"): event for event in moves}, list[str]()
        while trail and (event := by_trail.pop(trail, None)):
            found[:0] = event.addresses
            trail = event.detail["after"]
        # Release 0.1.0 left no trail.
        found[:0] = (address for event in moves if "trail" not in event.detail for address in event.addresses)
        return found if found and not trail else None

    def whole(self, digits: int) -> Heap:
        return _heap_of(self.history(), digits)

    def history(self) -> list[BaseMessage]:
        """All of it. A step that was run again or edited is there in each of its versions."""
        arrived = self._stream([hash_ for hash_, _ in self._store.archive.keys(self._archive_key)])
        return self._own(versions(arrived))

    def _spans(self) -> list[_Span]:
        rows = self._store.archive.labels(self._archive_key)
        done = next((place for place, (_, _, label) in enumerate(rows) if label is None), len(rows))
        labels = [label or "" for _, _, label in rows[:done]]
        for step in _steps(self._stream([hash_ for _, hash_, _ in rows[done:]])):
            labels += [_label(step, last=len(labels) + len(step) == len(rows)), *[""] * (len(step) - 1)]
        spans: list[_Span] = []
        for (_, hash_, _), label in zip(rows, labels, strict=True):
            if label:
                spans.append(_Span(label.removeprefix(_IRREGULAR), [hash_], label[0] == _IRREGULAR))
            elif spans:
                spans[-1].hashes.append(hash_)
        settled = len(rows) - len(spans[-1].hashes) if spans else 0  # The last step may still get results.
        if settled > done:
            self._store.archive.label(
                self._archive_key, {rows[place][0]: labels[place] for place in range(done, settled)}
            )
        return spans

    def _stream(self, hashes: Sequence[bytes]) -> Iterator[BaseMessage]:
        for start in range(0, len(hashes), _BATCH):
            yield from self._store.archive.load(self._archive_key, hashes[start : start + _BATCH])

    def _heap(self, spans: Iterable[_Span], digits: int) -> Heap:
        messages = self._stream([hash_ for span in spans for hash_ in span.hashes])
        # A result that stands alone would join whichever of the chosen steps came before it.
        steps = sorted(_steps(messages), key=lambda step: not isinstance(step[0], ToolMessage))
        return _heap_of(self._own(steps), digits)

    def _own(self, steps: Iterable[list[BaseMessage]]) -> list[BaseMessage]:
        return list(without_foreign([message for step in steps for message in step], self._origin))


def _steps(messages: Iterable[BaseMessage]) -> Iterator[list[BaseMessage]]:
    """Each message by itself, except that a reply comes with the results that follow it."""
    step: list[BaseMessage] = []
    for message in messages:
        if isinstance(message, ToolMessage) and step and isinstance(step[0], AIMessage):
            step.append(message)
            continue
        if step:
            yield step
        step = [message]
    if step:
        yield step


def _label(step: list[BaseMessage], *, last: bool) -> str:
    """The calls of the `last` step may still be running."""
    item = _heap_of(step, LONG_ADDRESS).objects[-1]
    unanswered = not last and any(exchange.message is None for exchange in item.exchanges)
    return (_IRREGULAR if item.kind == "stray" or item.strays or unanswered else "") + item.address


def _heap_of(messages: list[BaseMessage], digits: int) -> Heap:
    heap, leads = Heap(digits=digits), bool(messages) and messages[0].type == "system"
    heap.sync([HumanMessage(""), *messages] if leads else messages)  # A leading system message would be no object.
    return heap
