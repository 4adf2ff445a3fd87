"""GCSaver: LangGraph's checkpointer interface over the store."""

import asyncio
import builtins
import contextvars
import copy
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from langgraph_ctxgc.calls.background import off_loop
from langgraph_ctxgc.errors import InputError, SettingsError
from langgraph_ctxgc.facts.keeper import FactKeeper
from langgraph_ctxgc.graph.checkpointers.backends import CALLER_LOOP, Backend, Saver, Wrapped, open_backend
from langgraph_ctxgc.graph.checkpointers.place import Place
from langgraph_ctxgc.graph.internals import DeltaChannelHistory, Transcript, TranscriptRef
from langgraph_ctxgc.saver.checkpoints import Checkpoints
from langgraph_ctxgc.saver.references import packer_for
from langgraph_ctxgc.saver.upkeep import Upkeep
from langgraph_ctxgc.storage.archive import ArchiveKey
from langgraph_ctxgc.storage.codec import Codec
from langgraph_ctxgc.storage.database import Database, Location
from langgraph_ctxgc.storage.encryption import encrypt_with
from langgraph_ctxgc.storage.store import Store

if TYPE_CHECKING:
    from langgraph_ctxgc.context_gc import ContextGC
    from langgraph_ctxgc.saver.collecting import BetweenTurns

P = ParamSpec("P")
T = TypeVar("T")


