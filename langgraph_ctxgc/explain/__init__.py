"""Why the agent forgot something, as the logged requests and the audit log tell it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.display import moment
from langgraph_ctxgc.explain import wording
from langgraph_ctxgc.explain.cures import cure_for
from langgraph_ctxgc.explain.logged_calls import Change, Fate, LoggedCall, changes_to, events_naming, last_holding
from langgraph_ctxgc.explain.places import Occurrence, Phrase, source_at
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.storage.audit import Event
from langgraph_ctxgc.view.lookup import text_at
from langgraph_ctxgc.view.view import OUR_ID

_MOST_SOURCES = 50


@dataclass(frozen=True)
class Explanation:
    """What became of a text or a message, and why. Print it. Calls are indexes into `events("call")`."""

    address: str
    """Empty for a text that is in no stored message, such as the system prompt, and for a message that was dropped."""
    fate: Fate
    """In the request. "absent" is not the collector's doing: the message is newer, deleted or on a fork."""
    reason: str
    """In plain words: why it left, or why it is there."""
    events: tuple[Event, ...]
    """Those that name it, oldest first."""
    source: str = ""
    """Where it came from."""
    call: int | None = None
    """The call that was asked about."""
    held: bool = False
    """Whether that call's request holds it. A text may outlive its message, in the digest."""
    arrived_at: int | None = None
    """The first call after it was written."""
    left_at: int | None = None
    """The first call whose request lacked it. Equal to `arrived_at` if the model never got it."""
    left_time: float | None = None
    """Of that call, in epoch seconds."""
    instead: str = ""
    """What stood in its place there."""
    instead_now: str = ""
    """What stands for it in the request that was asked about."""
    cure: str = ""
    """What would have kept it in that request."""

    def told(self, *, first_call: int = 0) -> str:
        """As lines of text, with calls counted from `first_call`."""
        call, arrived, left = (n if n is None else n + first_call for n in (self.call, self.arrived_at, self.left_at))
        gone = "It was left out from the start" if left == arrived else "It left"
        stayed = left != call and self.instead_now == self.instead
        lines = [
            f"{self.address or 'It'} is {self.fate}: {self.reason}",
            self.source and f"It came from {self.source}" + ("." if arrived is None else f", ahead of call {arrived}."),
            call is not None and f"The request of call {call} {'holds' if self.held else 'does not hold'} it.",
            self.left_time is not None and f"{gone} at call {left}, on {moment(self.left_time)}.",
            self.instead and f"In its place at call {left}{f' and still at call {call}' * stayed}: {self.instead}",
            self.instead_now != self.instead
            and f"That has since changed. In its place at call {call}: {self.instead_now}",
            self.cure and f"To keep it next time: {self.cure}",
        ]
        return "\n".join(line for line in lines if line)

    def __str__(self) -> str:
        return self.told()


def fate_of(heap: Heap, item: HeapObject, address: str, calls: Sequence[LoggedCall]) -> Fate:
    """At the last of `calls`, which are those of one model node."""
    if changes := changes_to(address, calls):
        return changes[-1].fate
    return "shown" if _is_among(heap.history[item.start], calls[-1].request) else "absent"


def explain_address(heap: Heap, address: str, calls: Sequence[LoggedCall]) -> Explanation:
    source = source_at(heap, address)
    found = _as_it_stands(heap, source, calls)
    if found.fate in ("shown", "restored"):
        return replace(found, held=True)
    if found.fate == "absent":
        return found
    ours = [message for message in calls[-1].request if str(message.id).startswith(OUR_ID)]
    text = (text_at(heap, address) or "").strip()
    if text and (holders := Phrase(text).holders(ours)):
        return _still_held(heap, [source], holders[-1], calls)
    change = changes_to(address, calls)[-1]
    return _leaving(heap, source, change.call, change, calls)


def explain_phrase(heap: Heap, phrase: Phrase, calls: Sequence[LoggedCall]) -> Explanation | None:
    """None if neither a stored message nor a request had it."""
    sources, latest = phrase.sources(heap), calls[-1]
    arrived = _on_this_branch(heap, sources, calls)
    if holders := phrase.holders(latest.request):
        return _still_held(heap, arrived, holders[-1], calls)
    if (place := last_holding(phrase, calls)) is not None:
        return _lost(heap, phrase, arrived, place, calls)
    if not arrived:
        return _as_it_stands(heap, sources[0], calls) if sources else None
    source = arrived[-1]
    found, changes = _as_it_stands(heap, source, calls), changes_to(source.address, calls)
    if not changes:
        return replace(found, fate="absent", reason=wording.NOT_OURS)
    if changes[0].reason == wording.LOSSLESS:  # Its values were sent, so what counts is what became of the result.
        found = explain_address(heap, source.address, calls)
        held = replace(found, held=True, left_at=None, left_time=None, instead="", instead_now="", cure="")
        return held if len(changes) == 1 else found
    return _leaving(heap, source, changes[0].call, changes[0], calls)


