"""`replay`: compare the policies on each conversation, at each budget."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from langgraph_ctxgc.context_gc import ContextGC
from langgraph_ctxgc.errors import BudgetError, InputError
from langgraph_ctxgc.history.objects import owner_of
from langgraph_ctxgc.providers.catalog import Cache
from langgraph_ctxgc.replay.baselines import play_all
from langgraph_ctxgc.replay.conditions import Conditions
from langgraph_ctxgc.replay.loading import Source, conversations_of
from langgraph_ctxgc.replay.logs.conversation import Conversation
from langgraph_ctxgc.replay.logs.read import LogReader
from langgraph_ctxgc.replay.policies import COLLECTOR, CollectorPolicy, heap_of
from langgraph_ctxgc.replay.recording import Recording
from langgraph_ctxgc.replay.report.model import Event, Report
from langgraph_ctxgc.replay.report.recorder import record_report
from langgraph_ctxgc.replay.runs import Replay, Run
from langgraph_ctxgc.replay.scoreboard import LIVE_AGENTS
from langgraph_ctxgc.settings import require_type
from langgraph_ctxgc.usage.totals import DEFAULT_PRICE


def replay(
    *sources: Source,
    gc: ContextGC | None = None,
    budget: int | Sequence[int] | None = None,
    cache: Cache | str | None = None,
    price: float = DEFAULT_PRICE,
    progress: bool = False,
) -> Replay:
    """Compare the collector with the whole history, a summariser and other policies on recorded conversations.

    Args:
        sources: Log files, exported traces, checkpoint databases, folders of them, or lists of messages.
        gc: A collector with your settings. Its store and its helper model are not used.
        budget: The input tokens that a request may have; several make a sweep. By default `gc`'s, or 32,000.
        cache: The terms of the prompt cache, or the name of a preset. By default `gc`'s.
        price: Dollars for a million uncached input tokens.
        progress: Show a progress bar on standard error when there are several files.
    """
    require_type("gc", gc, ContextGC, optional=True)
    gc = gc or ContextGC()
    budgets: Any = budget if isinstance(budget, Sequence) and not isinstance(budget, str) and budget else [budget]
    checked = [Conditions.of(gc._host.collector.options, each, cache, price) for each in budgets]
    sweep = sorted({each.budget: each for each in checked}.values(), key=lambda each: each.budget)
    reader = LogReader()
    runs = [run for each in conversations_of(sources, reader, progress=progress) for run in _runs(each, gc, sweep)]
    if not runs:
        raise InputError("There is no conversation to replay. Name a log file, a checkpoint database or a folder.")
    return Replay(tuple(runs), sweep[0].cache, price, dict(reader.skipped), tuple(reader.caveats))


def _runs(log: Conversation, gc: ContextGC, sweep: Sequence[Conditions]) -> Iterator[Run]:
    recording = Recording.of(log)
    guards = _guards(recording, gc)
    for conditions in sweep:
        try:
            played = play_all(recording, CollectorPolicy(gc, conditions, log.schema_tokens), conditions)
        except BudgetError as error:
            raise BudgetError(f"{log.name}: {error}") from error
        scores = {policy: outcome.score for policy, outcome in played.items()}
        misses, report = played[COLLECTOR].misses, partial(_report, log, gc, conditions, guards)
        yield Run(
            log.name, log.format, conditions.budget, scores, misses, guards, report, log.schema_tokens, log.reported
        )


def _report(log: Conversation, gc: ContextGC, conditions: Conditions, guards: Sequence[Event]) -> Report:
    """Replay again for the report, so that a folder's worth of prompts need not be kept."""
    recording = Recording.of(log)
    collector, heap = CollectorPolicy(gc, conditions, log.schema_tokens), heap_of(gc, recording.messages)
    return record_report(recording, collector, conditions, heap, log.name, f"Replayed. {LIVE_AGENTS}", guards)


def _guards(recording: Recording, gc: ContextGC) -> tuple[Event, ...]:
    """Where the guards would have fired."""
    heap = heap_of(gc, recording.messages)
    numbers = {call.position: number for number, call in enumerate(recording.calls)}
    made_at = {item.address: numbers.get(item.start, 0) for item in heap.objects}
    return tuple(
        Event(made_at[owner_of(call.address)], f"{objection.guard} guard", objection.reason)
        for call, objection in gc._host.collector.guards.survey(heap.objects)
    )
