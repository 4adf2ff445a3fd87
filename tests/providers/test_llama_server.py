"""An agent on a real llama.cpp server. Opt in with CTXGC_TEST_LLAMA=http://127.0.0.1:PORT/v1; see docs/providers.md.

The server needs one slot and a window of 2,048 tokens. Its model only has to answer: these tests check plumbing.
"""

import itertools
import os

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import ContextGC
from tests.support.agents import THREAD, call, read_file, source

URL = os.environ.get("CTXGC_TEST_LLAMA")
pytestmark = pytest.mark.skipif(not URL, reason="CTXGC_TEST_LLAMA names no llama-server")


def agent_with(budget):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(base_url=URL, api_key="unused", model="local", temperature=0, max_tokens=16, max_retries=0)
    gc = ContextGC(budget, pins=["Answer briefly."], agent_tools=[], stream_events=True)
    return create_agent(model, [read_file], middleware=[gc.middleware()], checkpointer=InMemorySaver())


def reading(number, lines):
    """A question with its call and result, since a small model makes calls too rarely to fill a prompt."""
    path, call_id = f"src/part{number}.py", f"call_{number}"
    reply = AIMessage("", tool_calls=[{**call("read_file", path=path), "id": call_id}])
    return {
        "messages": [HumanMessage(f"What is in {path}?"), reply, ToolMessage(source(path, lines), tool_call_id=call_id)]
    }


def test_the_servers_cache_holds_the_whole_last_request_between_commits():
    agent, calls, committed = agent_with(1400), [], False
    for number in range(9):
        for mode, chunk in agent.stream(reading(number, 4), THREAD, stream_mode=["custom", "updates"]):
            if mode == "custom":
                committed |= chunk["ctxgc"]["kind"] == "commit"
            elif "model" in chunk:
                calls.append((committed, chunk["model"]["messages"][0].usage_metadata))
                committed = False
    print(*calls, sep="\n")
    assert 0 < sum(committed for committed, _ in calls) < len(calls) / 2
    assert max(usage["input_tokens"] for _, usage in calls) <= 1400
    for (_, earlier), (committed, later) in itertools.pairwise(calls):
        # The tokens that open a reply may merge with its first word.
        assert (later["input_token_details"].get("cache_read", 0) >= earlier["input_tokens"] - 2) != committed


def test_a_real_overflow_is_recovered(caplog):
    state = agent_with(100_000).invoke(reading(0, 150), THREAD)
    assert "refused a request" in caplog.text
    assert state["messages"][-1].usage_metadata["input_tokens"] < 2048
    assert state["messages"][2].text == source("src/part0.py", 150)
