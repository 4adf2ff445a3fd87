"""Tells the application's own set-up code, whose facts are for everyone, from code that has lost sight of its run."""

import asyncio
import threading
import weakref


class StartUp:
    """Knows which thread or task made the collector. A worker has no run's context variables, yet is no start-up."""

    def __init__(self, *, serves_users: bool) -> None:
        self.has_run = False
        self._serves_users = serves_users
        self._thread, self._maker = threading.current_thread(), weakref.ref(_caller())

    def is_caller(self) -> bool:
        """Whether the caller, outside a run, is set-up code. After the first run, other tasks may work for a user."""
        if self.has_run:
            return not self._serves_users and _caller() is self._maker()
        return threading.current_thread() in (self._thread, threading.main_thread())


def _caller() -> object:
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:  # There is no event loop.
        return threading.current_thread()
