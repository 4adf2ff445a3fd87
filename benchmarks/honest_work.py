"""Whether the guards, at default settings, get in the way of honest, repetitive work.

python benchmarks/honest_work.py [--no-times] [--notices]

A model wrote the workloads in honest_workloads.json, and labelled them honest, without sight of the guards' rules. All
their results and timings are invented. Each is played through `create_agent` with a scripted model and a simulated
clock. The exit code is 1 if a call is refused or a run is stopped.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool, ToolException
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import Field

from langgraph_ctxgc import ContextGC, Event

WORKLOADS = Path(__file__).with_name("honest_workloads.json")
CONFIG = {"configurable": {"thread_id": "1"}, "recursion_limit": 10_000}


class Player(BaseChatModel):
    """Makes the calls of one step after the other, and holds what the tools are to answer."""

    steps: list[dict[str, Any]] = Field(default_factory=list)
    due: list[dict[str, Any]] = Field(default_factory=list)
    timed: bool = True
    now: float = 1.8e9
    played: int = 0

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **_: Any) -> "Player":
        return self

    def _generate(self, messages: Any, *_: Any, **__: Any) -> ChatResult:
        if "<ctxgc-handoff" in messages[-1].text:
            return ChatResult(generations=[ChatGeneration(message=AIMessage("The work goes on."))])
        step = self.steps.pop(0) if self.steps else {"say": "Done.", "calls": []}
        self.due, self.played = list(step["calls"]), self.played + 1
        self.now += step.get("seconds", 0) * self.timed
        calls = [{"name": c["tool"], "args": c["args"], "id": f"c{self.played}-{n}"} for n, c in enumerate(self.due)]
        return ChatResult(generations=[ChatGeneration(message=AIMessage(step.get("say", ""), tool_calls=calls))])

    def tool(self, name: str, spec: dict[str, Any]) -> StructuredTool:
        def answer(**args: Any) -> str:
            call = next(call for call in self.due if (call["tool"], call["args"]) == (name, args))
            self.due.remove(call)
            if call.get("error"):
                raise ToolException(call["result"])
            return call["result"]

        return StructuredTool(
            name=name,
            description=spec["description"],
            args_schema={"type": "object", "properties": {}},
            func=answer,
            metadata=spec.get("hints"),
            handle_tool_error=True,
        )


def play(workload: dict[str, Any], *, timed: bool, budget: int) -> list[Event]:
    """The refusals, stops and notices of one run."""
    turns = [(workload["task"], [])]
    for step in workload["steps"]:
        if "user" in step:
            turns.append((step["user"], []))
        turns[-1][1].append(step)
    player = Player(timed=timed)
    tools = [player.tool(name, spec) for name, spec in workload["tools"].items()]
    with ContextGC(budget, clock=lambda: player.now) as gc:
        agent = create_agent(player, tools, middleware=[gc.middleware()], checkpointer=InMemorySaver())
        for said, steps in turns:
            player.steps = steps
            agent.invoke({"messages": [("user", said)]}, {**CONFIG, "max_concurrency": 1})
        return list(gc.thread(CONFIG).events("refusal", "stop", "notice"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=32_000)
    parser.add_argument("--no-times", action="store_true", help="as if no time had passed between calls")
    parser.add_argument("--notices", action="store_true", help="list the notices too")
    options = parser.parse_args()

    workloads = json.loads(WORKLOADS.read_text(encoding="utf-8"))
    events: Counter[str] = Counter()
    runs: Counter[str] = Counter()
    for workload in workloads:
        found = play(workload, timed=not options.no_times, budget=options.budget)
        events.update(event.kind for event in found)
        runs.update({event.kind for event in found})
        for kind in ("refusal", "notice") if options.notices else ("refusal",):
            if texts := [event.detail["text"] for event in found if event.kind == kind]:
                print(f"{workload['name']}: {len(texts)} x {kind}, first {texts[0][:200]!r}")
    calls = sum(len(step["calls"]) for workload in workloads for step in workload["steps"])
    print(f"{len(workloads)} workloads, {calls} calls")
    for kind in ("refusal", "stop", "notice"):
        print(f"{kind}: {events[kind]}, in {runs[kind]} workloads")
    sys.exit(bool(events["refusal"] or events["stop"]))


if __name__ == "__main__":
    main()
