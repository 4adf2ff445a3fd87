"""A quiz from start to end: count its cost, ask the user, then examine each conversation."""

import os
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from langchain_core.language_models import BaseChatModel
from tqdm import tqdm

from langgraph_ctxgc.context_gc import ContextGC
from langgraph_ctxgc.errors import BudgetError, ContextGCError, ContextGCWarning, InputError, SettingsError
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.providers.catalog import Cache, Provider, input_window
from langgraph_ctxgc.replay.cells import counted
from langgraph_ctxgc.replay.compare import provider_for, require_price
from langgraph_ctxgc.replay.loading import Source, conversations_of
from langgraph_ctxgc.replay.logs.read import LogReader
from langgraph_ctxgc.replay.policies import COLLECTOR, SUMMARISER, NoCollection, SlidingWindow, Strategy
from langgraph_ctxgc.replay.quiz.asking import Asker, Rehearsal, UnusableReply, chat_model
from langgraph_ctxgc.replay.quiz.journal import Journal
from langgraph_ctxgc.replay.quiz.policies import CollectorWithNotes, Ending, ending, write_note
from langgraph_ctxgc.replay.quiz.reading import answer, mark, set_questions
from langgraph_ctxgc.replay.quiz.results import Quiz, QuizEstimate, QuizQuestion, QuizScore, interval
from langgraph_ctxgc.replay.recording import Recording
from langgraph_ctxgc.replay.score import DEFAULT_PRICE
from langgraph_ctxgc.replay.summariser import Summariser
from langgraph_ctxgc.settings import require_count, require_strings, require_type

HANDOFF, SLIDING_WINDOW = "handoff", "sliding window"
POLICIES = (COLLECTOR, HANDOFF, SUMMARISER, SLIDING_WINDOW)
_DEFAULT_BUDGET = 32_000
_WINDOW_SHARE = 0.6
"""Of the model's window, for one part of a history. The model may count many more tokens than we do."""


