"""A conversation as the series of model calls that it took."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from langgraph_ctxgc.replay.logs.conversation import Conversation
from langgraph_ctxgc.replay.reuse import Need, ReuseIndex
from langgraph_ctxgc.replay.sizes import Sizes, arguments_of

_UNTIMED_GAP = 6.0
_UNTIMED_START = 1_700_000_000.0


@dataclass(frozen=True)
class RecordedCall:
    position: int
    """Where its reply stands among the messages; those before it are the history."""
    time: float
    uncollected: int
    needs: Mapping[Need, Mapping[str, int]]
    """What the reply's tool calls reuse, each with the position of the latest message that held it."""


class Recording:
    """A conversation's messages and model calls, measured once for all policies and budgets."""

    def __init__(
        self, messages: Sequence[BaseMessage], moments: Iterable[tuple[int, float]], schema_tokens: int = 0
    ) -> None:
        """Measure the messages. `moments` has, for each model call, the length of its history and its time."""
        self.messages, self.sizes = list(messages), Sizes()
        self.schema_tokens = schema_tokens
        """The size of the agent's own tool schemas."""
        self.reuse = ReuseIndex([self.sizes.of(message).readable for message in messages])
        tokens = list(accumulate((self.sizes.of(message).tokens for message in messages), initial=schema_tokens))
        self.calls = [
            RecordedCall(position, time, tokens[position], self._needs(position)) for position, time in moments
        ]

    @classmethod
    def of(cls, conversation: Conversation) -> Self:
        messages: list[BaseMessage] = []
        moments = []
        now = next((time for time in conversation.times if time is not None), _UNTIMED_START)
        for index, (message, time) in enumerate(zip(conversation.messages, conversation.times, strict=True)):
            if isinstance(message, AIMessage):
                if not messages or isinstance(messages[-1], AIMessage | SystemMessage):
                    # The log left out what prompted this reply, and no request is valid without it.
                    messages.append(HumanMessage("Continue.", id=f"{message.id}-prompt"))
                if index not in conversation.inherited:
                    now = now + _UNTIMED_GAP if time is None else max(now, time)
                    moments.append((len(messages), now))
            messages.append(message)
        return cls(messages, moments, conversation.schema_tokens)

    def _needs(self, position: int) -> Mapping[Need, Mapping[str, int]]:
        arguments = arguments_of(self.messages[position]) if position < len(self.messages) else ""
        return self.reuse.needs(arguments, position)
