"""One tool call under the guard: admit it, run it, and report what came of it."""

import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.types import Command, interrupt

from langgraph_ctxgc.calls.background import off_loop
from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.graph.channel import MISSING, entries_in_replies, read_channel
from langgraph_ctxgc.graph.host import Host
from langgraph_ctxgc.graph.internals import answers_to_task
from langgraph_ctxgc.graph.reviews import edit_of, passed_review
from langgraph_ctxgc.graph.stopping import record
from langgraph_ctxgc.guards.admission import Verdict
from langgraph_ctxgc.guards.pending import PendingCall
from langgraph_ctxgc.history.objects import Exchange, HeapObject, Text
from langgraph_ctxgc.providers.server_tools import program_calls
from langgraph_ctxgc.state import STATE_KEY
from langgraph_ctxgc.storage.audit import Event

T = TypeVar("T")


@dataclass(frozen=True)
class Admitted:
    """A call that the guard has judged."""

    call: ToolCall
    admission: Verdict

    @property
    def answer(self) -> ToolMessage | None:
        return self.admission.answer

    def finish(self, output: object) -> None:
        self.admission.finished(next((m for m in results_in(output) if m.tool_call_id == self.call["id"]), None))

    def abandon(self, error: BaseException) -> None:
        if isinstance(error, GraphInterrupt):
            self.admission.paused()
        elif isinstance(error, ParentCommand):
            self.finish(error.args[0])
        else:
            self.admission.crashed(error)


class Step:
    """What the calls that one task runs have in common. They may use it from several threads.

    `in_middleware` says that the task runs one call, which other middleware may put to a person.
    """

    def __init__(
        self,
        host: Host,
        history: Sequence[BaseMessage],
        tools: Sequence[Any],
        config: RunnableConfig,
        *,
        in_middleware: bool = False,
    ) -> None:
        self._host, self._history, self.config, self._in_middleware = host, history, config, in_middleware
        self._guard = host.collector.guards
        self._tools = {tool.name: tool for tool in reversed(tools) if hasattr(tool, "name")}
        last = next((i for i in range(len(history) - 1, -1, -1) if isinstance(history[i], AIMessage)), len(history))
        self._earlier = history[:last]
        self._reply = next((reply for reply in history[last : last + 1] if isinstance(reply, AIMessage)), None)
        self.calls: list[ToolCall] = self._reply.tool_calls if self._reply else []
        self._opened: tuple[CallOrigin, list[HeapObject]] | None = None
        self._lock = threading.Lock()

    def admit(self, call: ToolCall) -> Admitted:
        """May block, and may raise an interrupt."""
        (origin, before), options = self._open(), self._host.collector.options
        place = self._place_of(call)
        written = call if place is None else self.calls[place]
        answered = self._in_middleware and bool(answers_to_task(self.config.get("configurable", {})))
        edit = edit_of(call, self.config) if self._in_middleware else None
        exchange = Exchange("", edit or call, Text(""), None, None, options.policy.collection.detector)
        pending = PendingCall(
            origin,
            before,
            self.calls[: place or 0],
            exchange,
            edited=edit is not None or (answered and call["args"] != written["args"]),
            tools=self._tools,
            stored=self._entries,
            is_approved=cache(lambda: answered or edit is not None or self._passed_review(written)),
            ask=partial(_ask, exchange.call),
            by_program=self._reply is not None and call["id"] in program_calls(self._reply),
        )
        admission = self._guard.admit(pending)
        if admission.answer and (objection := admission.objection):
            detail = {"tool": exchange.tool, "call": exchange.action.summary, "text": objection.reason}
            record(origin, Event(options.clock(), "refusal", objection.guard, detail=detail), self.config)
        return Admitted(call, admission)

    def run(self, call: ToolCall, execute: Callable[[], T]) -> T | ToolMessage:
        admitted = self.admit(call)
        if admitted.answer:
            return admitted.answer
        with self.running([admitted]):
            result = execute()
        admitted.finish(result)
        return result

    async def arun(self, call: ToolCall, execute: Callable[[], Awaitable[T]]) -> T | ToolMessage:
        admitted = await off_loop(self.admit, call)
        if admitted.answer:
            return admitted.answer
        with self.running([admitted]):
            result = await execute()
        await off_loop(admitted.finish, result)
        return result

    @contextmanager
    def running(self, calls: Sequence[Admitted]) -> Iterator[None]:
        try:
            with self._guard.running([admitted.admission for admitted in calls]):
                yield
        except BaseException as error:
            for admitted in calls:
                admitted.abandon(error)
            raise

    def _open(self) -> tuple[CallOrigin, list[HeapObject]]:
        with self._lock:
            if self._opened is None:
                origin = self._host.origin(self.config)
                with self._host.collector.heaps.open(origin, self._earlier, quick=True) as heap:
                    self._opened = origin, list(heap.objects)
            return self._opened

    def _place_of(self, call: ToolCall) -> int | None:
        same_id = [place for place, other in enumerate(self.calls) if other["id"] == call["id"]]
        # Some models give parallel calls one id. Other middleware may have changed the arguments.
        return next(
            (place for place in same_id if self.calls[place]["args"] == call["args"]), next(iter(same_id), None)
        )

    def _passed_review(self, call: ToolCall) -> bool:
        return self._reply is not None and passed_review(call, self._reply, self.config)

    def _entries(self) -> Any:
        entries = read_channel(self.config, STATE_KEY)
        return entries_in_replies(self._history) if entries is MISSING else entries or {}


def _ask(call: ToolCall, question: str) -> bool:
    reason = f"{question} Resume with True to let this call run, or False to refuse it."
    return (
        interrupt({"ctxgc": "approval", "reason": reason, "calls": [{"name": call["name"], "args": call["args"]}]})
        is True
    )


def results_in(output: object, depth: int = 0) -> Iterator[ToolMessage]:
    """The tool results in whatever a tool or a node returns."""
    if isinstance(output, ToolMessage):
        yield output
    elif isinstance(output, Command):
        yield from results_in(output.update, depth)
    elif depth < 3 and isinstance(output, Mapping | list | tuple):
        for part in output.values() if isinstance(output, Mapping) else output:
            yield from results_in(part, depth + 1)
