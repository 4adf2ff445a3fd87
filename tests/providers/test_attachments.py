"""Attachments are priced for the provider in use, and reach the model or fail the call."""

import base64
import io
import json
import wave

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from pypdf import PdfWriter

from langgraph_ctxgc import BudgetError, ContextGC
from tests.support.agents import THREAD, Scripted, build, source
from tests.support.mock_providers import GeminiServer


def attachment(kind, mime, data):
    return {"type": kind, "mime_type": mime, "base64": base64.b64encode(data).decode()}


def pdf(pages):
    writer, file = PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(595, 842)
    writer.write(file)
    return attachment("file", "application/pdf", file.getvalue())


def wav(seconds, rate=8000):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        writer.writeframes(bytes(2 * rate * seconds))
    return attachment("audio", "audio/wav", file.getvalue())


def asking(block, text="Sum this up.", **fields):
    return HumanMessage([{"type": "text", "text": text}, block], **fields)


def media_of(message):
    return [block for block in message.content_blocks if block["type"] != "text"]


def agent_for(model, provider="anthropic"):
    return build("middleware", ContextGC(32_000, provider=provider), model, checkpointer=InMemorySaver())


@pytest.mark.parametrize(
    ("provider", "block", "tokens"),
    [
        ("gemini", pdf(20), 11_200),
        ("gemini:gemini-2.5-pro", pdf(20), 5160),
        ("anthropic", pdf(20), 40_000),
        ("gemini", wav(10), 320),
        ("gemini", wav(10, rate=48_000), 320),
        ("openai", wav(10), 100),
        ("gemini", attachment("video", "video/webm", bytes(500_000)), 204),
        ("gemini", attachment("file", "application/pdf", b"%PDF-1.7 damaged %%EOF"), 560),
    ],
    ids=lambda value: value["mime_type"] if isinstance(value, dict) else None,
)
def test_the_price_follows_the_provider_and_the_length(provider, block, tokens):
    gc = ContextGC(100_000, provider=provider)
    assert gc.inspect([asking(block)]).tokens - gc.inspect([HumanMessage("Sum this up.")]).tokens == tokens


@pytest.mark.parametrize("way", ["middleware", "attach"])
@pytest.mark.parametrize("block", [pdf(20), wav(100)], ids=["pdf", "wav"])
def test_what_fits_on_gemini_reaches_it(block, way):
    with GeminiServer() as server:
        build(way, ContextGC(32_000), server.model()).invoke({"messages": [asking(block)]})
    assert "inlineData" in json.dumps(server.requests[0].body)


@pytest.mark.parametrize("later", [[], [HumanMessage("What does it say?")]], ids=["alone", "then a question"])
def test_what_cannot_fit_is_an_error_that_names_the_message_to_replace(later):
    model = Scripted()
    agent = agent_for(model)
    agent.invoke({"messages": [HumanMessage("Hello.")]}, THREAD)
    with pytest.raises(BudgetError, match=r"attached takes about 40000 tokens.*'upload'"):
        agent.invoke({"messages": [asking(pdf(20), id="upload"), *later]}, THREAD)
    agent.invoke({"messages": [asking(pdf(2), id="upload")]}, THREAD)
    assert [sum(map(len, map(media_of, request))) for request in model.requests] == [0, 1]


def test_long_text_is_cut_before_the_attachment_beside_it():
    model = Scripted()
    agent_for(model).invoke({"messages": [asking(pdf(12), source("notes.py", 900))]}, THREAD)
    (sent,) = [message for message in model.requests[0] if media_of(message)]
    assert "notes_value_100 " in sent.text
    assert "<ctxgc-trimmed" in sent.text


def test_an_attachment_that_was_seen_makes_room_for_a_new_one():
    model, first, second = Scripted(), pdf(11), pdf(12)
    agent = agent_for(model)
    for block in (first, second):
        agent.invoke({"messages": [asking(block)]}, THREAD)
    assert [[block for m in request for block in media_of(m)] for request in model.requests] == [[first], [second]]
