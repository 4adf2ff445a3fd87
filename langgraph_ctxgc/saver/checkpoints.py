"""Writes and reads checkpoints: values go to the store, and references to them go to the saver."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.types import Overwrite

from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.graph.checkpointers.backends import Backend
from langgraph_ctxgc.graph.checkpointers.place import Place
from langgraph_ctxgc.graph.internals import DeltaChannelHistory, TranscriptRef, TranscriptWrite, runtime_of
from langgraph_ctxgc.saver.references import reference, referent, referents, stays_inline, values_of
from langgraph_ctxgc.saver.transcripts import Transcripts
from langgraph_ctxgc.saver.unarchived import Unarchived, converted
from langgraph_ctxgc.storage.archive import ArchiveKey
from langgraph_ctxgc.storage.content import Loaded, Node
from langgraph_ctxgc.storage.database import Transaction
from langgraph_ctxgc.storage.packer import slices_in
from langgraph_ctxgc.storage.store import Store


class Checkpoints:
    def __init__(self, store: Store, backend: Backend) -> None:
        self.store, self.backend = store, backend
        self.transcripts = Transcripts(store, backend)
        self._unarchived = Unarchived(store.archive)

    def put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata, versions: ChannelVersions
    ) -> RunnableConfig:
        parent = Place.of(config)
        place = parent._replace(checkpoint_id=checkpoint["id"])
        values = checkpoint["channel_values"]
        appends = {c: self.transcripts.adopt(place, v) for c, v in values.items() if isinstance(v, TranscriptWrite)}
        pointers = {channel: TranscriptRef(write.transcript_id, write.head) for channel, write in appends.items()}
        stored, nodes = self._pack((values | pointers).values())
        entries = {c: [self.store.packer.pack(entry.value) for entry in write.entries] for c, write in appends.items()}
        lists = {channel: slices_in(node) for channel, node in zip(values, nodes, strict=True) if node}
        loose = {c: list(map(self.store.packer.pack, found)) for c, v in values.items() if (found := converted(c, v))}
        for channel, added in (self._deltas(parent, checkpoint, metadata, versions) | entries | loose).items():
            lists[channel] = [Node.of(b"", added)]
        arrivals = self._unarchived.since(parent, lists)
        lean: Checkpoint = {**checkpoint, "channel_values": dict(zip(values, stored, strict=True))}

        def write(trusting: bool) -> Any:
            # Content is committed before the checkpoint that refers to it, or together with it.
            with self.backend.atomic():
                with self.store.database.write() as tx:
                    arrived = [node for messages in arrivals.values() for node in messages.values()]
                    self._keep(tx, config, place, nodes, arrived, trusting=trusting)
                    for channel, append in appends.items():
                        self.transcripts.append(tx, place, append, entries[channel])
                    for channel, messages in arrivals.items():
                        self.store.archive.enter(tx, ArchiveKey(*place[:2], channel), messages, place.checkpoint_id)
                return self.backend.call("put", config, lean, metadata, versions)

        saved: RunnableConfig = self.store.content.optimistically(place.thread_id, write)
        self._unarchived.archived(parent, place, lists)
        return saved

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
    ) -> None:
        stored, nodes = self._pack(value for _, value in writes)
        lean = [(channel, value) for (channel, _), value in zip(writes, stored, strict=True)]
        place = Place.of(config)

        def write(trusting: bool) -> None:
            with self.backend.atomic():
                if any(nodes):
                    with self.store.database.write() as tx:
                        self._keep(tx, config, place, nodes, (), trusting=trusting)
                self.backend.call("put_writes", config, lean, task_id, task_path)

        self.store.content.optimistically(place.thread_id, write)

    def _pack(self, values: Iterable[Any]) -> tuple[list[Any], list[Node | None]]:
        """For each value, what the saver gets and what the store gets."""
        packed = [(value, None if stays_inline(value) else self.store.packer.pack(value)) for value in values]
        return [reference(node) if node else value for value, node in packed], [node for _, node in packed]

    def _keep(
        self,
        tx: Transaction,
        config: RunnableConfig,
        place: Place,
        nodes: Sequence[Node | None],
        archived: Sequence[Node],
        *,
        trusting: bool,
    ) -> None:
        self.store.content.save(tx, place.thread_id, [*filter(None, nodes), *archived], trusting=trusting)
        self.store.content.hold(tx, place.thread_id, place.owner, [node.hash for node in nodes if node])
        # With every write, since the user may have been erased since the last.
        owners = self.store.owners
        owners.mark(place.thread_id, owners.marks_of_run(place.thread_id, config["configurable"]))

    def _deltas(
        self, parent: Place, checkpoint: Checkpoint, metadata: CheckpointMetadata, versions: ChannelVersions
    ) -> dict[str, list[Node]]:
        """The new messages of each DeltaChannel. They are not in the checkpoint, but in its parent's writes."""
        counted = metadata.get("counters_since_delta_snapshot") or {}
        channels = [c for c in counted if c in versions and c not in checkpoint["channel_values"]]
        if not channels or not parent.checkpoint_id or not (saved := self.backend.get(parent.config)):
            return {}
        writes = [(channel, value) for _, channel, value in saved.pending_writes or () if channel in channels]
        deltas: dict[str, list[Node]] = {channel: [] for channel in channels}
        for (channel, _), value in zip(writes, self._unpack(parent.thread_id, [v for _, v in writes]), strict=True):
            written = value.value if isinstance(value, Overwrite) else value
            items = written if isinstance(written, list) else [written]
            for item in converted(channel, items, ids=f"{parent.checkpoint_id}-{len(deltas[channel])}") or items:
                if isinstance(item, BaseMessage) and not isinstance(item, RemoveMessage):
                    deltas[channel].append(self.store.packer.pack(item))
        return deltas

    def get(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved = self.backend.get(config)
        while saved is not None:
            if whole := self._unless_removed(saved):
                return whole
            saved = self.backend.get(config)
        if runtime_of(config["configurable"]) and not any((place := Place.of(config))[1:]):
            self.store.owners.set_rule(place.thread_id, None)  # A new conversation may have another collector.
        return None

    def restored(self, checkpoints: Sequence[CheckpointTuple]) -> Iterator[CheckpointTuple]:
        """The checkpoints with their values. They share most content, so a thread's is loaded once, when needed."""
        threads = [Place.of(saved.config).thread_id for saved in checkpoints]
        roots: defaultdict[str, set[bytes]] = defaultdict(set)
        for thread_id, saved in zip(threads, checkpoints, strict=True):
            roots[thread_id].update(referents(values_of(saved)))
        left = Counter(threads)
        loaded: dict[str, Loaded] = {}
        for thread_id, saved in zip(threads, checkpoints, strict=True):
            if thread_id in roots:
                with suppress(StoreError):  # One was pruned meanwhile, or is damaged. Each is loaded by itself then.
                    loaded[thread_id] = self.store.content.load(thread_id, roots.pop(thread_id))
            if whole := self._unless_removed(saved, loaded.get(thread_id)):
                yield whole
            left[thread_id] -= 1
            if not left[thread_id]:
                loaded.pop(thread_id, None)

    def _unless_removed(self, saved: CheckpointTuple, loaded: Loaded | None = None) -> CheckpointTuple | None:
        """The checkpoint with its values, or None if it has been pruned since it was read."""
        place = Place.of(saved.config)
        try:
            values = iter(self._unpack(place.thread_id, values_of(saved), loaded))
        except StoreError:
            if self.backend.get(place._replace(checkpoint_id=saved.checkpoint["id"]).config) is None:
                return None
            raise
        channel_values = {channel: next(values) for channel in saved.checkpoint["channel_values"]}
        writes = saved.pending_writes and [(task, channel, next(values)) for task, channel, _ in saved.pending_writes]
        return saved._replace(checkpoint={**saved.checkpoint, "channel_values": channel_values}, pending_writes=writes)

    def delta_history(self, config: RunnableConfig, channels: Sequence[str]) -> dict[str, DeltaChannelHistory]:
        histories = dict(self.backend.call("get_delta_channel_history", config=config, channels=channels))
        for channel, history in histories.items():
            writes = history["writes"]
            seed, *values = self._unpack(Place.of(config).thread_id, [history.get("seed"), *(w[2] for w in writes)])
            restored = [(*write[:2], value) for write, value in zip(writes, values, strict=True)]
            histories[channel] = {"writes": restored} | ({"seed": seed} if "seed" in history else {})
        return histories

    def _unpack(self, thread_id: str, stored: Sequence[Any], loaded: Loaded | None = None) -> list[Any]:
        loaded = loaded or self.store.content.load(thread_id, referents(stored))
        return [self.store.packer.unpack(root, loaded) if (root := referent(value)) else value for value in stored]
