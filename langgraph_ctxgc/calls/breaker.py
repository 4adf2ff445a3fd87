"""Stops paying for a model that keeps failing."""

from collections.abc import Callable

FAILURES_TO_OPEN = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 300, 6 * 3600


class Breaker:
    """Opens after three failures in a row. After a pause one call may try; if that fails, the pause doubles."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._failures = 0
        self._pause = self._retry_at = 0.0

    @property
    def is_open(self) -> bool:
        return self._failures >= FAILURES_TO_OPEN

    def allows(self) -> bool:
        return not self.is_open or self._clock() >= self._retry_at

    def succeeded(self) -> None:
        self._failures, self._pause = 0, 0

    def failed(self) -> None:
        self._failures += 1
        if self.is_open:
            self._pause = min(2 * self._pause or _FIRST_PAUSE, _LONGEST_PAUSE)
            self._retry_at = self._clock() + self._pause
