"""Notices that a checkpointer of another kind has deleted a thread, so that the next conversation inherits nothing.

Such a checkpointer tells nobody, and a history that starts afresh may be a retry, a fork or a trimmed one. So the store
keeps a witness, one checkpoint of the conversation, and the checkpointer is asked what became of it.
"""

import asyncio
import threading
import uuid
import weakref
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal

from cachetools import LRUCache
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from langgraph_ctxgc.calls.background import in_background
from langgraph_ctxgc.errors import Alerts, StoreError
from langgraph_ctxgc.formats.unicode import sha256
from langgraph_ctxgc.graph.channel import MISSING, read_channel
from langgraph_ctxgc.graph.internals import saves_at_exit, step_of
from langgraph_ctxgc.state import STATE_KEY
from langgraph_ctxgc.storage.database import lock_thread
from langgraph_ctxgc.storage.directives import UNDELIVERED
from langgraph_ctxgc.storage.store import Store

if TYPE_CHECKING:
    from langgraph_ctxgc.graph.checkpointers.backends import Wrapped

_WITNESS = "witness 1"
_ASKING_SECONDS = 10
_REMEMBERED_THREADS = 50_000

Saver = BaseCheckpointSaver[Any]
Fate = Literal["goes on", "begun again", "empty"]


@dataclass(frozen=True)
class _Witness:
    checkpoint: str
    saver: str
    """Stands for one checkpointer object of one process."""
    saved: bool = False
    """The checkpointer was seen to have it. A run writes in the background, or only when it ends."""
    opening: str = ""
    """A hash of the first message, if the run saves only at its end: killed, it leaves no checkpoint."""


class Conversations:
    def __init__(self, alerts: Alerts) -> None:
        self._alerts = alerts
        self._savers: weakref.WeakValueDictionary[str, Saver] = weakref.WeakValueDictionary()
        self._settled: LRUCache[tuple[str, str], str] = LRUCache(_REMEMBERED_THREADS)
        """For each checkpointer and thread, the checkpoint at which the store was last found to be in step."""
        self._lock = threading.Lock()

    def enter(self, store: Store, thread_id: str, saver: Saver, config: RunnableConfig, channel: str) -> dict[str, Any]:
        """Before a run uses the store: delete what that has of an earlier conversation. Returns this one's witness."""
        if not (checkpoint := config["configurable"].get("checkpoint_map", {}).get("")):
            return {}
        has_state = (state := read_channel(config, STATE_KEY)) is not MISSING and bool(state)
        opening = _opening(config, channel) if saves_at_exit(config["configurable"]) else ""
        with self._lock:
            now = _Witness(checkpoint, self._name_of(saver), opening=opening)
            settled_at = self._settled.pop(key := (now.saver, thread_id), None)
        with suppress(StoreError):  # The model call reports an outage, and the next one tries again.
            if settled_at == checkpoint or (settled_at and has_state) or self._settle(store, thread_id, saver, now):
                with self._lock:
                    self._settled[key] = checkpoint
        return {_WITNESS: vars(now)}

    @contextmanager
    def setting(self, store: Store, thread_id: str, directive: str, key: str | None = None) -> Iterator[None]:
        """Around the application's change to a directive, or to one key of it.

        If the thread has been deleted, the change is meant for the next conversation. So it counts as undelivered,
        and survives, until a model call has read it or the checkpointer says that the conversation goes on.
        """
        with store.database.write() as tx:
            lock_thread(tx, thread_id)
            yield
            directives = store.directives.of(thread_id)
            if _WITNESS not in directives:
                return
            value, undelivered = directives[directive], directives.get(UNDELIVERED, {})
            undelivered[directive] = value if key is None else {**undelivered.get(directive, {}), key: value[key]}
            store.directives.put(thread_id, UNDELIVERED, undelivered)
        witness = _Witness(**directives[_WITNESS])
        with self._lock:
            saver = self._savers.get(witness.saver) or next(iter(self._savers.values()), None)

        def ask(saver: Saver) -> None:
            if _fate(saver, thread_id, witness)[0] == "goes on":
                store.directives.remove_if(thread_id, UNDELIVERED, undelivered)

        if saver is not None:
            asked = in_background(lambda: ask(saver), "ctxgc-checkpointer")
            wait([asked], _ASKING_SECONDS if _can_wait_for(saver) else 0)

    def _name_of(self, saver: Saver) -> str:
        name = next((name for name, known in self._savers.items() if known is saver), None) or uuid.uuid4().hex
        self._savers[name] = saver
        return name

    def _settle(self, store: Store, thread_id: str, saver: Saver, now: _Witness) -> bool:
        stored = store.directives.of(thread_id).get(_WITNESS)
        if stored is None:
            store.directives.put_missing(thread_id, {_WITNESS: asdict(now)})
            return True
        if not _can_wait_for(saver):
            return False
        old = _Witness(**stored)
        try:
            asked = in_background(lambda: self._judge(saver, thread_id, old, now), "ctxgc-checkpointer")
            deleted, witness = asked.result(_ASKING_SECONDS)
        except Exception as error:  # A user's checkpointer may raise anything.
            self._alerts.once(
                "conversation",
                f"{type(saver).__name__} did not say whether a thread was deleted ({error!r}), so a new conversation "
                "under its id may inherit from it. After delete_thread, call gc.thread(thread_id).delete().",
            )
            return False
        if deleted:
            _start_afresh(store, thread_id, old, now)
        elif witness != old:
            store.directives.put(thread_id, _WITNESS, asdict(witness))
        return True

    def _judge(self, saver: Saver, thread_id: str, old: _Witness, now: _Witness) -> tuple[bool, _Witness]:
        """Whether the conversation of `old` was deleted, and the witness to keep."""
        fate, checkpoint = _fate(saver, thread_id, old)
        if fate == "goes on":
            return False, _Witness(checkpoint, now.saver, saved=True)
        if old.saver != now.saver:
            was_killed = fate == "empty" and old.opening and old.opening == now.opening
            # One in memory never had the thread. That is no deletion, any more than having no checkpointer is.
            return not (was_killed or _wrapped(saver).volatile or self._is_elsewhere(thread_id, old)), now
        same_run = old.checkpoint == now.checkpoint or step_of(now.checkpoint) > step_of(old.checkpoint)
        return fate == "begun again" or old.saved or not same_run, old

    def _is_elsewhere(self, thread_id: str, witness: _Witness) -> bool:
        """Two graphs with different checkpointers may use one id."""
        with suppress(Exception):  # It is closed.
            return _fate(self._savers[witness.saver], thread_id, witness)[0] == "goes on"
        return False


