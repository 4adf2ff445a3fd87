"""How long a large result delays the next model call, and how long queries over it take. In a real agent, as CPU time.

python -m benchmarks.results
"""

import json
import random
import time
from itertools import pairwise

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import ContextGC
from tests.support.agents import THREAD, Scripted, call, say

SQL = "SELECT city, sum(total) FROM fetch GROUP BY city"


def word(rng):
    return "".join(rng.choices("abcdefghijklmnop", k=7))


def records(size):
    rng = random.Random(0)
    rows = (
        {"id": n, "buyer": word(rng), "city": f"c{n % 9}", "total": n % 977 / 4, "paid": True, "lines": [n % 7]}
        for n in range(size // 100)
    )
    return json.dumps(list(rows))


def error_log(size):
    rng = random.Random(0)
    return "\n".join(f"2031-01-01 10:00:{n % 60:02} ERROR {word(rng)} failed: {word(rng)}" for n in range(size // 50))


def gaps(result, *later):
    """The seconds from each reply to the next request."""
    times = []

    def timed(reply):
        return lambda request: times.append(time.process_time()) or reply

    @tool
    def fetch() -> str:
        """Fetch."""
        return result

    model = Scripted(script=list(map(timed, [call("fetch"), *later, "Done."])))
    agent = create_agent(model, [fetch], middleware=[ContextGC(32_000).middleware()], checkpointer=InMemorySaver())
    agent.invoke(say("Look."), THREAD)
    return [after - before for before, after in pairwise(times)]


if __name__ == "__main__":
    gaps(records(100_000))  # Loads the tokenizer.
    for make in (records, error_log):
        small, large = (gaps(make(size))[0] for size in (1_000_000, 10_000_000))
        print(f"{make.__name__}: {small:.2f} s for 1 MB, {large:.2f} s for 10 MB")
    _, first, second = gaps(
        records(10_000_000), call("query_results", sql=SQL), call("query_results", sql=f"{SQL} LIMIT 3")
    )
    print(f"a query over 100,000 rows: {first:.2f} s the first time, {second:.2f} s the second")
