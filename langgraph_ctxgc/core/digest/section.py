"""Fill a part of the digest up to its share."""

from collections.abc import Iterable

from langgraph_ctxgc.tokens import count_tokens


def fitting(lines: Iterable[str], tokens: int) -> list[str]:
    """The leading lines that fit."""
    kept = []
    for line in lines:
        tokens -= count_tokens(line) + 1
        if tokens < 0:
            break
        kept.append(line)
    return kept


def section(title: str, lines: list[str]) -> str:
    return "\n".join([f"## {title}", *lines]) if lines else ""