def _wrapped(saver: Saver) -> "Wrapped":
    from langgraph_ctxgc.graph.checkpointers.backends import Wrapped

    return Wrapped(saver)


def _fate(saver: Saver, thread_id: str, witness: _Witness) -> tuple[Fate, str]:
    """If the conversation goes on, also one of its checkpoints."""
    backend = _wrapped(saver)
    if backend.get(
        {"configurable": {"thread_id": thread_id, "checkpoint_ns": "", "checkpoint_id": witness.checkpoint}}
    ):
        return "goes on", witness.checkpoint
    if not (thread := backend.thread(thread_id)):
        return "empty", ""
    # Pruning removes the witness too, but what it leaves does not start with a conversation's first step.
    first, top = thread[0], [saved for saved in thread if not saved.config["configurable"].get("checkpoint_ns")]
    is_beginning = first in top[:1] and first.parent_config is None and first.metadata.get("step") in (-1, 0)
    if is_beginning and first.checkpoint["id"] > witness.checkpoint:
        return "begun again", ""
    return "goes on", (top or thread)[-1].checkpoint["id"]


def _start_afresh(store: Store, thread_id: str, old: _Witness, now: _Witness) -> None:
    with store.database.write() as tx:
        lock_thread(tx, thread_id)
        directives = store.directives.of(thread_id)
        if directives.get(_WITNESS) != asdict(old):  # A parallel node was first.
            return
        store.delete_threads([thread_id])
        for name, value in {**directives.get(UNDELIVERED, {}), _WITNESS: asdict(now)}.items():
            store.directives.put(thread_id, name, value)
    store.scrub()


def _can_wait_for(saver: Saver) -> bool:
    """An async checkpointer answers only while its event loop is free to run."""
    loop = getattr(saver, "loop", None)
    return loop is None or (loop.is_running() and loop is not asyncio._get_running_loop())


def _opening(config: RunnableConfig, channel: str) -> str:
    history = read_channel(config, channel)
    messages = history if isinstance(history, list) else []
    first = next((message for message in messages if getattr(message, "type", "") != "system"), "")
    return sha256(str(getattr(first, "content", first)))[:16]
