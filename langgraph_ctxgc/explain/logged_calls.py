"""The logged calls of one model node, and what they did to one part of the history."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.explain.places import Phrase
from langgraph_ctxgc.history.objects import owner_of
from langgraph_ctxgc.storage.audit import Event
from langgraph_ctxgc.usage.figures import CallFigures

Fate = Literal["shown", "trimmed", "masked", "pruned", "folded", "restored", "dropped", "absent"]
_FATES: dict[str, Fate] = {"trim": "trimmed", "mask": "masked", "prune": "pruned", "fold": "folded"}


@dataclass(frozen=True, eq=False)
class LoggedCall:
    index: int
    """Among all the thread's calls."""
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
    call: LoggedCall
    fate: Fate
    reason: str
    """The pass's own."""
    by_commit: bool


def branch_of(calls: Sequence[LoggedCall]) -> list[LoggedCall]:
    """The last call and those that led to it, without abandoned forks. Earlier releases logged no links."""
    branch, wanted = [], None
    for call in reversed(calls):
        if wanted in (None, call.event.addresses[0]):
            branch.append(call)
            figures = CallFigures.in_detail(call.event.detail)
            wanted = figures.follows if figures else None
    return branch[::-1]


def changes_to(address: str, calls: Sequence[LoggedCall]) -> list[Change]:
    """Those that still stand, oldest first."""
    changes: list[Change] = []
    undone_to: list[int] = []
    for call in calls:
        for event in call.before:
            if event.kind == "commit":
                changes = [change for change in changes if change.fate != "restored"]
                undone_to.append(len(changes))
            elif event.kind == "rollback" and undone_to:
                del changes[undone_to.pop() :]
            edits = [(fate, reason) for edited, fate, reason in _edits(event) if _overlap(edited, address)]
            changes += [Change(call, *edit, by_commit=event.kind == "commit") for edit in edits[-1:]]
    return changes


def events_naming(address: str, calls: Sequence[LoggedCall]) -> tuple[Event, ...]:
    events = (event for call in calls for event in call.before if event.kind not in ("plan", "injection", "handoff"))
    return tuple(event for event in events if any(_overlap(other, address) for other in event.addresses))


def last_holding(phrase: Phrase, calls: Sequence[LoggedCall]) -> int | None:
    """The place of the last earlier call whose request held it. One that the next merely extends is not read."""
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


def _edits(event: Event) -> Iterator[tuple[str, Fate, str]]:
    if event.kind == "trim":
        yield event.addresses[0], "trimmed", event.reason
    elif event.kind == "restore":
        yield event.addresses[0], "restored", event.reason
    elif event.kind == "commit":
        for address, (kind, reason) in zip(event.addresses, event.detail["edits"], strict=True):
            yield address, _FATES[kind], reason
