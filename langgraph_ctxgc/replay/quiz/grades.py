"""What a quiz returns."""

from __future__ import annotations

import html
import math
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from langgraph_ctxgc.display import counted, dollars, frame_of, html_table, one_line, text_table
from langgraph_ctxgc.providers.catalog import Cache
from langgraph_ctxgc.replay.scoreboard import pricing

if TYPE_CHECKING:
    import pandas

_Z = 1.96
_MOST_MISSES_SHOWN = 30


@dataclass(frozen=True)
class QuizEstimate:
    """Calls to the quiz's model and their tokens: as expected before it starts, or as spent."""

    calls: int
    input_tokens: int
    output_tokens: int
    reused: int
    """Replies that the journal already held, which cost nothing."""

    def __str__(self) -> str:
        reused = f", beside {self.reused:,} that the journal holds" if self.reused else ""
        tokens = f"{self.input_tokens:,} input and {self.output_tokens:,} output tokens"
        return f"{tokens} in {counted(self.calls, 'call')}{reused}"


@dataclass(frozen=True)
class QuizQuestion:
    """One question, with each policy's answer and mark."""

    conversation: str
    address: str
    """Of the step, result or user message that holds the answer, as `recall` and the digest name it."""
    message: int
    """The place of that message in the conversation, from 1."""
    kind: str
    question: str
    reference: str
    """The right answer, as the model gave it from the full history."""
    quote: str
    """Words of that message which show it."""
    answers: Mapping[str, str]
    """By the name of the policy."""
    marks: Mapping[str, float]
    """By the name of the policy: 1, 0.5 or 0."""


@dataclass(frozen=True)
class QuizScore:
    """The figures of one policy."""

    answered: float
    """The mean mark, from 0 to 1."""
    interval: tuple[float, float]
    """Its 95% confidence interval."""
    bill: float
    """Dollars for the conversations' input under a simulated cache, with the policy's summaries or notes."""
    prompt_tokens: int
    """The mean size of the prompts that were read."""


@dataclass(frozen=True)
class Quiz:
    """A model-graded reading test. It prints as a table, with what each policy missed."""

    model: str
    budget: int
    scores: Mapping[str, QuizScore]
    """By the name of the policy."""
    bill_uncollected: float
    """Dollars for the same conversations with no collection."""
    questions: tuple[QuizQuestion, ...]
    skipped: tuple[str, ...]
    """Conversations and parts that were left out, each with the reason."""
    spent: QuizEstimate
    """What this run of the quiz itself took."""
    cache: Cache
    price: float

    def missed(self, policy: str | None = None) -> list[QuizQuestion]:
        """The questions that a policy did not answer in full; by default, that any policy did not."""
        names = list(self.scores) if policy is None else [policy]
        return [question for question in self.questions if any(question.marks[name] < 1 for name in names)]

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data."""
        return {"version": 1, "basis": "model-graded", **asdict(self)}

    def to_frame(self) -> pandas.DataFrame:
        """One row for each question and policy. Needs pandas."""
        return frame_of(
            {name: value for name, value in vars(question).items() if name not in ("answers", "marks")}
            | {"policy": policy, "answer": question.answers[policy], "mark": question.marks[policy]}
            for question in self.questions
            for policy in self.scores
        )

    def __repr__(self) -> str:
        missed = self._worst_first()
        lines = [self._describe(question) for question in missed[:_MOST_MISSES_SHOWN]] or ["Nothing."]
        if (more := len(missed) - _MOST_MISSES_SHOWN) > 0:
            lines.append(f"{more:,} more; --json, or missed() in Python, gives all.")
        parts = [textwrap.fill(self._basis(), 100), text_table(self._rows()), "\n".join(["Missed", *lines])]
        return "\n\n".join([*parts, "\n".join(map(one_line, self._notes()))])

    def _repr_html_(self) -> str:
        head, *rows = self._rows()
        missed = [
            {"address": q.address, "question": q.question, "reference": q.reference, "missed by": self._missed_by(q)}
            for q in self._worst_first()
        ]
        scores = html_table(self._basis(), [dict(zip(head, row, strict=True)) for row in rows])
        return f"{scores}{html_table('Missed', missed)}<p><small>{html.escape(' '.join(self._notes()))}</small></p>"

    def _basis(self) -> str:
        conversations = len({question.conversation for question in self.questions})
        return (
            f"Model-graded: {self.model} set, answered and marked {counted(len(self.questions), 'question')} on "
            f"{counted(conversations, 'conversation')}, at a budget of {self.budget:,}. The reader could not call "
            f"recall. {pricing(self.cache, self.price)}"
        )

    def _rows(self) -> list[tuple[str, ...]]:
        rows: list[tuple[str, ...]] = [("policy", "answered", "95% interval", "bill", "vs none", "prompt")]
        for policy, score in self.scores.items():
            bills = dollars(score.bill), f"{score.bill / self.bill_uncollected:.0%}"
            interval = f"{score.interval[0]:.0%} to {score.interval[1]:.0%}"
            rows.append((policy, f"{score.answered:.0%}", interval, *bills, f"{score.prompt_tokens:,}"))
        return rows

    def _worst_first(self) -> list[QuizQuestion]:
        """The missed questions, starting with those that the first policy marked lowest."""
        return sorted(self.missed(), key=lambda question: [question.marks[policy] for policy in self.scores])

    def _missed_by(self, question: QuizQuestion) -> str:
        return ", ".join(f"{policy}{' (in part)' * (mark > 0)}" for policy, mark in question.marks.items() if mark < 1)

    def _describe(self, question: QuizQuestion) -> str:
        return (
            f"{question.address} (message {question.message} of {one_line(question.conversation)}): "
            f"{one_line(question.question)}\n    {one_line(question.reference)}\n"
            f"    missed by {self._missed_by(question)}"
        )

    def _notes(self) -> list[str]:
        return [*(f"Skipped {reason}." for reason in self.skipped), f"This run spent {self.spent}."]


def interval(questions: Sequence[QuizQuestion], policy: str) -> tuple[float, float]:
    """Wilson's 95% interval of a policy's mean mark, widened if the questions on a conversation fail together."""
    clusters: defaultdict[str, list[float]] = defaultdict(list)
    for question in questions:
        clusters[question.conversation].append(question.marks[policy])
    n: float = len(questions)
    mean, k = sum(map(sum, clusters.values())) / n, len(clusters)
    between = sum((sum(marks) - mean * len(marks)) ** 2 for marks in clusters.values()) / n**2
    if k > 1 and between > 1e-12:
        n = min(n, mean * (1 - mean) / (between * k / (k - 1)))
    centre, reach = mean + _Z**2 / (2 * n), _Z * math.sqrt(mean * (1 - mean) / n + _Z**2 / (4 * n**2))
    return max(0.0, (centre - reach) / (1 + _Z**2 / n)), min(1.0, (centre + reach) / (1 + _Z**2 / n))
