"""Facts that need no model: lasting failures, for as long as they last, and milestones."""

from collections.abc import Iterator

from langgraph_ctxgc.core.markers import inline
from langgraph_ctxgc.core.objects import Exchange, HeapObject, sha256
from langgraph_ctxgc.core.recall import whole_text
from langgraph_ctxgc.facts.fact import Evidence, Fact, digest
from langgraph_ctxgc.facts.redact import redact
from langgraph_ctxgc.guards.milestones import Reached
from langgraph_ctxgc.runtime.call import Extension, Turn
from langgraph_ctxgc.runtime.library import Library, Reach
from langgraph_ctxgc.runtime.milestones import just_reached

COLLECTOR = "collector"
_MILESTONE = "collector: milestone"  # not a subject that the application might use
_DAY = 86_400
_CONFIDENCE = 0.9


class Lessons(Extension):
    def __init__(self, library: Library) -> None:
        self._library = library

    def begin(self, turn: Turn) -> None:
        with self._library.tolerating_outage():
            for step in (item for item in turn.just_happened if item.exchanges):
                if reach := self._library.at(turn.call.site):
                    _learn(reach, step, turn.now)
            if (reached := just_reached(turn)) and (reach := self._library.at(turn.call.site)):
                _record_milestone(reach, reached, turn)


def evidence_of(item: HeapObject) -> Evidence:
    return Evidence(item.address, sha256(whole_text(item)))


def _learn(reach: Reach, step: HeapObject, now: float) -> None:
    table = reach.engine.table
    if reach.home:
        for lifted in table.by_subject(reach.home, [_subject(x) for x in step.exchanges if x.succeeded]):
            table.remove(reach.home, lifted.id)
        for fact in _blocks(step, now):
            table.add(reach.home, [fact])


def _record_milestone(reach: Reach, reached: Reached, turn: Turn) -> None:
    text, place = inline(redact(reached.text().partition("\n")[2]), 2000), turn.heap.get(reached.address)
    evidence = evidence_of(place) if place else None
    fact = Fact(text, COLLECTOR, turn.now, "progress", _CONFIDENCE, subject=_MILESTONE, evidence=evidence)
    # A graph without a checkpointer meets the same milestone in every run.
    if reach.thread and not reach.engine.table.by_id(reach.thread, [fact.redacted().id]):
        reach.engine.table.add(reach.thread, [fact])


def _blocks(step: HeapObject, now: float) -> Iterator[Fact]:
    for exchange in step.exchanges:
        if (failure := exchange.failure) and failure.lasting:
            # Redacted before it is shortened, or half a secret would go unrecognised.
            call, cause = (inline(redact(text[:2000]), 300) for text in (exchange.action.summary, failure.cause))
            yield Fact(
                f"{inline(exchange.tool, 60)} {call} was blocked: {cause}",
                COLLECTOR,
                now,
                "failure",
                _CONFIDENCE,
                subject=_subject(exchange),
                files=tuple(path for path in exchange.action.paths[:10] if path.strip() and len(path) < 1000),
                evidence=evidence_of(step),
                expires=now + _DAY * (1 if failure.kind == "quota" else 30),
            )


def _subject(exchange: Exchange) -> str:
    return digest(exchange.action.subject)
