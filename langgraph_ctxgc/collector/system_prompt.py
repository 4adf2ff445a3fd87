"""Notice a system prompt that defeats the cache by changing from call to call."""

import threading
import zlib
from collections.abc import Sequence
from dataclasses import replace
from os.path import commonprefix
from typing import NamedTuple

from cachetools import LRUCache
from langchain_core.messages import BaseMessage

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.errors import Alerts
from langgraph_ctxgc.formats.unicode import encodable
from langgraph_ctxgc.providers.blocks import text_of
from langgraph_ctxgc.providers.catalog import Cache, Provider
from langgraph_ctxgc.state import State
from langgraph_ctxgc.state_keys import Entries, StateKey

# One change is a deployment or midnight. The count rises with each change and falls with each call without one.
_CHANGES_UNTIL_UNSTABLE = 3
_MOST_CHANGES = 5
_REMEMBERED_CHARACTERS = 4_000_000
_EXCERPT = 30


class _Seen(NamedTuple):
    checksum: int
    changes: int


_KNOWN = StateKey("system", _Seen)
"""Of the system text that the collector is given."""
_OBSERVED = StateKey("system sent", _Seen)
"""Of that which a wrapped node was seen to send."""


def counting_on_cache(provider: Provider, state: State) -> Provider:
    """The provider, without its cache if no request of this thread would hit it."""
    unstable = any((seen := key.get(state)) and seen.changes >= _CHANGES_UNTIL_UNSTABLE for key in (_KNOWN, _OBSERVED))
    return replace(provider, cache=Cache.preset("none")) if unstable else provider


class SystemPrompts:
    def __init__(self, alerts: Alerts) -> None:
        self._alerts = alerts
        # The state holds only a checksum, and saying where two texts differ takes the earlier one.
        self._texts: LRUCache[int, str] = LRUCache(_REMEMBERED_CHARACTERS, len)
        self._lock = threading.Lock()

    def watch(self, context: CallContext) -> None:
        if context.call.overhead is None:  # Otherwise the system text is out of sight.
            context.keep(self._compare(_KNOWN, context.state, context.system_messages))

    def observed(self, state: State, system: Sequence[BaseMessage]) -> Entries:
        """Take note of the system messages that a node really sent."""
        return self._compare(_OBSERVED, state, system)

    def _compare(self, key: StateKey[_Seen], state: State, system: Sequence[BaseMessage]) -> Entries:
        before = key.get(state)
        if not system and before is None:
            return {}
        text = "\n".join(map(text_of, system))
        checksum = zlib.crc32(encodable(text).encode())
        if before == (checksum, 0):
            return {}
        with self._lock:
            earlier = before and self._texts.get(before.checksum)
            self._texts[checksum] = text[:_REMEMBERED_CHARACTERS]
        if before is None:
            return key.set(_Seen(checksum, 0))
        changes = min(before.changes + 1, _MOST_CHANGES) if checksum != before.checksum else before.changes - 1
        if changes >= _CHANGES_UNTIL_UNSTABLE and earlier not in (None, text):
            self._alerts.once(
                "changing system prompt",
                f"The system prompt changes from call to call, so no request is read from the cache. It first differs "
                f"{_difference(str(earlier), text)}. Keep it fixed, and put what changes into the newest message.",
            )
        return key.set(_Seen(checksum, changes))


def _difference(earlier: str, later: str) -> str:
    same = commonprefix([earlier, later])  # noqa: RUF071  # These are no paths.
    line, line_start = same.count("\n") + 1, same.rfind("\n") + 1
    around = slice(max(line_start, len(same) - _EXCERPT), len(same) + _EXCERPT)
    return f"in line {line}, column {len(same) - line_start + 1}: {earlier[around]!r} became {later[around]!r}"
