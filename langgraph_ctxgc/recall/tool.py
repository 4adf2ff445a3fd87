"""The agent's `recall` tool."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_ctxgc.calls.options import DEFAULT_BUDGET, Options
from langgraph_ctxgc.calls.tool_spec import STRING, ToolAnswer, ToolRun, ToolSpec
from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.media_words import describe_media
from langgraph_ctxgc.history.objects import RECALL_TOOL
from langgraph_ctxgc.providers.blocks import MARKER_KEYS, media_of, media_tokens, takes_text
from langgraph_ctxgc.providers.catalog import provider_of_reply
from langgraph_ctxgc.recall.answers import FAILURES, Wanted, recall_text
from langgraph_ctxgc.recall.archived import ArchivedHistory
from langgraph_ctxgc.recall.pages import paged

_TAKE_MEDIA_IN_RESULTS = ("anthropic", "bedrock", "gemini", "responses")
_TEXT_ALONE = "openai"
"""Chat Completions."""
_PAGE_SHARE = 0.4
"""Of what the system text and the tools leave, so that two pages arrive whole in one step."""
_SEARCH_SHARE, _FOR_THE_STEP, _LEAST_FOUND = 0.55, 200, 2_000


def recall_tool(options: Options) -> ToolSpec:
    properties = {"address": STRING, "lines": STRING, "page": {"type": "integer"}, "query": STRING}
    description = 'Get back text that left your context, by address (lines like "10-40") or by search query.'
    return ToolSpec(RECALL_TOOL, description, properties, partial(_recall, options))


def _recall(
    options: Options, /, run: ToolRun, address: Any = "", lines: Any = "", page: Any = 1, query: Any = ""
) -> ToolAnswer:
    if not str(page).isdecimal() or len(str(page)) > 6:
        raise InputError("page is a whole number, from 1.")
    with run.conversation() as thread:
        budget = thread.state.sent.budget or options.budget or DEFAULT_BUDGET
        room = max(int((budget - thread.state.sent.overhead) * _PAGE_SHARE), 50)
        is_search = bool(str(query).strip()) and not str(address).strip()
        wanted = Wanted(str(address), str(lines), str(query), every_match=is_search and int(page) > 1)
        page = int(page) - wanted.every_match
        archived = ArchivedHistory.at(thread.origin)
        handoff = options.policy.handoff
        # A few more passages are not worth the commit that they would force.
        spare = budget - thread.state.sent.tokens - _FOR_THE_STEP - (handoff.instruction if handoff else 0)
        most = int((budget - thread.state.sent.overhead) * _SEARCH_SHARE)
        tokens = min(wanted.tokens, most, spare if spare >= _LEAST_FOUND else most)
        wanted = replace(wanted, tokens=tokens, view_stays=tokens <= spare)
        text = recall_text(thread.heap, thread.state, wanted, archived)
        whole = wanted.address.strip() if not (query or lines or int(page) > 1) else ""
        messages = _messages_at(whole, thread.heap, archived) if whole else []
        api = _api_of(thread.heap.history)
    if is_search and not wanted.every_match:
        return text
    return _with_media(paged(text, page, room, numbered_from=1 + wanted.every_match), messages, api, budget)


def _api_of(history: Sequence[BaseMessage]) -> str:
    """The format in which the latest reply came."""
    for reply in reversed(history[-50:]):
        if isinstance(reply, AIMessage) and (provider := provider_of_reply(reply)):
            return "responses" if reply.response_metadata.get("object") == "response" else provider.api
    return ""


def _messages_at(address: str, heap: Heap, archived: ArchivedHistory | None) -> Sequence[BaseMessage]:
    if archived and not heap.get(address) and address != FAILURES:
        heap = archived.holding(address)
    item, exchange = heap.get(address), heap.exchange(address)
    if exchange and exchange.message and address == exchange.address:
        return [exchange.message]
    return heap.messages_of(item) if item and address == item.address else []


def _fits_a_result(message: BaseMessage, api: str) -> bool:
    """What came in a result can mostly go back in one. Of the user's attachments, images and documents may."""
    if not isinstance(message.content, list) or not takes_text(message):
        return False
    if message.type == "tool":
        return api != _TEXT_ALONE
    return api in _TAKE_MEDIA_IN_RESULTS and not re.search(r"(\[|× )(recording|video)\b", describe_media(message))


def _with_media(text: str, messages: Sequence[BaseMessage], api: str, budget: int) -> ToolAnswer:
    """A block that the provider refuses would fail every later call too, so in doubt it is only named."""
    blocks: list[dict[str, Any]] = []
    room = budget // 2
    for message in filter(media_of, messages):
        if _fits_a_result(message, api) and media_tokens(message) <= room:
            room -= media_tokens(message)
            blocks += [{k: v for k, v in block.items() if k not in MARKER_KEYS} for block in media_of(message)]
            text += f"\n{describe_media(message)}"
        else:
            text += f"\n{describe_media(message)} stood here, and cannot be shown in a result."
    return [{"type": "text", "text": text.strip()}, *blocks] if blocks else text
