"""Text that is safe to encode, and its hash."""

from __future__ import annotations

import hashlib
import re

_SURROGATE = re.compile("[\ud800-\udfff]")


def encodable(text: str) -> str:
    """Lone surrogates cannot be sent. They become "?", as they do in a checkpoint."""
    return text if text.isascii() else _SURROGATE.sub("?", text)


def byte_size(text: str) -> int:
    """Bytes compare better between scripts than characters do."""
    return len(text) if text.isascii() else len(encodable(text).encode())


def sha256(text: str) -> str:
    return hashlib.sha256(encodable(text).encode()).hexdigest()
