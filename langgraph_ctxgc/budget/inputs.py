"""What a view is built from: the history, the settings, the provider and the budget."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from langgraph_ctxgc.budget.room import room_for_shares
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.providers.catalog import Provider
from langgraph_ctxgc.settings import Collection, Layers, Trim
from langgraph_ctxgc.state import Note, Summary


@dataclass(frozen=True)
class NotePrice:
    """The tokens of a handoff, besides the request that it repeats."""

    instruction: int
    note: int


@dataclass(frozen=True)
class Policy:
    layers: Layers = field(default_factory=Layers)
    trim: Trim = field(default_factory=Trim)
    collection: Collection = field(default_factory=Collection)
    handoff: NotePrice | None = None


@dataclass(frozen=True)
class ViewInputs:
    heap: Heap
    policy: Policy
    provider: Provider
    budget: int
    """In our own count: the user's budget, corrected by what the provider has reported."""
    overhead: int
    """System text and tool schemas."""
    now: float
    recall: bool
    """Whether the agent has the recall tool."""
    standing: tuple[Note, ...] = ()
    """Notes that every request must hold, such as pins."""
    summary: Summary | None = None
    deferred: Mapping[str, int] = field(default_factory=dict)
    """The tokens of each tool that enters the prompt only once a message loads it."""
    queries: bool = False
    """Whether the agent has `query_results`."""
    budget_set: int = 0
    """The user's own figure, for errors."""

    @property
    def lowered_from(self) -> str:
        """For an error, after the budget."""
        lowered = self.budget < self.budget_set
        return f" (the budget of {self.budget_set}, lowered to what the provider counts and accepts)" if lowered else ""

    @cached_property
    def style(self) -> tuple[object, ...]:
        """All in it that can change how an object is rendered."""
        return self.recall, self.queries, self.provider.api, self.provider.reasoning, self.provider.media

    @property
    def room(self) -> int:
        """What the shares in the settings refer to."""
        return room_for_shares(self.budget, self.overhead)

    @property
    def limit(self) -> int:
        """The budget less a margin, since texts counted apart do not add up exactly."""
        # Any request may be the last before a commit, and then the handoff's instruction must fit behind it.
        reserved = min(self.policy.handoff.instruction, self.budget // 8) if self.policy.handoff else 0
        return self.budget - self.budget // 200 - 8 - reserved
