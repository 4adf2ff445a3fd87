"""Count tokens with tiktoken, or estimate them cautiously when its encoding cannot be had."""

import hashlib
import math
import os
import string
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path

from langgraph_ctxgc.errors import ContextGCWarning

_ENCODING = "o200k_base"
_ENCODING_URL = f"https://openaipublic.blob.core.windows.net/encodings/{_ENCODING}.tiktoken"
CACHE_FILE = hashlib.sha1(_ENCODING_URL.encode(), usedforsecurity=False).hexdigest()
_DOWNLOAD_SECONDS = 3.0
# tiktoken panics on a very long run of one kind of character.
_PIECE = 8_192
# Beyond this many characters, a sample is near enough and much quicker.
_EXACT_UP_TO = 2_000_000
_SHORT = 400
# Tokens for each byte, set above what code, prose, hex and base64 really cost.
_WEIGHTS = (
    (string.ascii_lowercase.encode(), 0.3),
    (b" ", 0.15),
    (string.digits.encode(), 0.85),
    (bytes(range(128, 256)), 0.45),
)
_loading = threading.Lock()
_counter: Callable[[str], int] | None = None


def count_tokens(text: str) -> int:
    if len(text) <= _SHORT:
        return _count_short(text)
    starts = range(0, len(text), _PIECE)
    sample = starts[:: 1 if len(text) <= _EXACT_UP_TO else len(starts) // 200]
    return math.ceil(sum(_count_piece(text[start : start + _PIECE]) for start in sample) * len(starts) / len(sample))


def _count(text: str) -> int:
    return (_counter or _load())(text)


# Digests weigh the same lines at commit after commit, and each call weighs the same notes.
_count_short, _count_piece = lru_cache(32_768)(_count), lru_cache(256)(_count)


def estimate_tokens(text: str) -> int:
    rest, total = text.encode("utf-8", "replace"), 0.0
    for characters, weight in _WEIGHTS:
        left = rest.translate(None, characters)
        total, rest = total + weight * (len(rest) - len(left)), left
    return math.ceil(total + len(rest))


def _load() -> Callable[[str], int]:
    global _counter
    with _loading:
        if _counter is not None:
            return _counter
        loaded: list[Callable[[str], int]] = []
        problem = [f"no answer in {_DOWNLOAD_SECONDS:g} s"]

        def fetch() -> None:
            try:
                import tiktoken

                encode = tiktoken.get_encoding(_ENCODING).encode_ordinary
                loaded.append(lambda text: len(encode(text)))
            except Exception as error:
                problem[0] = type(error).__name__

        # tiktoken's download has no time-out of its own.
        worker = threading.Thread(target=fetch, daemon=True, name="ctxgc-tiktoken")
        worker.start()
        worker.join(None if _on_disk() else _DOWNLOAD_SECONDS)
        _counter = loaded[0] if loaded else estimate_tokens
        if _counter is estimate_tokens:
            warnings.warn(
                f"tiktoken's {_ENCODING} encoding could not be loaded ({problem[0]}), so tokens are over-estimated "
                "and less of the budget is used. Point TIKTOKEN_CACHE_DIR at a folder that holds the encoding.",
                ContextGCWarning,
                stacklevel=2,
            )
        return _counter


def _on_disk() -> bool:
    default = os.environ.get("DATA_GYM_CACHE_DIR", str(Path(tempfile.gettempdir(), "data-gym-cache")))
    return Path(os.environ.get("TIKTOKEN_CACHE_DIR", default), CACHE_FILE).is_file()


def fitting(lines: Iterable[str], tokens: int) -> list[str]:
    """The leading lines that fit."""
    kept = []
    for line in lines:
        tokens -= count_tokens(line) + 1
        if tokens < 0:
            break
        kept.append(line)
    return kept
