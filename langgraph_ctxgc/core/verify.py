"""Check a view against the invariants, on the messages it would really send."""

from collections.abc import Iterator, Sequence

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage

from langgraph_ctxgc.core.view import View
from langgraph_ctxgc.providers.blocks import text_of


def violations(view: View) -> list[str]:
    messages = view.messages()[view.heap.head :]
    found = list(_pairing(messages))
    if view.tokens > view.frame.limit:
        found.append(f"the request would have {view.tokens} tokens, and {view.frame.limit} fit")
    for name, item in (("task", view.heap.task), ("latest user message", view.heap.latest_user)):
        if item and item not in view.shown:
            found.append(f"the {name} would be missing")
    ours = [text_of(message) for message in messages if message.type == "human"]
    found += [f"{n.slot} would be missing" for n in view.frame.standing if not any(n.text in text for text in ours)]
    return found


def _pairing(messages: Sequence[BaseMessage]) -> Iterator[str]:
    if messages and isinstance(messages[0], AIMessage | ToolMessage):
        yield "the request would not open with a user message"
    waiting: set[str | None] = set()
    for message in messages:
        if isinstance(message, ToolMessage):
            waiting.discard(message.tool_call_id)
            continue
        if isinstance(message, SystemMessage):
            yield "a system message would follow the head"
        if waiting:
            break
        waiting = {call["id"] for call in message.tool_calls} if isinstance(message, AIMessage) else set()
    if waiting:
        yield "a call would have no result"
