"""Runs jobs on the helper model in the background, and pauses it while it keeps failing."""

import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.constants import TAG_NOSTREAM

from langgraph_ctxgc.calls.breaker import FAILURES_TO_OPEN, Breaker
from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.errors import ContextGCWarning, SettingsError
from langgraph_ctxgc.helper.meter import HelperUsage, Meter
from langgraph_ctxgc.helper.quoted_steps import UnusableAnswerError
from langgraph_ctxgc.helper.worker import Worker, within

T = TypeVar("T")


@dataclass(eq=False)
class Owner:
    """The conversation that a job is for."""

    origin: CallOrigin
    deleted: bool = False


class Helper:
    def __init__(
        self,
        model: BaseChatModel,
        clock: Callable[[], float],
        timeout: float,
        on_usage: Callable[[Owner, HelperUsage], None],
    ) -> None:
        if not isinstance(model, BaseChatModel):
            raise SettingsError(f"`model` is a LangChain chat model, as init_chat_model returns, not {model!r:.80}.")
        self._model = model
        self._on_usage = on_usage
        self._timeout = timeout
        self._worker = Worker()
        # One for the model, and one for each kind of job: good extractions must not excuse bad summaries for ever.
        self._breaker = Breaker(clock)
        self._job_breakers: defaultdict[str, Breaker] = defaultdict(lambda: Breaker(clock))
        self._waiting: set[tuple[Owner, str]] = set()
        self._trouble: str | None = None
        self._lock = threading.Lock()

    def submit(
        self,
        owner: Owner,
        kind: str,
        calls: Sequence[Callable[[BaseChatModel, RunnableConfig], T]],
        done: Callable[[T], None],
        *,
        queue_up: bool,
    ) -> bool:
        """Queue a job and return at once. `done` gets each call's checked result, on the background thread.

        False if the job was not taken: the breaker is open, too much is queued, or without `queue_up`, the owner is
        waiting for a job of this kind already.
        """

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

    def _allows(self, kind: str) -> bool:
        return self._breaker.allows() and self._job_breakers[kind].allows()

    def _attempt(self, owner: Owner, kind: str, call: Callable[[BaseChatModel, RunnableConfig], T]) -> T | None:
        meter = Meter(partial(self._on_usage, owner))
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
