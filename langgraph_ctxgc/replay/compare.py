"""Replay conversations under every policy and budget."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langgraph_ctxgc.calls.options import Options
from langgraph_ctxgc.context_gc import ContextGC
from langgraph_ctxgc.errors import BudgetError, InputError, SettingsError
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import owner_of
from langgraph_ctxgc.providers.catalog import GENERIC, Cache, Provider, provider_named
from langgraph_ctxgc.replay.cells import COLUMNS, KEY, LIVE_AGENTS, cells, pricing
from langgraph_ctxgc.replay.loading import Source, conversations_of
from langgraph_ctxgc.replay.logs.conversation import Conversation
from langgraph_ctxgc.replay.logs.read import LogReader
from langgraph_ctxgc.replay.policies import (
    CLEARING,
    COLLECTOR,
    NONE,
    SUMMARISER,
    BulkMasking,
    Clearing,
    CollectorPolicy,
    NoCollection,
    SlidingWindow,
    Strategy,
    filler,
)
from langgraph_ctxgc.replay.recording import Recording
from langgraph_ctxgc.replay.report.model import Call, Event, Line, Report
from langgraph_ctxgc.replay.report.recorder import ReportRecorder
from langgraph_ctxgc.replay.results import Replay, Run
from langgraph_ctxgc.replay.score import DEFAULT_PRICE, Outcome, play
from langgraph_ctxgc.replay.summariser import Summariser
from langgraph_ctxgc.settings import require_count, require_type

_DEFAULT_BUDGET = 32_000
_MISSES_LISTED = 5
_BASIS = f"Replayed. {LIVE_AGENTS}"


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
    budgets = _budgets(gc._host.collector.options.budget or _DEFAULT_BUDGET if budget is None else budget)
    provider = provider_for(gc._host.collector.options, cache)
    require_price(price)
    runs, reader = [], LogReader()
    for conversation in conversations_of(sources, reader, progress=progress):
        recording = Recording.of(conversation)
        guards = _guards(recording, gc)
        for each in budgets:
            try:
                played = Comparison(recording, each, provider.cache, price).play(
                    CollectorPolicy(gc, each, provider, recording.schema_tokens)
                )
            except BudgetError as error:
                raise BudgetError(f"{conversation.name}: {error}") from error
            scores = {policy: outcome.score for policy, outcome in played.items()}
            report = partial(_report, conversation, gc, each, provider, price)
            misses, traced = played[COLLECTOR].misses, (conversation.schema_tokens, conversation.reported)
            runs.append(Run(conversation.name, conversation.format, each, scores, misses, guards, report, *traced))
    if not runs:
        raise InputError("There is no conversation to replay. Name a log file, a checkpoint database or a folder.")
    return Replay(tuple(runs), provider.cache, price, dict(reader.skipped), tuple(reader.caveats))


@dataclass(frozen=True)
class Comparison:
    """One recording at one budget, under every policy."""

    recording: Recording
    budget: int
    cache: Cache
    price: float

    def play(self, collector: Strategy) -> dict[str, Outcome]:
        room = self.budget - self.recording.schema_tokens
        policies: dict[str, Strategy] = {
            NONE: NoCollection(),
            SUMMARISER: Summariser(filler, room, self.recording.sizes, self.recording.messages),
            CLEARING: Clearing(room, self.recording.sizes),
            "sliding window": SlidingWindow(room, self.recording.sizes),
            "bulk masking": BulkMasking(room, self.recording.sizes),
            COLLECTOR: collector,
        }
        return {
            name: play(
                self.recording,
                policy,
                budget=self.budget,
                cache=self.cache,
                price=self.price,
                judged=name != SUMMARISER,
            )
            for name, policy in policies.items()
        }

    def report(self, collector: Strategy, heap: Heap, *, title: str, basis: str, guards: list[Event]) -> Report:
        """`heap` holds the recording's messages."""
        recorder = ReportRecorder(collector, self.recording.sizes)
        played = self.play(recorder)
        missed = defaultdict(list)
        for miss in played[COLLECTOR].misses:
            missed[miss.call, f"{miss.kind} out of sight"].append(miss.text[:200])
        misses = [Event(*key, "\n".join(texts[:_MISSES_LISTED])) for key, texts in missed.items()]
        return Report(
            title=title,
            basis=f"{basis} {pricing(self.cache, self.price)}",
            budget=self.budget,
            calls=tuple(
                Call(each, c.uncollected) for each, c in zip(recorder.layers, self.recording.calls, strict=True)
            ),
            columns=COLUMNS,
            key=KEY,
            lines=tuple(
                Line(name, cells(each.score, played[NONE].score), tuple(call.cost for call in each.calls))
                for name, each in played.items()
            ),
            commits=tuple(recorder.commits),
            items=tuple(recorder.items(heap)),
            events=tuple(sorted([*guards, *misses], key=lambda event: event.call)),
        )


def provider_for(options: Options, cache: Cache | str | None) -> Provider:
    provider = options.provider or GENERIC
    if cache is None or isinstance(cache, Cache):
        return replace(provider, cache=cache or options.cache or provider.cache)
    with suppress(SettingsError):  # A provider's name also says when it is best to commit.
        return provider_named(cache)
    return replace(provider, cache=Cache.preset(cache))


def require_price(price: object) -> None:
    if not isinstance(price, int | float) or not 1e-6 <= price < math.inf:
        raise SettingsError(f"price is {price!r}. Give the dollars that a million input tokens cost, such as 3.")


def _budgets(given: Any) -> list[int]:
    budgets = given if isinstance(given, Sequence) and not isinstance(given, str) and given else [given]
    for budget in budgets:
        require_count("budget", budget, least=1)
    return sorted(set(budgets))


def _report(conversation: Conversation, gc: ContextGC, budget: int, provider: Provider, price: float) -> Report:
    """Replays again, so that a folder's worth of prompts need not be kept."""
    recording = Recording.of(conversation)
    comparison, guards = Comparison(recording, budget, provider.cache, price), list(_guards(recording, gc))
    collector = CollectorPolicy(gc, budget, provider, recording.schema_tokens)
    return comparison.report(collector, _heap(recording, gc), title=conversation.name, basis=_BASIS, guards=guards)


def _heap(recording: Recording, gc: ContextGC) -> Heap:
    options = gc._host.collector.options
    heap = Heap(options.policy.collection.detector, options.address_digits)
    heap.sync(recording.messages)
    return heap


def _guards(recording: Recording, gc: ContextGC) -> tuple[Event, ...]:
    heap, numbers = _heap(recording, gc), {call.position: number for number, call in enumerate(recording.calls)}
    made_at = {item.address: numbers.get(item.start, 0) for item in heap.objects}
    return tuple(
        Event(made_at[owner_of(call.address)], f"{objection.guard} guard", objection.reason)
        for call, objection in gc._host.collector.guards.survey(heap.objects)
    )
