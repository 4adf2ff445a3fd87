"""Gather a thread's pins from the constructor, the application and the agent."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.calls.tool_spec import STRING, ToolRun, ToolSpec
from langgraph_ctxgc.errors import PinError, StoreError
from langgraph_ctxgc.formats.unicode import encodable
from langgraph_ctxgc.history.objects import PIN_TOOL
from langgraph_ctxgc.pins.slots import (
    PINNED,
    UNPINNED,
    pin_notes,
    require_room,
    slot,
    with_agent_pins,
    with_pin,
    withdrawals,
)
from langgraph_ctxgc.state import Note
from langgraph_ctxgc.storage.database import lock_thread
from langgraph_ctxgc.storage.directives import UNDELIVERED
from langgraph_ctxgc.storage.store import Store
from langgraph_ctxgc.view.view import View

PINS_DIRECTIVE = "pins"
"""The application's pins by name. A removed one stays as None, so that the copy in the thread's state goes too."""


class Pins:
    def __init__(self, rules: Sequence[str], room: int) -> None:
        self.rules = {slot("rule", str(number)): encodable(rule) for number, rule in enumerate(rules, 1)}
        self.room = room
        require_room(self.rules, room)

    def with_application(self, pins: Mapping[str, str], directives: Mapping[str, Any]) -> dict[str, str]:
        wanted = {slot("app", name): text for name, text in directives.get(PINS_DIRECTIVE, {}).items()}
        return {key: text for key, text in {**pins, **wanted}.items() if text}

    def gather(self, context: CallContext) -> list[Note]:
        """Updates the state's pins, and returns the notes that every request must hold."""
        noted = with_agent_pins(context.state.pins, (x for item in context.arrivals for x in item.exchanges))
        pins, origin = self.with_application(noted, context.directives), context.call.origin
        context.state = replace(context.state, pins=pins)
        if origin.store and UNDELIVERED in context.directives:
            with suppress(StoreError):  # The audit log reports an outage.
                origin.store.directives.remove_if(str(origin.thread_id), UNDELIVERED, context.directives[UNDELIVERED])
        return list(pin_notes({**self.rules, **pins}))

    def withdrawn(self, context: CallContext, view: View) -> Iterable[Note]:
        return withdrawals(view.notes, {**self.rules, **context.state.pins})

    def tool(self) -> ToolSpec:
        description = "Keep a short note in your context for good. No text removes it."
        return ToolSpec(PIN_TOOL, description, {"name": STRING, "text": STRING}, self._pin_by_agent, ["name"])

    def set_by_application(self, store: Store, thread_id: str, name: str, text: str | None) -> None:
        with store.database.write() as tx:
            lock_thread(tx, thread_id)
            directives = store.directives.of(thread_id)
            checked = with_pin(self.with_application(self.rules, directives), "app", name, text, self.room)
            named = {**directives.get(PINS_DIRECTIVE, {}), name: checked.get(f"app:{name}")}
            store.directives.put(thread_id, PINS_DIRECTIVE, named)

    def _pin_by_agent(self, run: ToolRun, name: Any = "", text: Any = "") -> str:
        """It only checks. The next call reads the pin from the history."""
        with run.conversation() as thread:
            arrived = (x for item in thread.heap.objects[-1:] for x in item.exchanges)
            pins = {**self.rules, **with_agent_pins(thread.state.pins, arrived)}
        # Calls of one step run side by side, so each counts those ahead of it.
        for call in thread.pending:
            other_name, other_text = call["args"].get("name"), call["args"].get("text") or ""
            if call["name"] == PIN_TOOL:
                if (other_name, other_text) == (name, text):
                    break
                with suppress(PinError):
                    pins = with_pin(pins, "agent", other_name, str(other_text), self.room)
        with_pin(pins, "agent", name, str(text), self.room)
        return PINNED if str(text) else UNPINNED
