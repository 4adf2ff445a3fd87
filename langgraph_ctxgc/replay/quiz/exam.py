"""Quiz the model on each conversation under each policy, and add up the marks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from langgraph_ctxgc.context_gc import ContextGC
from langgraph_ctxgc.display import counted
from langgraph_ctxgc.errors import BudgetError, ContextGCError
from langgraph_ctxgc.replay.conditions import Conditions
from langgraph_ctxgc.replay.policies import (
    SLIDING_WINDOW,
    SUMMARISER,
    NoCollection,
    PromptPolicy,
    SlidingWindow,
    heap_of,
)
from langgraph_ctxgc.replay.quiz.asking import Asker, UnusableReply
from langgraph_ctxgc.replay.quiz.grades import Quiz, QuizQuestion, QuizScore, interval
from langgraph_ctxgc.replay.quiz.model_notes import CollectorWithNotes, write_note
from langgraph_ctxgc.replay.quiz.reading import answer, mark, set_questions
from langgraph_ctxgc.replay.recording import Recording
from langgraph_ctxgc.replay.score import Outcome, play
from langgraph_ctxgc.replay.summariser import Summariser

HANDOFF = "handoff"


@dataclass(frozen=True)
class Graded:
    """The quiz's outcome for one conversation."""

    questions: Sequence[QuizQuestion]
    outcomes: Mapping[str, Outcome]
    bill_uncollected: float
    left_out: Sequence[str]


@dataclass(frozen=True)
class Exam:
    gc: ContextGC
    conditions: Conditions
    policies: Sequence[str]
    questions: int
    room: int
    """The most tokens of history in one request for questions."""

    def grade(self, asker: Asker, name: str, recording: Recording) -> Graded:
        """Quiz one conversation as of its last model call. If one policy cannot be judged on it, none is."""
        heap = heap_of(self.gc, recording.messages[: recording.calls[-1].position])
        try:
            asked = set_questions(asker, heap, self.questions, self.room)
            policies = {each: self._policy(each, asker, recording) for each in self.policies}
            outcomes = {each: play(recording, policy, self.conditions) for each, policy in policies.items()}
            answers = {each: answer(asker, outcome.last_prompt.messages, asked) for each, outcome in outcomes.items()}
            marks = mark(asker, asked, answers)
        except UnusableReply as error:
            return Graded((), {}, 0, [f"{name}: {error}"])
        except BudgetError as error:
            raise BudgetError(f"{name}: {error}") from error
        graded = [
            QuizQuestion(
                *(name, q.address, q.message, q.kind, q.text, q.reference, q.quote),
                answers={policy: given[place] for policy, given in answers.items()},
                marks={policy: given[place] for policy, given in marks.items()},
            )
            for place, q in enumerate(asked)
        ]
        lacking = f"{counted(self.questions - len(asked), 'question')} on {name}: not written, or without a true quote"
        flaws = Counter(
            flaw for each in policies.values() if isinstance(each, CollectorWithNotes) for flaw in each.flaws
        )
        left_out = [lacking] if len(asked) < self.questions else []
        left_out += [f"{counted(count, 'handoff note')} on {name}: {flaw}" for flaw, count in flaws.items()]
        return Graded(graded, outcomes, play(recording, NoCollection(), self.conditions).score.bill, left_out)

    def result(self, asker: Asker, conversations: Sequence[Graded], short: Sequence[str]) -> Quiz:
        skipped = (*short, *(reason for each in conversations for reason in each.left_out))
        graded = [each for each in conversations if each.questions]
        if not graded:
            raise ContextGCError(
                f"No conversation could be graded. {conversations[0].left_out[0]}. "
                "Run the quiz again for new attempts, or use a more capable model."
            )
        questions = tuple(question for each in graded for question in each.questions)
        scores = {
            policy: QuizScore(
                fmean(question.marks[policy] for question in questions),
                interval(questions, policy),
                sum(each.outcomes[policy].score.bill for each in graded),
                round(fmean(each.outcomes[policy].calls[-1].tokens for each in graded)),
            )
            for policy in self.policies
        }
        uncollected = sum(each.bill_uncollected for each in graded)
        budget, cache, price = self.conditions.budget, self.conditions.cache, self.conditions.price
        return Quiz(asker.name, budget, scores, uncollected, questions, skipped, asker.spent, cache, price)

    def _policy(self, name: str, asker: Asker, recording: Recording) -> PromptPolicy:
        room = self.conditions.budget - recording.schema_tokens
        if name == SUMMARISER:
            return Summariser(partial(write_note, asker, "summary"), room, recording.sizes, recording.messages)
        if name == SLIDING_WINDOW:
            return SlidingWindow(room, recording.sizes)
        writer = asker if name == HANDOFF else None
        return CollectorWithNotes(self.gc, self.conditions, recording.schema_tokens, writer)
