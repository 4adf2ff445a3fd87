"""What the audit log holds: events, each in the chain of the model node that it concerns."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage


class AuditScope(NamedTuple):
    """Names one chain of events: that of one model node, in one namespace of one thread."""

    thread_id: str
    namespace: str = ""
    node: str = ""


@dataclass(frozen=True)
class Event:
    """One entry of a thread's audit log."""

    time: float
    """Epoch seconds."""
    kind: str
    reason: str = ""
    addresses: Sequence[str] = ()
    """Of what it concerns."""
    hashes: Sequence[str] = ()
    """SHA-256 of the texts that it concerns."""
    tokens_before: int | None = None
    tokens_after: int | None = None
    detail: Mapping[str, Any] = field(default_factory=dict)
    """Anything else, as plain JSON."""


@dataclass(frozen=True)
class AuditEntry:
    """An event to log, with the request it sent or the collector's state it left."""

    event: Event
    request: Sequence[BaseMessage] | None = None
    state: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Record:
    """An event in its chain. Numbers start at 1."""

    number: int
    event: Event
    hash: str
    sequence: int = 0
    """Orders the chains of a thread among each other, whatever the clocks say. 0 in what release 0.1.0 wrote."""

    @property
    def order(self) -> tuple[int, float]:
        """A key to sort by: the same for all events of one model call, and greater for those of a later one."""
        return self.sequence, 0 if self.sequence else self.event.time


def in_order(chains: Mapping[AuditScope, Sequence[Record]]) -> list[tuple[AuditScope, Record]]:
    """The records of a thread's chains as they were written. Only those without a sequence go by the clock."""
    pairs = ([(scope, record) for record in records] for scope, records in chains.items())
    return list(heapq.merge(*pairs, key=lambda pair: pair[1].order))
