"""Notice a deep agent's sub-agent that runs without the collector. It is compiled before we could join it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolCall
from langchain_core.tracers.context import register_configure_hook

from langgraph_ctxgc.errors import Alerts
from langgraph_ctxgc.graph.tracing import is_collected

_current: "ContextVar[_Runs | None]" = ContextVar("ctxgc_subagent", default=None)
register_configure_hook(_current, inheritable=True)


class _Runs(BaseCallbackHandler):
    """Sees every run inside one task."""

    run_inline = True
    called_model = collected = False

    def on_chain_start(self, *_: Any, metadata: dict[str, Any] | None = None, **__: Any) -> None:
        self.collected |= is_collected(metadata or {})

    def on_chat_model_start(self, *_: Any, metadata: dict[str, Any] | None = None, **__: Any) -> None:
        self.called_model = True
        self.on_chain_start(metadata=metadata)


@contextmanager
def watching_subagent(call: ToolCall, alerts: Alerts) -> Iterator[None]:
    """Around any tool call. It warns at the end, since a collected agent may also call models of its middleware."""
    if call["name"] != "task" or not (name := call["args"].get("subagent_type")):
        yield
        return
    token = _current.set(runs := _Runs())
    try:
        yield
    finally:
        _current.reset(token)
        if runs.called_model and not runs.collected:
            cure = (
                "Give the deep agent middleware=[gc.middleware(replace_summarizer=True)]."
                if name == "general-purpose"
                else 'Add "middleware": [gc.middleware(replace_summarizer=True)] to its declaration, or give '
                "gc.middleware() to its own agent."
            )
            alerts.once(
                f"sub-agent {name}",
                f"The sub-agent {name!r} ran without the collector: it got no pin and no budget, and is not in the "
                f"audit log. {cure}",
            )
