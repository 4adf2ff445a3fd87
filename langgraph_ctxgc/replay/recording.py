"""A conversation as the series of model calls that it took."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from langgraph_ctxgc.logs.conversation import Conversation
from langgraph_ctxgc.replay.sizes import Sizes, arguments_of

Need = Literal["name", "line"]

_UNTIMED_GAP = 6.0
_UNTIMED_START = 1_700_000_000.0
_SHORTEST_NAME, _SHORTEST_LINE = 6, 30
_WORD = re.compile(r"[\w./-]+", re.ASCII)
# What sets a path, an identifier or an id apart from a word of prose.
_NAME_MARK = re.compile(r"[/_]|\w\.\w|[a-z][A-Z]|\d{5}|\d[a-zA-Z]|[a-zA-Z]\d")
# Two bounds that keep the search linear: strings in one call, and characters of history.
_MOST_SOUGHT, _FURTHEST_BACK = 1_000, 4_000_000


@dataclass(frozen=True)
class ModelCall:
    position: int
    """Where its reply stands among the messages; those before it are the history."""
    time: float
    uncollected: int
    needs: Mapping[Need, Mapping[str, int]]
    """What the reply's tool calls reuse, each with the position of the latest message that held it."""


class Recording:
    """What all policies and budgets share, worked out once."""

    def __init__(self, conversation: Conversation) -> None:
        self.sizes = Sizes()
        self.messages: list[BaseMessage] = []
        self.calls: list[ModelCall] = []
        self._texts: list[str] = []
        self._tokens = 0
        now = next((time for time in conversation.times if time is not None), _UNTIMED_START)
        for message, time in zip(conversation.messages, conversation.times, strict=True):
            if isinstance(message, AIMessage):
                if not self.messages or isinstance(self.messages[-1], AIMessage | SystemMessage):
                    # The log left out what prompted this reply, and no request is valid without it.
                    self._append(HumanMessage("Continue.", id=f"{message.id}-prompt"))
                now = now + _UNTIMED_GAP if time is None else max(now, time)
                self.calls.append(ModelCall(len(self.messages), now, self._tokens, self._needs(message)))
            self._append(message)

    def _append(self, message: BaseMessage) -> None:
        measured = self.sizes.of(message)
        self.messages.append(message)
        self._texts.append(measured.readable)
        self._tokens += measured.tokens

    def _needs(self, reply: AIMessage) -> dict[Need, Mapping[str, int]]:
        arguments = arguments_of(reply)
        words = (word.strip("./-") for word in _WORD.findall(arguments))
        lines = (line.strip() for line in arguments.splitlines())
        return {
            "name": self._sources(word for word in words if len(word) >= _SHORTEST_NAME and _NAME_MARK.search(word)),
            "line": self._sources(line for line in lines if len(line) >= _SHORTEST_LINE),
        }

    def _sources(self, strings: Iterable[str]) -> dict[str, int]:
        sought = list(islice(dict.fromkeys(strings), _MOST_SOUGHT))
        found: dict[str, int] = {}
        position, reach = len(self._texts), _FURTHEST_BACK
        while sought and position and reach > 0:
            position -= 1
            text = self._texts[position][-reach:]
            reach -= len(text) + 1_000  # so that many short messages use up the reach too
            if held := [string for string in sought if string in text]:
                found |= dict.fromkeys(held, position)
                sought = [string for string in sought if string not in found]
        return found
