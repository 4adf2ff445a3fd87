"""Keep the model's replies in a file, so that a quiz can go on where it stopped without paying again."""

import json
import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from langgraph_ctxgc.errors import InputError

_FORMAT, _VERSION = "ctxgc-quiz-journal", 1
_OWNER_ONLY = 0o600


class Journal:
    """Replies by the hash of their request, as JSON Lines after a header. Without a path they stay in memory."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path = None if path is None else Path(path).expanduser()
        self.replies: dict[str, str] = {}
        if self.path and self.path.exists():
            self._read(self.path)

    def open(self) -> None:
        """Create the file, so that one that cannot be written fails before anything is paid for."""
        if self.path:
            is_new = not self.path.exists() or not self.path.stat().st_size
            self._append(json.dumps({"format": _FORMAT, "v": _VERSION}) if is_new else "")

    def add(self, key: str, reply: str) -> None:
        self.replies[key] = reply
        # The line break comes first, so that a line that a crash cut short spoils no other.
        self._append("\n" + json.dumps({"request": key, "reply": reply}))

    def _append(self, text: str) -> None:
        if self.path is None:
            return
        try:
            with open(self.path, "a", encoding="utf-8", opener=partial(os.open, mode=_OWNER_ONLY)) as file:
                file.write(text)
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}. Name a journal that can be written.") from error

    def _read(self, path: Path) -> None:
        try:
            lines = path.read_bytes().splitlines()
            header = json.loads(lines[0]) if lines else {"format": _FORMAT, "v": _VERSION}
        except (OSError, ValueError):
            header = None
        if not isinstance(header, dict) or header.get("format") != _FORMAT:
            raise InputError(f"{path} is not the journal of a quiz, and was left as it is. Name another file.")
        if header.get("v") != _VERSION:
            raise InputError(f"{path} has format {header.get('v')}, and this release reads {_VERSION}. Upgrade.")
        for line in lines[1:]:
            with suppress(ValueError, KeyError, TypeError):  # That reply is asked for again.
                entry = json.loads(line)
                self.replies[entry["request"]] = str(entry["reply"])
