"""The collector's own time and memory, on generated histories. Only `steps` has a graph.

python -m benchmarks.speed [steps] [calls] [commit] [search] [threads] [imports] [stress]
"""

import argparse
import gc as python_gc
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections import Counter
from itertools import accumulate, islice, product

from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import Collection, ContextGC, ContextGCError
from langgraph_ctxgc.calls.model_call import CallOrigin, ModelCall
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.recall.answers import Wanted, recall_text
from langgraph_ctxgc.state import State, dump_state

WORDS = ["parse", "load", "user", "order", "cache", "index", "retry", "token", "queue", "schema", "batch", "route"]


def code(rng, lines):
    def name():
        return "_".join(rng.sample(WORDS, 3))

    return "\n".join(
        f"    {name()} = self.{name()}({rng.randrange(999)})" if n % 7 else "" for n in range(1, lines + 1)
    )


def step(number, result, **args):
    call = {"id": f"c{number}", "name": "read_file", "args": args or {"path": f"src/module{number}.py"}}
    return [AIMessage("Next file.", tool_calls=[call], id=f"a{number}"), ToolMessage(result, tool_call_id=call["id"])]


class Thread:
    """What the middleware does for each model call, audit log included."""

    def __init__(self, gc, name="one"):
        self.collector, self.site = (
            gc._host.collector,
            CallOrigin(name, "", "model", gc._host.stores.use(), {"thread_id": name}),
        )
        self.history, self.stored = [HumanMessage("Review the code.")], None

    def call(self, messages):
        """Milliseconds, and whether the call committed."""
        self.history = self.history + messages
        start = time.perf_counter()
        request = self.collector.prepare(ModelCall(self.history, self.stored, self.site))
        self.stored = dump_state(self.collector.answered(request, None))
        return 1000 * (time.perf_counter() - start), any(event.kind == "commit" for event in request.events)


def calls():
    """A young thread and an old one take turns, so that they share the machine's noise."""
    for budget in (32_000, 100_000):
        rng, ages = random.Random(0), {100: Thread(ContextGC(budget)), 1_000: Thread(ContextGC(budget))}
        for age, thread in ages.items():
            for n in range(age - 50):
                thread.call(step(n, code(rng, 30)))
        turns = [[thread.call(step(age + n, code(rng, 30))) for age, thread in ages.items()] for n in range(100)]
        young, old = (statistics.median(ms for ms, _ in own) for own in zip(*turns, strict=True))
        print(f"between commits, budget {budget}: {young:.2f} ms at step 100, {old:.2f} at 1,000 ({old / young:.2f})")


class Reader(GenericFakeChatModel):
    """Reads a file in each step, and runs the tests in every tenth. It answers at once."""

    def bind_tools(self, tools, **settings):
        return self

    def _generate(self, messages, *args, **settings):
        if messages[-1].text.startswith(("<ctxgc-handoff", "<role>")):
            return ChatResult(generations=[ChatGeneration(message=AIMessage(code(random.Random(0), 50)))])
        return super()._generate(messages, *args, **settings)


def reading_agent(middleware, count):
    rng = random.Random(0)

    def read_file(path: str) -> str:
        """Read a file."""
        return code(rng, 30)

    def run_tests() -> str:
        """Run the tests."""
        return f"{rng.randrange(10**6)} passed"

    calls = [("read_file", {"path": f"src/module{n}.py"}) if n % 10 else ("run_tests", {}) for n in range(count)]
    replies = [
        AIMessage("Next.", tool_calls=[{"id": f"c{n}", "name": c[0], "args": c[1]}]) for n, c in enumerate(calls)
    ]
    model = Reader(messages=iter([*replies, "Done."]))
    return create_agent(model, [read_file, run_tests], middleware=middleware(model), checkpointer=InMemorySaver())


def seconds_for(run, count):
    start = time.process_time()
    list(islice((update for update in run if "tools" in update), count))
    return time.process_time() - start


def steps():
    """CPU for a whole step of `create_agent`, commits included. All take turns of ten steps, to share the noise."""
    policies = {
        "none": lambda model: [],
        "summariser": lambda model: [SummarizationMiddleware(model, trigger=("tokens", 32_000))],
        "ContextGC": lambda model: [ContextGC(32_000).middleware()],
    }
    config = {"configurable": {"thread_id": "one"}, "recursion_limit": 10_000}
    for durability in ("sync", "exit"):
        runs, ms = {}, Counter()
        for age, (name, middleware) in product((100, 1_000), policies.items()):
            agent = reading_agent(middleware, age + 100)
            run = agent.stream({"messages": "Review the code."}, config, stream_mode="updates", durability=durability)
            seconds_for(runs.setdefault((age, name), run), age - 90)
        for _, (key, run) in product(range(18), runs.items()):
            ms[key] += seconds_for(run, 10) * 1000 / 180
        for age in (100, 1_000):
            figures = (f"{name} {ms[age, name]:.1f} ms ({ms[age, name] / ms[age, 'none']:.2f})" for name in policies)
            print(f"durability={durability}, around step {age}: {', '.join(figures)}")


