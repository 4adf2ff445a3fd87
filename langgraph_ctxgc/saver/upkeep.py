"""Prunes, expires, copies and exports threads.

Checkpoints are deleted before their content and written after it, so a crash leaves no dangling reference.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from langgraph.checkpoint.base import WRITES_IDX_MAP, CheckpointTuple

from langgraph_ctxgc.errors import InputError, SettingsError
from langgraph_ctxgc.graph.checkpointers.backends import Backend
from langgraph_ctxgc.graph.checkpointers.place import Place
from langgraph_ctxgc.graph.checkpointers.removal import Removal
from langgraph_ctxgc.graph.internals import TranscriptRef
from langgraph_ctxgc.saver.checkpoints import Checkpoints
from langgraph_ctxgc.saver.references import referents, values_of
from langgraph_ctxgc.storage.database import lock_thread, patiently

# A copy's checkpoints keep their times, and it must not expire for that.
_COPIED_AT = "copied at"


class Upkeep:
    def __init__(self, checkpoints: Checkpoints) -> None:
        self._checkpoints, self._store, self._backend = checkpoints, checkpoints.store, checkpoints.backend

    @patiently()
    def expire(self, older_than: timedelta, *, dry_run: bool) -> list[str]:
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise InputError(f"older_than is {older_than!r}. Give a length of time, such as timedelta(days=30).")
        is_idle = partial(self._idle_since, time.time() - older_than.total_seconds())
        idle = list(filter(is_idle, sorted({*self._store.threads(), *self._backend.threads()})))
        if dry_run or not idle:
            return idle
        expired = self._store.delete_threads(idle, only_if=is_idle)
        self._store.scrub()
        return expired

    def _idle_since(self, moment: float, thread_id: str) -> bool:
        """Whether a thread has checkpoints, and all are older than `moment`."""
        # The first that a saver lists is the latest of one namespace, at least, which rules most threads out.
        for limit in (1, None):
            found = self._backend.call("list", {"configurable": {"thread_id": thread_id}}, limit=limit)
            if not found or any(datetime.fromisoformat(s.checkpoint["ts"]).timestamp() >= moment for s in found):
                return False
        copied_at: float = self._store.directives.of(thread_id).get(_COPIED_AT, -math.inf)
        return copied_at < moment

    @patiently()
    def prune(self, thread_ids: Sequence[str], strategy: str) -> None:
        if strategy not in ("keep_latest", "delete"):
            raise InputError(f"There is no strategy {strategy!r}. Use 'keep_latest' or 'delete'.")
        if strategy == "delete":
            self._store.delete_threads(_names(thread_ids))
            self._store.scrub()
            return
        for thread_id in _names(thread_ids):
            thread = self._thread(thread_id)
            latest = {place.namespace: place for place in thread}.values()
            dropped = set(thread) - _with_delta_ancestors(latest, thread)
            self._remove(thread, dropped, lambda: self._backend.call("prune", [thread_id]))  # noqa: B023

    @patiently()
    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        runs = _names(run_ids)
        found = [saved for run in runs for saved in self._backend.call("list", None, filter={"run_id": run})]
        dropped = {Place.of(saved.config) for saved in found}
        threads = [self._thread(thread_id) for thread_id in {place.thread_id for place in dropped}]
        for thread in threads:
            if needed := dropped & _with_delta_ancestors(set(thread) - dropped, thread):
                raise InputError(
                    f"Later checkpoints of thread {needed.pop().thread_id!r} rebuild a DeltaChannel from these runs, "
                    "so nothing was deleted. Delete the later runs with them, or the whole thread."
                )
        for thread in threads:
            self._remove(
                thread, dropped & set(thread), lambda: self._backend.call("delete_for_runs", runs), forget=True
            )
        self._store.scrub()

    def _thread(self, thread_id: str) -> dict[Place, CheckpointTuple]:
        return {Place.of(saved.config): saved for saved in self._backend.thread(thread_id)}

    def _remove(
        self, thread: dict[Place, CheckpointTuple], dropped: set[Place], ask: Callable[[], None], forget: bool = False
    ) -> None:
        """Remove checkpoints, or `ask` a saver of unknown make to. With `forget`, the messages they brought go too."""
        if not dropped:
            return
        thread_id, content = next(iter(dropped)).thread_id, self._store.content
        kept = {place: saved for place, saved in thread.items() if place not in dropped}
        with self._backend.atomic(thread_id):
            if not self._backend.remove(Removal.of([thread[place] for place in dropped], list(kept.values()))):
                try:
                    ask()
                except NotImplementedError:
                    name = type(self._backend.saver).__name__
                    raise SettingsError(f"{name} cannot delete single checkpoints. Use delete_thread.") from None
                kept = self._thread(thread_id)
                dropped = set(thread) - set(kept)
            with self._store.database.write() as tx:
                lock_thread(tx, thread_id)
                # Some savers carry an unchanged channel's reference over from an earlier checkpoint.
                for place, saved in kept.items():
                    content.hold(tx, thread_id, place.owner, referents(values_of(saved)))
                content.release(tx, thread_id, [place.owner for place in dropped])
                if forget:
                    unused = content.unreachable(tx, thread_id, content.held(tx, thread_id))
                    self._store.archive.forget(tx, thread_id, {place.checkpoint_id for place in dropped}, unused)
                self._store.sweep(thread_id)

    @patiently()
    def copy_thread(self, source: str, target: str) -> None:
        with self._backend.atomic(source, target):
            if not (thread := self._backend.thread(source)):
                return
            _require_empty(self._backend, target)
            with self._store.database.write() as tx:
                self._store.copy_thread(source, target, {Place.of(saved.config).namespace for saved in thread})
                self._checkpoints.transcripts.copy(tx, source, target)
                self._store.directives.put(target, _COPIED_AT, time.time())
            _replay(map(self._without_pointers, thread), self._backend, target)

    @patiently()
    def export(self, thread_id: str, target: Backend) -> None:
        if not (thread := self._backend.thread(thread_id)):
            raise InputError(f"There is no thread {thread_id!r} to export.")
        _require_empty(target, thread_id)
        _replay(map(self._without_pointers, self._checkpoints.restored(thread)), target, thread_id)

    def _without_pointers(self, saved: CheckpointTuple) -> CheckpointTuple:
        """The checkpoint with each transcript as a plain list, since a pointer means nothing in another thread."""
        values = dict(saved.checkpoint["channel_values"])
        for channel, value in values.items():
            if isinstance(value, TranscriptRef):
                transcript = self._checkpoints.transcripts.get(Place.of(saved.config), value)
                values[channel] = [entry.value for entry in transcript.entries]
        return saved._replace(checkpoint={**saved.checkpoint, "channel_values": values})


def _names(ids: Sequence[str]) -> list[str]:
    if isinstance(ids, Mapping):
        raise InputError(f"Expected a list of ids, not {ids!r}.")
    if isinstance(ids, str):
        raise InputError(f"Expected a list of ids. Write [{ids!r}].")
    return [str(one) for one in ids]


def _require_empty(backend: Backend, thread_id: str) -> None:
    if backend.call("list", {"configurable": {"thread_id": thread_id}}, limit=1):
        raise InputError(f"Thread {thread_id!r} exists already at the destination. Delete it there first.")


def _with_delta_ancestors(wanted: Iterable[Place], thread: dict[Place, CheckpointTuple]) -> set[Place]:
    """These checkpoints and the ancestors, back to a snapshot, from whose writes a DeltaChannel is rebuilt."""
    deltas = {c for saved in thread.values() for c in saved.metadata.get("counters_since_delta_snapshot") or ()}
    needed = set(wanted)
    pending = [
        (p, channel) for p in needed for channel in deltas if channel in thread[p].checkpoint["channel_versions"]
    ]
    visited = set(pending)
    while pending:
        place, channel = pending.pop()
        saved = thread[place]
        if channel in saved.checkpoint["channel_values"] or saved.parent_config is None:
            continue
        parent = Place.of(saved.parent_config)
        if parent in thread and (parent, channel) not in visited:
            visited.add((parent, channel))
            pending.append((parent, channel))
    return needed | {place for place, _ in visited}


def _replay(checkpoints: Iterable[CheckpointTuple], target: Backend, thread_id: str) -> None:
    """Put checkpoints, oldest first, and their writes into a thread."""
    seen: set[tuple[str, str, object]] = set()
    for saved in checkpoints:
        place = Place.of(saved.config)._replace(thread_id=thread_id)
        parent = place._replace(
            checkpoint_id=Place.of(saved.parent_config).checkpoint_id if saved.parent_config else ""
        )
        versions = {c: v for c, v in saved.checkpoint["channel_versions"].items() if (place[1], c, v) not in seen}
        seen.update((place.namespace, channel, version) for channel, version in versions.items())
        target.call("put", parent.config, saved.checkpoint, saved.metadata, versions)
        # Errors and interrupts have fixed indexes, and must not shift those of a task's ordinary writes.
        batches: dict[str, dict[bool, list[tuple[str, Any]]]] = defaultdict(lambda: defaultdict(list))
        for task_id, channel, value in saved.pending_writes or ():
            batches[task_id][channel in WRITES_IDX_MAP].append((channel, value))
        for position, (task_id, kinds) in enumerate(batches.items()):
            for writes in kinds.values():
                # Savers order writes by task path but do not give it back, so the position stands in for it.
                target.call("put_writes", place.config, writes, task_id, f"{position:08}")
