"""What a replay returns."""

from __future__ import annotations

import html
import os
import textwrap
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from langgraph_ctxgc.display import counted, frame_of, html_table, text_table
from langgraph_ctxgc.providers.catalog import Cache
from langgraph_ctxgc.replay.logs.conversation import ReportedUsage
from langgraph_ctxgc.replay.policies import NONE
from langgraph_ctxgc.replay.report.model import Event, Report
from langgraph_ctxgc.replay.report.page import write_html
from langgraph_ctxgc.replay.score import Miss, Score, total
from langgraph_ctxgc.replay.scoreboard import COLUMNS, KEY, LIVE_AGENTS, cells, pricing, verdict

if TYPE_CHECKING:
    import pandas

_CONVERSATIONS_LISTED = 10


@dataclass(frozen=True)
class Run:
    """One conversation at one budget."""

    name: str
    format: str
    budget: int
    scores: Mapping[str, Score]
    """By the name of the policy."""
    misses: tuple[Miss, ...] = field(repr=False)
    """What steps reused and the collector's prompt did not hold."""
    guards: tuple[Event, ...] = field(repr=False)
    """Where guards would have fired."""
    _report: Callable[[], Report] = field(repr=False, compare=False)
    schema_tokens: int = 0
    """The size of the agent's own tool schemas, if a trace has them. Every policy's prompts include it."""
    reported: ReportedUsage | None = None
    """The input tokens that the provider reported when the conversation really ran, if a trace has them."""

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        write_html(self._report(), path)


@dataclass(frozen=True)
class Replay:
    """The scores of every conversation, budget and policy. It prints as a table."""

    runs: tuple[Run, ...]
    cache: Cache
    price: float
    skipped: Mapping[str, int] = field(default_factory=dict)
    """What the logs held and the replay left out, each with its count."""
    caveats: tuple[str, ...] = ()
    """What the traces lack, and roles that had to be guessed. Each changes the figures."""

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
        runs = [
            {
                "name": run.name,
                "format": run.format,
                "budget": run.budget,
                "schema_tokens": run.schema_tokens,
                "reported": run.reported and asdict(run.reported),
                "scores": _plain(run.scores),
                "misses": [asdict(miss) for miss in run.misses],
                "guards": [asdict(guard) for guard in run.guards],
            }
            for run in self.runs
        ]
        totals = [{"budget": budget, "scores": _plain(scores)} for budget, scores in self.totals.items()]
        return {
            "version": 1,
            "cache": asdict(self.cache),
            "price": self.price,
            "skipped": dict(self.skipped),
            "caveats": list(self.caveats),
            "totals": totals,
            "runs": runs,
        }

    def to_frame(self) -> pandas.DataFrame:
        """One row for each conversation, budget and policy. Needs pandas."""
        return frame_of(
            {"name": run.name, "budget": run.budget, "policy": policy, **asdict(score)}
            for run in self.runs
            for policy, score in run.scores.items()
        )

    def __repr__(self) -> str:
        tables = [
            f"Budget {budget:,}\n{text_table(_rows(scores))}\n{verdict(scores)}"
            for budget, scores in self.totals.items()
        ]
        return "\n\n".join(
            [
                "\n".join(self._understood()),
                textwrap.fill(pricing(self.cache, self.price), 100),
                *tables,
                textwrap.fill(LIVE_AGENTS, 100),
                self._guards(),
                textwrap.fill(KEY, 100),
            ]
        )

    def _repr_html_(self) -> str:
        tables: list[str] = []
        for budget, scores in self.totals.items():
            head, *rows = _rows(scores)
            caption = f"{'' if tables else pricing(self.cache, self.price)} Budget {budget:,}. {verdict(scores)}"
            tables.append(html_table(caption.strip(), [dict(zip(head, row, strict=True)) for row in rows]))
        understood = "<br>".join(map(html.escape, self._understood()))
        below = f"<p>{LIVE_AGENTS}</p><p>{self._guards()}</p><p><small>{KEY}</small></p>"
        return f"<p>{understood}</p>{''.join(tables)}{below}"

    def _guards(self) -> str:
        fired = Counter(guard.kind for run in self._conversations for guard in run.guards)
        listed = ", ".join(f"{kind} {counted(count, 'time')}" for kind, count in sorted(fired.items()))
        return f"Would have fired: {listed}." if fired else "No guard would have fired."

    @property
    def _conversations(self) -> list[Run]:
        return [run for run in self.runs if run.budget == self.runs[0].budget]

    def _understood(self) -> list[str]:
        """Lines that say how the logs were read, so that a misreading shows before any figure does."""
        runs = self._conversations
        formats = ", ".join(sorted({run.format for run in runs}))
        calls = counted(sum(run.scores[NONE].calls for run in runs), "model call")
        lines = [f"Replayed {counted(len(runs), 'conversation')} ({formats}), {calls}."]
        for run in sorted(runs, key=lambda run: -run.scores[NONE].calls)[:_CONVERSATIONS_LISTED]:
            schemas = f", {run.schema_tokens:,} tokens of tool schemas" if run.schema_tokens else ""
            lines.append(f"  {run.name}: {counted(run.scores[NONE].calls, 'model call')}{schemas}")
        if len(runs) > _CONVERSATIONS_LISTED:
            lines.append(f"  and {len(runs) - _CONVERSATIONS_LISTED:,} more")
        if reports := [run.reported for run in runs if run.reported]:
            usage = sum(reports[1:], reports[0])
            lines.append(
                f"The provider reported {usage.tokens:,} input tokens for {counted(usage.calls, 'call')}, "
                f"{usage.cached_tokens:,} of them cached. The figures below are replay's own count."
            )
        skipped = "; ".join(f"{what} ({count:,})" for what, count in sorted(self.skipped.items()))
        return [*lines, f"Skipped: {skipped or 'nothing'}.", *(f"Caveat: {caveat}" for caveat in self.caveats)]


def _plain(scores: Mapping[str, Score]) -> dict[str, dict[str, float]]:
    return {policy: asdict(score) for policy, score in scores.items()}


def _rows(scores: Mapping[str, Score]) -> list[tuple[str, ...]]:
    return [("policy", *COLUMNS), *((policy, *cells(score, scores[NONE])) for policy, score in scores.items())]
