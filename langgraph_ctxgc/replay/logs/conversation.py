"""A recorded conversation, and the builder that each log format's reader uses to make one."""

import warnings
from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolCall, ToolMessage

from langgraph_ctxgc.errors import ContextGCWarning
from langgraph_ctxgc.formats.json_records import JsonNode, parse_if_json

NO_RESULT = "[no result was recorded]"


class LoggedToolCall(NamedTuple):
    id: str
    name: str
    arguments: object


@dataclass(frozen=True)
class ChatMessage:
    """A logged message, in a form that is the same for all providers."""

    role: str
    text: str = ""
    calls: tuple[LoggedToolCall, ...] = ()
    call_id: str = ""
    """The call that a tool message answers."""
    failed: bool = False
    time: float | None = None
    origin: JsonNode | None = None

    @cached_property
    def content_key(self) -> Hashable:
        return self.role, self.text, repr(self.calls), self.call_id, self.failed


@dataclass(frozen=True)
class ReportedUsage:
    """The input tokens that the provider reported, summed over the model calls that have a report."""

    calls: int
    tokens: int
    cached_tokens: int

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.calls + other.calls, self.tokens + other.tokens, self.cached_tokens + other.cached_tokens
        )


@dataclass(frozen=True)
class Conversation:
    """Text messages in a valid order: any system message first, and each call's result right after its reply."""

    name: str
    format: str
    messages: tuple[BaseMessage, ...]
    times: tuple[float | None, ...]
    """Epoch seconds for each message, where the log has them."""
    inherited: frozenset[int] = frozenset()
    """The positions of replies that count as history only: another agent's, or from before the log starts."""
    schema_tokens: int = 0
    """The size of the agent's own tool schemas, which go with every request."""
    reported: ReportedUsage | None = None


@dataclass
class _ToolUse:
    id: str
    name: str
    args: dict[str, Any]
    reply: "_Turn"
    result: str | None = None
    failed: bool = False
    time: float | None = None


@dataclass
class _Turn:
    by_user: bool
    time: float | None
    texts: list[str] = field(default_factory=list)
    calls: list[_ToolUse] = field(default_factory=list)
    inherited: bool = False


class ConversationBuilder:
    """Builds a valid conversation from a log's messages, by pairing each tool call with its result."""

    def __init__(self, skipped: Counter[str]) -> None:
        self.skipped = skipped
        """What was left out, and how often."""
        self._system: list[str] = []
        self._turns: list[_Turn] = []
        self._replies: dict[str, _Turn] = {}
        self._reply = _Turn(by_user=False, time=None)
        self._waiting: dict[str, deque[_ToolUse]] = {}
        self._recent: deque[_ToolUse] = deque()
        self._strays: list[JsonNode] = []

    def add(self, message: ChatMessage, key: str = "", *, inherited: bool = False) -> None:
        if message.role == "assistant":
            self.reply(message.text, message.time, key)
            self._reply.inherited = inherited
            for call in message.calls:
                self.call(*call)
        elif message.role == "tool":
            self.result(message.call_id, message.text, message.origin, failed=message.failed, time=message.time)
        else:
            (self.system if message.role == "system" else self.user)(message.text, message.time)

    def system(self, text: str, time: float | None = None) -> None:
        """Add system text. After the first turn it counts as the user's, since providers take it only at the start."""
        if self._turns:
            self.user(text, time)
        elif text.strip():
            self._system.append(text)

    def user(self, text: str, time: float | None = None) -> None:
        if text.strip():
            self._turns.append(_Turn(by_user=True, time=time, texts=[text]))

    def reply(self, text: str, time: float | None = None, key: str = "") -> None:
        """Start a reply, or go on with the one that has this key: some logs split a reply over many records."""
        if key in self._replies:
            self._reply = self._replies[key]
        else:
            self._reply = _Turn(by_user=False, time=time)
            self._turns.append(self._reply)
            self._recent.clear()
            if key:
                self._replies[key] = self._reply
        if text:
            self._reply.texts.append(text)

    def call(self, id: str, name: str, arguments: object) -> None:
        """Add a call to the current reply."""
        waiting = self._waiting.setdefault(id, deque())
        if waiting and waiting[0].reply is not self._reply:
            waiting.clear()  # An id that a later reply uses again no longer means the earlier call.
        call = _ToolUse(id, name or "tool", _as_arguments(arguments), self._reply)
        self._reply.calls.append(call)
        self._recent.append(call)
        waiting.append(call)

    def result(
        self, id: str, text: str, origin: JsonNode | None, *, failed: bool = False, time: float | None = None
    ) -> None:
        """Answer the call with this id; without an id, the current reply's first unanswered call."""
        if not id and not self._waiting.get(id):
            while self._recent and self._recent[0].result is not None:
                self._recent.popleft()
            id = self._recent[0].id if self._recent else ""
        if waiting := self._waiting.get(id):
            call = waiting.popleft()
            call.result, call.failed, call.time = text, failed, time
        else:
            self.skipped["results that answer no call"] += 1
            self._strays += [] if origin is None else [origin]

    def awaits(self, id: str) -> bool:
        return bool(self._waiting.get(id))

    def finish(self, name: str, format: str) -> Conversation:
        if self._strays:
            warnings.warn(
                f"{self._strays[0].place()}: a result answers no call in the log and was left out "
                f"({len(self._strays)} in all).",
                ContextGCWarning,
                stacklevel=2,
            )
        timed: list[tuple[BaseMessage, float | None]] = []
        if self._system:
            timed.append((SystemMessage("\n\n".join(self._system)), None))
        used: set[str] = set()
        inherited = set()
        for turn in self._turns:
            text = "\n".join(turn.texts)
            if turn.by_user:
                timed.append((HumanMessage(text), turn.time))
            elif text.strip() or turn.calls:
                for call in turn.calls:
                    while not call.id or call.id in used:
                        call.id += f"_{len(used)}" if call.id else f"call_{len(used)}"
                    used.add(call.id)
                calls = [ToolCall(id=call.id, name=call.name, args=call.args) for call in turn.calls]
                if turn.inherited:
                    inherited.add(len(timed))
                timed.append((AIMessage(text, tool_calls=calls), turn.time))
                timed += [(_result_of(call), call.time) for call in turn.calls]
        for index, (message, _) in enumerate(timed):
            message.id = f"m{index}"
        messages, times = tuple(message for message, _ in timed), tuple(time for _, time in timed)
        return Conversation(name, format, messages, times, frozenset(inherited))


def _result_of(call: _ToolUse) -> ToolMessage:
    text = NO_RESULT if call.result is None else call.result
    return ToolMessage(text, tool_call_id=call.id, name=call.name, status="error" if call.failed else "success")


def _as_arguments(arguments: object) -> dict[str, Any]:
    """A call's arguments as an object. Models also write other things, which are kept whole under one key."""
    if arguments in (None, ""):
        return {}
    return parsed if isinstance(parsed := parse_if_json(arguments), dict) else {"input": arguments}
