"""The digest: what stands in for everything that was folded. `write.py` puts it together."""

import zlib
from dataclasses import dataclass

from langgraph_ctxgc.history.objects import Text


@dataclass(frozen=True)
class Digest:
    rules: Text
    """L0: pins and the user's own words."""
    memory: Text
    """L1: the working set, finished steps and excerpts."""
    checksum: int


def digest_of(rules: str, memory: str) -> Digest:
    return Digest(Text(rules), Text(memory), zlib.crc32(f"{rules}{memory}".encode()))
