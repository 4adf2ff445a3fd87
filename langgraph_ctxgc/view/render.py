"""One object as the model sees it: valid for every provider, with its edits applied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from langgraph_ctxgc.budget.inputs import ViewInputs
from langgraph_ctxgc.formats.unicode import encodable
from langgraph_ctxgc.formats.values import as_json
from langgraph_ctxgc.history import stubs
from langgraph_ctxgc.history.media_words import describe_media
from langgraph_ctxgc.history.objects import Exchange, HeapObject
from langgraph_ctxgc.markers import block, data, defuse, inline, pointer
from langgraph_ctxgc.providers.blocks import hidden_text_of, media_tokens, text_of, with_text
from langgraph_ctxgc.providers.calls import with_calls
from langgraph_ctxgc.providers.citations import without_citations
from langgraph_ctxgc.providers.links import without_linked
from langgraph_ctxgc.providers.media import MediaPrices
from langgraph_ctxgc.providers.pairing import match_results, non_empty, valid_step
from langgraph_ctxgc.providers.reasoning import loses_reasoning, without_reasoning
from langgraph_ctxgc.providers.server_tools import as_the_model_reads, loaded_tools
from langgraph_ctxgc.state import Edit
from langgraph_ctxgc.tokens import count_tokens
from langgraph_ctxgc.view.shortened import shortened

MESSAGE_TOKENS = 4
_CALL_TOKENS = 3
_STRAY_TOKENS = 1_000
_KEPT_RENDERINGS = 4


@dataclass(frozen=True)
class Rendering:
    parts: tuple[int | BaseMessage, ...]
    """A number stands for the history's own message at that offset in the object."""
    tokens: int
    untouched: bool
    loads: tuple[str, ...] = ()
    """The deferred tools that it brings into the prompt. `tokens` leaves them out."""


def render(
    inputs: ViewInputs,
    item: HeapObject,
    edits: tuple[Edit, ...] = (),
    *,
    unsigned: bool = False,
    lost: frozenset[str] = frozenset(),
) -> Rendering:
    """`lost` has the ids and the cited sources that the request lacks. What names them is taken out."""
    key = (edits, unsigned, lost, inputs.style)
    known: Rendering | None = item.renderings.get(key)
    if known is None:
        originals = inputs.heap.messages_of(item)
        by_address = {edit.address: edit for edit in edits}
        if item.kind == "step":
            messages = _step(inputs, item, originals, by_address, unsigned)
        else:
            messages = [_message(inputs, item, originals[0], by_address.get(item.address))]
        if lost:
            messages = without_linked(
                [without_citations(m, lost) for m in messages], lost, _in_place_of(inputs, item, lost)
            )
        offsets = {id(message): offset for offset, message in enumerate(originals)}
        parts = tuple(offsets.get(id(message), message) for message in messages)
        counted = {passage.text: passage for passage in (item.said, *(x.result for x in item.exchanges))}
        tokens = 0
        for message in as_the_model_reads(messages):
            text = text_of(message)
            tokens += (counted[text].tokens if text in counted else count_tokens(text)) + besides_text(
                message, inputs.provider.media
            )
        loads = tuple(name for message in messages for name in loaded_tools(message))
        if len(item.renderings) >= _KEPT_RENDERINGS:
            item.renderings.clear()
        known = item.renderings[key] = Rendering(parts, max(tokens, 1), parts == tuple(range(len(originals))), loads)
    return known


def _in_place_of(inputs: ViewInputs, item: HeapObject, lost: frozenset[str]) -> str:
    gone = [x for x in item.served if x.call["id"] in lost] or item.exchanges
    tools, size = ", ".join(dict.fromkeys(x.tool for x in gone)), sum(len(x.result.text) for x in gone)
    return f"<ctxgc-masked {inline(tools, 80)}, {size} characters; {pointer(item.address, recall=inputs.recall)}>"


