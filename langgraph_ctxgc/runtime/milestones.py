"""Keep a thread's latest milestone, whether the agent or the application wrote it, and the way back to it."""

import uuid
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig

from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.guards.milestones import Milestone, Reached, written_in
from langgraph_ctxgc.runtime.call import Turn
from langgraph_ctxgc.store.audit import Event
from langgraph_ctxgc.store.store import Store

_NAME = "milestone"
"""Of the directive, of the entry in the state, and of the event."""


def follow_milestones(turn: Turn) -> Reached | None:
    """The state holds the milestone's text, since the message that wrote it may be deleted."""
    stored: Any = turn.state.extras.get(_NAME)
    held, token = None, None
    with suppress(InputError, AttributeError, KeyError, TypeError):  # none yet, or damaged
        held, token = _reached(stored), stored["token"]
    reached = next(filter(None, map(written_in, reversed(turn.arrivals))), None) or held
    asked = turn.directives.get(_NAME)
    if asked and asked["token"] != token:
        token = asked["token"]
        # State that is rebuilt meets the application's milestone again, however old it is.
        if reached is None or turn.state.sent.newest:
            reached = Reached(Milestone.from_json(asked["text"]), turn.heap.objects[-1].address, by_agent=False)
    if reached is None:
        return None
    entry = {"text": reached.milestone.as_json(), "at": reached.address, "agent": reached.by_agent, "token": token}
    turn.state = replace(turn.state, extras={**turn.state.extras, _NAME: entry})
    if reached != held:
        checkpoint = turn.call.site.configurable.get("checkpoint_map", {}).get("")
        turn.events.append(Event(turn.now, _NAME, "", [reached.address], detail={**entry, "checkpoint": checkpoint}))
    return reached


def just_reached(turn: Turn) -> Reached | None:
    """The milestone that `follow_milestones` found to be new in this call."""
    return next((_reached(event.detail) for event in turn.events if event.kind == _NAME), None)


def set_milestone(store: Store, thread_id: str, milestone: Milestone) -> None:
    if not isinstance(milestone, Milestone):
        raise InputError(f"{milestone!r} is no milestone. Give one like Milestone(done=[...], remaining=[...]).")
    milestone.require_room()
    store.directives.put(thread_id, _NAME, {"token": uuid.uuid4().hex[:12], "text": milestone.as_json()})


def last_milestone(store: Store, thread_id: str) -> Milestone | None:
    asked, events = store.directives.of(thread_id).get(_NAME), _events(store, thread_id)
    if asked and all(event.detail["token"] != asked["token"] for event in events):
        return Milestone.from_json(asked["text"])  # no model call has seen it yet
    return Milestone.from_json(events[-1].detail["text"]) if events else None


def config_at_milestone(store: Store, thread_id: str) -> RunnableConfig:
    checkpoints = [event.detail["checkpoint"] for event in _events(store, thread_id)]
    if not checkpoints or not checkpoints[-1]:
        raise InputError(
            f"Thread {thread_id!r} has no milestone to resume from. One counts once a model call has followed it, "
            "in a graph with a checkpointer."
        )
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": "", "checkpoint_id": checkpoints[-1]}}


def _reached(entry: Any) -> Reached:
    return Reached(Milestone.from_json(entry["text"]), entry["at"], entry["agent"])


def _events(store: Store, thread_id: str) -> list[Event]:
    records = (
        record for scope in store.audit.scopes(thread_id) for record in store.audit.records(scope, kinds=[_NAME])
    )
    return sorted((record.event for record in records), key=lambda event: event.time)
