"""Typed entries in a thread's state, each under a key that one module owns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from langgraph_ctxgc.state import State

T = TypeVar("T")

Entries = Mapping[str, object]
"""Changes to the state, made by `StateKey.set`."""


@dataclass(frozen=True)
class StateKey(Generic[T]):
    name: str
    """Part of the stored format."""
    kind: type[T]

    def get(self, state: State) -> T | None:
        """A damaged entry reads as none, and its owner starts afresh."""
        return self.parse(state.entries.get(self.name))

    def parse(self, stored: object) -> T | None:
        try:
            return None if stored is None else self._adapter.validate_python(stored)
        except ValidationError:
            return None

    def set(self, value: T | None) -> Entries:
        """None removes the entry."""
        return {self.name: None if value is None else self._adapter.dump_python(value, mode="json")}

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self.kind)


def with_entries(state: State, entries: Entries) -> State:
    if not entries:
        return state
    merged = {name: value for name, value in {**state.entries, **entries}.items() if value is not None}
    return state if merged == state.entries else replace(state, entries=merged)
