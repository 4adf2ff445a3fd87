"""What a person has decided about a step's calls, in `HumanInTheLoopMiddleware` or an approval node of the user's."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolCall
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.formats.values import strings_in
from langgraph_ctxgc.graph.channel import read_channel
from langgraph_ctxgc.graph.internals import answers_to_task, checkpointer_of, interrupts_in, reviewers_edits_key
from langgraph_ctxgc.state import STATE_KEY

_MOST_NODES_BETWEEN = 8


def edit_of(call: ToolCall, config: RunnableConfig) -> ToolCall | None:
    """The call that a reviewer has put in this one's place. The middleware leaves the model's own in the history."""
    edits = read_channel(config, reviewers_edits_key())
    action = edits.get(call["id"]) if isinstance(edits, Mapping) else None
    for answer in answers_to_task(config.get("configurable", {})):
        if isinstance(answer, Mapping) and answer.get("type") == "edit":
            action = answer.get("edited_action")
    if isinstance(action, Mapping) and isinstance(action.get("args"), dict):
        return ToolCall(name=action.get("name", call["name"]), args=action["args"], id=call["id"])
    return None


def passed_review(call: ToolCall, reply: AIMessage, config: RunnableConfig) -> bool:
    """Whether the run paused between `reply` and its tools to ask about `call`. Had the answer been no, it would not be
    about to run.

    An approval leaves no mark in the state, but the question stays with the checkpoint at which it was asked.
    """
    return any(_is_about(question, call, reply.tool_calls) for question in _questions_since(reply, config))


def _questions_since(reply: AIMessage, config: RunnableConfig) -> Iterator[Any]:
    configurable = config.get("configurable", {})
    if not isinstance(saver := checkpointer_of(configurable), BaseCheckpointSaver) or "thread_id" not in configurable:
        return
    namespace = configurable.get("checkpoint_ns", "").rpartition("|")[0]
    graph: RunnableConfig = {"configurable": {"thread_id": configurable["thread_id"], "checkpoint_ns": namespace}}
    try:
        recent = list(saver.list(graph, limit=_MOST_NODES_BETWEEN))
    except (NotImplementedError, StoreError):  # a saver that is only async, or an outage
        return
    # A pause at the present checkpoint came from inside a tool, after its call was judged.
    present, entries = configurable.get("checkpoint_map", {}).get(namespace), read_channel(config, STATE_KEY)
    for saved in recent:
        if saved.checkpoint["id"] != present and _follows(saved, reply, entries):
            yield from interrupts_in(saved.pending_writes or ())


def _follows(saved: CheckpointTuple, reply: AIMessage, entries: object) -> bool:
    """Whether a checkpoint was made after the model call. Not every kind of channel has its messages there."""
    values = saved.checkpoint["channel_values"]
    if entries and values.get(STATE_KEY) == entries:
        return True
    lists = (value for value in values.values() if isinstance(value, list))
    return bool(reply.id) and any(getattr(message, "id", None) == reply.id for value in lists for message in value)


def _is_about(question: Any, call: ToolCall, step: Sequence[ToolCall]) -> bool:
    """A question that singles out calls of the step, by id or by tool, is about those. Any other is about them all."""
    if isinstance(question, Mapping) and isinstance(requests := question.get("action_requests"), list):
        return any(r.get("name") == call["name"] and r.get("args") == call["args"] for r in requests)
    text = " ".join(strings_in(question))
    for field in ("id", "name"):
        labels = {str(other.get(field)) for other in step}
        if named := {label for label in labels if re.search(rf"(?<![\w-]){re.escape(label)}(?![\w-])", text)}:
            return str(call.get(field)) in named
    return True
