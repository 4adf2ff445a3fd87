"""Milestones: what is finished at a task boundary, how a thread keeps it, and signs that it is being redone."""

import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from typing import Any

from langchain_core.runnables import RunnableConfig

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.formats.unicode import encodable
from langgraph_ctxgc.guards.marks import MILESTONE_TOOL, REPEAT_TOOL, TRIED_TOOL
from langgraph_ctxgc.guards.pending import Objection
from langgraph_ctxgc.history.failures import ran
from langgraph_ctxgc.history.objects import PIN_TOOL, Exchange, HeapObject
from langgraph_ctxgc.history.turns import newest_first
from langgraph_ctxgc.markers import inline, quote
from langgraph_ctxgc.state_keys import StateKey
from langgraph_ctxgc.storage.audit import Event, in_order
from langgraph_ctxgc.storage.store import Store
from langgraph_ctxgc.tokens import count_tokens

RECORDED = "Milestone recorded."
_OWN_TOOLS = (MILESTONE_TOOL, PIN_TOOL, REPEAT_TOOL, TRIED_TOOL)
_MOST_TOKENS = 400
_NAME = "milestone"
"""Of the directive, of the entry in the state, and of the event."""
_LABELS = {
    "goals": "Goals reached",
    "done": "Done, not to be redone",
    "constraints": "Constraints",
    "remaining": "Left",
}
_VERIFIES = re.compile(r"test|check|lint|build|verif|status|diff|mypy|ruff|tsc|vet|fmt|format", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Milestone:
    """The state of the work at a task boundary. It replaces the milestone before it."""

    goals: Sequence[str] = ()
    """Goals reached."""
    done: Sequence[str] = ()
    """Steps done."""
    constraints: Sequence[str] = ()
    """Constraints found."""
    remaining: Sequence[str] = ()
    """What is left to do."""

    def __post_init__(self) -> None:
        for part in fields(self):
            items = getattr(self, part.name)
            if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
                raise InputError(f"A milestone's {part.name} is {items!r}. Give a list of strings.")
            object.__setattr__(self, part.name, tuple(encodable(item.strip()) for item in items if item.strip()))
        if not any(vars(self).values()):
            raise InputError("The milestone is empty. Give at least one of goals, done, constraints and remaining.")

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Milestone":
        """A part may also be one text with an item on each line, which is how the agent writes it."""
        parts = {name: stored.get(name) or () for name in _LABELS}
        return cls(**{name: part.splitlines() if isinstance(part, str) else part for name, part in parts.items()})

    def as_json(self) -> dict[str, list[str]]:
        return {name: list(items) for name, items in vars(self).items() if items}

    def require_room(self) -> None:
        """It is in every request, so it is refused rather than cut."""
        if (tokens := count_tokens(_body(self))) > _MOST_TOKENS:
            raise InputError(f"The milestone takes {tokens} tokens, and there is room for {_MOST_TOKENS}. Shorten it.")


@dataclass(frozen=True)
class Reached:
    """A milestone at its place in a history."""

    milestone: Milestone
    address: str
    by_agent: bool

    def text(self) -> str:
        author = "your own record" if self.by_agent else "set by the application"
        return f"Latest milestone ({author}, at {self.address}):\n{_body(self.milestone)}"


def written_in(item: HeapObject) -> Reached | None:
    """The milestone that the agent wrote in a step. The history is its record, so forks get the right one."""
    for exchange in reversed(item.exchanges):
        if exchange.tool == MILESTONE_TOOL and exchange.result.text == RECORDED:
            try:
                return Reached(Milestone.from_json(exchange.args), item.address, by_agent=True)
            except InputError:
                continue  # another tool of that name
    return None


@dataclass(frozen=True)
class _Latest:
    """The state holds the milestone's text, since the message that wrote it may be deleted."""

    text: dict[str, list[str]]
    at: str
    agent: bool
    token: str | None
    """That of the application's latest milestone."""


_LATEST = StateKey(_NAME, _Latest)


def follow_milestones(context: CallContext) -> tuple[Reached | None, bool]:
    """The latest milestone, and whether it was reached in this call."""
    held, token = None, None
    with suppress(InputError):  # damaged
        if stored := _LATEST.get(context.state):
            held, token = Reached(Milestone.from_json(stored.text), stored.at, stored.agent), stored.token
    reached = next(filter(None, map(written_in, reversed(context.arrivals))), None) or held
    asked = context.directives.get(_NAME)
    if asked and asked["token"] != token:
        token = asked["token"]
        # State that is rebuilt meets the application's milestone again, however old it is.
        if reached is None or context.state.sent.newest:
            reached = Reached(Milestone.from_json(asked["text"]), context.heap.objects[-1].address, by_agent=False)
    if reached is None:
        return None, False
    latest = _Latest(reached.milestone.as_json(), reached.address, reached.by_agent, token)
    context.keep(_LATEST.set(latest))
    if reached != held:
        checkpoint = context.call.origin.configurable.get("checkpoint_map", {}).get("")
        detail = {**asdict(latest), "checkpoint": checkpoint}
        context.events.append(Event(context.now, _NAME, "", [reached.address], detail=detail))
    return reached, reached != held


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


def _events(store: Store, thread_id: str) -> list[Event]:
    chains = {scope: store.audit.records(scope, kinds=[_NAME]) for scope in store.audit.scopes(thread_id)}
    return [record.event for _, record in in_order(chains)]


def does_work(call: Exchange) -> bool:
    """Whether a call gets something done, as against looking, checking or keeping notes."""
    action = call.action
    if call.tool in _OWN_TOOLS:
        return False
    return bool(action.changed) or not (action.quotes or _VERIFIES.search(f"{call.tool} {action.summary}"))


def redone(objects: Sequence[HeapObject], call: Exchange, reached: Reached | None) -> Objection | None:
    """Whether `call`, made after `objects`, does again what was finished."""
    if call.action.kind == "plan":
        return _reopened(objects, call, reached)
    action = call.action
    if reached is None or not does_work(call):
        return None
    covered = False
    for item in reversed(objects):
        covered = covered or item.address == reached.address
        for earlier in filter(ran, reversed(item.exchanges)):
            if earlier.action.key == action.key:
                if not (covered and earlier.succeeded):
                    return None
                reason = f"That call to {inline(call.tool, 60)} repeats {earlier.address}, from before the milestone."
                return Objection("drift", f"{reason} Go on with what is left.")
            # A command is run again because files changed, and a file is written again because it did.
            if (
                not covered
                and earlier.action.changed
                and (action.kind == "run" or earlier.action.changed == action.changed)
            ):
                return None
    return None


def forgotten_todos(objects: Sequence[HeapObject]) -> list[str]:
    """The completed to-do items that the agent's latest list no longer shows, newest first."""
    lists = (dict(_todos(exchange)) for exchange in newest_first(objects) if exchange.action.kind == "plan")
    latest = next(filter(None, lists), None)
    return [text for text in _finished_todos(objects) if text not in latest] if latest else []


def _finished_todos(objects: Sequence[HeapObject]) -> dict[str, str]:
    """The to-do items that the agent last marked as completed, with where, newest first."""
    latest: dict[str, str | None] = {}
    for exchange in newest_first(objects):
        if exchange.action.kind == "plan":
            for text, completed in _todos(exchange):
                latest.setdefault(text, exchange.address if completed else None)
    return {text: address for text, address in latest.items() if address}


def _reopened(objects: Sequence[HeapObject], call: Exchange, reached: Reached | None) -> Objection | None:
    if not (opened := [text for text, completed in _todos(call) if not completed]):
        return None
    finished = {_plain(text): address for text, address in _finished_todos(objects).items()}
    if reached:
        finished |= {_plain(text): reached.address for text in (*reached.milestone.goals, *reached.milestone.done)}
    again = [f"{quote(text, 100)} ({finished[_plain(text)]})" for text in opened if _plain(text) in finished]
    if not again:
        return None
    return Objection("drift", f"Your plan lists work that is already done: {', '.join(again[:5])}. Do not redo it.")


def _todos(exchange: Exchange) -> Iterator[tuple[str, bool]]:
    for value in exchange.args.values():
        for item in value if isinstance(value, list) else ():
            if isinstance(item, Mapping) and isinstance(status := item.get("status"), str):
                names = ("content", "step", "task", "title", "text", "description")
                if text := next((item[name] for name in names if isinstance(item.get(name), str)), ""):
                    yield text, status.lower() in ("completed", "complete", "done", "finished")


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).strip(".-*• ")


def _body(milestone: Milestone) -> str:
    parts = ((label, getattr(milestone, name)) for name, label in _LABELS.items())
    return "\n".join(
        f"{label}: {' '.join(quote(item, len(item)) for item in items)}" for label, items in parts if items
    )
