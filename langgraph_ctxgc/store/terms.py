"""The words by which an archived message is found, and their compact form."""

import json
import re
from zlib import crc32

from langchain_core.messages import BaseMessage

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[^\W{_CJK}]+")
_CJK_RUN = re.compile(f"[{_CJK}]+")
_WORD_PART = re.compile(r"[A-Z]?[a-z]{3,}")
_LONGEST_NAME = 64


def searchable(message: BaseMessage) -> str:
    calls = [(call["name"], call["args"]) for call in getattr(message, "tool_calls", ())]
    # JSON's escapes would glue an "n" to the first word of every line.
    arguments = re.sub(r"\\[\\nrt]", " ", json.dumps(calls, ensure_ascii=False, default=str, skipkeys=True))
    return f"{message.text}\n{arguments}" if calls else str(message.text)


def terms(text: str) -> set[str]:
    """Words, the parts of compound names, and the characters and pairs of scripts that have no spaces."""
    words = set(_WORD.findall(text))
    words.update(_WORD_PART.findall(" ".join(word for word in words if len(word) <= _LONGEST_NAME)))
    for run in _CJK_RUN.findall(text):
        words.update(run, map(str.__add__, run, run[1:]))
    return {word.casefold() for word in words}


def fingerprint(term: str) -> bytes:
    return crc32(term.encode()).to_bytes(4)


def signature(text: str) -> bytes:
    """Four bytes for each term. `fingerprint(term) in signature(text)` is rarely true by chance, and never false."""
    return b"".join(map(fingerprint, terms(text)))
