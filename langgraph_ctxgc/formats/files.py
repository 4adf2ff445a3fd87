"""Read a file that a user names: plain or gzipped, in UTF-8, -16 or -32."""

import codecs
import gzip
import json
import os
import zlib
from pathlib import Path

from langgraph_ctxgc.errors import InputError

MAX_BYTES = 256 * 2**20
"""The most that a file may hold, after decompression."""


def read_text(path: str | os.PathLike[str], *, max_bytes: int = MAX_BYTES) -> str:
    """The text of the file, with every line end as `\\n`."""
    data = read_bytes(Path(path), max_bytes)
    encoding = json.detect_encoding(data)
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        text = decoder.decode(data)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(
            f"{path}, line {line}: byte {error.object[error.start]:#04x} is not valid {error.encoding.upper()}. "
            "Save the file as UTF-8. If it is an archive other than gzip, unpack it first."
        ) from None
    if decoder.getstate()[0]:  # Cut off inside a character: the format's reader judges the last line.
        text += "\ufffd"
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """The content of the file, unpacked if it is gzipped."""
    try:
        with path.open("rb") as file:
            data = (gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file).read(limit + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path}: the gzip data is cut off or damaged. Copy or compress the file again.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Give the path of a readable file.") from None
    if len(data) > limit:
        raise InputError(f"{path}: the file holds more than the limit of {limit:,} bytes. Split it.")
    return data
