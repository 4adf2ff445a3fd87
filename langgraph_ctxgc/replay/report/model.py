"""What a report shows, as plain data. Model calls are numbered from 0."""

from dataclasses import dataclass

from langgraph_ctxgc.explain.logged_calls import Fate


@dataclass(frozen=True)
class Call:
    layers: tuple[int, ...]
    """Tokens in L0 to L3."""
    uncollected: int


@dataclass(frozen=True)
class Part:
    """One message of a prompt."""

    role: str
    text: str
    tokens: int


@dataclass(frozen=True)
class CommitShown:
    call: int
    reason: str
    before: tuple[Part, ...]
    """The prompt that would have been sent without the commit."""
    after: tuple[Part, ...]


@dataclass(frozen=True)
class ChangeShown:
    call: int
    fate: Fate
    reason: str = ""


@dataclass(frozen=True)
class Item:
    """A step or a user message, and what became of it."""

    address: str
    label: str
    tokens: int
    text: str
    changes: tuple[ChangeShown, ...]


@dataclass(frozen=True)
class Line:
    """How one policy fared."""

    policy: str
    figures: tuple[str, ...]
    """One cell for each of the report's `columns`."""
    costs: tuple[float, ...]
    """The cost of each call, in dollars."""


@dataclass(frozen=True)
class Event:
    """Something to point out at a call, such as a guard that fired."""

    call: int
    kind: str
    text: str


@dataclass(frozen=True)
class Report:
    title: str
    basis: str
    """Where the figures come from, and what they leave out."""
    budget: int
    calls: tuple[Call, ...]
    columns: tuple[str, ...]
    key: str
    """What the columns mean."""
    lines: tuple[Line, ...]
    """No collection first, the collector last."""
    commits: tuple[CommitShown, ...]
    items: tuple[Item, ...]
    events: tuple[Event, ...]
