"""Load conversations from the files, folders and message lists that the user gives."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from langchain_core.messages import BaseMessage
from tqdm import tqdm

from langgraph_ctxgc.errors import ContextGCWarning, InputError, StoreError
from langgraph_ctxgc.replay.logs.checkpoint_files import is_database, read_database
from langgraph_ctxgc.replay.logs.conversation import Conversation
from langgraph_ctxgc.replay.logs.read import LogReader

Source = str | os.PathLike[str] | Sequence[BaseMessage]

_SUFFIXES = {".json", ".jsonl", ".ndjson", ".traj", ".db", ".sqlite", ".sqlite3"}


def conversations_of(sources: Sequence[Source], reader: LogReader, *, progress: bool = False) -> Iterator[Conversation]:
    """Each conversation in the sources. An unreadable file is an error, or in a folder is skipped with a warning."""
    files: dict[Path, bool] = {}  # whether the user named the file itself
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            yield from reader.read_messages(source)
        elif re.match(r"[a-z+]{2,}://", str(source)):  # It may hold a password, so it is not repeated.
            raise InputError("Replay reads files and folders, not URLs. In Python, pass a thread's messages.")
        elif os.path.isdir(source):  # noqa: PTH112  (unlike Path.is_dir, it never raises)
            files = dict.fromkeys(_logs_under(Path(source)), False) | files
        else:
            files[Path(source)] = True
    logs: dict[Path, list[Path]] = {}
    for path in sorted(files, key=lambda path: (path.parent, _event_number(path), path)):
        logs.setdefault(path if _event_number(path) < 0 else path.parent, []).append(path)
    with tqdm(sorted(logs.values()), unit="file", leave=False, disable=not progress or len(logs) < 2) as bar:
        for paths in bar:
            try:
                found = read_database(paths[0], reader) if is_database(paths[0]) else reader.read(*paths)
            except (InputError, StoreError) as error:
                if files[paths[0]]:
                    raise
                reader.skipped["files that could not be read"] += len(paths)
                warnings.warn(f"Passed over {error}", ContextGCWarning, stacklevel=2)
            else:
                yield from found
    yield from reader.traced()


def _event_number(path: Path) -> int:
    """The number of a file in an OpenHands event folder, whose files make one conversation. -1 for other files."""
    numbered = re.fullmatch(r"event-([0-9]{5,9})-[0-9a-f-]{8,}\.json", path.name)
    return int(numbered[1]) if numbered else -1


def _logs_under(folder: Path) -> list[Path]:
    found = [
        Path(parent, name)
        for parent, _, names in os.walk(folder)
        for name in names
        if Path(name.lower().removesuffix(".gz")).suffix in _SUFFIXES and not name.startswith(".")
    ]
    if not found:
        raise InputError(f"{folder}: no file in this folder ends in {', '.join(sorted(_SUFFIXES))}. Name the files.")
    return found
