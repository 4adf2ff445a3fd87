"""A recalled image or file comes back in a form that the provider takes, or is at least named."""

import base64
import io
import json
import re

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from PIL import Image
from pypdf import PdfWriter

from langgraph_ctxgc import Collection, ContextGC, GCSaver
from tests.support.agents import THREAD, build, call, history, say, step
from tests.support.folded import Chat, routine
from tests.support.mock_gemini import GeminiServer
from tests.support.mock_providers import SERVERS, ChatServer, DeepSeekServer, read
from tests.support.versions import require


def block(kind):
    file = io.BytesIO()
    if kind == "image":
        Image.new("RGB", (64, 64), "red").save(file, "PNG")
    else:
        writer = PdfWriter()
        writer.add_blank_page(595, 842)
        writer.write(file)
    fields = {"mime_type": "image/png"} if kind == "image" else {"mime_type": "application/pdf", "filename": "a.pdf"}
    return {"type": kind, "base64": base64.b64encode(file.getvalue()).decode(), **fields}


@pytest.mark.parametrize("kind", ["image", "file"])
@pytest.mark.parametrize("origin", ["tool", "user"])
@pytest.mark.parametrize("server_kind", SERVERS)
def test_each_provider_accepts_what_recall_returns(server_kind, origin, kind):
    if server_kind is GeminiServer:  # Older clients sign unsigned calls with a made-up signature of their own.
        require("langchain-google-genai", "4.6")
    media, gc = block(kind), ContextGC(12_000)
    content = [{"type": "text", "text": "The floor plan."}, media]
    earlier = history(step(call("read", path="plan"), content)) if origin == "tool" else [HumanMessage(content)]

    def replies():
        yield AIMessage("Checked.")
        address = re.match(r"[su]\d+(\.1)?", gc.thread(THREAD).recall(query="floor plan")).group()
        yield AIMessage("", tool_calls=[{"id": "again", **call("recall", address=address)}])

    with server_kind(replies(), reasoning=False) as server:
        agent = build("middleware", gc, server.model(), [read], checkpointer=InMemorySaver())
        agent.invoke({"messages": [*history("Check."), *earlier, *history("Go on.", *routine(26))]}, THREAD)
        result = agent.invoke(say("Look again."), THREAD)["messages"][-2]
    before, after = (json.dumps(request.body) for request in server.requests[-2:])
    assert server.rejections == []
    assert media["mime_type"] in result.text
    assert media["base64"][:40] not in before
    takes_text_alone = server_kind in (ChatServer, DeepSeekServer)
    assert (media["base64"][:40] not in after) == ("cannot be shown" in result.text) == takes_text_alone


def test_an_image_that_left_the_state_comes_back(tmp_path):
    with GCSaver(tmp_path / "agent.db") as saver:
        chat, image = Chat(saver, collection=Collection(keep_in_state=2)), block("image")
        chat.lives_through(step(call("screenshot", page="checkout"), [image]))
        assert image["base64"] not in str(chat.agent.get_state(THREAD).values)
        address = re.search(r"(?m)^s\d+", chat.recall(query="screenshot checkout")).group()
        chat.recall(address=address)
    assert image in chat.model.requests[-1][-1].content