def ask_first(estimate: QuizEstimate) -> bool:
    """Ask on standard input, which in a notebook is a text field."""
    print(f"This quiz will spend about {estimate}. Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    try:
        return input().strip().lower() in ("y", "yes")
    except EOFError:
        print(file=sys.stderr)
        return False


def quiz(
    *sources: Source,
    model: BaseChatModel | str,
    gc: ContextGC | None = None,
    budget: int | None = None,
    questions: int = 12,
    policies: Sequence[str] = POLICIES,
    cache: Cache | str | None = None,
    price: float = DEFAULT_PRICE,
    journal: str | os.PathLike[str] | None = "ctxgc-quiz.journal",
    confirm: Callable[[QuizEstimate], bool] = ask_first,
    progress: bool = True,
) -> Quiz:
    """Test what a model still knows of recorded conversations under each policy. It calls `model`, and asks first.

    Args:
        sources: As for `replay`. Conversations that never outgrow the budget are left out.
        model: A chat model, or "provider:name". It sets, answers and marks the questions, and writes the notes.
        gc: A collector with your settings. Its store and its helper model are not used.
        budget: The input tokens that a request may have. By default `gc`'s, or 32,000.
        questions: For each conversation.
        policies: Which to test.
        cache: The terms of the prompt cache for the bills, or the name of a preset. By default `gc`'s.
        price: Dollars for a million uncached input tokens.
        journal: The file that keeps the model's replies, so that none is paid for twice. None keeps no file.
        confirm: Is given the estimate before anything is spent, and returns whether to go on.
        progress: Show a progress bar on standard error.
    """
    require_type("gc", gc, ContextGC, optional=True)
    gc = gc or ContextGC()
    options = gc._host.collector.options
    budget = (options.budget or _DEFAULT_BUDGET) if budget is None else budget
    require_count("budget", budget, least=1)
    require_count("questions", questions, least=1)
    require_price(price)
    if not callable(confirm):
        raise SettingsError(f"confirm is {confirm!r}. Give a function; `lambda estimate: True` asks nobody.")
    chat, kept = chat_model(model), Journal(journal)
    room = max(int(_WINDOW_SHARE * (input_window(chat) or 0)), budget)
    exam = _Exam(gc, budget, provider_for(options, cache), price, _chosen(policies), questions, room)
    recordings, short = _long_enough(sources, budget)

    rehearsal = Rehearsal(chat, kept)
    for name, recording in recordings.items():
        exam.sit(rehearsal, name, recording)
    if rehearsal.spent.calls:
        if not confirm(rehearsal.spent):
            raise ContextGCError(
                "The quiz was not confirmed, so nothing was spent. To run it unattended, pass --yes, or in Python "
                "confirm=lambda estimate: True."
            )
        kept.open()

    with tqdm(total=rehearsal.spent.calls, unit="call", leave=False, disable=not progress) as bar:

        def advance(purpose: str) -> None:
            bar.total = max(rehearsal.spent.calls, bar.n + 1)
            bar.set_description(purpose, refresh=False)
            bar.update()

        asker = Asker(chat, kept, advance)
        sittings = [exam.sit(asker, name, recording) for name, recording in recordings.items()]
    return exam.result(asker, sittings, short)


@dataclass(frozen=True)
class _Sitting:
    """What came of one conversation."""

    questions: Sequence[QuizQuestion]
    endings: Mapping[str, Ending]
    bill_uncollected: float
    left_out: Sequence[str]


@dataclass(frozen=True)
class _Exam:
    gc: ContextGC
    budget: int
    provider: Provider
    price: float
    policies: Sequence[str]
    questions: int
    room: int
    """The most tokens of history in one request for questions."""

    def sit(self, asker: Asker, name: str, recording: Recording) -> _Sitting:
        """The conversation stops at its last model call. If one policy cannot be judged on it, none is."""
        options = self.gc._host.collector.options
        heap = Heap(options.policy.collection.detector, options.address_digits)
        heap.sync(recording.messages[: recording.calls[-1].position])
        try:
            asked = set_questions(asker, heap, self.questions, self.room)
            policies = {each: self._policy(each, asker, recording) for each in self.policies}
            endings = {each: self._ending(recording, policy) for each, policy in policies.items()}
            answers = {policy: answer(asker, end.prompt, asked) for policy, end in endings.items()}
            marks = mark(asker, asked, answers)
        except UnusableReply as error:
            return _Sitting((), {}, 0, [f"{name}: {error}"])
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
        return _Sitting(graded, endings, self._ending(recording, NoCollection()).bill, left_out)

    def result(self, asker: Asker, sittings: Sequence[_Sitting], short: Sequence[str]) -> Quiz:
        skipped = (*short, *(reason for sitting in sittings for reason in sitting.left_out))
        graded = [sitting for sitting in sittings if sitting.questions]
        if not graded:
            raise ContextGCError(
                f"No conversation could be graded. {sittings[0].left_out[0]}. "
                "Run the quiz again for new attempts, or use a more capable model."
            )
        questions = tuple(question for sitting in graded for question in sitting.questions)
        scores = {
            policy: QuizScore(
                fmean(question.marks[policy] for question in questions),
                interval(questions, policy),
                sum(sitting.endings[policy].bill for sitting in graded),
                round(fmean(sitting.endings[policy].tokens for sitting in graded)),
            )
            for policy in self.policies
        }
        uncollected, cache = sum(sitting.bill_uncollected for sitting in graded), self.provider.cache
        return Quiz(asker.name, self.budget, scores, uncollected, questions, skipped, asker.spent, cache, self.price)

    def _policy(self, name: str, asker: Asker, recording: Recording) -> Strategy:
        room = self.budget - recording.schema_tokens
        if name == SUMMARISER:
            return Summariser(partial(write_note, asker, "summary"), room, recording.sizes, recording.messages)
        if name == SLIDING_WINDOW:
            return SlidingWindow(room, recording.sizes)
        writer = asker if name == HANDOFF else None
        return CollectorWithNotes(self.gc, self.budget, self.provider, recording.schema_tokens, writer)

    def _ending(self, recording: Recording, policy: Strategy) -> Ending:
        return ending(recording, policy, self.budget, self.provider.cache, self.price)


def _chosen(policies: Sequence[str]) -> list[str]:
    given = require_strings("policies", policies)
    named = {name.strip().replace("-", " ").replace("summarizer", SUMMARISER) for name in given}
    if not named or named - set(POLICIES):
        raise SettingsError(f"policies is {policies!r}. Choose from {', '.join(POLICIES)}.")
    return [policy for policy in POLICIES if policy in named]


def _long_enough(sources: Sequence[Source], budget: int) -> tuple[dict[str, Recording], list[str]]:
    """The recordings that outgrow the budget by name, and a word on any that do not."""
    kept, short = {}, []
    for name, recording in _named(sources):
        size = recording.calls[-1].uncollected if recording.calls else 0
        if size > budget:
            kept[name] = recording
        else:
            short.append(size)
    if not kept and not short:
        raise InputError("There is no conversation to quiz. Name a log file, a checkpoint database or a folder.")
    if not kept:
        raise InputError(
            f"No conversation outgrows the budget of {budget:,}, so no policy would lose anything. "
            f"The longest has {max(short):,} tokens: give a smaller budget, or longer logs."
        )
    return kept, [f"{counted(len(short), 'conversation')} that stayed within the budget"] * bool(short)


def _named(sources: Sequence[Source]) -> Iterator[tuple[str, Recording]]:
    seen: Counter[str] = Counter()
    reader = LogReader()
    for conversation in conversations_of(sources, reader):
        seen[name := conversation.name] += 1
        yield name if seen[name] == 1 else f"{name} ({seen[name]})", Recording.of(conversation)
    for caveat in reader.caveats:
        warnings.warn(caveat, ContextGCWarning, stacklevel=2)
