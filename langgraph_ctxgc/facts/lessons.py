"""Facts that a run leaves without a helper model: lasting failures, milestones, and what the agent remembers."""

from collections.abc import Iterator
from typing import Any

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.calls.tool_spec import STRING, ToolRun, ToolSpec
from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.facts.access import FactAccess, FactEngines
from langgraph_ctxgc.facts.fact import Evidence, Fact, short_hash
from langgraph_ctxgc.facts.redact import redact
from langgraph_ctxgc.formats.unicode import sha256
from langgraph_ctxgc.history.objects import Exchange, HeapObject
from langgraph_ctxgc.markers import inline
from langgraph_ctxgc.view.lookup import whole_text

COLLECTOR = "collector"
_MILESTONE = "collector: milestone"  # not a subject that the application might use
_DAY = 86_400
_CONFIDENCE, _AGENT_CONFIDENCE = 0.9, 0.7
_LONGEST_FACT = 800


def learn_lessons(engines: FactEngines, context: CallContext) -> None:
    """Record the lasting failures of the newest steps, and withdraw those that a success has ended."""
    with engines.tolerating_outage():
        for step in (item for item in context.just_happened if item.exchanges):
            if access := engines.at(context.call.origin):
                _learn(access, step, context.now)


def record_progress(engines: FactEngines, context: CallContext, address: str, text: str) -> None:
    """Keep a milestone as a fact of its thread."""
    text, place = inline(redact(text), 2000), context.heap.get(address)
    evidence = evidence_of(place) if place else None
    fact = Fact(text, COLLECTOR, context.now, "progress", _CONFIDENCE, subject=_MILESTONE, evidence=evidence)
    with engines.tolerating_outage():
        access = engines.at(context.call.origin)
        # A graph without a checkpointer meets the same milestone in every run.
        if access and access.thread and not access.engine.table.by_id(access.thread, [fact.redacted().id]):
            access.engine.table.add(access.thread, [fact])


def remember_tool(engines: FactEngines) -> ToolSpec:
    def remember(run: ToolRun, fact: Any = "", subject: Any = "") -> str:
        access = engines.ask(run.origin())
        if access.home is None:
            raise InputError("Facts cannot be stored: this run has no thread.")
        if not isinstance(fact, str) or not 0 < len(fact.strip()) <= _LONGEST_FACT:
            raise InputError(f"Give the fact as text of at most {_LONGEST_FACT} characters.")
        # The agent may revise its own facts, but never those of the application.
        topic = f"agent: {subject}" if subject else None
        access.engine.add(
            access.home, [Fact(fact, "agent", engines.clock(), confidence=_AGENT_CONFIDENCE, subject=topic)]
        )
        return "Remembered."

    description, properties = (
        "Store a lasting fact. It replaces any on the same subject.",
        {"fact": STRING, "subject": STRING},
    )
    return ToolSpec(
        "remember", description, properties, remember, ["fact"], "always" if engines.in_use else "when named"
    )


def evidence_of(item: HeapObject) -> Evidence:
    return Evidence(item.address, sha256(whole_text(item)))


def _learn(access: FactAccess, step: HeapObject, now: float) -> None:
    table = access.engine.table
    if access.home:
        for lifted in table.by_subject(access.home, [_subject(x) for x in step.exchanges if x.succeeded]):
            table.remove(access.home, lifted.id)
        for fact in _blocks(step, now):
            table.add(access.home, [fact])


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
    return short_hash(exchange.action.subject)