def besides_text(message: BaseMessage, prices: MediaPrices) -> int:
    tokens = MESSAGE_TOKENS + media_tokens(message, prices) + count_tokens(hidden_text_of(message))
    if isinstance(message, AIMessage):
        calls: list[Mapping[str, Any]] = [*message.tool_calls, *message.invalid_tool_calls]
        tokens += sum(_CALL_TOKENS + count_tokens(f"{call['name']}{as_json(call['args'])}") for call in calls)
    return tokens


def _message(inputs: ViewInputs, item: HeapObject, message: BaseMessage, edit: Edit | None) -> BaseMessage:
    if edit and item.kind == "user" and 0 < (attached := media_tokens(message, inputs.provider.media)) < edit.tokens:
        text = stubs.cut(item.text, item.address, edit.tokens - attached, recall=inputs.recall)
        return with_text(message, text, keep_media=True)
    text = stubs.cut_text(item, edit, recall=inputs.recall) if edit else encodable(item.text)
    if edit and (media := describe_media(message)):
        text += f"\n<ctxgc-trimmed without {media}>"
    if item.kind == "system" and not (item.served or inputs.heap.links.open_turn(item.index)):
        # Several providers refuse, hoist or drop a system message that is not at the head. But only such a message
        # can change the tools, and a user's would end an open turn.
        return HumanMessage(block("system", text), id=message.id)
    if isinstance(message, ToolMessage):
        return _stray(text, message)
    return non_empty(message if text == item.text and not edit else with_text(message, text, keep_media=not edit))


def _stray(text: str, result: BaseMessage) -> HumanMessage:
    return HumanMessage(f"A tool result whose call is missing:\n{data(text)}", id=result.id)


def _step(
    inputs: ViewInputs, item: HeapObject, originals: Sequence[BaseMessage], edits: Mapping[str, Edit], unsigned: bool
) -> list[BaseMessage]:
    reply, results = cast(AIMessage, originals[0]), cast(list[ToolMessage], list(originals[1:]))
    strays = [results[i] for i in match_results(reply, results)[1]]
    for exchange in item.exchanges:
        if exchange.offset and not exchange.for_code:
            at = exchange.offset - 1
            results[at] = _result(inputs, exchange, results[at], edits.get(exchange.address))
    if loses_reasoning(reply, inputs.provider, unsigned=unsigned):
        reply = without_reasoning(reply)
    edit = edits.get(item.address)
    if (text := stubs.cut_text(item, edit, recall=inputs.recall) if edit else encodable(item.text)) != item.text:
        reply = with_text(reply, text, keep_media=True)
    if any(address.count(".") > 1 for address in edits) or not all(x.arguments.encodable for x in item.exchanges):
        calls = [stubs.masked_call(x, edits, recall=inputs.recall) for x in item.exchanges[: len(reply.tool_calls)]]
        reply = with_calls(reply, calls)
    step = valid_step(reply, results, taken=inputs.heap.reused_ids(item), salt=item.address)
    room = _STRAY_TOKENS // max(len(strays), 1)
    return [*step, *(_stray(stubs.cut(text_of(s), item.address, room, recall=inputs.recall), s) for s in strays)]


def _result(inputs: ViewInputs, exchange: Exchange, result: ToolMessage, edit: Edit | None) -> ToolMessage:
    if edit is None:
        text = defuse(exchange.result.text)
        return result if text == exchange.result.text else with_text(result, text, keep_media=True)
    if edit.kind != "trim":
        return with_text(result, stubs.masked_result(exchange, edit, recall=inputs.recall), keep_media=False)
    keep_media = media_tokens(result, inputs.provider.media) <= edit.tokens
    text, record = shortened(exchange, edit.tokens, inputs)
    if not keep_media and (media := describe_media(result)):
        text += f"\n<ctxgc-trimmed without {media}; {pointer(exchange.address, recall=inputs.recall)}>"
    trimmed = with_text(result, text, keep_media=keep_media)
    return trimmed.model_copy(update={"response_metadata": {**result.response_metadata, "ctxgc": record}})
