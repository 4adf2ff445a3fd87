"""A scripted agent whose tool calls go through the guards."""

import itertools

from langchain_core.messages import AIMessage, HumanMessage

from langgraph_ctxgc.core.heap import Heap
from langgraph_ctxgc.guards.effects import offering
from langgraph_ctxgc.guards.gate import Call, Gate
from langgraph_ctxgc.guards.notices import notices, reason_to_stop
from langgraph_ctxgc.guards.operations import OperationLog
from langgraph_ctxgc.guards.settings import Guards
from langgraph_ctxgc.store.audit import Scope
from langgraph_ctxgc.store.database import open_database

_ids = itertools.count()


def call(tool, **args):
    return {"name": tool, "args": args}


class Agent:
    def __init__(self, tools, *, store=None, enforce=True, max_steps=500, **guards):
        self.tools = {tool.name: tool for tool in tools}
        self.log = OperationLog(open_database(store), lambda: 1000.0)
        self.gate = Gate(Guards(**guards), self.log, max_steps, enforce)
        self.messages, self.heap, self.told = [], Heap(), []

    def run(self, *steps):
        """One user turn. Each step is a call or a list of calls. Returns the results' texts."""
        start = len(self.messages)
        self.messages.append(HumanMessage("Go on."))
        self.answer = "Done."
        for step in steps:
            calls = [{**c, "id": f"c{next(_ids)}"} for c in (step if isinstance(step, list) else [step])]
            self.messages.append(AIMessage("", tool_calls=calls))
            self.heap.sync(self.messages)
            *before, pending = self.heap.objects
            self.messages += [self._execute(before, pending, exchange) for exchange in pending.exchanges]
            self.heap.sync(self.messages)
            self.told += [note.reason for _, note in notices(self.heap.objects, self.gate.guards, None)]
            if stop := reason_to_stop(self.heap.objects, self.gate.guards, self.gate.max_steps):
                self.answer = stop.reason
                break
        self.messages.append(AIMessage(self.answer))
        return [m.content for m in self.messages[start:] if m.type == "tool"]

    def _execute(self, before, pending, exchange):
        request = Call(Scope("t"), before, pending, exchange, lambda name: self.tools[name].metadata)
        admission = self.gate.admit(request)
        if admission.answer:
            return admission.answer
        with offering(admission.idempotency_key):
            result = self.tools[exchange.tool].invoke({**exchange.call, "type": "tool_call"})
        return self.gate.finish(request, admission, result)
