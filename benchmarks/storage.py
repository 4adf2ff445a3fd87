"""Disk space and step time of a long run: GCSaver beside the stock SqliteSaver.

    python -m benchmarks.storage [--steps 1000] [--only gcsaver]

A scripted model calls one tool at each step of `create_agent`. Each result is 4,096 characters of fresh random hex,
so none repeats another. Sizes are those of the closed files, after a search has built the index. The stock saver
needs about 4.6 GB of free space for 1,000 steps.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_ctxgc.saver import GCSaver

THREAD: Any = {"configurable": {"thread_id": "benchmark"}, "recursion_limit": 10**6}
Setup = tuple[Any, list[Any]]
"""A checkpointer and the middleware to run with it."""


class Reader(BaseChatModel):
    """Asks for one page after another."""

    steps: int
    calls: int = 0

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> "Reader":
        return self

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> ChatResult:
        self.calls += 1
        call = {"name": "read_page", "args": {"number": self.calls}, "id": f"call_{self.calls}"}
        reply = AIMessage("", tool_calls=[call]) if self.calls <= self.steps else AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def read_page(number: int) -> str:
    """Read a page."""
    return random.Random(number).randbytes(2048).hex()


@contextmanager
def gcsaver(path: Path) -> Iterator[Setup]:
    with GCSaver(path) as saver:
        yield saver, []
        if not saver.search(THREAD, read_page(1)):
            raise SystemExit("The first result cannot be found again.")


@contextmanager
def stock(path: Path) -> Iterator[Setup]:
    with SqliteSaver.from_conn_string(str(path)) as saver:
        yield saver, []


SETUPS: dict[str, Callable[[Path], AbstractContextManager[Setup]]] = {"gcsaver": gcsaver, "stock": stock}


def measure(name: str, steps: int) -> tuple[float, float]:
    """Megabytes on disk, and milliseconds for a step."""
    with tempfile.TemporaryDirectory() as folder:
        with SETUPS[name](Path(folder, "agent.db")) as (saver, middleware):
            agent = create_agent(Reader(steps=steps), [read_page], middleware=middleware, checkpointer=saver)
            start = time.perf_counter()
            state = agent.invoke({"messages": [("user", "Read every page.")]}, THREAD)
            seconds = time.perf_counter() - start
            if state["messages"][-1].content != "Done.":
                raise SystemExit(f"The run with {name} ended early: {state['messages'][-1].content}")
        return sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6, 1000 * seconds / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, nargs="+", default=[100, 300, 1000])
    parser.add_argument("--only", choices=SETUPS, nargs="+", default=list(SETUPS))
    options = parser.parse_args()
    print(f"{'setup':<12}{'steps':>7}{'MB':>10}{'ms a step':>12}")
    for steps in options.steps:
        for name in options.only:
            megabytes, milliseconds = measure(name, steps)
            print(f"{name:<12}{steps:>7}{megabytes:>10.1f}{milliseconds:>12.1f}", flush=True)


if __name__ == "__main__":
    main()
