"""A worker that meets a long thread for the first time."""

import pytest
from langchain_core.messages import HumanMessage

from langgraph_ctxgc import ContextGC, GCSaver
from langgraph_ctxgc.digest import write
from tests.support.agents import THREAD, Scripted, breaks, build, call, history, say, source, step, text


@pytest.fixture
def worker():
    """Makes a new worker for a long thread. All share one model."""
    saver, model = GCSaver(":memory:"), Scripted()

    def new():
        return build("middleware", ContextGC(6000, pins=["Be brief."], max_steps=None), model, checkpointer=saver)

    steps = [step(call("read_file", path=f"p{n}.py"), source(f"p{n}.py", 3)) for n in range(210)]
    new().invoke({"messages": history("Read.", ("Fine.",), "Use the blue door.", *steps)}, THREAD)
    return new, model


def test_it_sends_the_same_digest_without_writing_it_again(worker, monkeypatch):
    new, model = worker
    monkeypatch.delattr(write, "write_digest")
    new().invoke(say("Go on."), THREAD)

    assert "<ctxgc-memory>" in text(model.requests[1]) and breaks(model.requests) == []


def test_it_does_not_keep_a_digest_of_what_was_edited_since(worker):
    new, model = worker
    agent = new()
    said = agent.get_state(THREAD).values["messages"][2]
    agent.invoke({"messages": [HumanMessage("Use the red door.", id=said.id), HumanMessage("Go on.")]}, THREAD)

    assert "blue door" in text(model.requests[0])
    assert "red door" in text(model.requests[1]) and "blue door" not in text(model.requests[1])
