"""What `thread.explain` returns."""

from dataclasses import dataclass

from langgraph_ctxgc.display import moment
from langgraph_ctxgc.explain.logged_calls import Fate
from langgraph_ctxgc.storage.audit import Event


@dataclass(frozen=True)
class Explanation:
    """What became of a text or a message, and why. Print it. Calls are indexes into `events("call")`."""

    address: str
    """Empty for a text that is in no stored message, such as the system prompt, and for a message that was dropped."""
    fate: Fate
    """In the request. "absent" is not the collector's doing: the message is newer, deleted or on a fork."""
    reason: str
    """In plain words: why it left, or why it is there."""
    events: tuple[Event, ...]
    """Those that name it, oldest first."""
    source: str = ""
    """Where it came from."""
    call: int | None = None
    """The call that was asked about."""
    held: bool = False
    """Whether that call's request holds it. A text may outlive its message, in the digest."""
    arrived_at: int | None = None
    """The first call after it was written."""
    left_at: int | None = None
    """The first call whose request lacked it. Equal to `arrived_at` if the model never got it."""
    left_time: float | None = None
    """Of that call, in epoch seconds."""
    instead: str = ""
    """What stood in its place there."""
    instead_now: str = ""
    """What stands for it in the request that was asked about."""
    cure: str = ""
    """What would have kept it in that request."""

    def told(self, *, first_call: int = 0) -> str:
        """As lines of text, with calls counted from `first_call`."""
        call, arrived, left = (n if n is None else n + first_call for n in (self.call, self.arrived_at, self.left_at))
        gone = "It was left out from the start" if left == arrived else "It left"
        stayed = left != call and self.instead_now == self.instead
        lines = [
            f"{self.address or 'It'} is {self.fate}: {self.reason}",
            self.source and f"It came from {self.source}" + ("." if arrived is None else f", ahead of call {arrived}."),
            call is not None and f"The request of call {call} {'holds' if self.held else 'does not hold'} it.",
            self.left_time is not None and f"{gone} at call {left}, on {moment(self.left_time)}.",
            self.instead and f"In its place at call {left}{f' and still at call {call}' * stayed}: {self.instead}",
            self.instead_now != self.instead
            and f"That has since changed. In its place at call {call}: {self.instead_now}",
            self.cure and f"To keep it next time: {self.cure}",
        ]
        return "\n".join(line for line in lines if line)

    def __str__(self) -> str:
        return self.told()
