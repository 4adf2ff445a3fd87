"""Text that is safe to encode, and its hash."""

import hashlib
import re

_SURROGATE = re.compile("[\ud800-\udfff]")


def encodable(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot encode, with "?", as a checkpoint does."""
    return text if text.isascii() else _SURROGATE.sub("?", text)


def byte_size(text: str) -> int:
    """The length in UTF-8, which is a fairer size across languages than a count of characters."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
