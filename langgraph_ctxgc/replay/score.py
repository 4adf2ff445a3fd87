"""Score one policy on a recording: what its prompts cost, and what each next step could not see in them."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

from langgraph_ctxgc.providers.catalog import OUTPUT_PRICE, Cache
from langgraph_ctxgc.replay.cache import SimulatedCache
from langgraph_ctxgc.replay.conditions import Conditions
from langgraph_ctxgc.replay.policies import Prompt, PromptPolicy
from langgraph_ctxgc.replay.recording import RecordedCall, Recording
from langgraph_ctxgc.replay.reuse import Need

# Looking something up again is priced as one more model call: it reads the prompt from the cache, writes a short
# tool call at five times the input price, and gets the text back, or the part of it that matters.
_LOOKUP_OUTPUT = 40 * OUTPUT_PRICE
_LOOKUP_LARGEST = 2_000


@dataclass(frozen=True)
class Score:
    """The figures of one policy. Money is in dollars, for input only: the recorded output is the same for all."""

    calls: int = 0
    tokens: int = 0
    largest_prompt: int = 0
    bill: float = 0.0
    """The prompts, priced under the cache."""
    cost: float = 0.0
    """The bill, plus a lookup whenever a step needed something that was out of sight."""
    cache_breaks: int = 0
    over_budget: int = 0
    steps_needing_names: int = 0
    """Steps whose calls reuse a path, an identifier or an id, once the history has outgrown the budget."""
    steps_missing_names: int = 0
    steps_needing_lines: int = 0
    """The same for whole lines, such as the text that an edit replaces."""
    steps_missing_lines: int = 0


@dataclass(frozen=True)
class Miss:
    """Something that a step reused and that its prompt did not hold."""

    call: int
    kind: Need
    text: str


@dataclass(frozen=True)
class Outcome:
    """How one policy did on one recording."""

    calls: tuple[Score, ...]
    misses: tuple[Miss, ...]
    last_prompt: Prompt

    @property
    def score(self) -> Score:
        return total(self.calls)


def total(scores: Iterable[Score]) -> Score:
    scores = list(scores)
    sums = {field.name: sum(getattr(score, field.name) for score in scores) for field in fields(Score)}
    return Score(**sums | {"largest_prompt": max((score.largest_prompt for score in scores), default=0)})


def play(recording: Recording, policy: PromptPolicy, conditions: Conditions, *, judged: bool = True) -> Outcome:
    """Make each of the recording's model calls under the policy. One that is not `judged` gets only its bill."""
    budget, cache, price = conditions.budget, conditions.cache, conditions.price
    simulated, sizes = SimulatedCache(cache, recording.sizes), recording.sizes
    scores: list[Score] = []
    misses: list[Miss] = []
    looked_up: set[int] = set()  # What was looked up stays in sight until the prompt is next rewritten.
    prompt, fed = Prompt([]), 0
    for number, call in enumerate(recording.calls):
        prompt, fed = policy.prompt(recording.messages[fed : call.position], call.time), call.position
        usage = simulated.send(replace(prompt, schema_tokens=prompt.schema_tokens + recording.schema_tokens), call.time)
        bill = usage.priced(cache) + _side_calls(prompt, cache)
        missed = _misses(recording, number, call, prompt) if judged else []
        if not usage.extends:
            looked_up.clear()
        lookup = 0.0
        if sources := {call.needs[miss.kind][miss.text] for miss in missed} - looked_up:
            looked_up |= sources
            fetched = sum(min(sizes.of(recording.messages[source]).tokens, _LOOKUP_LARGEST) for source in sources)
            lookup = cache.read * usage.tokens + _LOOKUP_OUTPUT + cache.write * fetched
        outgrown, kinds = judged and call.uncollected > budget, {miss.kind for miss in missed}
        misses += missed
        scores.append(
            Score(
                calls=1,
                tokens=usage.tokens,
                largest_prompt=usage.tokens,
                bill=bill * price / 1e6,
                cost=(bill + lookup) * price / 1e6,
                cache_breaks=int(not usage.extends),
                over_budget=usage.tokens > budget,
                steps_needing_names=outgrown and bool(call.needs["name"]),
                steps_missing_names=outgrown and "name" in kinds,
                steps_needing_lines=outgrown and bool(call.needs["line"]),
                steps_missing_lines=outgrown and "line" in kinds,
            )
        )
    return Outcome(tuple(scores), tuple(misses), prompt)


def _side_calls(prompt: Prompt, cache: Cache) -> float:
    """The bill for summaries, notes and a helper model's calls, in tokens of uncached input."""
    usages = (event.detail for event in prompt.events if event.kind in ("helper", "handoff"))
    return float(
        sum(
            usage["input_tokens"]
            - (1 - cache.read) * usage.get("cache_read_tokens", 0)
            + OUTPUT_PRICE * usage["output_tokens"]
            for usage in usages
        )
    )


def _misses(recording: Recording, number: int, call: RecordedCall, prompt: Prompt) -> list[Miss]:
    needs = [(kind, text, source) for kind, sources in call.needs.items() for text, source in sources.items()]
    shown = set(map(id, prompt.messages)) if needs else set()
    doubtful = [(kind, text) for kind, text, source in needs if id(recording.messages[source]) not in shown]
    whole = "\n".join(recording.sizes.of(message).readable for message in prompt.messages) if doubtful else ""
    return [Miss(number, kind, text) for kind, text in doubtful if not recording.reuse.shows(whole, kind, text)]
