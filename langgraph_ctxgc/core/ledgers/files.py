"""The files in hand, and what has been done to them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from langgraph_ctxgc.core.objects import HeapObject


@dataclass
class FileRecord:
    path: str
    changes: int = 0
    changed_in: list[str] = field(default_factory=list)
    read_in: str | None = None
    stale: bool = False
    """It changed after it was last read."""


def files_in_hand(objects: Iterable[HeapObject], earlier_changes: Mapping[str, int]) -> list[FileRecord]:
    """The most recently used first."""
    files = {path: FileRecord(path, changes) for path, changes in reversed(list(earlier_changes.items()))}
    for item in objects:
        for exchange in item.exchanges:
            action = exchange.action
            paths = action.changed or (action.paths if action.kind == "read" else ())
            for path in paths if exchange.succeeded else ():
                record = files[path] = files.pop(path, FileRecord(path))
                record.stale = bool(action.changed)
                if action.changed:
                    record.changes += 1
                    record.changed_in.append(item.address)
                else:
                    record.read_in = exchange.address
    return list(reversed(files.values()))
