"""Where text of ours may stand at the end of a request."""

from collections.abc import Sequence
from typing import Literal

from langchain_core.messages import BaseMessage, ToolMessage

from langgraph_ctxgc.providers.blocks import takes_suffix
from langgraph_ctxgc.providers.server_tools import program_calls


def place_for_note(
    newest: Sequence[BaseMessage], *, is_rule: bool, unsent: bool, from_user: bool, turn_open: bool
) -> Literal["before", "inside", "after"] | None:
    """Its place at the newest step or message. None if it has to wait, since a message would end an open turn."""
    last = newest[-1]
    has_room = (
        isinstance(last, ToolMessage) and takes_suffix(last) and last.tool_call_id not in program_calls(newest[0])
    )
    # Inside a result, a note opens no new turn. But a rule there would read as the tool's own words.
    if unsent and has_room and not is_rule:
        return "inside"
    if turn_open:
        return None
    return "before" if unsent and from_user else "after"
