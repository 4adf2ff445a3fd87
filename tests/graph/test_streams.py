"""What users watch: streams, events, callbacks and logs show the agent's words, and collections as events."""

import asyncio
import logging
from typing import get_args

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.types import StreamMode

from langgraph_ctxgc import ContextGC
from tests.support.agents import THREAD, WAYS_IN, Scripted, breaks, build, reads, say, source, text
from tests.support.versions import require

PIN = "Never push to main."


def agent(way, **options):
    gc, model = ContextGC(6000, pins=[PIN], stream_events=True, **options), Scripted(script=reads(8))
    return build(way, gc, model, checkpointer=InMemorySaver()), model


def assert_only_the_conversation(messages):
    assert messages
    assert PIN not in text(messages)
    assert all(message.text.endswith(".py") for message in messages if message.type == "tool")


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("way", WAYS_IN)
def test_every_stream_mode(way, version):
    if version == "v2":
        require("langgraph", "1.1")
    graph, model = agent(way)
    parts = list(graph.stream(say("Review."), THREAD, stream_mode=list(get_args(StreamMode)), version=version))
    parts = parts if version == "v1" else [(part["type"], part["data"]) for part in parts]
    assert_only_the_conversation([data[0] for mode, data in parts if mode == "messages"])
    assert_only_the_conversation([m for mode, data in parts if mode == "values" for m in data["messages"]])
    updates = [update for mode, data in parts if mode == "updates" for update in data.values()]
    assert_only_the_conversation([m for update in updates for m in update.get("messages", ())])
    commits = [data["ctxgc"] for mode, data in parts if mode == "custom"]
    assert len(commits) == len(breaks(model.requests)) > 0
    assert all(commit["tokens_after"] < commit["tokens_before"] for commit in commits)


@pytest.mark.filterwarnings("ignore:.*v1")
@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("way", ["middleware", "attach", "nodes"])
async def test_events(way, version):
    graph, model = agent(way)
    events = [event async for event in graph.astream_events(say("Review."), THREAD, version=version)]
    assert sum(event["event"] == "on_chat_model_start" for event in events) == len(model.requests) == 9
    custom = [event["data"]["kind"] for event in events if event["name"] == "ctxgc"]
    # The first version has no custom events.
    assert custom == ([] if version == "v1" else ["commit"] * len(breaks(model.requests)))


@pytest.mark.filterwarnings("ignore:.*v3")
@pytest.mark.parametrize("way", WAYS_IN)
def test_the_third_version_of_events(way):
    require("langgraph", "1.2")
    graph, model = agent(way)
    events = list(graph.stream_events(say("Review."), THREAD, version="v3"))
    spoken = [event for event in events if event["method"] == "messages"]
    assert spoken
    assert PIN not in str([getattr(data[0], "content", data) for data in (event["params"]["data"] for event in spoken)])
    assert breaks(model.requests)


@pytest.mark.parametrize("way", ["middleware", "attach", "nodes"])
async def test_commits_reach_callbacks_logging_and_the_async_stream(way, caplog):
    heard = []

    class Listener(BaseCallbackHandler):
        def on_custom_event(self, name, data, **_):
            heard.append({name: data})

    graph, model = agent(way)
    with caplog.at_level(logging.INFO, "langgraph_ctxgc"):
        config = {**THREAD, "callbacks": [Listener()]}
        streamed = [chunk async for chunk in graph.astream(say("Review."), config, stream_mode="custom")]
    assert heard == streamed
    assert len(heard) == len(breaks(model.requests)) == caplog.text.count("commit (") > 0


@pytest.mark.parametrize("way", WAYS_IN)
async def test_the_collector_never_works_on_the_event_loop(way, tmp_path):
    on_loop = []

    def clock():
        on_loop.append(asyncio._get_running_loop() is not None)
        return 0

    graph, _ = agent(way, clock=clock, store=tmp_path / "agent.db")
    await graph.ainvoke(say("Review."), THREAD)
    assert on_loop
    assert not any(on_loop)


@pytest.mark.parametrize("way", WAYS_IN)
def test_the_custom_stream_can_be_left_to_the_application(way):
    @tool("read_file")
    def reporting(path: str) -> str:
        """Read a file."""
        get_stream_writer()(path)
        return source(path)

    gc, model = ContextGC(6000, max_steps=8), Scripted(script=reads(9))
    graph = build(way, gc, model, [reporting], checkpointer=InMemorySaver())
    chunks = list(graph.stream(say("Review."), THREAD, stream_mode="custom"))
    assert chunks[:8] == [f"src/part{n}.py" for n in range(8)] and all(isinstance(chunk, str) for chunk in chunks)
    assert gc.thread("one").events("commit")
