"""Adds up calls and events, and says which of the figures came from the provider."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from langgraph_ctxgc.display import moment
from langgraph_ctxgc.handoff.instruction import INSTRUCTION_TOKENS
from langgraph_ctxgc.providers.catalog import OUTPUT_PRICE
from langgraph_ctxgc.providers.usage import TokenCounts
from langgraph_ctxgc.storage.audit import Event
from langgraph_ctxgc.usage.figures import ASSUMED_WINDOW, CallFigures, Charge, charges

DEFAULT_PRICE = 3.0
"""Dollars for a million uncached input tokens."""
_SIDE_CALLS = ("helper", "handoff")
_THREADS_NAMED = 3
_TOKENS_SAVED = "tokens_saved is tokens_uncollected less tokens_sent, helper_tokens and handoff_tokens (the notes)."

Basis = Literal["counted", "reported", "partly reported", "estimated"]


@dataclass(frozen=True)
class Usage:
    """What model calls took with the collector, and would have taken without it. Print it for a table."""

    calls: int
    """The agent's model calls, without those that the provider refused."""
    tokens_sent: int
    """Their input tokens, cached or not."""
    tokens_uncollected: int
    """Their input tokens with the whole history up to the model's window, without our tools and fetching back."""
    cache_read_tokens: int
    """The part of `tokens_sent` that was read from the provider's cache."""
    commits: int
    """Times that the prompt was rewritten."""
    recalls: int
    """The agent's calls of `recall`."""
    refusals: int
    """Tool calls that a guard refused."""
    helper_tokens: int
    """Input and output of the helper model."""
    handoff_tokens: int
    """Input and output of handoff calls."""
    bill: float
    """Dollars for `tokens_sent` under the cache's prices, for helper and handoff calls, and for calling our tools."""
    bill_uncollected: float
    """Dollars for `tokens_uncollected` under the same prices."""
    calls_reported: int
    """The calls whose tokens are the provider's own figures."""
    basis: Mapping[str, Basis] = field(hash=False)
    """For each figure by name, whether it was counted, reported by the provider, or estimated."""
    unknown: tuple[str, ...] = ()
    """What the store does not hold, and how the figures treat it."""
    queries: int = 0
    """The agent's calls of `query_results`."""
    repeats: int = 0
    """Calls of your tools that got again a result which the collector had removed."""
    bill_fetching: float = 0.0
    """The part of `bill` that went on the model calls for recalls, queries and repeats."""
    calls_beyond_window: int = 0
    """Calls whose whole history the model would not have taken. They count as one full window each."""
    remarks: tuple[str, ...] = ()
    """What to know before quoting the saving, and what to change."""
    since: float | None = None
    """Epoch seconds, if a period was asked for."""
    until: float | None = None
    saved_by_thread: Mapping[str, float] = field(default_factory=dict, hash=False, repr=False)
    """Each thread's `bill_saved`, the largest first."""

    @property
    def tokens_saved(self) -> int:
        """After helper and handoff calls. Negative if the collector added more than it removed."""
        return self.tokens_uncollected - self.tokens_sent - self.helper_tokens - self.handoff_tokens

    @property
    def bill_saved(self) -> float:
        """Negative if the collector cost more than it saved."""
        return self.bill_uncollected - self.bill

    @property
    def headline(self) -> str:
        """The saving in one sentence."""
        ends = [f"{word} {moment(time)}" for word, time in (("since", self.since), ("until", self.until)) if time]
        period = f" {' '.join(ends)}" if ends else ""
        if not self.calls:
            return f"No model call went through the collector{period}."
        saved = self.bill_saved
        share = f" ({abs(saved) / self.bill_uncollected:.0%})" if self.bill_uncollected else ""
        outcome = f"saved an estimated {_written(saved)}" if saved >= 0 else f"added an estimated {_written(-saved)}"
        return (
            f"In {self.calls:,} calls{period} the collector {outcome}{share}: the input bill was "
            f"{_written(self.bill)}, against {_written(self.bill_uncollected)} without it."
        )

    def __str__(self) -> str:
        if not self.calls:
            return self.headline
        shown = {name: _written(getattr(self, name)) for name in self.basis}
        width = max(map(len, shown.values()))
        rows = [f"{name:<19}  {text:>{width}}  {self.basis[name]}" for name, text in shown.items()]
        source = f"The provider's figures are known for {self.calls_reported:,} of {self.calls:,} calls."
        notes = [source, _TOKENS_SAVED, *self.remarks, *self.unknown]
        return "\n".join([self.headline, "", *rows, "", *_most_and_least(self.saved_by_thread), *notes])


