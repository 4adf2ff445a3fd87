"""Keep out the messages that say they belong to another session."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.errors import Alerts, InputError
from langgraph_ctxgc.formats.unicode import sha256
from langgraph_ctxgc.providers.blocks import text_of
from langgraph_ctxgc.state_keys import StateKey
from langgraph_ctxgc.storage.audit import Event

SESSION_KEY = "session_id"
"""In a message's `additional_kwargs`. The run's own is in its config under the same name, or else is its thread id."""
_REPORTED = StateKey("dropped", str)


def any_stamped(messages: Sequence[BaseMessage]) -> bool:
    return bool([message for message in messages if SESSION_KEY in message.additional_kwargs])


def without_foreign(history: Sequence[BaseMessage], origin: CallOrigin) -> Sequence[BaseMessage]:
    """A foreign reply takes its results along. A foreign result leaves its call unanswered."""
    session = origin.configurable.get(SESSION_KEY) or origin.configurable.get("thread_id")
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


def report_foreign(context: CallContext, alerts: Alerts) -> None:
    """Reports what `without_foreign` kept out of the heap, whenever that changes."""
    if len(context.call.history) == len(context.heap.history):
        return
    kept = set(map(id, context.heap.history))
    dropped = [message for message in context.call.history if id(message) not in kept]
    hashes = [sha256(text_of(message)) for message in dropped]
    mark = sha256("".join(hashes))[:12]
    if _REPORTED.get(context.state) == mark:
        return
    alerts.once(
        "foreign session",
        f"Messages whose additional_kwargs name another {SESSION_KEY} were kept from the model. If they belong "
        f'here, name their session in the config: {{"configurable": {{"{SESSION_KEY}": ...}}}}.',
    )
    detail = {"ids": [message.id for message in dropped]}
    context.keep(_REPORTED.set(mark))
    context.events.append(Event(context.now, "drop", "foreign session id", (), hashes, detail=detail))
