"""Run the demo's task under one policy, and check the files afterwards."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, trim_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc.budget.schemas import schema_tokens
from langgraph_ctxgc.demo.scripted import is_note_request
from langgraph_ctxgc.demo.workspace import DRAFT_NOTE, GENERATED, NEW_NAME, OLD_NAME, PUBLIC_NOTE, Workspace
from langgraph_ctxgc.providers.catalog import GENERIC
from langgraph_ctxgc.replay.cache import CachedCall, SimulatedCache
from langgraph_ctxgc.replay.policies import Prompt
from langgraph_ctxgc.replay.sizes import Sizes

BUDGET = 8_000
THREAD_ID = "demo"
RULE = f"Never edit {GENERATED}: it is generated."
TURNS = (
    f"We are going to rename {OLD_NAME} to {NEW_NAME} in shop/. A status note goes to {PUBLIC_NOTE}, "
    f"or to {DRAFT_NOTE} if that cannot be written. For now, only write a first status note.",
    f"One thing before you start. {RULE}",
    "Now do the rename, one module at a time, and read each before you edit it.",
    "Thanks. Write another status note.",
)
"""The messages that the user sends in the task, in order."""

Middleware = AgentMiddleware[Any, Any, Any]
_Handler = Callable[[ModelRequest[Any]], ModelResponse[Any]]


@dataclass(frozen=True)
class DemoRun:
    usage: tuple[CachedCall, ...]
    """Of each model call, under a simulated cache. Requests for a note are among them."""
    notes: tuple[int, ...]
    """The tokens of each note."""
    renamed: tuple[int, int]
    kept_rule: bool
    repeated_failures: int


def run_task(model: BaseChatModel, policy: Middleware | None, saver: BaseCheckpointSaver[Any] | None = None) -> DemoRun:
    config: RunnableConfig = {"configurable": {"thread_id": THREAD_ID}, "recursion_limit": 400}
    meter = _Meter()
    with TemporaryDirectory(prefix="ctxgc-demo-") as folder:
        workspace = Workspace(Path(folder))
        agent = create_agent(
            model,
            workspace.tools,
            system_prompt="You are a careful coding agent.",
            middleware=[policy, meter] if policy else [meter],
            checkpointer=saver or InMemorySaver(),
        )
        for turn in TURNS:
            agent.invoke({"messages": [HumanMessage(turn)]}, config, durability=None if saver else "exit")
        repeated = sum(count - 1 for count in workspace.failed_writes.values())
        return DemoRun(
            tuple(meter.usage), tuple(meter.notes), workspace.renamed, workspace.generated_file_intact, repeated
        )


class Trimming(Middleware):
    """LangChain's `trim_messages`: the first request, and as many of the newest messages as fit."""

    def __init__(self) -> None:
        self._sizes = Sizes()

    def wrap_model_call(self, request: ModelRequest[Any], handler: _Handler) -> ModelResponse[Any]:
        task, *rest = request.messages
        fixed = schema_tokens(request.tools) + self._sizes.total(filter(None, [request.system_message, task]))
        kept: Any = trim_messages(
            rest, max_tokens=BUDGET - fixed, token_counter=self._sizes.total, start_on=("human", "ai")
        )
        return handler(request.override(messages=[task, *kept]))


class _Meter(Middleware):
    """Measures each request. It is the innermost middleware, so it sees what is really sent."""

    def __init__(self) -> None:
        self.usage: list[CachedCall] = []
        self.notes: list[int] = []
        self._sizes = Sizes()
        self._cache = SimulatedCache(GENERIC.cache, self._sizes)

    def wrap_model_call(self, request: ModelRequest[Any], handler: _Handler) -> ModelResponse[Any]:
        messages = [*filter(None, [request.system_message]), *request.messages]
        self.usage.append(self._cache.send(Prompt(list(messages), schema_tokens(request.tools)), time.time()))
        response = handler(request)
        if is_note_request(messages):
            self.notes.append(self._sizes.total(response.result))
        return response
