"""Asks the helper model for facts and rules, through langmem, and keeps those that quote their step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel, Field

from langgraph_ctxgc.helper.quoted_steps import QUOTING, Step, quoted_steps

MOST_RULES = 3
_MOST_FACTS = 20
_LONGEST_TEXT, _SHORTEST_QUOTE = 600, 8
_MOST_CONFIDENCE = 0.8  # what the application or the user states always weighs more

_EVIDENCE = f"Give each the address of the step that shows it, and a short quotation from that step. {QUOTING}"
_EXTRACT = (
    "Note what the agent will still need to know once these steps are out of its sight: what failed and why, what must "
    "always hold, what was decided, what depends on what, what is finished, and what the user prefers. Each note is "
    f"one sentence that stands on its own, with exact names. Leave out guesses and passing detail. {_EVIDENCE}"
)
_DISTIL = (
    f"This task has ended. Note at most {MOST_RULES} rules, the most useful first, that would save time on a different "
    "task in the same project or for the same user. Each says when it applies and what to do. Note nothing about this "
    f"task alone, and nothing at all if there is no lesson. {_EVIDENCE}"
)


# Its name and docstring are part of the request: langmem offers it to the model as a tool.
class Note(BaseModel):
    """One thing worth remembering, with its evidence."""

    text: str
    type: Literal["failure", "invariant", "decision", "dependency", "progress", "preference"]
    address: str = Field(description="The address of the step that shows it.")
    quote: str = Field(description="A few words from that step, copied exactly.")
    subject: str = Field("", description="The one question it settles, such as 'database port', if that can change.")
    mitigation: str = Field("", description="For a failure: what works instead.")
    files: list[str] = []
    symbols: list[str] = []
    confidence: float = 0.7


@dataclass(frozen=True)
class Finding:
    """A note whose quotation was found in the step at `address`."""

    text: str
    type: str
    address: str
    confidence: float
    subject: str | None
    mitigation: str | None
    files: tuple[str, ...]
    symbols: tuple[str, ...]


def extract(
    model: BaseChatModel, config: RunnableConfig, steps: Sequence[Step], subjects: Callable[[], list[str]]
) -> list[Finding]:
    """The facts in some steps. A new fact supersedes an old one by reusing one of the `subjects`."""
    earlier = subjects()
    known = f" When a note settles one of these subjects anew, reuse its name: {earlier}." if earlier else ""
    return _verified(_notes(model, config, _EXTRACT + known, steps), steps)[:_MOST_FACTS]


def distil(model: BaseChatModel, config: RunnableConfig, steps: Sequence[Step]) -> list[Finding]:
    return _verified(_notes(model, config, _DISTIL, steps), steps, kind="rule")[:MOST_RULES]


def _notes(model: BaseChatModel, config: RunnableConfig, instructions: str, steps: Sequence[Step]) -> list[Note]:
    from langmem import create_memory_manager  # type: ignore[import-untyped]

    manager = create_memory_manager(model, schemas=[Note], instructions=instructions, enable_updates=False)
    # A note that does not fit the schema is dropped: having it repaired would cost more calls.
    once: RunnableConfig = {**config, "configurable": {"max_attempts": 1}}
    memories = manager.invoke({"messages": [HumanMessage(quoted_steps(steps))]}, once)
    return [memory.content for memory in memories if isinstance(memory.content, Note)]


def _verified(notes: Sequence[Note], steps: Sequence[Step], kind: str | None = None) -> list[Finding]:
    flat = {address: _flat(text) for address, text in steps} if notes else {}
    findings = []
    for note in notes:
        address, quote, text = note.address.partition(".")[0], _flat(note.quote), note.text.strip()
        if len(quote) < _SHORTEST_QUOTE or quote not in flat.get(address, "") or not 0 < len(text) <= _LONGEST_TEXT:
            continue
        findings.append(
            Finding(
                text=text,
                type=kind or note.type,
                address=address,
                confidence=min(note.confidence, _MOST_CONFIDENCE) if note.confidence > 0 else 0,
                subject=note.subject.strip()[:_LONGEST_TEXT] or None,
                mitigation=note.mitigation.strip()[:_LONGEST_TEXT] or None,
                files=_seen(note.files, steps),
                symbols=_seen(note.symbols, steps),
            )
        )
    return findings


def _seen(names: Sequence[str], steps: Sequence[Step]) -> tuple[str, ...]:
    plausible = [name for name in names[:_MOST_FACTS] if name.strip() and len(name) <= _LONGEST_TEXT]
    return tuple(name for name in plausible if any(name in text for _, text in steps))


def _flat(text: str) -> str:
    return " ".join(text.split())
