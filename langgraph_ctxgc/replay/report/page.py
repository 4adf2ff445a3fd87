"""Write a report as HTML. Its data travels as JSON and reaches the page only as text nodes."""

import base64
import hashlib
import json
import os
from importlib.resources import files
from pathlib import Path
from string import Template

from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.replay.report.model import Part, Report

_SCRIPTS = ("dom.js", "charts.js", "panels.js", "main.js")
_LONGEST = 40_000


def write_html(report: Report, path: str | os.PathLike[str]) -> None:
    target, page = Path(path), render_html(report)
    try:
        if target.is_file() and target.stat().st_size and target.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{path} exists and is no report, so it is left as it is. Give a name that ends in .html.")
        target.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Give a path that can be written.") from None


def render_html(report: Report) -> str:
    script = "\n".join(map(_asset, _SCRIPTS))
    return Template(_asset("page.html")).substitute(
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=json.dumps(_payload(report), separators=(",", ":"), default=vars).replace("<", "\\u003c"),
    )


def _payload(report: Report) -> dict[str, object]:
    """The report as the page's script reads it. A message is in many prompts, so prompts are indexes into one list."""
    parts: dict[Part, int] = {}

    def numbered(prompt: tuple[Part, ...]) -> list[int]:
        return [parts.setdefault(part, len(parts)) for part in prompt]

    commits = [{**vars(c), "before": numbered(c.before), "after": numbered(c.after)} for c in report.commits]
    return {
        **vars(report),
        "commits": commits,
        "items": [{**vars(item), "text": _clipped(item.text, _LONGEST // 10)} for item in report.items],
        "parts": [{**vars(part), "text": _clipped(part.text, _LONGEST)} for part in parts],
    }


def _clipped(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    half = length // 2
    return f"{text[:half]}\n[{len(text) - length:,} characters are left out of this report]\n{text[-half:]}"


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")
