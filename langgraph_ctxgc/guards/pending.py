"""A tool call that is about to run, and what a guard may have against it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolCall

from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.history.objects import Exchange, HeapObject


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
