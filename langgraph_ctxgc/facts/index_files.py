"""Blanks the unused parts of Chroma's index files. Chroma fills them from memory that may hold any text."""

import struct
from contextlib import suppress
from pathlib import Path

_HEADER = struct.Struct("<iQQQQ")  # version, an offset, capacity, vectors written, bytes for each
_KNOWN_VERSION, _LENGTH_BYTES = 1, 4


def blank_unused_slots(folder: Path) -> None:
    """Overwrite the slots that hold no vector. Nothing may write to the indexes meanwhile."""
    for header in folder.glob("*/header.bin"):
        with suppress(FileNotFoundError, struct.error):
            version, _, _, used, slot = _HEADER.unpack_from(header.read_bytes())
            if version == _KNOWN_VERSION:
                _blank_from(header.with_name("data_level0.bin"), used * slot)
                _blank_from(header.with_name("length.bin"), used * _LENGTH_BYTES)


def _blank_from(path: Path, start: int) -> None:
    with path.open("r+b") as file:
        file.seek(start)
        if (rest := file.read()).strip(b"\0"):
            file.seek(start)
            file.write(bytes(len(rest)))
