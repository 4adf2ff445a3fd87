"""The reader and writer of content blocks, in every client's format."""

import base64
import struct

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langgraph_ctxgc.providers.blocks import hidden_text_of, media_tokens, takes_text, text_of, with_suffix, with_text
from langgraph_ctxgc.providers.media import CLAUDE_MEDIA

MARKER = {"type": "ephemeral"}
HEADERS = {
    "png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1400, 1120),
    "gif": b"GIF89a" + struct.pack("<HH", 1400, 1120),
    "jpeg": b"\xff\xd8\xff\xe0\0\x04ab\xff\xc0\0\x11\x08" + struct.pack(">HH", 1120, 1400),
}
IMAGE = {"type": "image", "url": "https://example.com/a.png"}


def formats(kind, mime, data):
    encoded = base64.b64encode(data).decode()
    url, suffix = f"data:{mime};base64,{encoded}", mime.partition("/")[2]
    own = "document" if kind == "file" else kind
    yield {"type": kind, "base64": encoded, "mime_type": mime}
    yield {"type": kind, "source_type": "base64", "data": encoded, "mime_type": mime}
    yield {"type": own, "source": {"type": "base64", "media_type": mime, "data": encoded}}
    yield {"type": "non_standard", "value": {"type": "media", "mime_type": mime, "data": data}}
    yield {own: {"format": suffix, "source": {"bytes": data}}}
    yield from {
        "image": [{"type": "image_url", "image_url": {"url": url}}, {"type": "input_image", "image_url": url}],
        "file": [{"type": "file", "file": {"file_data": url}}, {"type": "input_file", "file_data": url}],
        "audio": [{"type": "input_audio", "input_audio": {"data": encoded, "format": suffix}}],
    }[kind]


@pytest.mark.parametrize(
    ("kind", "mime", "start", "tokens"),
    [
        *(("image", f"image/{name}", header, 2000) for name, header in HEADERS.items()),
        ("image", "image/webp", b"RIFF", 1600),
        ("file", "application/pdf", b"%PDF-1.4 /Type /Pages /Type /Page /Type/Page ", 4000),
        ("audio", "audio/mp3", b"ID3", 1800),
    ],
)
def test_media_cost_the_same_in_every_format_and_are_never_text(kind, mime, start, tokens):
    messages = [HumanMessage(["Look.", block]) for block in formats(kind, mime, start.ljust(900_000, b"\0"))]
    assert {media_tokens(message, CLAUDE_MEDIA) for message in messages} == {tokens}
    assert {text_of(message) for message in messages} == {"Look."}


@pytest.mark.parametrize("data", ["", "é not base64", "iVBORw0KGgoAAAANSUhEUgAA", "/9j/"])
def test_a_damaged_image_has_the_cost_of_an_unknown_one(data):
    assert media_tokens(HumanMessage([{"type": "image", "base64": data}]), CLAUDE_MEDIA) == 1600


def test_documents_and_data_in_a_result_are_text():
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "two"}}
    content = ["one", document, {"type": "json", "json": {"n": 3}}, {"id": 4, "city": "Köln"}, {"cachePoint": {}}]
    assert text_of(ToolMessage(content, tool_call_id="a")) == 'one\ntwo\n{"n": 3}\n{"id": 4, "city": "Köln"}'


def test_deeply_nested_data_is_still_read():
    data = "core"
    for _ in range(5000):
        data = [data]
    assert text_of(HumanMessage("").model_copy(update={"content": [{"rows": data, "n": 1}]})) == "core"


def test_reasoning_and_server_side_tools_are_counted_but_are_not_the_replys_text():
    content = [
        {"type": "thinking", "thinking": "Hm.", "signature": "s" * 40},
        {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "tides"}},
        {"type": "text", "text": "High at noon."},
        {"type": "tool_use", "id": "a", "name": "read", "input": {"path": "a.py"}},
    ]
    reply = AIMessage(content, additional_kwargs={"reasoning_content": "So."})
    assert text_of(reply) == "High at noon."
    assert hidden_text_of(reply).split("\n") == ["Hm.", "s" * 10, "web_search", "tides", "So."]
    assert with_text(reply, "Noon.", keep_media=False).content == [
        *content[:2],
        {"type": "text", "text": "Noon."},
        content[3],
    ]


def test_new_text_keeps_markers_the_artifact_and_if_asked_the_media():
    content = ["a", IMAGE, {"type": "text", "text": "b", "cache_control": MARKER}]
    result = ToolMessage(content, tool_call_id="a", artifact={"rows": 2})
    new = {"type": "text", "text": "c", "cache_control": MARKER}
    assert with_text(result, "c", keep_media=True).content == [new, IMAGE]
    assert with_text(result, "c", keep_media=False) == result.model_copy(update={"content": [new]})
    assert with_text(HumanMessage(["a", IMAGE]), "c", keep_media=False).content == "c"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a", "a\n\nb"),
        ([IMAGE], [IMAGE, {"type": "text", "text": "b"}]),
        ([{"type": "tool_result", "tool_use_id": "a", "content": "a"}], ["a", {"type": "text", "text": "b"}]),
        (
            [{"type": "custom_tool_call_output", "output": "a"}],
            [{"type": "custom_tool_call_output", "output": "a\n\nb"}],
        ),
    ],
)
def test_a_suffix_goes_where_the_client_will_send_it(content, expected):
    assert with_suffix(ToolMessage(content, tool_call_id="a"), "b").content == expected


def test_results_that_may_hold_no_text_are_left_alone():
    found = ToolMessage([{"type": "tool_reference", "tool_name": "read"}], tool_call_id="a")
    screen = ToolMessage(
        "data:image/png;base64,AAAA", tool_call_id="a", additional_kwargs={"type": "computer_call_output"}
    )
    for result in (found, screen):
        assert not takes_text(result)
        assert with_text(result, "b", keep_media=False) is with_suffix(result, "b") is result
    assert (text_of(screen), media_tokens(screen, CLAUDE_MEDIA)) == ("", 1600)