def _on_this_branch(heap: Heap, sources: Sequence[Occurrence], calls: Sequence[LoggedCall]) -> list[Occurrence]:
    """The latest of those that had arrived. One that was deleted or is on a fork counts only for want of others."""
    arrived = [source for source in sources if _arrival(heap, source, calls[::-1])][-_MOST_SOURCES:]
    return [each for each in arrived if fate_of(heap, each.item, each.address, calls) != "absent"] or arrived


def _still_held(
    heap: Heap, sources: Sequence[Occurrence], holder: BaseMessage, calls: Sequence[LoggedCall]
) -> Explanation:
    if not sources:
        return Explanation("", "shown", wording.UNCHANGED, (), wording.part_of_prompt(holder), calls[-1].index, True)
    found = [replace(_as_it_stands(heap, source, calls), held=True) for source in sources]
    in_sight = [each for each in found if each.fate in ("shown", "restored", "trimmed")]
    best = (in_sight or found)[-1]
    if best.fate in ("shown", "restored"):
        return best
    return replace(best, reason=f"{best.reason} This text is still there, in {wording.part_of_prompt(holder)}.")


def _lost(
    heap: Heap, phrase: Phrase, sources: Sequence[Occurrence], place: int, calls: Sequence[LoggedCall]
) -> Explanation:
    """`calls[place]` is the last whose request held the phrase."""
    left, holder = calls[place + 1], phrase.holders(calls[place].request)[-1]
    earlier = [source for source in sources if _arrival(heap, source, calls[: place + 1])]
    for source in reversed(earlier):
        if change := next((each for each in changes_to(source.address, calls) if each.call is left), None):
            return _leaving(heap, source, left, change, calls)
    if not earlier:
        found = Explanation("", "absent", "", (), wording.part_of_prompt(holder), calls[-1].index)
        return replace(found, reason=wording.no_longer_in(holder, left), left_at=left.index, left_time=left.event.time)
    found = _as_it_stands(heap, earlier[-1], calls)
    if not (changes := changes_to(earlier[-1].address, calls[: place + 1])):
        return replace(found, fate="absent", reason=wording.NOT_OURS, left_at=left.index, left_time=left.event.time)
    found = _leaving(heap, earlier[-1], left, changes[-1], calls)
    earlier_on = f"Its own message had been {changes[-1].fate} before that."
    return replace(found, reason=f"{wording.no_longer_in(holder, left)} {earlier_on}")


def _as_it_stands(heap: Heap, source: Occurrence, calls: Sequence[LoggedCall]) -> Explanation:
    fate, arrival = fate_of(heap, source.item, source.address, calls), _arrival(heap, source, calls)
    if changes := changes_to(source.address, calls):
        reason = wording.reason_for(changes[-1])
    else:
        reason = wording.UNCHANGED if fate == "shown" else wording.NOT_OURS if arrival else wording.TOO_NEW
    events, arrived_at = events_naming(source.address, calls), arrival.index if arrival else None
    return Explanation(source.address, fate, reason, events, source.in_words, calls[-1].index, arrived_at=arrived_at)


def _leaving(
    heap: Heap, source: Occurrence, left: LoggedCall, change: Change, calls: Sequence[LoggedCall]
) -> Explanation:
    found = _as_it_stands(heap, source, calls)
    first = "" if change.fate == found.fate else f"It was {change.fate} first. "
    return replace(
        found,
        reason=first + wording.reason_for(change),
        left_at=left.index,
        left_time=left.event.time,
        instead=wording.stand_in(source, left.request),
        instead_now=wording.stand_in(source, calls[-1].request),
        cure=cure_for(heap, source, change, calls),
    )


def _arrival(heap: Heap, source: Occurrence, calls: Sequence[LoggedCall]) -> LoggedCall | None:
    newest = ((call, heap.get(call.event.addresses[0])) for call in calls)
    return next((call for call, item in newest if item and item.index >= source.item.index), None)


def _is_among(message: BaseMessage, sent: Sequence[BaseMessage]) -> bool:
    return any(other.id == message.id for other in sent) if message.id else message in sent