class GCSaver(BaseCheckpointSaver[Any]):
    """A checkpointer that stores each message once and forgets none. It serves both `invoke` and `ainvoke`.

    Args:
        saver: The path of a SQLite file, a PostgreSQL URL, or a checkpointer to wrap.
        store: With a wrapped checkpointer, the SQLite path or PostgreSQL URL where messages are kept.
        serde: With a path or URL, the serializer. If it encrypts, everything in the store is encrypted.
        gc: For a graph that cannot be edited: each run starts from the history as this collector leaves it.
            It acts only between turns, so the first turn gets no pins.
    """

    store: Store
    """How a ContextGC finds the archive and the audit log. Internal: read those through `gc.thread(...)`."""

    def __init__(
        self,
        saver: Location | Saver,
        *,
        store: Location | None = None,
        serde: SerializerProtocol | None = None,
        gc: "ContextGC | None" = None,
    ) -> None:
        if isinstance(saver, GCSaver):
            raise SettingsError("This checkpointer is a GCSaver already. Use it as it is.")
        database, backend = open_backend(saver, store, serde)
        encrypt_with(database, Codec.of(backend.saver.serde))
        FactKeeper().keep(database)
        self._assemble(database, backend)
        self._turns = None if gc is None else _between_turns(gc, self)

    def _assemble(self, database: Database, backend: Backend) -> None:
        self.serde = backend.saver.serde
        self.store = Store(database, packer_for(self.serde), checkpointer=backend)
        self._backend = backend
        self._checkpoints = Checkpoints(self.store, backend)
        self._upkeep = Upkeep(self._checkpoints)

    def transcript(
        self, config: RunnableConfig, *, messages_key: str = "messages", edits: bool = False
    ) -> builtins.list[BaseMessage]:
        """Every message that `messages_key` ever held, as first written. With `edits`, later versions too."""
        return self.store.archive.messages(ArchiveKey(*Place.of(config)[:2], messages_key), edits=edits)

    def search(
        self, config: RunnableConfig, query: str, *, messages_key: str = "messages", k: int = 5
    ) -> builtins.list[BaseMessage]:
        """The `k` messages of the transcript that match the words of `query` best."""
        if not isinstance(query, str) or not isinstance(k, int) or k < 0:
            raise InputError("A search takes a string, and for k a whole number of messages.")
        return self.store.archive.search(ArchiveKey(*Place.of(config)[:2], messages_key), query, k)

    def export(self, thread_id: str, target: Saver) -> None:
        """Write a thread into another checkpointer as plain checkpoints, which need nothing from this package."""
        if not isinstance(target, BaseCheckpointSaver):
            raise InputError(f"The target is {target!r}. Give an open checkpointer, such as a SqliteSaver.")
        self._upkeep.export(_thread_id(thread_id), Wrapped(target))

    def close(self) -> None:
        """Close the store. A wrapped checkpointer stays open."""
        self.store.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await off_loop(self.close)

    @property
    def config_specs(self) -> builtins.list[Any]:
        return self._backend.saver.config_specs

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self._backend.saver.get_next_version(current, channel)

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Self:
        if self._backend.saver.with_allowlist(extra_allowlist) is self._backend.saver:
            return self
        clone = copy.copy(self)
        clone._assemble(self.store.database, self._backend.with_allowlist(extra_allowlist))
        clone.store.owners = self.store.owners
        return clone

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved = self._checkpoints.get(config)
        return self._turns.hand_over(config, saved) if saved and self._turns else saved

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        found = self._backend.call("list", config, filter=filter, before=before, limit=limit)
        yield from self._checkpoints.restored(found)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        if self._turns:
            self._turns.writing(config)
            checkpoint = self._turns.take_back(config, checkpoint)
        return self._checkpoints.put(config, checkpoint, metadata, new_versions)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self._checkpoints.put_writes(config, writes, task_id, task_path)

    def get_transcript(self, *, config: RunnableConfig, ref: TranscriptRef) -> Transcript:
        return self._checkpoints.transcripts.get(Place.of(config), ref)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return self._checkpoints.delta_history(config, channels)

    def delete_thread(self, thread_id: str) -> None:
        """Delete a thread's checkpoints and everything in the store that belongs to it."""
        self._upkeep.prune([_thread_id(thread_id)], "delete")

    def expire(self, *, older_than: timedelta, dry_run: bool = False) -> builtins.list[str]:
        """Delete the threads that have had no new checkpoint for so long, and return their ids."""
        return self._upkeep.expire(older_than, dry_run=dry_run)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Delete the checkpoints of these runs, and from the transcript the messages that only they held."""
        self._upkeep.delete_for_runs(run_ids)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy checkpoints, transcript, audit log and facts to a new thread."""
        self._upkeep.copy_thread(_thread_id(source_thread_id), _thread_id(target_thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Keep only what the latest checkpoint of each namespace needs, the transcript and the audit log.

        With `strategy="delete"`, delete the threads.
        """
        self._upkeep.prune(thread_ids, strategy)

    async def _off_loop(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        context = contextvars.copy_context()
        context.run(CALLER_LOOP.set, asyncio.get_running_loop())
        return await off_loop(context.run, partial(work, *args, **kwargs))

    async def atranscript(
        self, config: RunnableConfig, *, messages_key: str = "messages", edits: bool = False
    ) -> builtins.list[BaseMessage]:
        return await self._off_loop(self.transcript, config, messages_key=messages_key, edits=edits)

    async def asearch(
        self, config: RunnableConfig, query: str, *, messages_key: str = "messages", k: int = 5
    ) -> builtins.list[BaseMessage]:
        return await self._off_loop(self.search, config, query, messages_key=messages_key, k=k)

    async def aexport(self, thread_id: str, target: Saver) -> None:
        await self._off_loop(self.export, thread_id, target)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._off_loop(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while saved := await self._off_loop(lambda: next(found, None)):
            yield saved

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await self._off_loop(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await self._off_loop(self.put_writes, config, writes, task_id, task_path)

    async def aget_transcript(self, *, config: RunnableConfig, ref: TranscriptRef) -> Transcript:
        return await self._off_loop(self.get_transcript, config=config, ref=ref)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await self._off_loop(self.get_delta_channel_history, config=config, channels=channels)

    async def adelete_thread(self, thread_id: str) -> None:
        await self._off_loop(self.delete_thread, thread_id)

    async def aexpire(self, *, older_than: timedelta, dry_run: bool = False) -> builtins.list[str]:
        return await self._off_loop(self.expire, older_than=older_than, dry_run=dry_run)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await self._off_loop(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await self._off_loop(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await self._off_loop(self.prune, thread_ids, strategy=strategy)


def _between_turns(gc: "ContextGC", saver: GCSaver) -> "BetweenTurns":
    """Set up `gc=`. It imports late, so that a checkpointer alone does not load the collector."""
    from langgraph_ctxgc.context_gc import ContextGC
    from langgraph_ctxgc.saver.collecting import BetweenTurns

    if not isinstance(gc, ContextGC):
        raise SettingsError(f"gc is {gc!r}. Give a ContextGC.")
    return BetweenTurns(gc._host, saver.store, saver.serde)


def _thread_id(given: object) -> str:
    """Check a thread's id. A config in its place would name no thread, and deleting that would seem to work."""
    if given is None or isinstance(given, Mapping | list):
        raise InputError(f"Expected the id of one thread, not {given!r}.")
    return str(given)
