"""Keep a file that repeats a conversation from counting its model calls twice."""

from collections import Counter
from dataclasses import dataclass

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_ctxgc.formats.json_records import JsonNode
from langgraph_ctxgc.replay.logs.conversation import NO_RESULT, Conversation


@dataclass(frozen=True)
class FoundConversation:
    conversation: Conversation
    origin: JsonNode
    identity: tuple[str, ...]
    """The ids in the objects around it, such as a thread_id. Conversations with different ids never overlap."""


def without_copies(found: list[FoundConversation], skipped: Counter[str]) -> list[Conversation]:
    """Each conversation once. Histories that overlap in part are refused, since any count of them would be a guess."""
    distinct: dict[object, FoundConversation] = {}
    for each in found:
        log = each.conversation
        distinct.setdefault((each.identity, log.format, log.times, *map(_fingerprint, log.messages)), each)
    if copies := len(found) - len(distinct):
        skipped["copies of a conversation"] += copies
    if len(distinct) > 1:
        _refuse_overlaps(list(distinct.values()))
    return [each.conversation for each in distinct.values()]


def _refuse_overlaps(found: list[FoundConversation]) -> None:
    """Raise if one history ends with what another begins with, and that part holds a prompt and its reply."""
    bodies = [[m for m in each.conversation.messages if m.type != "system" and m.text != NO_RESULT] for each in found]
    prints = [list(map(_fingerprint, body)) for body in bodies]
    openings: dict[object, list[int]] = {}
    for index, each in enumerate(found):
        openings.setdefault((each.identity, *prints[index][:2]), []).append(index)
    for index, (each, own) in enumerate(zip(found, prints, strict=True)):
        for start in range(len(own) - 1):
            for other in openings.get((each.identity, *own[start : start + 2]), ()):
                shared = min(len(own) - start, len(prints[other]))
                if (
                    own != prints[other]
                    and own[start + shared - 1] == prints[other][shared - 1]
                    and own[start : start + shared] == prints[other][:shared]
                    and any(message.type == "ai" for message in bodies[other][:shared])
                ):
                    first, second = sorted([index, other])
                    raise found[second].origin.error(
                        f"this history overlaps the one at {found[first].origin.place()}, so its model calls would "
                        "be counted twice. Keep only the last state of each conversation, give separate "
                        "conversations a thread_id each, or export whole traces from LangSmith or Langfuse"
                    )


def _fingerprint(message: BaseMessage) -> int:
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    return hash((message.type, message.text, *(f"{call['name']} {call['args']}" for call in calls)))
