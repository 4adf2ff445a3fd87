"""What the heap holds: user messages, and steps made of calls with their results."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from langchain_core.messages import ToolCall, ToolMessage

from langgraph_ctxgc.formats.unicode import encodable
from langgraph_ctxgc.formats.values import labelled_strings
from langgraph_ctxgc.providers.blocks import media_of
from langgraph_ctxgc.results.actions import Action, classify
from langgraph_ctxgc.results.outcome import ODD, Diagnosis, apparent_error, diagnose
from langgraph_ctxgc.results.table import Table, table_of
from langgraph_ctxgc.search.names import lines_in, names_in, quotable_in
from langgraph_ctxgc.tokens import count_tokens

if TYPE_CHECKING:
    from langgraph_ctxgc.settings import Detector

Kind = Literal["user", "step", "system", "stray"]
"""`system` is a system message in mid-conversation; `stray` is a result that stands in no step."""

RECALL_TOOL, QUERY_TOOL, PIN_TOOL = "recall", "query_results", "pin"
REFUSED = "ctxgc_refused"


def owner_of(address: str) -> str:
    """The object that the address of a result or an argument belongs to."""
    return address.partition(".")[0]


@dataclass(frozen=True, eq=False)
class Text:
    """A text, with what is worked out from it once, on first use."""

    text: str

    @cached_property
    def tokens(self) -> int:
        return count_tokens(self.text)

    @property
    def encodable(self) -> bool:
        return encodable(self.text) == self.text

    @cached_property
    def table(self) -> Table | None:
        """Its records, if it has any."""
        return table_of(self.text)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return names_in(self.text)

    @cached_property
    def lines(self) -> tuple[str, ...]:
        return lines_in(self.text)

    @cached_property
    def distinct_characters(self) -> int:
        return sum(map(len, set(self.lines)))

    @cached_property
    def quotable(self) -> tuple[str, ...]:
        """The distinct lines, stripped, that are long enough to be worth quoting."""
        return quotable_in(self.lines)


@dataclass(frozen=True, eq=False)
class Exchange:
    """One call and its result."""

    address: str
    call: ToolCall = field(repr=False)
    result: Text = field(repr=False)
    message: ToolMessage | None = field(repr=False)
    """None while the call is unanswered."""
    offset: int | None = field(repr=False)
    """The result's place among the messages of its step."""
    detector: Detector | None = field(repr=False)
    for_code: bool = field(default=False, repr=False)
    """A program at the provider made the call and got the result. The model saw neither."""

    @property
    def tool(self) -> str:
        return self.call["name"]

    @property
    def args(self) -> Mapping[str, Any]:
        return self.call["args"]

    @cached_property
    def arguments(self) -> Text:
        return Text("\n\n".join(text for _, text in labelled_strings(self.args)))

    @cached_property
    def removed_lines(self) -> frozenset[str]:
        """For an edit that names old and new text, the lines that only the old text has."""
        sides: tuple[set[str], set[str]] = (set(), set())
        for label, text in labelled_strings(self.args):
            sides[label.lower().startswith("old")].update(map(str.strip, text.splitlines()))
        return frozenset(sides[True] - sides[False])

    @cached_property
    def action(self) -> Action:
        return classify(self.tool, self.args)

    @cached_property
    def failure(self) -> Diagnosis | None:
        """Why the call failed, or None if it did not."""
        if self.message is None or self.refused or self.tool in (RECALL_TOOL, QUERY_TOOL):
            return None
        if self.tool == PIN_TOOL and self.message.status != "error":
            return None
        verdict = self._verdict
        if verdict is False or isinstance(verdict, Diagnosis):
            return verdict or None
        return diagnose(self.action, self.result.text, flagged=bool(verdict) or self.message.status == "error")

    @cached_property
    def error_line(self) -> Diagnosis | None:
        """What looks like an error in a result that gives no evidence of one."""
        if not self.succeeded or self.tool in (RECALL_TOOL, QUERY_TOOL, PIN_TOOL) or self._verdict is False:
            return None
        return apparent_error(self.action, self.result.text)

    @cached_property
    def trouble(self) -> Diagnosis | None:
        """The failure, or else a line in the words or the form of an error."""
        return self.failure or (self.error_line if self.error_line and self.error_line.kind != ODD else None)

    @cached_property
    def _verdict(self) -> Diagnosis | bool | None:
        return self.detector(self.call, self.message) if self.detector and self.message else None

    @property
    def has_media(self) -> bool:
        return bool(self.message and media_of(self.message))

    @property
    def refused(self) -> bool:
        """A guard answered in the tool's place, so the call neither failed nor succeeded."""
        return self.message is not None and bool(self.message.response_metadata.get(REFUSED))

    @cached_property
    def succeeded(self) -> bool:
        return self.message is not None and not self.refused and self.failure is None


@dataclass(frozen=True, eq=False)
class HeapObject:
    """A user message, or a step: one reply with all its results. It enters and leaves the prompt whole."""

    address: str
    kind: Kind
    index: int
    """Its place in the heap."""
    message_id: str | None = field(repr=False)
    start: int = field(repr=False)
    end: int = field(repr=False)
    said: Text = field(repr=False)
    """The user's or the model's own text."""
    exchanges: tuple[Exchange, ...] = field(repr=False)
    strays: tuple[str, ...] = field(repr=False)
    """Results in the step that answer none of its calls."""
    chain: int = field(repr=False)
    """A hash of every address up to this one."""
    served: tuple[Exchange, ...] = field(default=(), repr=False)
    """Uses of the provider's own tools, numbered after `exchanges`. One has no message if its result comes later."""
    place_in_turn: int = field(default=0, repr=False)
    """From 1. It is 0 for what ends a turn: a user's message, or a reply without calls."""
    renderings: dict[Any, Any] = field(default_factory=dict, repr=False)

    @property
    def text(self) -> str:
        return self.said.text

    @cached_property
    def seen(self) -> tuple[Exchange, ...]:
        """The calls whose results the model has read here, whoever ran them."""
        return (*(x for x in self.served if x.message), *(x for x in self.exchanges if not x.for_code))

    @cached_property
    def passages(self) -> tuple[Text, ...]:
        return (self.said, *(part for x in self.seen for part in (x.arguments, x.result)))
