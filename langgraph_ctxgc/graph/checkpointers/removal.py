"""Deletes single checkpoints from the official savers, whose interface deletes only whole threads."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from langgraph_ctxgc.graph.checkpointers.place import Place
from langgraph_ctxgc.graph.internals import postgres_cursor

_Version = tuple[str, str, str, Any]
_ONE_CHECKPOINT = "WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"
_ONE_VERSION = "WHERE thread_id = ? AND checkpoint_ns = ? AND channel = ? AND version = ?"


@dataclass(frozen=True)
class Removal:
    places: list[Place]
    versions: set[_Version]
    """The channel versions that only these checkpoints use."""

    @classmethod
    def of(cls, dropped: Sequence[CheckpointTuple], kept: Sequence[CheckpointTuple]) -> "Removal":
        return cls([Place.of(saved.config) for saved in dropped], _versions(dropped) - _versions(kept))

    def statements(self, dialect: str, mark: str = "?") -> list[tuple[str, Sequence[Sequence[str]]]]:
        places = [tuple(place) for place in self.places]
        work: dict[str, Sequence[Sequence[str]]] = {f"checkpoints {_ONE_CHECKPOINT}": places}
        if dialect == "sqlite":
            work[f"writes {_ONE_CHECKPOINT}"] = places
        else:
            work[f"checkpoint_writes {_ONE_CHECKPOINT}"] = places
            work[f"checkpoint_blobs {_ONE_VERSION}"] = [tuple(map(str, version)) for version in self.versions]
        return [(f"DELETE FROM {what}".replace("?", mark), rows) for what, rows in work.items()]


def _versions(checkpoints: Sequence[CheckpointTuple]) -> set[_Version]:
    return {
        (*Place.of(saved.config)[:2], channel, version)
        for saved in checkpoints
        for channel, version in saved.checkpoint["channel_versions"].items()
    }


def remove_from(saver: Any, removal: Removal, run: Callable[[Coroutine[Any, Any, None]], None]) -> bool:
    # By name, so that no driver is imported to ask.
    makes = {kind.__name__ for kind in type(saver).__mro__ if kind.__module__.startswith("langgraph.checkpoint.")}
    if "InMemorySaver" in makes:
        for place in removal.places:
            saver.storage[place.thread_id][place.namespace].pop(place.checkpoint_id, None)
            saver.writes.pop(place, None)
        for version in removal.versions:
            saver.blobs.pop(version, None)
    elif "SqliteSaver" in makes:
        with saver.cursor() as cursor:
            for statement, rows in removal.statements("sqlite"):
                cursor.executemany(statement, rows)
    elif "PostgresSaver" in makes:
        with postgres_cursor(saver) as cursor:
            for statement, rows in removal.statements("postgres", "%s"):
                cursor.executemany(statement, rows)
    elif "AsyncSqliteSaver" in makes:
        run(_remove_from_async_sqlite(saver, removal))
    elif "AsyncPostgresSaver" in makes:
        run(_remove_from_async_postgres(saver, removal))
    else:
        return False
    return True


async def _remove_from_async_sqlite(saver: Any, removal: Removal) -> None:
    async with saver.lock:
        for statement, rows in removal.statements("sqlite"):
            await saver.conn.executemany(statement, rows)
        await saver.conn.commit()


async def _remove_from_async_postgres(saver: Any, removal: Removal) -> None:
    async with postgres_cursor(saver) as cursor:
        for statement, rows in removal.statements("postgres", "%s"):
            await cursor.executemany(statement, rows)
