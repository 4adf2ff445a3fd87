"""The agent's `compact` tool: it closes a finished part of the work with a note, at no extra call."""

from typing import Any

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.calls.options import DEFAULT_BUDGET, Options
from langgraph_ctxgc.calls.tool_spec import STRING, ToolRun, ToolSpec
from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.formats.unicode import encodable
from langgraph_ctxgc.handoff.handoff import note_room
from langgraph_ctxgc.history.objects import owner_of
from langgraph_ctxgc.state import Summary
from langgraph_ctxgc.tokens import count_tokens

_NAME, _ACCEPTED = "compact", "Noted. The steps before this one are being folded."


def compact_tool(options: Options) -> ToolSpec:
    def check(run: ToolRun, note: Any = "") -> str:
        """The next model call reads the note from the history."""
        with run.conversation() as thread:
            budget = thread.state.sent.budget or options.budget or DEFAULT_BUDGET
        most = note_room(budget, options.policy.layers.digest)
        if not isinstance(note, str) or not note.strip() or count_tokens(note) > most:
            raise InputError(f"Give the note as text of at most {most} tokens.")
        return _ACCEPTED

    description = (
        "Fold your earlier steps when a part of the work is finished. The note stands in for them and replaces "
        "your earlier note: give findings with exact values, decisions, dead ends and what is left."
    )
    return ToolSpec(_NAME, description, {"note": STRING}, check, ["note"], "when named")


def note_from_compact(context: CallContext) -> Summary | None:
    calls = (x for item in reversed(context.just_happened) for x in reversed(item.exchanges))
    for call in calls:
        if call.tool == _NAME and call.result.text == _ACCEPTED and isinstance(call.args.get("note"), str):
            return Summary(owner_of(call.address), encodable(call.args["note"].strip()), own=True)
    return None
