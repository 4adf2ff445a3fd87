"""Read conversations from a SQLite checkpoint database, written by LangGraph's own saver or by a GCSaver."""

import gzip
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, convert_to_messages
from langgraph.checkpoint.base.id import UUID
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from langgraph_ctxgc.errors import InputError, StoreError
from langgraph_ctxgc.formats.sqlite_files import MAGIC, temporary_copy
from langgraph_ctxgc.graph.checkpointers.place import Place
from langgraph_ctxgc.replay.logs.conversation import Conversation
from langgraph_ctxgc.replay.logs.read import LogReader
from langgraph_ctxgc.saver import GCSaver

Timed = tuple[BaseMessage, float | None]

_GREGORIAN_TO_EPOCH = 12_219_292_800


def is_database(path: Path) -> bool:
    if path.is_file():  # A pipe can be read only once.
        for opener in (open, gzip.open):
            with suppress(OSError, EOFError, zlib.error), opener(path, "rb") as file:
                if file.read(len(MAGIC)) == MAGIC:
                    return True
    return False


def read_database(path: Path, reader: LogReader) -> list[Conversation]:
    """One conversation for each thread in which a model has replied."""
    found = []
    with _opened_copy(path) as saver:
        for thread_id in _thread_ids(saver):
            timed = _history_of(saver, thread_id)
            if any(isinstance(message, AIMessage) for message, _ in timed):
                messages, times = zip(*timed, strict=True)
                found += reader.read_messages(messages, f"{path}#{thread_id}", times)
    if not found:
        raise InputError(f"{path}: no thread has a model's reply under the state key 'messages'. Name another file.")
    return found


@contextmanager
def _opened_copy(path: Path) -> Iterator[GCSaver]:
    """Open a copy, since savers write on opening. It may be a stranger's, so no class that it names is imported."""
    serde = JsonPlusSerializer(allowed_msgpack_modules=None)
    try:
        with temporary_copy(path) as copy, GCSaver(copy, serde=serde) as saver:
            yield saver
    except InputError:
        raise
    except StoreError as error:
        raise StoreError(str(error).replace(str(copy), str(path))) from error
    except (sqlite3.Error, ValueError, LookupError, TypeError) as error:  # Damage shows as any of these.
        raise InputError(
            f"{path}: the database cannot be read ({error}). If it is damaged, restore it from a backup; "
            "else give replay() the thread's messages from Python."
        ) from error


def _thread_ids(saver: GCSaver) -> list[str]:
    with saver.store.database.read() as tx:
        return sorted(str(thread_id) for (thread_id,) in tx.execute("SELECT DISTINCT thread_id FROM checkpoints"))


def _history_of(saver: GCSaver, thread_id: str) -> list[Timed]:
    """Each message on the way to the latest checkpoint, as first written, even if it was removed later."""
    place = Place(thread_id, "", "")
    with saver.store.database.read() as tx:
        sql = "SELECT checkpoint_id, parent_checkpoint_id FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = ''"
        parents: dict[str, str] = dict(tx.execute(sql, (thread_id,)))
        sql = "SELECT origin FROM ctxgc_archive WHERE thread_id = ? AND namespace = '' AND channel = 'messages'"
        origins = [origin for (origin,) in tx.execute(f"{sql} ORDER BY position", (thread_id,))]
    lineage, current = [], max(parents, default="")
    while current in parents:
        lineage.append(current)
        current = parents.pop(current)
    # What is left of `parents` belongs to abandoned forks.
    if origins:
        archived = zip(saver.transcript(place.config, edits=True), origins, strict=True)
        arrivals: Iterable[tuple[BaseMessage, str]] = (pair for pair in archived if pair[1] not in parents)
    else:
        arrivals = _arrivals(saver, [place._replace(checkpoint_id=id) for id in reversed(lineage)])
    first: dict[object, Timed] = {}
    for position, (message, origin) in enumerate(arrivals):
        first.setdefault(message.id or position, (message, _time_of(origin)))
    return list(first.values())


def _arrivals(saver: GCSaver, lineage: list[Place]) -> Iterator[tuple[BaseMessage, str]]:
    """The messages of each checkpoint, with its id. A DeltaChannel's are in the writes of the checkpoint before."""
    seen: Counter[tuple[str, str]] = Counter()  # messages without an id, by content
    written: list[Any] = []
    for place in lineage:
        if (saved := saver.get_tuple(place.config)) is None:
            continue
        whole = saved.checkpoint["channel_values"].get("messages")
        known = seen.copy() if whole is not None else Counter()
        for message in _messages_in([whole] if whole is not None else written):
            if message.id is None:
                key = (message.type, message.text)
                known[key] -= 1
                if known[key] >= 0:
                    continue
                seen[key] += 1
            yield message, place.checkpoint_id
        written = [value for _, channel, value in saved.pending_writes or () if channel == "messages"]


def _messages_in(values: list[Any]) -> Iterator[BaseMessage]:
    for value in values:
        value = getattr(value, "value", value)  # a snapshot, or an Overwrite
        if isinstance(value, dict) and "__ctxgc__" in value:
            raise ValueError("its messages are in a separate store")
        try:
            messages = convert_to_messages(value if isinstance(value, list) else [value])
        except (ValueError, NotImplementedError, KeyError, TypeError):
            raise ValueError(f"the state key 'messages' holds {value!r:.60}") from None
        yield from (message for message in messages if not isinstance(message, RemoveMessage))


def _time_of(checkpoint_id: str) -> float | None:
    """The time of a checkpoint, which its UUID holds."""
    with suppress(ValueError):
        if (uuid := UUID(checkpoint_id)).version == 6:
            return uuid.time / 1e7 - _GREGORIAN_TO_EPOCH
    return None
