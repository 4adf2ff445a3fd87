"""The markers around what we add to a prompt, and how foreign text is kept from forging them."""

import re

from langgraph_ctxgc.formats.unicode import encodable

_FORGERY = re.compile(r"<(?=[\s/]{0,8}ctxgc)", re.IGNORECASE)


def defuse(text: str) -> str:
    return _FORGERY.sub("&lt;", encodable(text)) if "<" in text else encodable(text)


def block(kind: str, body: str) -> str:
    return f"<ctxgc-{kind}>\n{body}\n</ctxgc-{kind}>"


def data(text: str) -> str:
    """Lines that came from a tool."""
    return block("data", defuse(text))


def inline(text: str, limit: int = 200) -> str:
    """Foreign text on one line, unable to end the line or a quotation."""
    flat = " ".join(text[: limit * 4].strip().splitlines())
    return defuse(flat if len(flat) <= limit else flat[: limit - 1] + "…").replace("«", '"').replace("»", '"')


def quote(text: str, limit: int = 200) -> str:
    return f"«{inline(text, limit)}»"


def pointer(address: str, *, recall: bool) -> str:
    """Where the rest is. The tool is named only if the agent has it."""
    return f'recall("{address}")' if recall else f"archived as {address}"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def section(title: str, lines: list[str]) -> str:
    return "\n".join([f"## {title}", *lines]) if lines else ""
