"""Simulate a provider's prompt cache, of the kind that stores an entry at the end of each request."""

from dataclasses import dataclass

from langchain_core.messages import BaseMessage, SystemMessage

from langgraph_ctxgc.providers.catalog import Cache
from langgraph_ctxgc.replay.policies import Prompt
from langgraph_ctxgc.replay.sizes import Sizes

_LOOKBACK = 20
"""How many messages before a request's end an entry is still found."""


@dataclass(frozen=True)
class CachedCall:
    tokens: int
    cached: int
    extends: bool
    """The request began with the whole of the one before."""

    def priced(self, terms: Cache) -> float:
        """The cost of the call, in tokens of uncached input."""
        return terms.read * self.cached + terms.write * (self.tokens - self.cached)


class SimulatedCache:
    def __init__(self, terms: Cache, sizes: Sizes) -> None:
        self._ttl, self._sizes = terms.ttl, sizes
        self._last_used: dict[int, float] = {}
        self._messages: list[BaseMessage] = []
        self._prefixes: list[tuple[int, int]] = []  # for each length of the last request: a hash, and the tokens

    def send(self, prompt: Prompt, time: float) -> CachedCall:
        messages, known = prompt.messages, len(self._messages)
        previous = self._prefixes[-1:]
        if not known or messages[:known] != self._messages:
            self._prefixes = [(0, prompt.schema_tokens)]
        for message in messages[len(self._prefixes) - 1 :]:
            (key, tokens), measured = self._prefixes[-1], self._sizes.of(message)
            key = hash((key, message.type, measured.wire, getattr(message, "tool_call_id", "")))
            self._prefixes.append((key, tokens + measured.tokens))
        self._messages = messages

        head, whole = self._prefixes[isinstance(messages[0], SystemMessage)], self._prefixes[-1]
        candidates = [*reversed(self._prefixes[-_LOOKBACK - 1 :]), head]
        hit = next((prefix for prefix in candidates if self._is_alive(prefix[0], time)), None)
        for key, _ in (head, whole, hit or head):
            self._last_used[key] = time
        return CachedCall(whole[1], hit[1] if hit else 0, not known or self._prefixes[known : known + 1] == previous)

    def _is_alive(self, key: int, time: float) -> bool:
        return key in self._last_used and time - self._last_used[key] <= self._ttl
