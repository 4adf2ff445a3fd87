"""Work out from the logged requests when and why a message or a phrase left the prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.explain import wording
from langgraph_ctxgc.explain.cures import cure_for
from langgraph_ctxgc.explain.explanation import Explanation
from langgraph_ctxgc.explain.logged_calls import Change, Fate, LoggedCall, changes_to, events_naming, last_holding
from langgraph_ctxgc.explain.occurrences import Occurrence, Phrase, source_at
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.view.lookup import text_at
from langgraph_ctxgc.view.view import OUR_ID

_MOST_SOURCES = 50


@dataclass(frozen=True)
class Explainer:
    heap: Heap
    """The thread's whole stored history."""
    calls: Sequence[LoggedCall]
    """The calls of one model node on one branch. The last is the one that is asked about."""

    def fate_of(self, item: HeapObject, address: str) -> Fate:
        if changes := changes_to(address, self.calls):
            return changes[-1].fate
        return "shown" if _is_among(self.heap.history[item.start], self.calls[-1].request) else "absent"

    def explain_address(self, address: str) -> Explanation:
        source = source_at(self.heap, address)
        found = self._current(source)
        if found.fate in ("shown", "restored"):
            return replace(found, held=True)
        if found.fate == "absent":
            return found
        ours = [message for message in self.calls[-1].request if str(message.id).startswith(OUR_ID)]
        text = (text_at(self.heap, address) or "").strip()
        if text and (holders := Phrase(text).holders(ours)):
            return self._still_held([source], holders[-1])
        change = changes_to(address, self.calls)[-1]
        return self._removed(source, change.call, change)

    def explain_phrase(self, phrase: Phrase) -> Explanation | None:
        """What became of a phrase. None if neither a stored message nor a request had it."""
        sources, latest = phrase.sources(self.heap), self.calls[-1]
        arrived = self._on_this_branch(sources)
        if holders := phrase.holders(latest.request):
            return self._still_held(arrived, holders[-1])
        if (place := last_holding(phrase, self.calls)) is not None:
            return self._lost(phrase, arrived, place)
        if not arrived:
            return self._current(sources[0]) if sources else None
        source = arrived[-1]
        found, changes = self._current(source), changes_to(source.address, self.calls)
        if not changes:
            return replace(found, fate="absent", reason=wording.NOT_OURS)
        if changes[0].reason == wording.LOSSLESS:  # Its values were sent, so what counts is what became of the result.
            found = self.explain_address(source.address)
            held = replace(found, held=True, left_at=None, left_time=None, instead="", instead_now="", cure="")
            return held if len(changes) == 1 else found
        return self._removed(source, changes[0].call, changes[0])

    def _on_this_branch(self, sources: Sequence[Occurrence]) -> list[Occurrence]:
        """The latest sources that had arrived. One that was deleted or is on a fork counts only if all are."""
        arrived = [source for source in sources if self._arrival(source, self.calls[::-1])][-_MOST_SOURCES:]
        return [each for each in arrived if self.fate_of(each.item, each.address) != "absent"] or arrived

    def _still_held(self, sources: Sequence[Occurrence], holder: BaseMessage) -> Explanation:
        if not sources:
            return replace(self._outside_history(holder, "shown", wording.UNCHANGED), held=True)
        found = [replace(self._current(source), held=True) for source in sources]
        in_sight = [each for each in found if each.fate in ("shown", "restored", "trimmed")]
        best = (in_sight or found)[-1]
        if best.fate in ("shown", "restored"):
            return best
        return replace(best, reason=f"{best.reason} This text is still there, in {wording.part_of_prompt(holder)}.")

    def _lost(self, phrase: Phrase, sources: Sequence[Occurrence], place: int) -> Explanation:
        """Explain a phrase that the request of `calls[place]` was the last to hold."""
        left, holder = self.calls[place + 1], phrase.holders(self.calls[place].request)[-1]
        earlier = [source for source in sources if self._arrival(source, self.calls[: place + 1])]
        for source in reversed(earlier):
            if change := next((each for each in changes_to(source.address, self.calls) if each.call is left), None):
                return self._removed(source, left, change)
        if not earlier:
            found = self._outside_history(holder, "absent", wording.no_longer_in(holder, left))
            return replace(found, left_at=left.index, left_time=left.event.time)
        found = self._current(earlier[-1])
        if not (changes := changes_to(earlier[-1].address, self.calls[: place + 1])):
            return replace(found, fate="absent", reason=wording.NOT_OURS, left_at=left.index, left_time=left.event.time)
        found = self._removed(earlier[-1], left, changes[-1])
        earlier_on = f"Its own message had been {changes[-1].fate} before that."
        return replace(found, reason=f"{wording.no_longer_in(holder, left)} {earlier_on}")

    def _outside_history(self, holder: BaseMessage, fate: Fate, reason: str) -> Explanation:
        """Explain a text that only requests had, such as the system prompt."""
        return Explanation("", fate, reason, (), wording.part_of_prompt(holder), self.calls[-1].index)

    def _current(self, source: Occurrence) -> Explanation:
        """The source's fate at the last call, without how it came to that."""
        fate, arrival = self.fate_of(source.item, source.address), self._arrival(source, self.calls)
        if changes := changes_to(source.address, self.calls):
            reason = wording.reason_for(changes[-1])
        else:
            reason = wording.UNCHANGED if fate == "shown" else wording.NOT_OURS if arrival else wording.TOO_NEW
        events, arrived_at = events_naming(source.address, self.calls), arrival.index if arrival else None
        return Explanation(
            source.address, fate, reason, events, source.in_words, self.calls[-1].index, arrived_at=arrived_at
        )

    def _removed(self, source: Occurrence, left: LoggedCall, change: Change) -> Explanation:
        found = self._current(source)
        first = "" if change.fate == found.fate else f"It was {change.fate} first. "
        return replace(
            found,
            reason=first + wording.reason_for(change),
            left_at=left.index,
            left_time=left.event.time,
            instead=wording.stand_in(source, left.request),
            instead_now=wording.stand_in(source, self.calls[-1].request),
            cure=cure_for(self.heap, source, change, self.calls),
        )

    def _arrival(self, source: Occurrence, calls: Sequence[LoggedCall]) -> LoggedCall | None:
        newest = ((call, self.heap.get(call.event.addresses[0])) for call in calls)
        return next((call for call, item in newest if item and item.index >= source.item.index), None)


def _is_among(message: BaseMessage, sent: Sequence[BaseMessage]) -> bool:
    return any(other.id == message.id for other in sent) if message.id else message in sent
