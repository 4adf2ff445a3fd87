"""`Memory`: the settings of facts and of the helper model."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from langgraph_ctxgc.errors import SettingsError
from langgraph_ctxgc.settings import require_type

if TYPE_CHECKING:
    from chromadb.api import ClientAPI


@dataclass(frozen=True, kw_only=True)
class Memory:
    """Who shares facts, where their vectors are kept, and what the helper model may do."""

    namespace: str | None = None
    """Every thread of this collector shares its facts under this name. By default they belong to their thread."""
    namespace_from: str | None = None
    """The key in a run's `configurable` or `context`, such as "user_id", whose value is that run's namespace."""
    store_namespace: tuple[str, ...] | None = None
    """Where the graph's own store has memories to draw on, such as ("memories", "{user_id}"), as in langmem."""
    chroma: str | ClientAPI | None = None
    """The URL of a Chroma server, or a client. By default Chroma is embedded."""
    helper_edits: bool = False
    """Whether the helper model proposes what to prune, mask and fold."""
    helper_timeout: float = 60
    """Seconds until a call to the helper model counts as failed."""

    def __post_init__(self) -> None:
        for name in ("namespace", "namespace_from"):
            if (value := getattr(self, name)) is not None and not (isinstance(value, str) and value):
                raise SettingsError(f"Memory.{name} is {value!r}. Give a string that is not empty.")
        if self.namespace and self.namespace_from:
            raise SettingsError("Memory has both a namespace and namespace_from. Give one of them.")
        parts = self.store_namespace
        if parts is not None and not (
            isinstance(parts, tuple | list) and parts and all(isinstance(part, str) and part for part in parts)
        ):
            raise SettingsError(
                f'Memory.store_namespace is {parts!r}. Give a tuple such as ("memories", "{{user_id}}").'
            )
        for part in parts or ():
            if "{" in part and not re.fullmatch(r"\{[^{}]+\}", part):
                raise SettingsError(f"Memory.store_namespace has {part!r}. A placeholder must be a whole part.")
        is_url = isinstance(self.chroma, str) and self.chroma.startswith(("http://", "https://"))
        if not (self.chroma is None or is_url or hasattr(self.chroma, "get_or_create_collection")):
            raise SettingsError("Memory.chroma is the URL of a server, such as http://localhost:8000, or a client.")
        require_type("Memory.helper_edits", self.helper_edits, bool)
        if not isinstance(self.helper_timeout, int | float) or not 0 < self.helper_timeout <= 86_400:
            raise SettingsError(f"Memory.helper_timeout is {self.helper_timeout!r}. Give seconds, up to a day.")
