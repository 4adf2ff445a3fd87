"""A note from a real llama.cpp server. Opt in with CTXGC_TEST_LLAMA=http://127.0.0.1:PORT/v1; see docs/providers.md."""

import os

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import ContextGC
from tests.support.agents import THREAD, call, history, say, source, step, text
from tests.support.limits import set_limit

URL = os.environ.get("CTXGC_TEST_LLAMA")


@pytest.mark.skipif(not URL, reason="CTXGC_TEST_LLAMA names no llama-server")
def test_the_servers_cache_holds_all_of_the_last_request(monkeypatch):
    from langchain_openai import ChatOpenAI

    set_limit(monkeypatch, "seconds for a note", 900)
    # A small model rambles, so its first sentence has to do.
    model = ChatOpenAI(base_url=URL, api_key="unused", model="local", temperature=0, max_tokens=80, stop=[". ", ".\n"])
    gc = ContextGC(1800, handoff=True, agent_tools=[])
    agent = create_agent(model, middleware=[gc.middleware()], checkpointer=InMemorySaver())
    steps = [step(call("read_file", path=f"part{n}.py"), source(f"part{n}.py", 5)) for n in range(4)]
    last = agent.invoke({"messages": history("Which files did you read?", *steps)}, THREAD)["messages"][-1]
    thread = gc.thread(THREAD)
    thread.commit()
    agent.invoke(say("Say OK."), THREAD)
    (event,) = thread.events("handoff")
    print(last.usage_metadata, event)
    # The tokens that open a reply differ from those that open the instruction.
    assert event.detail["cache_read_tokens"] >= last.usage_metadata["input_tokens"] - 5
    # It may well go on with its calls, and that is no note.
    assert ("Your own note" in text(thread.request())) == (event.reason == "written")
