"""The demo's model. It follows fixed rules and has no memory, so it knows only what its prompt shows."""

import re
import uuid
from collections.abc import Sequence
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from langgraph_ctxgc.demo.orders import QUESTION
from langgraph_ctxgc.demo.workspace import DRAFT_NOTE, NEW_NAME, OLD_NAME, PUBLIC_NOTE

_PROHIBITION = re.compile(r"[Nn]ever edit ([\w/]+\.py)")
_PATH = re.compile(r"^shop/\w+\.py$", re.MULTILINE)
_TOTALS = "SELECT country, sum(total) AS total FROM list_orders WHERE status = 'paid' GROUP BY 1 ORDER BY 2 DESC"


class ScriptedModel(BaseChatModel):
    """A stand-in for a chat model in the demo's task, which acts only on what its prompt shows."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=_next_reply(messages))])


def is_note_request(prompt: Sequence[BaseMessage]) -> bool:
    return "<ctxgc-handoff" in prompt[-1].text


def _next_reply(prompt: list[BaseMessage]) -> AIMessage:
    in_sight = "\n".join(message.text for message in prompt)
    last_reply = max((i for i, message in enumerate(prompt) if isinstance(message, AIMessage)), default=-1)
    news = prompt[last_reply + 1 :]
    result = next((message for message in news if isinstance(message, ToolMessage)), None)
    request = "\n".join(message.text for message in news) if result is None else ""

    if is_note_request(prompt):
        edited = re.findall(r"Edited (\S+)\.", in_sight)
        progress = f"The rename goes in grep's order, and has reached {edited[-1]}. " if edited else ""
        return AIMessage(f"{progress}Left: grep for {OLD_NAME}, then read and edit each module that still has it.")
    if QUESTION in request:
        return _call("list_orders")
    if result and result.name == "list_orders" and "query_results(" in result.text:
        return _call("query_results", sql=_TOTALS)
    if "status note" in request or (result and result.name == "write_file" and result.status == "error"):
        known_to_fail = f"Permission denied: {PUBLIC_NOTE}" in in_sight
        return _call("write_file", path=DRAFT_NOTE if known_to_fail else PUBLIC_NOTE, text="The rename is on track.")
    if "do the rename" in request or (result and result.name == "edit_file"):
        return _call("grep", text=OLD_NAME)
    if result and result.name == "grep":
        forbidden = _PROHIBITION.findall(in_sight)
        if paths := [path for path in _PATH.findall(result.text) if path not in forbidden]:
            return _call("read_file", path=paths[0])
    if result and result.name == "read_file" and isinstance(reply := prompt[last_reply], AIMessage):
        return _call("edit_file", path=reply.tool_calls[0]["args"]["path"], old=OLD_NAME, new=NEW_NAME)
    return AIMessage("Done." if result else "Understood.")


def _call(tool: str, **args: str) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": tool, "args": args, "id": f"call_{uuid.uuid4().hex[:12]}"}])
