"""What a request is made of, and what became of each object."""

from dataclasses import dataclass
from typing import Literal

from langgraph_ctxgc.display import Rows, Tabular
from langgraph_ctxgc.history.failures import open_failures
from langgraph_ctxgc.history.objects import HeapObject, Kind
from langgraph_ctxgc.history.worth import Generation, standing_of
from langgraph_ctxgc.state import Failure, Layer
from langgraph_ctxgc.view.render import render
from langgraph_ctxgc.view.view import View

Fate = Literal["shown", "trimmed", "pruned", "masked", "folded"]


@dataclass(frozen=True)
class Entry:
    """One object of the history."""

    address: str
    kind: Kind
    fate: Fate
    tokens: int
    """Its size in the history."""
    tokens_shown: int
    """Its size in the request."""
    references: int
    generation: Generation
    worth: float


@dataclass(frozen=True)
class Composition(Tabular):
    """What the next request would hold, as `gc.inspect` finds it."""

    tokens: int
    budget: int
    layers: dict[Layer, int]
    """L0 system rules, task and pins; L1 working set and digest; L2 recent steps; L3 facts."""
    objects: tuple[Entry, ...]
    failures: Rows[Failure]
    """The open ones, most important first."""
    commits: int

    def _table(self) -> tuple[str, tuple[Entry, ...]]:
        layers = ", ".join(f"{layer} {tokens:,}" for layer, tokens in self.layers.items())
        return f"{self.tokens:,} of {self.budget:,} tokens: {layers}. Commits so far: {self.commits}.", self.objects


def compose(view: View) -> Composition:
    shown = {item: rendering.tokens for item, rendering in zip(view.shown, view.renderings, strict=True)}
    entries = []
    for item in view.heap.objects:
        standing, whole = standing_of(view.heap, item), render(view.inputs, item).tokens
        facts = (whole, shown.get(item, 0), standing.references, standing.generation, standing.worth)
        entries.append(Entry(item.address, item.kind, fate_of(view, item, shown=item in shown), *facts))
    state = view.state
    failures = open_failures(view.heap.objects, state.failed_at, state.evicted.failures)
    commits = state.commit.number if state.commit else 0
    return Composition(view.tokens, view.inputs.budget, dict(view.layers), tuple(entries), Rows(failures), commits)


def fate_of(view: View, item: HeapObject, *, shown: bool) -> Fate:
    kinds = {edit.kind for edit in view.edits.get(item.address, ()) if shown or edit.address == item.address}
    if not shown:
        return "pruned" if "prune" in kinds else "folded"
    return "masked" if "mask" in kinds else "pruned" if "prune" in kinds else "trimmed" if "trim" in kinds else "shown"
