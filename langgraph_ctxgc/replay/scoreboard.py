"""The table of a replay's scores and the notes around it, the same in the terminal, a notebook and the report."""

from collections.abc import Mapping

from langgraph_ctxgc.display import dollars
from langgraph_ctxgc.providers.catalog import Cache
from langgraph_ctxgc.replay.policies import CLEARING, COLLECTOR, NONE, SUMMARISER
from langgraph_ctxgc.replay.score import Score

COLUMNS = ("cost", "vs none", "bill", "tokens", "largest", "breaks", "over", "names", "lines")
LIVE_AGENTS = (
    "A recorded agent never reacts to what it lost. A live one fetches it again, which costs calls that these figures "
    "lack. In our live test of five data tasks, one run each with a stand-in for the model, the agent made 31 model "
    "calls, against 29 with the whole history. The collector's bill was 53% of the whole history's."
)
KEY = (
    "bill: the prompts, summaries and notes, priced under the cache. "
    "cost: the bill plus looking up what was out of sight. breaks: prompts that rewrite the one before. "
    "over: prompts above the budget. names, lines: steps that could see every name, or every line, that their calls "
    "reused. A name that is no path counts only beside a word that it stood beside. "
    "Summaries and notes are filler here, so the summariser has only its bill, and notes earn the collector nothing."
)


def cells(score: Score, uncollected: Score) -> tuple[str, ...]:
    return (
        dollars(score.cost),
        f"{score.cost / uncollected.cost:.0%}",
        dollars(score.bill),
        *(f"{n:,}" for n in (score.tokens, score.largest_prompt, score.cache_breaks, score.over_budget)),
        _seen(score.steps_missing_names, score.steps_needing_names),
        _seen(score.steps_missing_lines, score.steps_needing_lines),
    )


def verdict(scores: Mapping[str, Score]) -> str:
    """One sentence that compares the collector's bill with those of the usual alternatives."""
    ours = scores[COLLECTOR].bill
    return (
        f"The collector's bill is {ours / scores[SUMMARISER].bill:.0%} of the summariser's, "
        f"{ours / scores[CLEARING].bill:.0%} of clearing's and {ours / scores[NONE].bill:.0%} of no collection's."
    )


def pricing(cache: Cache, price: float) -> str:
    return (
        f"Input costs ${price:g} a million tokens; the simulated cache reads at {cache.read:g} times that, "
        f"writes at {cache.write:g} times and lasts {cache.ttl:g} s."
    )


def _seen(missing: int, needing: int) -> str:
    return f"{1 - missing / needing:.1%}" if needing else "-"
