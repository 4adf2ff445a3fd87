"""The words by which an archived message is found, and their compact form."""

import re
from zlib import crc32

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Not compiled here, as these ranges would add milliseconds to every import.
_WORD, _CJK_RUN, _WORD_PART = rf"[^\W{_CJK}]+", f"[{_CJK}]+", r"[A-Z]?[a-z]{3,}"
_LONGEST_NAME = 64


def terms(text: str) -> set[str]:
    """Words, the parts of compound names, and the characters and pairs of scripts that have no spaces."""
    words = set(re.findall(_WORD, text))
    words.update(re.findall(_WORD_PART, " ".join(word for word in words if len(word) <= _LONGEST_NAME)))
    for run in re.findall(_CJK_RUN, text):
        words.update(run, map(str.__add__, run, run[1:]))
    return {word.casefold() for word in words}


def fingerprint(term: str) -> bytes:
    return crc32(term.encode()).to_bytes(4)


def signature(text: str) -> bytes:
    """Four bytes for each term. `fingerprint(term) in signature(text)` is rarely true by chance, and never false."""
    return b"".join(map(fingerprint, terms(text)))
