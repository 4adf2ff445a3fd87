"""Cuts a long fact into passages: an embedder reads only so far, and one vector for many topics is near to none."""

import re

MOST_PASSAGES = 16
USUAL_CHARS, _MOST_CHARS = 300, 1000
_BREAK = re.compile(r"(?<=[.!?]\s)|(?<=[\n。！？])")


def passages(text: str) -> list[str]:
    """Distinct runs of whole sentences. A very long text has longer ones, and leaves its end to full-text search."""
    text = text[: MOST_PASSAGES * _MOST_CHARS]
    room = min(max(USUAL_CHARS, 3 * len(text) // (2 * MOST_PASSAGES)), _MOST_CHARS)
    found = [""]
    for sentence in _BREAK.split(text):
        for start in range(0, len(sentence), room):
            piece = sentence[start : start + room]
            if len(found[-1]) + len(piece) > room:
                found.append("")
            found[-1] += piece
    return list(dict.fromkeys(filter(None, map(str.strip, found))))[:MOST_PASSAGES] or [text]
