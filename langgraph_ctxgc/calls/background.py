"""Where blocking work runs when the caller's thread must stay free."""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context, copy_context
from functools import cache, partial
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# They mostly wait for the database, so their number does not follow that of the cores. Each starts when needed.
_MOST_THREADS = 64


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, "ctxgc")


if hasattr(os, "register_at_fork"):  # A child has none of the threads, and would wait for them for ever.
    os.register_at_fork(after_in_child=_executor.cache_clear)


async def off_loop(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """`asyncio.to_thread` on threads of our own: the application's slow tools can fill the loop's executor."""
    call = partial(copy_context().run, work, *args, **kwargs)
    return await asyncio.get_running_loop().run_in_executor(_executor(), call)


def in_background(work: Callable[[], T], name: str) -> Future[T]:
    """Run a call that has no time-out of its own where nobody has to wait for it, not even Python's exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # Chroma's panics are no Exception.
            future.set_exception(error if isinstance(error, Exception) else RuntimeError(error))

    # In an empty context, LangChain finds none of the agent's callbacks, so nothing reaches the user's stream.
    threading.Thread(target=Context().run, args=[run], name=name, daemon=True).start()
    return future
