"""The wording of what stands in for text that left the prompt."""

import json
from collections.abc import Mapping

from langchain_core.messages import ToolCall

from langgraph_ctxgc.formats.unicode import encodable
from langgraph_ctxgc.formats.values import as_json, as_text
from langgraph_ctxgc.history.media_words import describe_media
from langgraph_ctxgc.history.objects import Exchange, HeapObject
from langgraph_ctxgc.markers import inline, plural, pointer, quote
from langgraph_ctxgc.results.evidence import content
from langgraph_ctxgc.results.shorten import clip
from langgraph_ctxgc.state import Edit

NOTICE_TOKENS = 70
_GIST = 100
MASKED_ARGUMENT = "<ctxgc-masked "
"""Opens the stub in an argument. A new call that holds it has copied a stub."""


def masked_result(exchange: Exchange, edit: Edit, *, recall: bool) -> str:
    where = pointer(exchange.address, recall=recall)
    if edit.kind == "prune":
        return f"<ctxgc-pruned {inline(edit.reason)}; {where}>"
    gist = quote(edit.text, 2_000) if edit.text else outcome(exchange)
    return f"<ctxgc-masked {gist}; {where}>"


def outcome(exchange: Exchange) -> str:
    """What came of a call, in a few words."""
    if exchange.message is None:
        return "no result"
    if exchange.refused:
        return "not run"
    if exchange.failure:
        return f"failed: {quote(exchange.failure.cause, 120)}"
    return " ".join(filter(None, [describe_media(exchange.message), _gist(exchange)])) or "no output"


def _gist(exchange: Exchange) -> str:
    text, action = exchange.result.text.strip(), exchange.action
    size = plural(text.count("\n") + 1, "line") if "\n" in text else plural(len(text), "character")
    if exchange.error_line and exchange.error_line.cause != text:
        return f"{size}, among them {quote(exchange.error_line.cause, 300)}"
    if len(text) <= _GIST or exchange.error_line:
        return text and quote(text, 300)
    if action.kind == "plan" or (action.kind in ("edit", "write") and action.paths):
        return "done"
    if (table := exchange.result.table) and not action.paths:
        return plural(table.rows, "row")
    if action.paths and action.kind in ("read", "search"):
        return size
    if action.kind == "run":  # Commands tend to end on their verdict.
        return f"{size} ending {quote([text, *content(text[-1_000:])][-1], _GIST)}"
    return f"{size} starting {quote(text, _GIST)}"


def masked_call(exchange: Exchange, edits: Mapping[str, Edit], *, recall: bool) -> ToolCall:
    args = dict(exchange.args) if exchange.arguments.encodable else json.loads(encodable(as_json(exchange.args)))
    for name, value in exchange.args.items():
        if (address := f"{exchange.address}.{name}") in edits:
            text = as_text(value)
            opening = encodable(text.lstrip()[:100].partition("\n")[0])
            args[name] = f"{opening} {MASKED_ARGUMENT}{len(text)} characters; {pointer(address, recall=recall)}>"
    return ToolCall(name=exchange.tool, args=args, id=exchange.call["id"], type="tool_call")


def cut_text(item: HeapObject, edit: Edit, *, recall: bool) -> str:
    return cut(item.text, item.address, edit.tokens, recall=recall)


def cut(text: str, address: str, tokens: int, *, recall: bool) -> str:
    clipped = clip(text, max(tokens - NOTICE_TOKENS // 2, 0))
    notice = "" if clipped == text else f"\n<ctxgc-trimmed too long to show whole; {pointer(address, recall=recall)}>"
    return encodable(clipped) + notice
