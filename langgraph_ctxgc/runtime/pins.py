"""Gather a thread's pins from the constructor, the application and the agent."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from langgraph_ctxgc.core.ledgers.pins import pin_notes, require_room, slot, with_agent_pins, withdrawals
from langgraph_ctxgc.core.markers import encodable
from langgraph_ctxgc.core.state import Note
from langgraph_ctxgc.core.view import View
from langgraph_ctxgc.runtime.call import Extension, Turn

PINS_DIRECTIVE = "pins"
"""The application's pins by name. A removed one stays as None, so that the copy in the thread's state goes too."""


class Pins(Extension):
    def __init__(self, rules: Sequence[str], room: int) -> None:
        self.rules = {slot("rule", str(number)): encodable(rule) for number, rule in enumerate(rules, 1)}
        self.room = room
        require_room(self.rules, room)

    def with_application(self, pins: Mapping[str, str], directives: Mapping[str, Any]) -> dict[str, str]:
        wanted = {slot("app", name): text for name, text in directives.get(PINS_DIRECTIVE, {}).items()}
        return {key: text for key, text in {**pins, **wanted}.items() if text}

    def begin(self, turn: Turn) -> None:
        pins = with_agent_pins(turn.state.pins, (x for item in turn.arrivals for x in item.exchanges))
        turn.state = replace(turn.state, pins=self.with_application(pins, turn.directives))
        turn.standing += pin_notes({**self.rules, **turn.state.pins})

    def notes(self, turn: Turn, view: View) -> Iterable[Note]:
        return withdrawals(view.notes, {**self.rules, **turn.state.pins})