def _most_and_least(saved: Mapping[str, float]) -> list[str]:
    threads = [f"{thread!r} {_written(dollars)}" for thread, dollars in saved.items()]
    if not (count := min(len(threads) // 2, _THREADS_NAMED)):
        return []
    most, least = ", ".join(threads[:count]), ", ".join(threads[::-1][:count])
    return [f"Of {len(threads):,} threads, these saved most: {most}", f"These saved least: {least}", ""]


@dataclass
class MeteredCall:
    """A "call" event, with what has become known of it."""

    event: Event
    figures: CallFigures | None
    reported: TokenCounts | None = None


def add_up(
    threads: Mapping[str, tuple[Sequence[MeteredCall], Sequence[Event]]], price: float, window: int | None = None
) -> Usage:
    """Each thread's calls, and its commits, refusals, helper and handoff calls. `window` overrides the calls' own."""
    calls = [call for own, _ in threads.values() for call in own]
    kinds: defaultdict[str, list[Event]] = defaultdict(list)
    priced: list[_Priced] = []
    side_bill, saved = 0.0, {}
    for thread, (own, events) in threads.items():
        for event in events:
            kinds[event.kind].append(event)
        part, side = [_Priced.of(call, call.figures, window) for call in own if call.figures], _side_bill(own, events)
        priced += part
        side_bill += side
        saved[thread] = (sum(each.uncollected.bill - each.bill for each in part) - side) * price / 1e6
    of_calls = _basis([call.reported is not None for call in calls])
    basis: dict[str, Basis] = {
        **dict.fromkeys(("calls", "commits", "recalls", "queries", "repeats", "refusals"), "counted"),
        **dict.fromkeys(("tokens_sent", "cache_read_tokens"), of_calls),
        **{f"{kind}_tokens": _basis([bool(e.detail.get("reported")) for e in kinds[kind]]) for kind in _SIDE_CALLS},
        **dict.fromkeys(("calls_beyond_window", "tokens_uncollected", "tokens_saved"), "estimated"),
        **dict.fromkeys(("bill", "bill_fetching", "bill_uncollected", "bill_saved"), "estimated"),
    }
    usage = Usage(
        calls=len(calls),
        tokens_sent=round(sum(each.sent.tokens for each in priced)),
        tokens_uncollected=round(sum(each.uncollected.tokens for each in priced)),
        cache_read_tokens=round(sum(each.sent.cached for each in priced)),
        commits=len(kinds["commit"]),
        recalls=sum(each.figures.recalls for each in priced),
        refusals=sum(map(is_guards_refusal, kinds["refusal"])),
        helper_tokens=sum(map(side_call_tokens, kinds["helper"])),
        handoff_tokens=sum(map(side_call_tokens, kinds["handoff"])),
        bill=(sum(each.bill for each in priced) + side_bill) * price / 1e6,
        bill_uncollected=sum(each.uncollected.bill for each in priced) * price / 1e6,
        calls_reported=sum(call.reported is not None for call in calls),
        basis=basis,
        queries=sum(each.figures.queries for each in priced),
        repeats=sum(each.figures.repeats for each in priced),
        bill_fetching=sum(each.bill_fetching for each in priced) * price / 1e6,
        calls_beyond_window=sum(each.uncollected.beyond_window for each in priced),
        saved_by_thread=dict(sorted(saved.items(), key=lambda each: -each[1])),
    )
    return replace(usage, remarks=remarks) if (remarks := tuple(_remarks(usage, priced, price))) else usage


@dataclass(frozen=True)
class _Priced:
    figures: CallFigures
    sent: Charge
    uncollected: Charge
    budget: int
    window: int
    window_is_known: bool

    @classmethod
    def of(cls, call: MeteredCall, figures: CallFigures, window: int | None) -> Self:
        detail, known = call.event.detail, window or figures.window
        budget = detail.get("budget_set", detail["budget"])
        window = known or max(ASSUMED_WINDOW, budget)
        pair = charges(call.event.tokens_after or 0, figures, call.reported, window)
        return cls(figures, *pair, budget, window, bool(known))

    @property
    def bill(self) -> float:
        return self.sent.bill + (0 if self.figures.view_unused else OUTPUT_PRICE * self.figures.output)

    @property
    def bill_fetching(self) -> float:
        """A step that also did other work needed its model call anyway."""
        if not self.figures.fetches:
            return 0
        return self.bill - self.sent.bill if self.figures.uncollected else self.bill


def _remarks(usage: Usage, calls: Sequence[_Priced], price: float) -> Iterator[str]:
    if unused := sum(call.figures.view_unused for call in calls):
        yield f"In {unused:,} calls the model node did not use gc.view(state), so they were not collected."
    if beyond := [call for call in calls if call.uncollected.beyond_window]:
        sizes = " or ".join(f"{size:,}" for size, _ in Counter(call.window for call in beyond).most_common(3))
        saved = sum(call.uncollected.bill - call.bill for call in beyond) * price / 1e6
        yield (
            f"In {len(beyond):,} calls the whole history lay beyond the model's window of {sizes} tokens, so each "
            f"counts as one full window. They save {_written(saved)}; an agent would have failed there, or summarised."
        )
        if not all(call.window_is_known for call in beyond):
            yield "That window is assumed, since the model did not state its own. Give it with window=... or --window."
    if fetches := usage.recalls + usage.queries + usage.repeats:
        yield f"The agent fetched back {fetches:,} times in {usage.calls:,} calls, for {_written(usage.bill_fetching)}."
    if usage.bill_fetching > max(usage.bill_saved, 0):
        fetching = [call for call in calls if call.figures.fetches]
        tools = Counter(tool for call in fetching for tool in call.figures.fetched_from).most_common(3)
        keep = f", or keep what it fetches most with Collection(keep={[tool for tool, _ in tools]})" if tools else ""
        keep += ". To send larger tables whole, raise Trim(table_tokens=...)" if 2 * usage.queries > fetches else ""
        share = "more than half of the saving" if usage.bill_saved > 0 else "all that collecting saved"
        yield f"That eats {share}. Raise ContextGC(budget=...) above {max(call.budget for call in fetching):,}{keep}."


def is_guards_refusal(event: Event) -> bool:
    """A restore that fails is logged as a refusal too, and names no tool."""
    return event.kind == "refusal" and "tool" in event.detail


def side_call_tokens(event: Event) -> int:
    """Of a "helper" or "handoff" event."""
    return int(event.detail["input_tokens"] + event.detail["output_tokens"])


def _side_bill(calls: Sequence[MeteredCall], events: Sequence[Event]) -> float:
    """Of one thread's helper and handoff calls, each on the terms of the agent's call at that time."""
    terms = {call.event.time: call.figures for call in calls if call.figures}
    latest = next(reversed(terms.values()), CallFigures())
    side_calls = (event for event in events if event.kind in _SIDE_CALLS)
    return sum(_side_call_bill(event, terms.get(event.time) or replace(latest, warm=False)) for event in side_calls)


def _side_call_bill(event: Event, terms: CallFigures) -> float:
    """A note's request goes the way of the agent's own, so what it adds is written to the cache."""
    tokens, cached = event.detail["input_tokens"], event.detail.get("cache_read_tokens", 0)
    is_note = event.kind == "handoff"
    if is_note and terms.warm and not event.detail.get("reported"):
        cached = max(tokens - INSTRUCTION_TOKENS, 0)  # The rest is the agent's last request.
    fresh = (terms.write if is_note else 1) * (tokens - cached)
    return float(fresh + terms.read * cached + OUTPUT_PRICE * event.detail["output_tokens"])


def _basis(reported: Sequence[bool]) -> Basis:
    if not reported:
        return "counted"
    return "reported" if all(reported) else "partly reported" if any(reported) else "estimated"


def _written(figure: float) -> str:
    return (
        f"{figure:,}"
        if isinstance(figure, int)
        else f"{'-' * (figure < 0)}${abs(figure):,.{2 if abs(figure) >= 10 else 4}f}"
    )
