"""Claude's citations name their source by its place in the request, and one that names none is refused."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.providers.blocks import Block, Message, blocks_of, field_of, fields_in, native, without

_WEB = "web "
_NUMBERED = {"document": "document", "file": "document", "text-plain": "document", "search_result": "search_result"}
_KEYS = ("citations", "annotations")


def sources_in(message: BaseMessage) -> list[str]:
    """What can be cited, in order: "document", "search_result", or "web" and a URL."""
    if isinstance(message.content, str):
        return []
    parts = (part for _, part in fields_in(message.content) if isinstance(part, dict))
    kinds = ((str(part.get("type")), part) for part in parts)
    return [
        _NUMBERED.get(kind) or f"{_WEB}{part.get('url')}"
        for kind, part in kinds
        if kind in _NUMBERED or kind == "web_search_result"
    ]


def cited_in(message: BaseMessage) -> frozenset[str]:
    """The sources that a reply names, such as "document 2"."""
    if message.type != "ai":
        return frozenset()
    return frozenset(name for block in blocks_of(message) for each in _citations(block) if (name := _source(each)))


def citable(
    held: Mapping[int, list[str]], sent: Mapping[int, Iterable[BaseMessage]], numbered_through: int
) -> set[str]:
    """The sources whose names mean what they always did. `held` has those of the history, by place.

    A source that leaves changes the numbers of all later ones. Beyond `numbered_through`, some may have left unseen.
    """
    shown = {at: [source for message in messages for source in sources_in(message)] for at, messages in sent.items()}
    names = {source for sources in shown.values() for source in sources if source.startswith(_WEB)}
    counts: Counter[str] = Counter()
    for at, sources in held.items():
        numbered = [source for source in sources if source in _NUMBERED]
        if at > numbered_through or numbered != [source for source in shown.get(at, ()) if source in _NUMBERED]:
            break
        counts.update(numbered)
    return names | {f"{kind} {number}" for kind, count in counts.items() for number in range(count)}


def without_citations(message: Message, gone: Container[str]) -> Message:
    """The reply without its citations of these sources. Its text stays."""
    if not any(name in gone for name in cited_in(message)):
        return message
    return message.model_copy(update={"content": [_citing_less(block, gone) for block in message.content]})


def _citing_less(block: Block, gone: Container[str]) -> Block:
    kept = [citation for citation in _citations(block) if _source(citation) not in gone]
    if isinstance(block, str) or kept == _citations(block):
        return block
    return {**block, next(key for key in _KEYS if block.get(key)): kept} if kept else without(block, *_KEYS)


def _citations(block: Block) -> list[dict[str, Any]]:
    found = next((block[key] for key in _KEYS if block.get(key)), None) if isinstance(block, dict) else None
    return [citation for citation in found if isinstance(citation, dict)] if isinstance(found, list) else []


def _source(citation: dict[str, Any]) -> str:
    citation = native(citation)
    fields = {**citation, **(field_of(citation, "extras") or {})}
    if "encrypted_index" in fields:
        return f"{_WEB}{fields.get('url')}"
    return next((f"{kind} {fields[key]}" for kind in _NUMBERED.values() if (key := f"{kind}_index") in fields), "")
