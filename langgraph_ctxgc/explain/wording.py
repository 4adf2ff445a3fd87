"""Put the audit log's reasons into plain words."""

import re
from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.display import one_line
from langgraph_ctxgc.explain.logged_calls import Change, LoggedCall
from langgraph_ctxgc.explain.occurrences import Occurrence
from langgraph_ctxgc.formats.values import as_text
from langgraph_ctxgc.providers.blocks import text_of
from langgraph_ctxgc.usage.lowered_limit import budget_in_words
from langgraph_ctxgc.view.view import DIGEST_ID, OUR_ID

UNCHANGED = "Nothing has changed it."
TOO_NEW = "It is newer than this request."
NOT_OURS = "The collector did not remove it. It was deleted or edited, is on another fork, or the node left it out."
LOSSLESS = "records, all shown"
"""The reason of a trim that changes only the layout."""

_EDITS = {
    "trimmed": "It was too long to send whole, so the trim pass shortened it",
    "masked": "It was no longer among the recent steps, so the mask pass put a stub in its place",
    "pruned": "The prune pass removed it as redundant",
    "folded": "It was among the oldest in the prompt, so the fold pass replaced its step with the digest",
    "restored": "The application had it shown again, until the next commit",
}
_COMMITS = {
    "budget full": "the prompt had outgrown its limit",
    "cache cold": "the prompt was large and the provider's cache was cold, so rewriting it cost little",
    "saving beats rewrite": "resending old messages had come to cost as much as rewriting the prompt",
    "requested": "the application or the agent had asked for it",
    "history changed": "earlier messages had been edited or deleted",
}
_ADDS_NOTHING = re.compile(r"\w+ generation|older than .*|large result|requested|")
_MARKER = re.compile(r"<ctxgc-[^\n]*")
_SHOWN = 300


def reason_for(change: Change) -> str:
    if change.reason == LOSSLESS:
        return "Its records were sent as one table, with every value but in another layout."
    edit = _EDITS[change.fate] + ("." if _ADDS_NOTHING.fullmatch(change.reason) else f" ({change.reason}).")
    return f"{edit} {_why_commit(change.call)}" if change.by_commit else edit


def no_longer_in(holder: BaseMessage, left: LoggedCall) -> str:
    """Why a text left that no pass removed by its address, such as a line of the digest."""
    place = part_of_prompt(holder)
    if left.commit and holder.type != "system":
        return f"It last stood in {place}, until a commit wrote that again without it. {_why_commit(left)}"
    return f"It last stood in {place}, until that was changed or removed."


def part_of_prompt(message: BaseMessage) -> str:
    if message.id == DIGEST_ID:
        return "the digest (the pins, the agent's note and an account of the folded steps)"
    if str(message.id).startswith(OUR_ID):
        return "a pin or a note that the collector added"
    parts = {"system": "the system prompt", "tool": "a tool message", "ai": "a reply of the agent"}
    return parts.get(message.type, "a user message")


def stand_in(source: Occurrence, request: Sequence[BaseMessage]) -> str:
    """What a request has where the source was."""
    if exchange := source.exchange:
        id, name = exchange.call["id"], source.address.removeprefix(f"{exchange.address}.")
        if source.is_result:
            texts = [text_of(m) for m in request if getattr(m, "tool_call_id", None) == id]
        else:
            calls = (call for message in request for call in getattr(message, "tool_calls", ()))
            texts = [as_text(call["args"].get(name)) for call in calls if call["id"] == id]
        if texts:
            marked = [marker for marker in _MARKER.findall(texts[-1]) if source.item.address in marker]
            return _quoted(" ".join(marked) or texts[-1])
    lines = [line for message in request for line in text_of(message).splitlines() if source.item.address in line]
    if lines:
        return _quoted(lines[0])
    return "the digest, which does not name this step." if any(m.id == DIGEST_ID for m in request) else "nothing."


def _why_commit(call: LoggedCall) -> str:
    commit = call.commit
    assert commit
    sizes = f"from {commit.tokens_before:,} to {commit.tokens_after:,} tokens"
    why = _COMMITS.get(commit.reason, commit.reason)
    limit = f" {budget_in_words(call.event.detail, 'was then')}" if commit.reason == "budget full" else ""
    return f"Commit {commit.detail['number']} took the prompt {sizes}, because {why}.{limit}"


def _quoted(text: str) -> str:
    flat = one_line(text)
    return f"«{flat[:_SHOWN]}{'…' * (len(flat) > _SHOWN)}»"
