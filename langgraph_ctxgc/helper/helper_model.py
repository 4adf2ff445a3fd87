"""Hands work to the helper model. Every method returns at once, and results arrive through a callback."""

import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Generic, TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.constants import TAG_NOSTREAM

from langgraph_ctxgc.calls.breaker import FAILURES_TO_OPEN, Breaker
from langgraph_ctxgc.errors import ContextGCWarning, SettingsError
from langgraph_ctxgc.helper import extraction_prompt, proposal_prompt, summary_prompt
from langgraph_ctxgc.helper.extraction_prompt import Finding
from langgraph_ctxgc.helper.meter import HelperUsage, Meter
from langgraph_ctxgc.helper.proposal_prompt import Proposal
from langgraph_ctxgc.helper.quoted_steps import Step, UnusableAnswerError, batches
from langgraph_ctxgc.helper.worker import Worker, within

T = TypeVar("T")
OwnerT = TypeVar("OwnerT", bound=Hashable)


class Helper(Generic[OwnerT]):
    """Queues jobs for the helper model. An `owner` is whom a job is for; `on_usage` is told what it cost.

    A method returns False if it did not take the job: the breaker is open, or the owner is waiting for such a job
    already. `done` is called on the background thread, and only with a result that passed its checks.
    """

    def __init__(
        self,
        model: BaseChatModel,
        *,
        clock: Callable[[], float],
        count: Callable[[str], int],
        on_usage: Callable[[OwnerT, HelperUsage], None],
        timeout: float = 60,
    ) -> None:
        if not isinstance(model, BaseChatModel):
            raise SettingsError(f"`model` is a LangChain chat model, as init_chat_model returns, not {model!r:.80}.")
        self._model = model
        self._count = count
        self._on_usage = on_usage
        self._timeout = timeout
        self._worker = Worker()
        # One for the model, and one for each kind of job: good extractions must not excuse bad summaries for ever.
        self._breaker = Breaker(clock)
        self._job_breakers: defaultdict[str, Breaker] = defaultdict(lambda: Breaker(clock))
        self._waiting: set[tuple[OwnerT, str]] = set()
        self._trouble: str | None = None
        self._lock = threading.Lock()

    def extract(
        self,
        owner: OwnerT,
        steps: Sequence[Step],
        done: Callable[[list[Finding]], None],
        subjects: Callable[[], list[str]] = list,
    ) -> bool:
        """Ask for the facts in new steps. `done` is called once for each request that they need."""
        calls = [partial(extraction_prompt.extract, steps=batch, subjects=subjects) for batch in batches(steps)]
        return self._submit(owner, "extraction", calls, done, queue_up=True)

    def distil(self, owner: OwnerT, steps: Sequence[Step], done: Callable[[list[Finding]], None]) -> bool:
        """Ask for at most three reusable rules from a finished task."""
        call = partial(extraction_prompt.distil, steps=list(steps))
        return self._submit(owner, "distilling", [call], done, queue_up=True)

    def summarise(
        self,
        owner: OwnerT,
        steps: Sequence[Step],
        done: Callable[[str], None],
        *,
        keep: Sequence[str],
        max_tokens: int,
    ) -> bool:
        call = partial(
            summary_prompt.summarise, steps=list(steps), keep=list(keep), max_tokens=max_tokens, count=self._count
        )
        return self._submit(owner, "summarising", [call], done, queue_up=False)

    def propose(
        self, owner: OwnerT, steps: Sequence[Step], done: Callable[[list[Proposal]], None], *, goal: str
    ) -> bool:
        call = partial(proposal_prompt.propose, steps=list(steps), goal=goal)
        return self._submit(owner, "proposing edits", [call], done, queue_up=False)

    def wait(self, timeout: float | None = None) -> bool:
        """Finish the work in hand, as before closing the store. Returns whether it is finished."""
        finished = self._worker.wait(timeout)
        self.warn_of_trouble()
        return finished

    def warn_of_trouble(self) -> None:
        """Say once, on the caller's thread, that a breaker has opened."""
        with self._lock:
            trouble, self._trouble = self._trouble, None
        if trouble:
            warnings.warn(
                f"The helper model failed {FAILURES_TO_OPEN} times in a row, last at {trouble}. Collection goes on "
                "without it, and it is tried again after a pause. Check the model passed as `model=`.",
                ContextGCWarning,
                stacklevel=3,
            )

    def _submit(
        self,
        owner: OwnerT,
        kind: str,
        calls: Sequence[Callable[[BaseChatModel, RunnableConfig], T]],
        done: Callable[[T], None],
        *,
        queue_up: bool,
    ) -> bool:
        def job() -> None:
            try:
                for call in calls:
                    if self._allows(kind) and (result := self._attempt(owner, kind, call)) is not None:
                        done(result)
            finally:
                with self._lock:
                    self._waiting.discard((owner, kind))

        self.warn_of_trouble()
        with self._lock:
            if not self._allows(kind) or (owner, kind) in self._waiting or not self._worker.submit(job):
                return False
            if not queue_up:
                self._waiting.add((owner, kind))
            return True

    def _allows(self, kind: str) -> bool:
        return self._breaker.allows() and self._job_breakers[kind].allows()

    def _attempt(self, owner: OwnerT, kind: str, call: Callable[[BaseChatModel, RunnableConfig], T]) -> T | None:
        meter = Meter(self._count, partial(self._on_usage, owner))
        config: RunnableConfig = {"tags": [TAG_NOSTREAM], "callbacks": [meter], "run_name": f"ctxgc {kind}"}
        breakers = (self._breaker, self._job_breakers[kind])
        try:
            result = within(self._timeout, lambda: call(self._model, config))
        except Exception as error:  # A provider's client may raise anything.
            was_open = any(breaker.is_open for breaker in breakers)
            for breaker in breakers:
                breaker.failed()
            if not was_open and any(breaker.is_open for breaker in breakers):
                cause = str(error) if isinstance(error, UnusableAnswerError) else f"{type(error).__name__}: {error}"
                with self._lock:
                    self._trouble = f"{kind} ({cause:.200})"
            return None
        for breaker in breakers:
            breaker.succeeded()
        return result
