"""The files in hand, and what has been done to them."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from langgraph_ctxgc.history.objects import HeapObject

_MOST_PARTS = 8


@dataclass
class FileRecord:
    path: str
    changes: int = 0
    changed_in: list[str] = field(default_factory=list)
    read_in: str | None = None
    stale: bool = False
    """It changed after it was last read."""


def files_in_hand(objects: Sequence[HeapObject], earlier_changes: Mapping[str, int]) -> list[FileRecord]:
    """The most recently used first."""
    files = {path: FileRecord(path, changes) for path, changes in reversed(list(earlier_changes.items()))}
    full = _full_paths({*files, *(path for item in objects for x in item.exchanges for path in x.action.paths)})
    for item in objects:
        for exchange in item.exchanges:
            action = exchange.action
            paths = action.changed or (action.paths if action.kind == "read" else ())
            for given in filter(names_a_file, paths) if exchange.succeeded else ():
                path = full.get(given, given)
                record = files[path] = files.pop(path, FileRecord(path))
                record.stale = bool(action.changed)
                if action.changed:
                    record.changes += 1
                    record.changed_in.append(item.address)
                else:
                    record.read_in = exchange.address
    return list(reversed(files.values()))


def names_a_file(path: str) -> bool:
    return posixpath.basename(path) not in ("", ".", "..")


def _full_paths(paths: Iterable[str]) -> dict[str, str]:
    """A shell names a file by a relative path, and an editor by the full one. They are one if no other would fit."""
    owners: defaultdict[str, list[str]] = defaultdict(list)
    for path in paths:
        parts = path.split("/") if path.startswith("/") else []
        for start in range(max(len(parts) - _MOST_PARTS, 1), len(parts)):
            owners["/".join(parts[start:])].append(path)
    return {ending: found[0] for ending, found in owners.items() if len(found) == 1}
