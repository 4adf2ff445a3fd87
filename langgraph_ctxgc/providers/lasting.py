"""Finds the messages that must stay because they add or remove tools, change a setting or open a sandbox."""

from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage

from langgraph_ctxgc.formats.values import as_json
from langgraph_ctxgc.providers.blocks import field_of, items_of


def settings_in(message: BaseMessage) -> Iterator[tuple[str, bool]]:
    """The name of each thing that it sets, and whether that replaces what an earlier message set under the name.

    A tool's definition is not replaced, since a later change may refer to it.
    """
    for item in items_of(message):
        kind, tool = item.get("type"), item.get("tool")
        if isinstance(tool, dict) and kind in ("tool_addition", "tool_removal"):
            if definition := tool.get("definition"):
                yield as_json(definition), False
            named = definition or tool
            yield f"tool {named.get('server_name') or named.get('mcp_server_name')} {named.get('name')}", True
        elif kind == "additional_tools":
            yield from ((f"tool {each.get('name') or as_json(each)}", True) for each in item.get("tools") or ())
        elif kind == "configuration_update":
            yield from ((f"setting {key}", True) for key in item.keys() - {"type", "id"})
        elif field_of(item, "container_id"):  # OpenAI goes on in the container of a call that is in the request.
            yield "container", True


def container_of(message: BaseMessage) -> dict[str, Any] | None:
    """Claude's sandbox. Its client sends the id that the newest reply has in its metadata."""
    container = message.response_metadata.get("container")
    return container if isinstance(container, dict) and container.get("id") else None


def with_container(messages: Sequence[BaseMessage], container: dict[str, Any], id: str) -> list[BaseMessage]:
    """The request, with the container on its last reply. If it has none, on an empty one, which the client drops."""
    request = list(messages)
    last = next((at for at in reversed(range(len(request))) if isinstance(request[at], AIMessage)), None)
    if last is None:
        last = next(at for at, message in enumerate(request) if not isinstance(message, SystemMessage))
        request.insert(last, AIMessage("", id=id))
    metadata = {**request[last].response_metadata, "container": container}
    request[last] = request[last].model_copy(update={"response_metadata": metadata})
    return request


def with_system_messages_placed(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Claude takes a later system message only between the user's turn and a reply, so each waits for that place."""
    request: list[BaseMessage] = []
    waiting: list[BaseMessage] = []
    for message in messages:
        later = isinstance(message, SystemMessage) and request and not isinstance(request[-1], SystemMessage)
        if later and all(item.get("type") != "additional_tools" for item in items_of(message)):
            waiting.append(message)
            continue
        if waiting and isinstance(message, AIMessage) and not isinstance(request[-1], AIMessage):
            request, waiting = request + waiting, []
        request.append(message)
    return request + waiting
