"""Keeps locks and connections usable after an interrupt, such as Ctrl-C, and after a fork."""

import os
import weakref
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from functools import partial, wraps
from typing import Any, Generic, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")

Yields = Generator[T, None, None]


def interrupt_safe(function: Callable[P, Yields[T]]) -> Callable[P, AbstractContextManager[T]]:
    """Like `contextmanager`, but the generator's clean-up runs wherever a signal handler raises.

    `contextmanager` leaves the generator suspended if that happens in its own `__enter__` or `__exit__`. The traceback
    then keeps it alive, with its transaction and locks, and a notebook keeps the traceback.
    """

    @wraps(function)
    def start(*args: P.args, **kwargs: P.kwargs) -> AbstractContextManager[T]:
        return cast(AbstractContextManager[T], _Block(function(*args, **kwargs)))

    return start


class _Block(Generic[T]):
    def __init__(self, steps: Yields[T]) -> None:
        self._steps = steps

    def __enter__(self) -> T:
        try:
            return next(self._steps)
        except BaseException:
            self._steps.close()
            raise

    @property
    def __exit__(self) -> Callable[..., None]:
        # No `try` covers the very start of a function. So only the `with` statement holds the generator, and no frame
        # that a traceback could keep: if `_finish` is cut short, Python closes the generator as it unwinds.
        finish = partial(_finish, weakref.ref(self._steps))
        vars(finish)["steps"] = self._steps
        return finish


def _finish(steps: Callable[[], Any], kind: object, error: BaseException | None, traceback: object) -> None:
    if error is None:
        next(steps(), None)
    else:
        steps().throw(error)


class ForkAware:
    """A base class with hooks for `os.fork`, called from `watch_forks` on. A child has none of the threads."""

    def watch_forks(self) -> None:
        _watching.add(self)

    def before_fork(self) -> None:
        """Called in the parent."""

    def after_fork_in_parent(self) -> None:
        """Undo `before_fork`."""

    def after_fork_in_child(self) -> None:
        """Replace the locks, threads and connections that came from the parent."""


_watching: weakref.WeakSet[ForkAware] = weakref.WeakSet()
inherited: list[object] = []
"""What belongs to the parent stays here in a child, so that no finalizer closes it under the parent's feet."""


def _tell(hook: str) -> None:
    for watcher in list(_watching):
        getattr(watcher, hook)()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=partial(_tell, "before_fork"),
        after_in_parent=partial(_tell, "after_fork_in_parent"),
        after_in_child=partial(_tell, "after_fork_in_child"),
    )
