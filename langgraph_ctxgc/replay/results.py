"""What a replay returns."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from langgraph_ctxgc.providers.catalog import Cache
from langgraph_ctxgc.replay.score import Miss, Score, total
from langgraph_ctxgc.replay.table import COLUMNS, KEY, aligned, cells, counted

if TYPE_CHECKING:
    import pandas

NONE = "no collection"


@dataclass(frozen=True)
class Run:
    """One conversation at one budget."""

    name: str
    format: str
    budget: int
    scores: Mapping[str, Score]
    """By the name of the policy."""
    misses: tuple[Miss, ...] = field(repr=False)


@dataclass(frozen=True)
class Replay:
    runs: tuple[Run, ...]
    cache: Cache
    price: float

    @property
    def totals(self) -> dict[int, dict[str, Score]]:
        """The scores of all conversations together, by budget and policy."""
        return {
            budget: {
                policy: total(run.scores[policy] for run in self.runs if run.budget == budget)
                for policy in self.runs[0].scores
            }
            for budget in sorted({run.budget for run in self.runs})
        }

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data."""
        totals = [
            {"budget": budget, "scores": {policy: asdict(score) for policy, score in scores.items()}}
            for budget, scores in self.totals.items()
        ]
        return {"version": 1, **asdict(self), "totals": totals}

    def to_frame(self) -> pandas.DataFrame:
        """One row for each conversation, budget and policy. Needs pandas."""
        import pandas

        return pandas.DataFrame(
            {"name": run.name, "budget": run.budget, "policy": policy, **asdict(score)}
            for run in self.runs
            for policy, score in run.scores.items()
        )

    def __str__(self) -> str:
        tables = [f"Budget {budget:,}\n{aligned(_rows(scores))}" for budget, scores in self.totals.items()]
        return "\n\n".join([textwrap.fill(self._basis(), 100), *tables, textwrap.fill(KEY, 100)])

    def _repr_html_(self) -> str:
        page = f"<p>{html.escape(self._basis())}</p>"
        for budget, scores in self.totals.items():
            head, *body = _rows(scores)
            page += f"<table><caption>Budget {budget:,}</caption><tr><th>{'</th><th>'.join(head)}</th></tr>"
            page += "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in body) + "</table>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{page}<p><small>{KEY}</small></p></div>'

    def _basis(self) -> str:
        runs = [run for run in self.runs if run.budget == self.runs[0].budget]
        return (
            f"Replayed {counted(len(runs), 'conversation')} ({', '.join(sorted({run.format for run in runs}))}), "
            f"{counted(sum(run.scores[NONE].calls for run in runs), 'model call')}. {pricing(self.cache, self.price)}"
        )


def pricing(cache: Cache, price: float) -> str:
    return (
        f"Input costs ${price:g} a million tokens; the simulated cache reads at {cache.read:g} times that, "
        f"writes at {cache.write:g} times and lasts {cache.ttl:g} s."
    )


def _rows(scores: Mapping[str, Score]) -> list[tuple[str, ...]]:
    return [("policy", *COLUMNS), *((policy, *cells(score, scores[NONE])) for policy, score in scores.items())]
