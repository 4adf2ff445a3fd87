"""Keep out the messages that say they belong to another session."""

from collections.abc import Sequence
from dataclasses import replace

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.core.objects import sha256
from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.providers.blocks import text_of
from langgraph_ctxgc.runtime.alerts import Alerts
from langgraph_ctxgc.runtime.call import Extension, Site, Turn
from langgraph_ctxgc.store.audit import Event

SESSION_KEY = "session_id"
"""In a message's `additional_kwargs`. The run's own is in its config under the same name, or else is its thread id."""
_EXTRA = "dropped"


def any_stamped(messages: Sequence[BaseMessage]) -> bool:
    return bool([message for message in messages if SESSION_KEY in message.additional_kwargs])


def without_foreign(history: Sequence[BaseMessage], site: Site) -> Sequence[BaseMessage]:
    """A foreign reply takes its results along. A foreign result leaves its call unanswered."""
    session = site.configurable.get(SESSION_KEY) or site.configurable.get("thread_id")
    if session is None or not any_stamped(history):
        return history
    kept, in_foreign_step = [], False
    for message in history:
        foreign = str(message.additional_kwargs.get(SESSION_KEY) or session) != str(session)
        if message.type != "tool":
            in_foreign_step = foreign and bool(getattr(message, "tool_calls", None))
        if not (foreign or in_foreign_step):
            kept.append(message)
    return kept


def require_own_messages(given: Sequence[BaseMessage], kept: Sequence[BaseMessage]) -> None:
    """For a history of which only system messages are left."""
    if len(kept) < len(given):
        raise InputError(
            f"Every message names another {SESSION_KEY} in its additional_kwargs, so none may reach the model. "
            f'Name their session in the config: {{"configurable": {{"{SESSION_KEY}": ...}}}}.'
        )


class Sessions(Extension):
    """Reports what `without_foreign` kept out of the heap, whenever that changes."""

    def __init__(self, alerts: Alerts) -> None:
        self._alerts = alerts

    def begin(self, turn: Turn) -> None:
        if len(turn.call.history) == len(turn.heap.history):
            return
        kept = set(map(id, turn.heap.history))
        dropped = [message for message in turn.call.history if id(message) not in kept]
        hashes = [sha256(text_of(message)) for message in dropped]
        mark = sha256("".join(hashes))[:12]
        if turn.state.extras.get(_EXTRA) == mark:
            return
        turn.state = replace(turn.state, extras={**turn.state.extras, _EXTRA: mark})
        detail = {"ids": [message.id for message in dropped]}
        turn.events.append(Event(turn.now, "drop", "foreign session id", (), hashes, detail=detail))
        self._alerts.once(
            "foreign session",
            f"Messages whose additional_kwargs name another {SESSION_KEY} were kept from the model. If they belong "
            f'here, name their session in the config: {{"configurable": {{"{SESSION_KEY}": ...}}}}.',
        )
