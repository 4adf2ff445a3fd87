"""Puts an archive's messages back into steps. A result that was replayed or edited arrives long after its call."""

from collections.abc import Iterable

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

Step = list[BaseMessage]


def versions(messages: Iterable[BaseMessage]) -> list[Step]:
    """Each step as it first stood, and again wherever a part of it was replaced."""
    steps: list[Step] = []
    by_call: dict[str | None, Step] = {}
    newest_is_a_version = False
    by_id: dict[str | None, BaseMessage] = {}
    for message in messages:
        # A checkpoint may give a message back with its keys in another order, and then it is archived again.
        if message.id and by_id.get(message.id) == message:
            continue
        by_id[message.id] = message
        calls = [message.tool_call_id] if isinstance(message, ToolMessage) else _call_ids(message)
        earlier = next((by_call[id] for id in calls if id in by_call), None)
        is_newest = bool(steps) and earlier is steps[-1]
        if isinstance(message, ToolMessage):
            place = _place_of(message, earlier) if earlier else None
            if earlier is None or (is_newest and place is None):
                if steps and isinstance(steps[-1][0], AIMessage):
                    steps[-1].append(message)
                else:
                    steps.append([message])
                continue
            step = [*earlier, message] if place is None else [*earlier[:place], message, *earlier[place + 1 :]]
        else:
            earlier = earlier if earlier and message.id and earlier[0].id == message.id else None
            step = [message, *(earlier or [])[1:]]
        if earlier and is_newest and newest_is_a_version:  # No reply came between, so no model saw that one.
            steps.pop()
        steps.append(step)
        newest_is_a_version = earlier is not None
        by_call.update(dict.fromkeys(_call_ids(step[0]), step))
    return steps


def _place_of(result: ToolMessage, step: Step) -> int | None:
    """Of the result that it replaces. None if its call has none yet."""
    id = result.tool_call_id
    places = [place for place, other in enumerate(step) if isinstance(other, ToolMessage) and other.tool_call_id == id]
    return places[-1] if len(places) >= _call_ids(step[0]).count(id) else None


def _call_ids(message: BaseMessage) -> list[str | None]:
    if not isinstance(message, AIMessage):
        return []
    return [call["id"] for call in message.tool_calls] + [call["id"] for call in message.invalid_tool_calls]
