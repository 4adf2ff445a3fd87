"""The words that stand for an image, a file or a recording once it has left the prompt."""

from collections import Counter
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.formats.values import labelled_strings
from langgraph_ctxgc.markers import inline
from langgraph_ctxgc.providers.blocks import media_of

_KINDS = {"image": "image", "screenshot": "image", "audio": "recording", "video": "video"}
_NAMES = ("filename", "file_name", "title", "name", "url", "image_url", "file_id", "file_uri")
_TYPES = ("mime_type", "media_type", "mimeType", "format")
_MOST_LISTED = 6


def describe_media(message: BaseMessage | None) -> str:
    """Like "[image, image/png]", or nothing."""
    counts = Counter(map(_describe, media_of(message) if message else ()))
    listed = [f"[{what}]" if n == 1 else f"[{n} × {what}]" for what, n in list(counts.items())[:_MOST_LISTED]]
    return " ".join([*listed, *([f"[and {len(counts) - _MOST_LISTED} more]"] if len(counts) > _MOST_LISTED else [])])


def _describe(block: dict[str, Any]) -> str:
    fields = {label: text[:200] for label, text in labelled_strings(block)}
    urls = (text[5:].partition(";")[0] for text in fields.values() if text.startswith("data:"))
    mime = next((fields[key] for key in _TYPES if key in fields), next(urls, ""))
    name = next((fields[key] for key in _NAMES if key in fields and not fields[key].startswith("data:")), "")
    signs = f"{block.get('type')} {' '.join(map(str, block))} {mime}"
    kind = next((kind for word, kind in _KINDS.items() if word in signs), "file")
    return inline(", ".join(filter(None, [kind, mime, name])), 160)
