"""The finer settings of collection. Sizes given as a float are shares of the budget."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Protocol

from langgraph_ctxgc.errors import SettingsError

if TYPE_CHECKING:
    from langchain_core.messages import ToolCall, ToolMessage

    from langgraph_ctxgc.results.outcome import Diagnosis
    from langgraph_ctxgc.state import Edit

    Detector = Callable[[ToolCall, ToolMessage], Diagnosis | bool | None]

_DIGEST, _LEAST_DIGEST = 0.35, 0.22


class Pass(Protocol):
    """A step of a collection. Write your own, and name it in `Collection(passes=...)`."""

    def propose(self, draft: Any) -> Iterable[Edit]:
        """The edits that it would make to the `Draft`. The plan may defer or refuse any of them."""


@dataclass(frozen=True, kw_only=True)
class Layers:
    """The most that each part of the prompt holds right after a commit."""

    pins: int = 500
    """L0, in tokens. System rules and the task are never cut to a share."""
    user_words: float = 0.06
    """L0: what the user said in messages that were folded."""
    failures: float = 0.04
    """L1: open failure records."""
    digest: float = _DIGEST
    """L1: the note, the log of work and excerpts. The default yields to shares that you raise."""
    masked: float = 0.025
    """L2: steps that keep their call but not their bulk."""
    recent: float = 0.05
    """L2: the newest steps, verbatim."""
    facts: float = 0.05
    """L3: retrieved facts and passages. The answer to a direct question may exceed it."""
    instructions: float = 0.25
    """L2: loaded skills and rules files, and the user's answers through a tool. The others shrink by what it takes."""

    def __post_init__(self) -> None:
        require_count("Layers.pins", self.pins)
        shares = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "pins"}
        for name, share in shares.items():
            require_share(f"Layers.{name}", share)
        total = sum(shares.values()) - self.instructions
        if self.digest == _DIGEST and 0 < total - 0.9 <= _DIGEST - _LEAST_DIGEST + 1e-9:
            object.__setattr__(self, "digest", self.digest - (total - 0.9))
        elif total > 0.9:
            raise SettingsError(f"The shares in Layers add up to {total:.2f}. Keep them to 0.9, or nothing is freed.")

    @property
    def retained(self) -> float:
        """The share that a commit is expected to leave."""
        return self.digest / 2.2 + self.masked + self.recent + (self.failures + self.user_words) / 4


def layers_below(threshold: float, layers: Layers) -> Layers:
    """Those that leave less than `threshold` after a commit, or else planning would never stop."""
    if layers.retained >= threshold and _LEAST_DIGEST < layers.digest <= _DIGEST:
        layers = replace(layers, digest=_LEAST_DIGEST)
    if layers.retained >= threshold:
        raise SettingsError(
            f"A commit would leave about {layers.retained:.2f} of the budget, and planning starts again at "
            f"{threshold}. Raise Collection.threshold or lower the shares in Layers."
        )
    return layers


@dataclass(frozen=True, kw_only=True)
class Trim:
    """How a large result is shortened before the model first sees it."""

    above: float | None = None
    """Shorten every result above this share. By default a log is shortened above 0.2, and other text if it must be."""
    table_tokens: int = 8_000
    """A larger table arrives as a preview, for the agent to query. So does one above 45% of the room."""
    head_lines: int = 20
    tail_lines: int = 50
    exempt: Sequence[str] = ()
    """Tools whose results arrive whole, as long as the budget allows."""

    def __post_init__(self) -> None:
        if self.above is not None:
            require_share("Trim.above", self.above, allow_zero=False)
        require_count("Trim.table_tokens", self.table_tokens, least=1)
        require_count("Trim.head_lines", self.head_lines)
        require_count("Trim.tail_lines", self.tail_lines)
        object.__setattr__(self, "exempt", require_strings("Trim.exempt", self.exempt))


@dataclass(frozen=True, kw_only=True)
class Collection:
    """When and how the prompt is collected."""

    threshold: float = 0.75
    """Planning starts when the request is this large."""
    min_commit: float = 0.1
    """A commit that the budget does not force must free this much."""
    announce: bool = False
    """Tell the agent, one call ahead where the budget allows, that older steps are about to be folded."""
    keep_in_state: int | None = None
    """Move folded objects out of the graph's state and into the store, except for this many of the newest."""
    passes: Sequence[Pass] | None = None
    """Run in order for each plan. The default is `[Prune(), Mask(), Fold()]`."""
    detector: Detector | None = None
    """Judges each result first: a `Diagnosis` or True for a failure, False for none, None to leave it to ours."""
    keep: Sequence[str | Callable[[ToolCall, ToolMessage], bool]] = ()
    """Tool names, and functions of a call and its result. Those results stay whole while the budget allows."""
    retrieve: bool = True
    """Bring folded passages back before a model call, when the conversation turns to them."""

    def __post_init__(self) -> None:
        require_type("Collection.retrieve", self.retrieve, bool)
        require_share("Collection.threshold", self.threshold, allow_zero=False)
        require_share("Collection.min_commit", self.min_commit)
        if self.keep_in_state is not None:
            require_count("Collection.keep_in_state", self.keep_in_state)
        if self.min_commit >= self.threshold:
            raise SettingsError("Collection.min_commit must be below Collection.threshold, or no plan is large enough.")
        if self.detector is not None and not callable(self.detector):
            raise SettingsError("Collection.detector must be a function of a tool call and its ToolMessage.")
        if not isinstance(self.keep, list | tuple | set | frozenset) or not all(
            callable(rule) or (isinstance(rule, str) and rule) for rule in self.keep
        ):
            raise SettingsError(
                f"Collection.keep is {self.keep!r}. Give a list of tool names and functions of (call, result)."
            )
        object.__setattr__(self, "keep", tuple(self.keep))
        if self.passes is not None:
            object.__setattr__(self, "passes", tuple(self.passes))
            for step in self.passes:
                if isinstance(step, type) or not callable(getattr(step, "propose", None)):
                    raise SettingsError(f"Collection.passes holds {step!r}. Give objects with a propose(draft) method.")


def require_share(name: str, value: object, *, allow_zero: bool = True) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or not 0 <= value <= 1
        or not (value or allow_zero)
    ):
        raise SettingsError(f"{name} is {value!r}. Give a share of the budget between 0 and 1, such as 0.25.")


def require_price(price: object) -> None:
    if isinstance(price, bool) or not isinstance(price, int | float) or not 1e-6 <= price < float("inf"):
        raise SettingsError(f"price is {price!r}. Give the dollars that a million input tokens cost, such as 3.")


def require_count(name: str, value: object, *, least: int = 0) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise SettingsError(f"{name} is {value!r}. Give a whole number of at least {least}.")


def require_type(name: str, value: object, kind: type, *, optional: bool = False) -> None:
    if not isinstance(value, kind) and not (optional and value is None):
        raise SettingsError(f"{name} is {value!r}. Give a {kind.__name__}.")


def require_strings(name: str, values: Sequence[str]) -> tuple[str, ...]:
    if isinstance(values, list | tuple | set | frozenset) and all(isinstance(v, str) and v.strip() for v in values):
        return tuple(sorted(values) if isinstance(values, set | frozenset) else values)
    raise SettingsError(f"{name} is {values!r}. Give a list of strings, none of them empty.")
