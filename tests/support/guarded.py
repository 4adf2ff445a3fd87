"""A scripted agent under the guards, driven one user turn at a time."""

import asyncio

from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import ContextGC, Guards
from tests.support.agents import THREAD, Scripted, build, say


class Agent:
    def __init__(self, tools, *, way="middleware", sync=True, saver=None, gc=None, **guards):
        self.gc = ContextGC(**{"budget": 20_000, "guards": Guards(**guards), **(gc or {})})
        self.model, self.sync = Scripted(), sync
        self.graph = build(way, self.gc, self.model, tools, checkpointer=saver or InMemorySaver())
        self.thread = self.gc.thread(THREAD)

    def run(self, *steps, input="Go on.", config=THREAD):
        """Play the steps, each a call or a list of calls. Returns the results since the user's last message."""
        self.model.script = [*[None] * self.model.played, *steps]
        input = say(input) if isinstance(input, str) else input
        self.output = self.graph.invoke(input, config) if self.sync else asyncio.run(self.graph.ainvoke(input, config))
        messages = self.output["messages"]
        start = max(place for place, message in enumerate(messages) if message.type == "human")
        return [message.text for message in messages[start:] if message.type == "tool"]

    @property
    def answer(self):
        return self.output["messages"][-1].text

    @property
    def told(self):
        return [event.detail["text"] for event in self.thread.events("notice")]


def refused(results):
    return [number for number, text in enumerate(results, 1) if text.startswith("Not run.")]
