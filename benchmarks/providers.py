"""Recorded runs through the real LangChain clients, against mock providers that enforce the documented rules.

python -m benchmarks.providers CORPUS [--budget N] [--every N] [--calls N] [--only SERVER ...]

The mocks play the recorded replies and add signed reasoning to each. A run ends at its first refused request.
The same runs go through `trim_messages` at the same budget, to show that the mocks do refuse.
"""

import argparse
import gzip
import json
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages, trim_messages
from langgraph.graph import END, START, MessagesState, StateGraph

from langgraph_ctxgc import ContextGC
from tests.support.mock_providers import SERVERS

PINS = ["Never push to main."]


def script_and_inputs(path: Path, calls: int | None) -> tuple[list[BaseMessage], list[list[BaseMessage]]]:
    """The replies, and what came ahead of each."""
    replies: list[BaseMessage] = []
    inputs: list[list[BaseMessage]] = [[]]
    for message in convert_to_messages(json.loads(gzip.decompress(path.read_bytes()))["messages"]):
        if message.type == "ai":
            replies.append(message)
            inputs.append([])
        else:
            inputs[-1].append(message)
    return replies[:calls], inputs[:-1][:calls]


def play(server: Any, names: set[str], inputs: Sequence[list[BaseMessage]], budget: int, *, collect: bool) -> None:
    gc = ContextGC(budget, pins=PINS, enforce=False)
    schema = {"type": "object", "properties": {"input": {"type": "string"}}}
    tools = [*({"name": name, "description": name, "parameters": schema} for name in sorted(names)), *gc.tools]
    model, waiting = server.model().bind_tools(tools), list(reversed(inputs))

    def agent(state: MessagesState) -> dict[str, Any]:
        messages = state["messages"]
        if not collect:
            messages = trim_messages(messages, max_tokens=budget, token_counter="approximate", include_system=True)
        return {"messages": [model.invoke(messages)]}

    builder = StateGraph(MessagesState).add_node("agent", agent)
    builder.add_node("recording", lambda _: {"messages": waiting.pop()})
    builder.add_edge(START, "recording").add_edge("recording", "agent")
    builder.add_conditional_edges("agent", lambda _: "recording" if waiting else END)
    if collect:
        gc.attach(builder, model_node="agent", tools=tools)
    builder.compile().invoke({"messages": []}, {"recursion_limit": 2 * len(inputs) + 2})


def measure(kind: Any, paths: Sequence[Path], budget: int, calls: int | None, *, collect: bool) -> Counter[str]:
    totals: Counter[str] = Counter()
    for path in paths:
        replies, inputs = script_and_inputs(path, calls)
        names = {call["name"] for reply in replies for call in getattr(reply, "tool_calls", ())}
        # As with a real model, the window is a little larger than the budget.
        with kind(replies, window=budget * 5 // 4) as server:
            try:
                play(server, names, inputs, budget, collect=collect)
            except Exception as error:
                totals["runs failed"] += 1
                if collect:
                    print(f"  {path.name}: {str(error)[:200]}")
        totals["accepted"] += len(server.requests)
        totals["refused"] += len(server.rejections)
        totals["overflows"] += len(server.overflows)
        totals["over budget"] += sum(request.tokens > budget for request in server.requests)
        totals["prefix breaks"] += server.prefix_breaks
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--budget", type=int, default=16_000)
    parser.add_argument("--every", type=int, default=1, help="take every Nth run")
    parser.add_argument("--calls", type=int, help="end each run after this many calls")
    parser.add_argument("--only", nargs="+", choices=[kind.__name__ for kind in SERVERS])
    arguments = parser.parse_args()
    paths = sorted(arguments.corpus.glob("runs/*.json.gz"))[:: arguments.every]
    warnings.simplefilter("ignore")
    print(f"{len(paths)} runs at a budget of {arguments.budget}")
    for kind in SERVERS:
        if not arguments.only or kind.__name__ in arguments.only:
            for name, collect in (("ctxgc", True), ("trim_messages", False)):
                totals = measure(kind, paths, arguments.budget, arguments.calls, collect=collect)
                print(f"{kind.__name__:16} {name:14} {dict(sorted(totals.items()))}", flush=True)


if __name__ == "__main__":
    main()
