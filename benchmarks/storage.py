"""Disk space, step time and memory of a long run.

    python -m benchmarks.storage [--steps 100 300 1000] [--only collector gcsaver stock]
    python -m benchmarks.storage --steps 10000 --only moving-out --progress 1000

A scripted model calls one tool at each step of `create_agent`. Each result is 4,096 characters of fresh random hex,
so none repeats another. Sizes are those of the closed files, after a search has built the index.

    collector    GCSaver and ContextGC(32_000), with the audit log and the guards' operation log
    moving-out   the same, with the old generation moved out of the graph's state
    gcsaver      GCSaver alone
    stock        SqliteSaver alone, which needs about 4.6 GB of free space for 1,000 steps
"""

import argparse
import random
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_ctxgc import Collection, ContextGC, GCSaver

THREAD: Any = {"configurable": {"thread_id": "benchmark"}, "recursion_limit": 10**6}
Setup = tuple[Any, list[Any]]
"""A checkpointer and the middleware to run with it."""


class Reader(BaseChatModel):
    """Asks for one page after another."""

    steps: int
    on_step: Callable[[int], None]
    calls: int = 0

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> "Reader":
        return self

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> ChatResult:
        if "<ctxgc-handoff" in messages[-1].text:
            return ChatResult(generations=[ChatGeneration(message=AIMessage(f"Read {self.calls} pages in order."))])
        self.on_step(self.calls)
        self.calls += 1
        call = {"name": "read_page", "args": {"number": self.calls}, "id": f"call_{self.calls}"}
        reply = AIMessage("", tool_calls=[call]) if self.calls <= self.steps else AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def read_page(number: int) -> str:
    """Read a page."""
    return random.Random(number).randbytes(2048).hex()


@contextmanager
def gcsaver(path: Path, collection: Collection | None = None) -> Iterator[Setup]:
    with GCSaver(path) as saver:
        yield saver, [ContextGC(32_000, collection=collection, max_steps=10**6).middleware()] if collection else []
        if not saver.search(THREAD, read_page(1)):
            raise SystemExit("The first result cannot be found again.")


@contextmanager
def stock(path: Path) -> Iterator[Setup]:
    with SqliteSaver.from_conn_string(str(path)) as saver:
        yield saver, []


SETUPS: dict[str, Callable[[Path], AbstractContextManager[Setup]]] = {
    "collector": partial(gcsaver, collection=Collection()),
    "moving-out": partial(gcsaver, collection=Collection(keep_in_state=50)),
    "gcsaver": gcsaver,
    "stock": stock,
}


class Progress:
    """Prints the time of a step, and the peak memory so far, for each stretch of steps."""

    def __init__(self, every: int | None) -> None:
        self._every, self._last = every, (0.0, 0.0)

    def __call__(self, step: int) -> None:
        if not self._every or step % self._every:
            return
        now = (time.perf_counter(), time.process_time())
        if step:
            wall, cpu = (1000 * (new - old) / self._every for new, old in zip(now, self._last, strict=True))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"  to step {step}: {wall:.1f} ms a step, {cpu:.1f} ms of CPU, peak {peak:.0f} MiB", flush=True)
        self._last = now


def measure(name: str, steps: int, progress: int | None) -> tuple[float, float]:
    """Megabytes on disk, and milliseconds for a step."""
    with tempfile.TemporaryDirectory() as folder:
        with SETUPS[name](Path(folder, "agent.db")) as (saver, middleware):
            model = Reader(steps=steps, on_step=Progress(progress))
            agent = create_agent(model, [read_page], middleware=middleware, checkpointer=saver)
            start = time.perf_counter()
            state = agent.invoke({"messages": [("user", "Read every page.")]}, THREAD)
            seconds = time.perf_counter() - start
            if state["messages"][-1].content != "Done.":
                raise SystemExit(f"The run with {name} ended early: {state['messages'][-1].content}")
        return sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6, 1000 * seconds / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, nargs="+", default=[100, 300, 1000])
    parser.add_argument("--only", choices=SETUPS, nargs="+", default=["collector", "gcsaver", "stock"])
    parser.add_argument("--progress", type=int, metavar="STEPS")
    options = parser.parse_args()
    print(f"{'setup':<12}{'steps':>7}{'MB':>10}{'ms a step':>12}")
    for steps in options.steps:
        for name in options.only:
            megabytes, milliseconds = measure(name, steps, options.progress)
            print(f"{name:<12}{steps:>7}{megabytes:>10.1f}{milliseconds:>12.1f}", flush=True)


if __name__ == "__main__":
    main()
