"""Finds and strips a reply's reasoning. A reasoning block is sent unchanged or not at all."""

from langchain_core.messages import AIMessage

from langgraph_ctxgc.providers.blocks import Block, field_of, kind_of, native, type_of, without
from langgraph_ctxgc.providers.calls import GEMINI_SIGNATURES, OPENAI_ITEM_IDS
from langgraph_ctxgc.providers.catalog import Provider, provider_of_reply
from langgraph_ctxgc.providers.pairing import non_empty

_KEYS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", GEMINI_SIGNATURES)
_ITEMS = ("text", "output_text", "refusal", "function_call", "custom_tool_call")


def has_reasoning(reply: AIMessage) -> bool:
    """Whether a reply carries reasoning or a signature of it, in any format."""
    if reply.additional_kwargs and any(reply.additional_kwargs.get(key) for key in _KEYS):
        return True
    if isinstance(reply.content, str):
        return False
    blocks = (block for block in reply.content if kind_of(block) != "other")
    return any(kind_of(block) == "reasoning" or field_of(block, "signature") for block in blocks)


def loses_reasoning(reply: AIMessage, reader: Provider, *, unsigned: bool) -> bool:
    """Whether `reader` cannot take the reply's reasoning. `unsigned`: what precedes the reply has changed since."""
    writer = provider_of_reply(reply) or reader
    # Names cannot tell: a reply names the model behind an alias. And reasoning outside the content is sent only by
    # the client that put it there.
    foreign = bool(reader.api and writer.api) and reader.api != writer.api and not isinstance(reply.content, str)
    return foreign or (unsigned and "bound" in (writer.reasoning, reader.reasoning))


def without_reasoning(reply: AIMessage) -> AIMessage:
    """The reply with no trace of its reasoning, and still valid. The same object if it has none."""
    if not has_reasoning(reply):
        return reply
    content = reply.content
    if not isinstance(content, str):
        content = [_untied(block) for block in content if kind_of(block) != "reasoning"] or ""
    extras = without(reply.additional_kwargs, *_KEYS, OPENAI_ITEM_IDS)
    # In LangChain's older format for the Responses API, the id of the message is the id of its item.
    tied = "reasoning" in reply.additional_kwargs and (reply.id or "").startswith("msg_")
    update = {"content": content, "additional_kwargs": extras, "id": None if tied else reply.id}
    return non_empty(reply.model_copy(update=update))


def _untied(block: Block) -> Block:
    """OpenAI refuses an item whose id says that it followed reasoning, when that reasoning is missing."""
    if isinstance(block, str) or kind_of(block) == "other":  # Its signature is its own, as a compaction's is.
        return block
    if type_of(block) not in _ITEMS:
        return without(block, "signature", "item_id")
    item = without(native(block), "signature", "id")
    return item if native(block) is block else {**block, "value": item}
