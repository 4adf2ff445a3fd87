"""Read from the audit log what one model node's calls did to a part of the history."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.explain.occurrences import Phrase
from langgraph_ctxgc.history.objects import owner_of
from langgraph_ctxgc.storage.audit import Event
from langgraph_ctxgc.usage.figures import CallFigures

Fate = Literal["shown", "trimmed", "masked", "pruned", "folded", "restored", "dropped", "absent"]
FATE_OF_EDIT: dict[str, Fate] = {"trim": "trimmed", "prune": "pruned", "mask": "masked", "fold": "folded"}


@dataclass(frozen=True, eq=False)
class LoggedCall:
    index: int
    """Its index among all the thread's calls."""
    event: Event
    before: Sequence[Event]
    """What the node logged since its previous call."""
    load: Callable[[], list[BaseMessage]]

    @cached_property
    def request(self) -> list[BaseMessage]:
        return self.load()

    @property
    def commit(self) -> Event | None:
        return next((event for event in reversed(self.before) if event.kind == "commit"), None)


@dataclass(frozen=True)
class Change:
    """An edit to one part of the history, and the first call that had it."""

    call: LoggedCall
    fate: Fate
    reason: str
    """As the pass logged it."""
    by_commit: bool


def branch_of(calls: Sequence[LoggedCall]) -> list[LoggedCall]:
    """The last call and those that led to it, without abandoned forks. Calls with no logged link all count."""
    branch, wanted = [], None
    for call in reversed(calls):
        if wanted in (None, call.event.addresses[0]):
            branch.append(call)
            figures = CallFigures.in_detail(call.event.detail)
            wanted = figures.follows if figures else None
    return branch[::-1]


def changes_to(address: str, calls: Sequence[LoggedCall]) -> list[Change]:
    """The edits to an address that were not undone, oldest first."""
    changes: list[Change] = []
    undone_to: list[int] = []
    for call in calls:
        for event in call.before:
            if event.kind == "commit":
                changes = [change for change in changes if change.fate != "restored"]
                undone_to.append(len(changes))
            elif event.kind == "rollback" and undone_to:
                del changes[undone_to.pop() :]
            edits = [(fate, reason) for edited, fate, reason in edits_in(event) if _overlap(edited, address)]
            changes += [Change(call, *edit, by_commit=event.kind == "commit") for edit in edits[-1:]]
    return changes


def events_naming(address: str, calls: Sequence[LoggedCall]) -> tuple[Event, ...]:
    events = (event for call in calls for event in call.before if event.kind not in ("plan", "injection", "handoff"))
    return tuple(event for event in events if any(_overlap(other, address) for other in event.addresses))


def last_holding(phrase: Phrase, calls: Sequence[LoggedCall]) -> int | None:
    """The index of the last earlier call whose request held the phrase. Only requests before a rewrite are read."""
    rewritten = (place for place in reversed(range(len(calls) - 1)) if not _extends(calls[place + 1], calls[place]))
    return next((place for place in rewritten if phrase.holders(calls[place].load())), None)


def _extends(call: LoggedCall, previous: LoggedCall) -> bool:
    figures, detail = CallFigures.in_detail(call.event.detail), call.event.detail
    return (
        not any(event.kind in ("commit", "rollback", "drop") for event in call.before)
        and (figures is None or figures.extends)
        and not (detail.get("observed") or previous.event.detail.get("observed"))
        and detail["layers"]["L0"] == previous.event.detail["layers"]["L0"]
    )


def _overlap(edited: str, address: str) -> bool:
    return f"{edited}.".startswith(f"{address}.") or edited == owner_of(address)


def edits_in(event: Event) -> Iterator[tuple[str, Fate, str]]:
    """The address, new fate and reason of each edit that an event logs."""
    if event.kind == "trim":
        yield event.addresses[0], "trimmed", event.reason
    elif event.kind == "restore":
        yield event.addresses[0], "restored", event.reason
    elif event.kind == "commit":
        for address, (kind, reason) in zip(event.addresses, event.detail["edits"], strict=True):
            yield address, FATE_OF_EDIT[kind], reason
