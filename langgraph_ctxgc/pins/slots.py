"""Pinned slots. Each belongs to whoever set it: the constructor, the application or the agent."""

from collections.abc import Iterable, Mapping
from typing import Literal

from langgraph_ctxgc.errors import PinError
from langgraph_ctxgc.formats.unicode import encodable
from langgraph_ctxgc.history.objects import PIN_TOOL, Exchange
from langgraph_ctxgc.markers import inline, quote
from langgraph_ctxgc.state import Note
from langgraph_ctxgc.tokens import count_tokens

Owner = Literal["rule", "app", "agent"]

PINNED, UNPINNED = "Pinned.", "Unpinned."
_LONGEST_NAME = 60


def slot(owner: Owner, name: str) -> str:
    return f"{owner}:{name}"


def with_pin(pins: Mapping[str, str], owner: Owner, name: str, text: str | None, room: int) -> dict[str, str]:
    """`pins` with one slot set, or cleared if there is no text. Raises PinError rather than cut anything."""
    if not isinstance(name, str) or not name.strip() or len(name) > _LONGEST_NAME:
        raise PinError(f"A pin needs a name of 1 to {_LONGEST_NAME} characters.")
    if owner == "agent" and (slot("app", name) in pins or slot("rule", name) in pins):
        raise PinError(f"The pin {name!r} was set by the application. You cannot change or remove it.")
    changed = {key: value for key, value in pins.items() if key != slot(owner, name)}
    if not text:
        if owner == "agent" and len(changed) == len(pins):
            raise PinError(f"You have no pin named {name!r}. You can remove only your own pins.")
        return changed
    changed[slot(owner, name)] = encodable(text)
    require_room(changed, room, "Shorten or remove one of your pins." if owner == "agent" else None)
    return changed


def require_room(pins: Mapping[str, str], room: int, cure: str | None = None) -> None:
    # No token is shorter than a byte, so the usual few pins need no tokenizer.
    if sum(len(encodable(text).encode()) for text in pins.values()) <= room:
        return
    if (needed := sum(map(count_tokens, pins.values()))) > room:
        cure = cure or "Shorten or remove some, or raise Layers(pins=...)."
        raise PinError(f"The pins would take {needed} tokens, and there is room for {room}. {cure}")


def with_agent_pins(pins: Mapping[str, str], exchanges: Iterable[Exchange]) -> dict[str, str]:
    """Apply the calls that the pin tool accepted. The history is their record, so forks get the right ones."""
    pins = dict(pins)
    for exchange in exchanges:
        if exchange.tool == PIN_TOOL and exchange.result.text in (PINNED, UNPINNED):
            key = slot("agent", encodable(str(exchange.args.get("name"))))
            pins.pop(key, None)
            if exchange.result.text == PINNED:
                pins[key] = encodable(str(exchange.args.get("text")))
    return pins


def pin_notes(pins: Mapping[str, str]) -> list[Note]:
    notes = []
    for key, text in sorted(pins.items(), key=lambda pin: pin[0].startswith("agent:")):
        owner, _, name = key.partition(":")
        if owner == "agent":
            line = f"Your own note {quote(name)} (not a rule from the user): {quote(text, len(text))}"
        else:
            line = f"Pinned rule: {text}" if owner == "rule" else f"Pinned rule ({inline(name)}): {text}"
        notes.append(Note(f"pin {key}", line, "L0"))
    return notes


def withdrawals(shown: Iterable[str], pins: Mapping[str, str]) -> list[Note]:
    """A notice for each slot in the prompt whose pin is gone. What was sent stays until the next commit."""
    gone = [name for name in shown if name.startswith("pin ") and name.removeprefix("pin ") not in pins]
    return [Note(name, f"The pin {quote(name.partition(':')[2])} above no longer applies.", "L0") for name in gone]
