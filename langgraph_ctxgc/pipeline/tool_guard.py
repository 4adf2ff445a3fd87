"""The contract between the adapters and a feature that guards tool calls and ends runs. The default guards nothing."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, ToolCall, ToolMessage

from langgraph_ctxgc.core.objects import Exchange, HeapObject
from langgraph_ctxgc.pipeline.call import CallOrigin


@dataclass(frozen=True)
class Objection:
    """What a guard has against a call or a run, in words for the agent."""

    guard: str
    reason: str
    advice: str = ""
    """What to do instead of a call that was refused."""
    for_user: str = ""
    """Why a run ends, for whoever reads the chat. It quotes no call and no result, which may hold credentials."""


@dataclass(frozen=True)
class PendingCall:
    """A tool call that is about to run, in its history. What is costly to find out is a function."""

    origin: CallOrigin
    before: Sequence[HeapObject]
    ahead: Sequence[ToolCall]
    """The calls that come before it in its own step."""
    exchange: Exchange
    """The call as it will run."""
    edited: bool
    """Whether a person has changed it, so that the history shows another call."""
    tools: Mapping[str, Any]
    """The tools that can be called here, by name. Empty if they are not known."""
    stored: Callable[[], object]
    """The collector's stored state, with an entry for each model node."""
    is_approved: Callable[[], bool]
    """Whether a person has just approved it, in a review of the application's own."""
    ask: Callable[[str], bool]
    """Put a question to a person. The run pauses, and the call is judged again once they have answered."""
    by_program: bool = False
    """Code that the provider runs has made it, and would take a remark of ours for the tool's data."""


class Admission:
    """What becomes of a call. Without an `answer` it runs, and exactly one of the methods is told how that went."""

    answer: ToolMessage | None = None
    """The result, in place of running it."""
    objection: Objection | None = None

    def finished(self, result: ToolMessage | None) -> None:
        """A tool that hands over to a parent graph has no result."""

    def crashed(self, error: BaseException) -> None:
        """The tool raised, perhaps after it had its effect."""

    def paused(self) -> None:
        """The call waits for a person, and will be run again from its start."""


class ToolGuard:
    """A `Feature` that is also one of these is asked about every tool call. All but `may_stop` may block."""

    needs_durable_log = False
    """Whether the user relies on it to keep side effects from running twice."""

    def admit(self, call: PendingCall) -> Admission:
        return Admission()

    def running(self, admissions: Sequence[Admission]) -> AbstractContextManager[None]:
        """Entered around the calls that one task runs."""
        return nullcontext()

    def may_stop(self, history: Sequence[BaseMessage]) -> bool:
        """A quick test ahead of each model call, which spares nearly all of them `reason_to_stop`."""
        return False

    def reason_to_stop(self, objects: Sequence[HeapObject]) -> Objection | None:
        """Why the run must not go on, if so."""
        return None

    def sees_side_effects(self, tools: Iterable[Any]) -> bool:
        """Whether the tools that are offered "beside side effects" belong with these."""
        return False

    def survey(self, objects: Sequence[HeapObject]) -> Iterator[tuple[Exchange, Objection]]:
        """Where it would have spoken up in a recorded run."""
        return iter(())


def tool_guard(features: Iterable[object]) -> ToolGuard:
    return next((feature for feature in features if isinstance(feature, ToolGuard)), ToolGuard())
