"""What an adapter gives the collector, and what it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.providers.catalog import Provider
from langgraph_ctxgc.state import State
from langgraph_ctxgc.storage.archive import ArchiveKey
from langgraph_ctxgc.storage.audit import AuditScope, Event
from langgraph_ctxgc.storage.store import Store


@dataclass(frozen=True)
class CallOrigin:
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
    context: object = None
    """What the application passed to the run as `context=`."""
    graph_store: Any = None
    """The graph's own store of memories, a LangGraph BaseStore."""
    stream_events: bool = False
    """Whether the run's custom stream takes our events."""
    owners: frozenset[str] = frozenset()
    """The marks by which erasing a user finds the thread."""
    witness: Mapping[str, Any] = field(default_factory=dict)
    """The directive by which the next conversation under this id is told from this one."""
    saver_has_store: bool = False
    """The run's checkpointer is the store's own GCSaver, which archives its messages and marks its owners."""

    @property
    def archive_key(self) -> ArchiveKey:
        return ArchiveKey(str(self.thread_id), self.namespace, self.channel)

    @property
    def scope(self) -> AuditScope | None:
        return None if self.thread_id is None else AuditScope(self.thread_id, self.namespace, self.node)


@dataclass(frozen=True)
class Errand:
    """A request of our own to the agent's model, ahead of the call. Its reply never enters the history."""

    name: str
    """Of its run in traces."""
    messages: list[BaseMessage]
    tokens: int
    key: str
    """The same for the same request."""
    through: str
    """The newest object in it."""
    most_tokens: int
    """Of the reply."""
    known: BaseMessage | None = None
    """The reply that this very request got before. Nothing needs to be sent."""


@dataclass(frozen=True)
class ErrandDone:
    errand: Errand
    reply: BaseMessage | Exception


@dataclass(frozen=True)
class ModelCall:
    """A model call that is about to be made."""

    history: Sequence[BaseMessage]
    stored: object = None
    """The collector's state as the last call left it."""
    origin: CallOrigin = field(default_factory=CallOrigin)
    system: BaseMessage | None = None
    """A system message that is sent ahead of the history."""
    tool_tokens: int = 0
    deferred: Mapping[str, int] = field(default_factory=dict)
    """The tokens of each tool that `tool_tokens` leaves out, because it enters the prompt only once it is found."""
    overhead: int | None = None
    """The size of all system text and tool schemas, where only an earlier call could see them."""
    provider: Provider | None = None
    window: int | None = None
    silent_window: int | None = None
    """The size beyond which the server drops messages without an error."""
    recall: bool = True
    queries: bool = False
    sees_all: bool = True
    """False where the model node may add system text or tools of its own."""
    one_of_many: bool = False
    """A `Send` brought messages other than the state's, so the last call may belong to another conversation."""
    ceiling: int | None = None
    """The size to stay under, after the provider refused a larger request."""
    reasoning_refused: bool = False
    """The provider has just refused the reasoning in this request."""
    roles_refused: bool = False
    """The provider has just refused this request because its roles do not alternate."""
    stage: Literal["whole", "collect", "retrieve"] = "whole"
    """The collector and retriever nodes each do half."""
    runs_errands: bool = False
    """Whether the adapter can reach a model by itself."""
    errand_done: ErrandDone | None = None
    tools: Sequence[Any] = ()
    """All that are bound."""


@dataclass(frozen=True)
class Request:
    """What to send, and the state to keep once it has been answered."""

    call: ModelCall
    messages: list[BaseMessage]
    state: State
    tokens: int
    provider: Provider
    events: Sequence[Event]
    removals: Sequence[str] = ()
    errand: Errand | None = None
    """If set, `messages` are its own. Send them, and prepare the call again with the reply."""

    @property
    def with_system(self) -> list[BaseMessage]:
        """`messages` behind the call's system message."""
        return [*filter(None, [self.call.system]), *self.messages]
