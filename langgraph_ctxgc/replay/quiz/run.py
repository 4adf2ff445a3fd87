"""`quiz`: estimate the cost, ask the user, then run the exam."""

import os
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from langchain_core.language_models import BaseChatModel
from tqdm import tqdm

from langgraph_ctxgc.context_gc import ContextGC
from langgraph_ctxgc.display import counted
from langgraph_ctxgc.errors import ContextGCError, ContextGCWarning, InputError, SettingsError
from langgraph_ctxgc.providers.catalog import Cache, input_window
from langgraph_ctxgc.replay.conditions import Conditions
from langgraph_ctxgc.replay.loading import Source, conversations_of
from langgraph_ctxgc.replay.logs.read import LogReader
from langgraph_ctxgc.replay.policies import (
    COLLECTOR,
    SLIDING_WINDOW,
    SUMMARISER,
)
from langgraph_ctxgc.replay.quiz.asking import Asker, Rehearsal, chat_model
from langgraph_ctxgc.replay.quiz.exam import HANDOFF, Exam
from langgraph_ctxgc.replay.quiz.grades import Quiz, QuizEstimate
from langgraph_ctxgc.replay.quiz.journal import Journal
from langgraph_ctxgc.replay.recording import Recording
from langgraph_ctxgc.settings import require_count, require_strings, require_type
from langgraph_ctxgc.usage.totals import DEFAULT_PRICE

POLICIES = (COLLECTOR, HANDOFF, SUMMARISER, SLIDING_WINDOW)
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
    conditions = Conditions.of(gc._host.collector.options, budget, cache, price)
    require_count("questions", questions, least=1)
    if not callable(confirm):
        raise SettingsError(f"confirm is {confirm!r}. Give a function; `lambda estimate: True` asks nobody.")
    chat, kept = chat_model(model), Journal(journal)
    room = max(int(_WINDOW_SHARE * (input_window(chat) or 0)), conditions.budget)
    exam = Exam(gc, conditions, _chosen(policies), questions, room)
    recordings, short = _long_enough(sources, conditions.budget)

    rehearsal = Rehearsal(chat, kept)
    for name, recording in recordings.items():
        exam.grade(rehearsal, name, recording)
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
        graded = [exam.grade(asker, name, recording) for name, recording in recordings.items()]
    return exam.result(asker, graded, short)


def _chosen(policies: Sequence[str]) -> list[str]:
    given = require_strings("policies", policies)
    named = {name.strip().replace("-", " ").replace("summarizer", SUMMARISER) for name in given}
    if not named or named - set(POLICIES):
        raise SettingsError(f"policies is {policies!r}. Choose from {', '.join(POLICIES)}.")
    return [policy for policy in POLICIES if policy in named]


def _long_enough(sources: Sequence[Source], budget: int) -> tuple[dict[str, Recording], list[str]]:
    """The recordings that outgrow the budget, by name, and a line for the result if any do not."""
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
