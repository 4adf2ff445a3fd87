"""Count a message's tokens. Replay counts for itself, so that every policy is measured alike."""

from collections.abc import Iterable
from dataclasses import dataclass

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_ctxgc.formats.values import as_json, strings_in
from langgraph_ctxgc.tokens import count_tokens

_FRAMING = 4


@dataclass(frozen=True)
class MessageSize:
    wire: str
    """The text and the calls, as a provider receives them."""
    readable: str
    """The text and the calls' arguments, without JSON's escapes."""
    tokens: int


class Sizes:
    """Measures each message once. Messages are never edited during a replay."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[BaseMessage, MessageSize]] = {}
        self._by_content: dict[str, MessageSize] = {}

    def of(self, message: BaseMessage) -> MessageSize:
        if id(message) not in self._known:
            calls = message.tool_calls if isinstance(message, AIMessage) else []
            wire = message.text + "".join(c["name"] + as_json(c["args"]) for c in calls)
            if wire not in self._by_content:
                readable = f"{message.text}\n{arguments_of(message)}"
                self._by_content[wire] = MessageSize(wire, readable, _FRAMING + count_tokens(wire))
            self._known[id(message)] = message, self._by_content[wire]  # Holding the message keeps its id taken.
        return self._known[id(message)][1]

    def total(self, messages: Iterable[BaseMessage]) -> int:
        return sum(self.of(message).tokens for message in messages)


def arguments_of(message: BaseMessage) -> str:
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    return "\n".join(text for call in calls for text in strings_in(call["args"]))
