"""A scripted chat model that records its requests, and real graphs around it for each way in."""

import itertools
import json
import warnings
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition

from tests.support.tokens import count_tokens

WAYS_IN = ("middleware", "attach", "wrap", "wrap unannotated", "nodes", "hook")
THREAD = {"configurable": {"thread_id": "one"}, "recursion_limit": 10_000}
_ids = itertools.count()


class Scripted(BaseChatModel):
    """Plays `script`: each item is a text, a call, a list of calls, a message, or a function of the request."""

    script: Any = ()
    requests: Any = None
    played: int = 0
    note: str | None = "The work goes on."
    """Its answer to a request for a note, which is no step of the script. With None, the script answers."""

    def model_post_init(self, _):
        self.requests = []

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        if self.note is not None and "<ctxgc-handoff" in messages[-1].text:
            return ChatResult(generations=[ChatGeneration(message=AIMessage(self.note))])
        self.requests.append([message.model_copy(deep=True) for message in messages])
        item = self.script[self.played] if self.played < len(self.script) else "Done."
        item = item(messages) if callable(item) else item
        self.played += 1
        if isinstance(item, dict | list):
            calls = [item] if isinstance(item, dict) else item
            item = AIMessage("", tool_calls=[{"id": f"c{self.played}-{n}", **c} for n, c in enumerate(calls)])
        return ChatResult(generations=[ChatGeneration(message=AIMessage(item) if isinstance(item, str) else item)])


def call(tool_name, /, **args):
    return {"name": tool_name, "args": args}


def source(path, lines=40):
    stem = path.rpartition("/")[2].partition(".")[0]
    return "\n".join(f"{stem}_value_{n} = compute('{stem}', {n})  # line {n} of {path}" for n in range(1, lines + 1))


@tool
def read_file(path: str, lines: int = 40) -> str:
    """Read a file."""
    return source(path, lines)


def reads(count, start=0):
    """Steps of about 900 tokens each."""
    return [call("read_file", path=f"src/part{n}.py") for n in range(start, start + count)]


def shell(outputs):
    """A tool that answers each command from a mapping."""

    @tool("shell")
    def run(command: str) -> str:
        """Run a command."""
        return outputs[command]

    return run


class State(TypedDict):
    messages: Annotated[list, add_messages]


def build(way, gc, model, tools=(read_file,), *, system=None, checkpointer=None):
    if way == "middleware":
        return create_agent(model, tools, system_prompt=system, middleware=[gc.middleware()], checkpointer=checkpointer)
    tools = [*tools, *gc.tools]
    declared = {"system_prompt": system, "tools": tools}
    if way == "hook":
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "create_react_agent")
            hook = gc.pre_model_hook(**declared)
            return create_react_agent(model, tools, prompt=system, pre_model_hook=hook, checkpointer=checkpointer)
    head = [SystemMessage(system)] if system else []

    def agent(state: State):
        return {"messages": [model.invoke(head + (gc.view(state) if way == "nodes" else state["messages"]))]}

    node = {"wrap": agent, "wrap unannotated": lambda state: agent(state)}.get(way)
    builder = StateGraph(State).add_node("agent", gc.wrap(node, **declared) if node else agent)
    builder.add_node("tools", ToolNode(tools)).add_conditional_edges("agent", tools_condition)
    if way == "nodes":
        builder.add_node("collector", gc.collector_node(**declared)).add_edge("collector", "agent")
    entry = "collector" if way == "nodes" else "agent"
    builder.add_edge(START, entry).add_edge("tools", entry)
    if way == "attach":
        gc.attach(builder, model_node="agent", tool_node="tools", system_prompt=system)
    return builder.compile(checkpointer=checkpointer)


def say(text):
    return {"messages": [HumanMessage(text)]}


def wire(request):
    """What a provider receives of each message."""
    return [(m.type, m.content, getattr(m, "tool_calls", None), getattr(m, "tool_call_id", None)) for m in request]


def text(request):
    return "\n".join(m.text + json.dumps(getattr(m, "tool_calls", ""), ensure_ascii=False) for m in request)


def size(request):
    calls = [
        c["name"] + json.dumps(c["args"], ensure_ascii=False) for m in request for c in getattr(m, "tool_calls", ())
    ]
    return sum(4 + count_tokens(m.text) for m in request) + sum(map(count_tokens, calls))


def breaks(requests):
    """The numbers of the requests that do not extend the one before."""
    return [n for n in range(1, len(requests)) if wire(requests[n])[: len(requests[n - 1])] != wire(requests[n - 1])]


def assert_valid(request):
    body = request[next(n for n, m in enumerate(request) if m.type != "system") :]
    assert body[0].type == "human"
    waiting, used = [], set()
    for message in body:
        assert message.type != "system"
        if isinstance(message, ToolMessage):
            assert message.tool_call_id in waiting
            waiting.remove(message.tool_call_id)
        else:
            assert not waiting
            waiting = [c["id"] for c in getattr(message, "tool_calls", ())]
            assert all(waiting) and not used & set(waiting) and len(set(waiting)) == len(waiting)
            used.update(waiting)
    assert not waiting


def step(tool_call, result, **fields):
    return tool_call, result, fields


def history(*items):
    """Messages from user texts, `("a reply",)` and steps."""
    messages = []
    for item in items:
        if isinstance(item, str):
            messages.append(HumanMessage(item))
        elif len(item) == 1:
            messages.append(AIMessage(item[0]))
        else:
            id = f"h{next(_ids)}"
            messages.append(AIMessage("", tool_calls=[{"id": id, **item[0]}]))
            messages.append(ToolMessage(item[1], tool_call_id=id, name=item[0]["name"], **item[2]))
    return messages
