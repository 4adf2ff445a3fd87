"""The values that pass between a shell, the collector and its extensions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.core.heap import Heap
from langgraph_ctxgc.core.objects import HeapObject
from langgraph_ctxgc.core.passes import Pass
from langgraph_ctxgc.core.plan import Plan
from langgraph_ctxgc.core.state import Note, State, Summary
from langgraph_ctxgc.core.view import View
from langgraph_ctxgc.providers.catalog import Provider
from langgraph_ctxgc.store.archive import Shelf
from langgraph_ctxgc.store.audit import Event, Scope
from langgraph_ctxgc.store.store import Store


@dataclass(frozen=True)
class Site:
    """Where a call happens."""

    thread_id: str | None = None
    namespace: str = ""
    """Empty for the top graph. Each run of a subgraph or sub-agent has its own."""
    node: str = ""
    store: Store | None = None
    """None where nothing may be read or written, as in a preview."""
    configurable: Mapping[str, Any] = field(default_factory=dict)
    channel: str = "messages"
    """The key of the state that holds the history."""

    @property
    def shelf(self) -> Shelf:
        return Shelf(str(self.thread_id), self.namespace, self.channel)

    @property
    def scope(self) -> Scope | None:
        return None if self.thread_id is None else Scope(self.thread_id, self.namespace, self.node)


@dataclass(frozen=True)
class Call:
    """A model call that is about to be made."""

    history: Sequence[BaseMessage]
    stored: object = None
    """The collector's state as the last call left it."""
    site: Site = field(default_factory=Site)
    system: BaseMessage | None = None
    """A system message that is sent ahead of the history."""
    tool_tokens: int = 0
    overhead: int | None = None
    """The size of all system text and tool schemas, where only an earlier call could see them."""
    provider: Provider | None = None
    window: int | None = None
    recall: bool = True
    sees_all: bool = True
    """False where the model node may add system text or tools of its own."""
    ceiling: int | None = None
    """The size to stay under, after the provider refused a larger request."""
    reasoning_refused: bool = False
    """The provider has just refused the reasoning in this request."""
    stage: Literal["whole", "collect", "retrieve"] = "whole"
    """The collector and retriever nodes each do half."""


@dataclass
class Turn:
    """One call in the making. Extensions shape it in `begin`."""

    call: Call
    heap: Heap
    state: State
    now: float
    arrivals: Sequence[HeapObject]
    """New since the last request; everything, if that request's end is not in the history."""
    directives: Mapping[str, Any]
    standing: list[Note] = field(default_factory=list)
    """Notes that must be in every request: attached when new, and restated by each digest."""
    passes: list[Pass] = field(default_factory=list)
    """Run ahead of the configured ones."""
    summary: Summary | None = None
    force: bool = False
    rewritten: bool = False
    """An extension changed what was already sent, so the cache breaks."""
    events: list[Event] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    removals: list[str] = field(default_factory=list)
    """The ids of messages to delete from the graph's state."""

    @property
    def just_happened(self) -> Sequence[HeapObject]:
        """Of a history that is handed over whole, only the end is known to be new."""
        return self.arrivals if len(self.arrivals) < len(self.heap.objects) else self.arrivals[-1:]


@dataclass(frozen=True)
class Request:
    """What to send, and the state to keep once it has been answered."""

    call: Call
    messages: list[BaseMessage]
    state: State
    tokens: int
    provider: Provider
    events: Sequence[Event]
    removals: Sequence[str] = ()


class Extension:
    """A feature that takes part in each call. Hooks run with the heap locked, and never on an event loop."""

    retrieves = False
    """Whether it belongs to the retriever node rather than the collector node."""

    def begin(self, turn: Turn) -> None:
        """Before anything is decided."""

    def notes(self, turn: Turn, view: View) -> Iterable[Note]:
        """Notes for this view, best first. Asked again if a commit follows, so it must change nothing."""
        return ()

    def evictions(self, turn: Turn, view: View) -> Sequence[HeapObject]:
        """`view` is about to be committed. The oldest folded objects, if they are now safe outside the state."""
        return ()

    def end(self, turn: Turn, view: View, plan: Plan | None) -> None:
        """The view is final, and `plan` was committed. Changes to `turn.state.extras` and events still count."""

    def finished(self, site: Site, heap: Heap, state: State) -> State:
        """The model has answered without a call, which ends a task."""
        return state
