"""One background thread that runs jobs in order. It exists only while there is work."""

import concurrent.futures.thread  # Its exit hook must be registered before ours, so that it runs after it.
import logging
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from langgraph_ctxgc.calls.background import in_background

T = TypeVar("T")

_THREAD = "ctxgc-helper"
_MOST_WAITING = 1000
_SECONDS_AT_EXIT = 20

_log = logging.getLogger("langgraph_ctxgc")
_workers: "weakref.WeakSet[Worker]" = weakref.WeakSet()


class Worker:
    def __init__(self) -> None:
        self._jobs: deque[Callable[[], None]] = deque()
        self._state = threading.Condition()
        _workers.add(self)

    def submit(self, job: Callable[[], None]) -> bool:
        """Queue a job and return at once. False if too many are waiting already."""
        with self._state:
            if len(self._jobs) >= _MOST_WAITING:
                return False
            self._jobs.append(job)
            if len(self._jobs) == 1:
                in_background(self._run, _THREAD)
            return True

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until every job is done. Returns whether they are."""
        with self._state:
            return self._state.wait_for(lambda: not self._jobs, timeout)

    def _run(self) -> None:
        while True:
            try:
                self._jobs[0]()
            except Exception:
                _log.exception("A result of the helper model could not be used.")
            with self._state:
                self._jobs.popleft()
                if not self._jobs:
                    self._state.notify_all()
                    return


def within(seconds: float, work: Callable[[], T]) -> T:
    """Run `work`, or raise TimeoutError after `seconds`. Python cannot stop it, so it is left to end by itself."""
    future = in_background(work, _THREAD)
    if not concurrent.futures.wait([future], seconds).done:
        raise TimeoutError(f"no answer in {seconds:g} seconds")
    return future.result()


def _finish_work() -> None:
    deadline = time.monotonic() + _SECONDS_AT_EXIT
    for worker in list(_workers):
        worker.wait(max(deadline - time.monotonic(), 0))


# By the time `atexit` hooks run, thread pools refuse work, and LangChain needs them.
with suppress(RuntimeError):  # imported while Python is already ending
    threading._register_atexit(_finish_work)  # type: ignore[attr-defined]
