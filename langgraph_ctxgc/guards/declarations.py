"""The settings of the guards, and what they and a tool's MCP hints say that the tool does to the world."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from langgraph_ctxgc.errors import SettingsError
from langgraph_ctxgc.settings import require_count, require_strings

Effect = Literal["undeclared", "read_only", "idempotent", "side_effect"]
ACTING = ("side_effect", "idempotent")


@dataclass(frozen=True, kw_only=True)
class Guards:
    """Which tools the guards treat specially, and how patient they are. Tools are given by name."""

    side_effects: Sequence[str] | Mapping[str, Sequence[str]] = field(default=(), hash=False)
    """Tools that act on the world, and must not do the same thing twice by accident.

    A mapping names the arguments that make two calls the same operation, as in `{"refund": ["order"]}`. Without any,
    all of them count."""
    idempotent: Sequence[str] = ()
    """Tools that act on the world, but do no harm when repeated."""
    read_only: Sequence[str] = ()
    """Tools that only look. A call to one counts as a check."""
    polling: Sequence[str] = ()
    """Tools that may rightly return the same result many times."""
    repeats: int = 3
    """How many identical calls with identical results make a loop."""
    refusals: int = 3
    """How many refusals with no progress between them end the run."""
    on_doubt: Literal["check", "ask"] = "check"
    """What lets side effects go on when the context is in doubt: a read-only check, or a person's approval."""

    def __post_init__(self) -> None:
        for name in ("idempotent", "read_only", "polling"):
            object.__setattr__(self, name, require_strings(f"Guards.{name}", getattr(self, name)))
        object.__setattr__(self, "side_effects", _checked_side_effects(self.side_effects))
        require_count("Guards.repeats", self.repeats, least=2)
        require_count("Guards.refusals", self.refusals, least=1)
        if self.on_doubt not in ("check", "ask"):
            raise SettingsError(f"Guards.on_doubt is {self.on_doubt!r}. Give 'check' or 'ask'.")
        if both := sorted(set(self.read_only) & {*self.side_effects, *self.idempotent}):
            raise SettingsError(f"Guards lists {both[0]!r} as read-only and as acting on the world. Choose one.")


def _checked_side_effects(given: Sequence[str] | Mapping[str, Sequence[str]]) -> object:
    if not isinstance(given, Mapping):
        return require_strings("Guards.side_effects", given)
    tools = require_strings("Guards.side_effects", list(given))
    return {tool: require_strings(f"Guards.side_effects[{tool!r}]", given[tool]) for tool in tools}


def identifying_arguments(tool: str, guards: Guards) -> Sequence[str]:
    return guards.side_effects.get(tool, ()) if isinstance(guards.side_effects, Mapping) else ()


def is_declared(tool: str, guards: Guards) -> bool:
    """Whether the user, and not only a hint, says that the tool acts."""
    return tool in guards.side_effects or tool in guards.idempotent


def effect_of(tool: str, metadata: Mapping[str, Any] | None, guards: Guards) -> Effect:
    """The user's declaration outranks the hints in the tool's `metadata`. A tool's name is no evidence."""
    if tool in guards.read_only:
        return "read_only"
    if tool in guards.idempotent:
        return "idempotent"
    if tool in guards.side_effects:
        return "side_effect"
    hints = _hints(metadata or {})
    if hints.get("readonlyhint"):  # some servers fill in the other hints with their defaults
        return "read_only"
    if hints.get("idempotenthint"):
        return "idempotent"
    # The other hints mean something only for a tool that writes, so any of them says that it does.
    return "side_effect" if hints.keys() & {"readonlyhint", "destructivehint", "idempotenthint"} else "undeclared"


def _hints(metadata: Mapping[str, Any]) -> dict[str, bool]:
    """`langchain.mcp` nests the annotations; `langchain-mcp-adapters` puts them at the top. Spellings differ too."""
    nested: Any = metadata
    for name in ("mcp", "tool", "annotations"):
        nested = nested.get(name) if isinstance(nested, Mapping) else None
    found = nested if isinstance(nested, Mapping) else metadata
    return {str(name).replace("_", "").lower(): value for name, value in found.items() if isinstance(value, bool)}