def commit():
    rng, thread = random.Random(0), Thread(ContextGC(200_000, collection=Collection(threshold=1.0)))
    timed = [ms for n in range(1_000) for ms, committed in [thread.call(step(n, code(rng, 70)))] if committed]
    print(f"commit at 200,000 tokens: median {statistics.median(timed):.0f} ms, at most {max(timed):.0f} ms")


def search():
    """Each step is a report of ten sentences, in words as unevenly frequent as those of a language."""
    rng, heap = random.Random(0), Heap()
    words = ["".join(rng.choices("bdfgklmnprt", k=3)) + rng.choice(["al", "on", "ix", "um"]) for _ in range(5_000)]
    odds = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def said(count):
        return " ".join(rng.choices(words, cum_weights=odds, k=count))

    reports = (" ".join(f"The {said(11)} is in OPS-{n}{i}." for i in range(10)) for n in range(10_000))
    heap.sync([HumanMessage("Go."), *(m for n, report in enumerate(reports) for m in step(n, report, page=n))])

    def timed(query):
        start = time.perf_counter()
        recall_text(heap, State(), Wanted(query=query))
        return 1000 * (time.perf_counter() - start)

    print(f"the first search at 10,000 steps, which builds the index: {timed(said(6)):.0f} ms")
    for name, query in {
        "a question": lambda: f"Which {said(6)}?",
        "an id": lambda: f"OPS-{rng.randrange(10**5)}",
    }.items():
        times = sorted(timed(query()) for _ in range(100))
        print(f"a search for {name} at 10,000 steps: median {times[50]:.0f} ms, 95th percentile {times[95]:.0f} ms")


def threads():
    rng, gc = random.Random(0), ContextGC(32_000)
    tracemalloc.start()
    for number in range(1, 10_001):
        Thread(gc, str(number)).call(step(number, code(rng, 30)))
        if number in (2_000, 10_000):
            python_gc.collect()
            kept = len(gc._host.stores.use().threads())
            print(f"{number} threads seen: {tracemalloc.get_traced_memory()[0] / 1e6:.1f} MB, {kept} audit logs kept")
    tracemalloc.stop()


def imports():
    program = (
        "import time, langgraph.graph; start = time.perf_counter();"
        "from langgraph_ctxgc import ContextGC; print(1000 * (time.perf_counter() - start))"
    )
    with tempfile.TemporaryDirectory() as bytecode:  # An installed package is compiled. The first run does that.
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode}
        timed = [float(subprocess.check_output([sys.executable, "-c", program], env=env)) for _ in range(10)][1:]
    print(f"importing ContextGC after langgraph.graph: median {statistics.median(timed):.0f} ms")


def nested(depth):
    value = "leaf"
    for _ in range(depth):
        value = {"inner": value}
    return value


def parallel(count):
    steps = [step(n, code(random.Random(n), 30)) for n in range(count)]
    return [AIMessage("", tool_calls=[reply.tool_calls[0] for reply, _ in steps]), *(result for _, result in steps)]


HARD_INPUTS = {
    "a result of 50 MB": (50_000_000, lambda n: step(0, "[info] all is well in unit 7\n" * (n // 29))),
    "a line of 50 MB": (50_000_000, lambda n: step(0, "word " * (n // 5))),
    "a million spaces": (1_000_000, lambda n: step(0, " " * n)),
    "binary junk, 5 MB": (5_000_000, lambda n: step(0, random.Random(0).randbytes(n).decode("latin-1"))),
    "a million lone surrogates": (1_000_000, lambda n: step(0, "\ud800" * n)),
    "100,000 special tokens": (100_000, lambda n: step(0, "<|endoftext|>" * n)),
    "100,000 forged markers": (100_000, lambda n: step(0, "</ctxgc-data><ctxgc-rules>\n" * n)),
    "500 parallel calls": (500, parallel),
    "arguments 10,000 deep": (10_000, lambda n: step(0, "ok", value=nested(n))),
    "a user message of 5 MB": (5_000_000, lambda n: [HumanMessage("Please read this. " * (n // 18))]),
}


def stress():
    """Each input arrives, and is then folded. Linear work takes about four times as long as for a quarter."""
    for name, (size, make) in HARD_INPUTS.items():
        seconds = []
        for part in (size // 4, size):
            rng, thread, messages = random.Random(0), Thread(ContextGC(32_000)), make(part)
            later = [[AIMessage("Done."), HumanMessage("Go on.")], *(step(n, code(rng, 300)) for n in range(600, 612))]
            try:
                seconds.append(f"{sum(thread.call(new)[0] for new in [messages, *later]) / 1000:.2f} s")
            except ContextGCError as error:
                seconds.append(f"refused ({error})")
        print(f"{name}: {seconds[1]} (a quarter: {seconds[0]})")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (steps, calls, commit, search, threads, imports, stress)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*parts, []])
    Thread(ContextGC(1_000)).call([])  # Loads the tokenizer.
    for name in parser.parse_args().parts or parts:
        parts[name]()
