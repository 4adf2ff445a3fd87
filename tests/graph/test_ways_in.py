"""Every way in gives the same guarantees, sync and async, with any checkpointer."""

import re

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_ctxgc import ContextGC, ContextGCWarning
from tests.support.agents import (
    THREAD,
    WAYS_IN,
    Scripted,
    assert_valid,
    breaks,
    build,
    call,
    reads,
    say,
    size,
    source,
    text,
    wire,
)

pytestmark = pytest.mark.parametrize("way", WAYS_IN)
SYSTEM = "You maintain this repository. " * 100
TASK = "Tidy up the parts."


def check_long_run(model, result):
    for request in model.requests:
        assert_valid(request)
        assert size(request) <= 8_000
        assert request[0].content == SYSTEM
        assert TASK in [message.content for message in request]
        assert "Never push to main." in text(request)
    assert 2 <= len(breaks(model.requests)) <= 8
    assert [m.content for m in result["messages"] if m.type == "tool"] == [source(f"src/part{n}.py") for n in range(30)]
    assert set(result) == {"messages"}


@pytest.mark.parametrize("saver", [None, InMemorySaver])
def test_a_long_run_stays_within_the_budget_and_keeps_its_history(way, saver):
    model, gc = Scripted(script=reads(30)), ContextGC(8_000, pins=["Never push to main."])
    agent = build(way, gc, model, system=SYSTEM, checkpointer=saver and saver())
    check_long_run(model, agent.invoke(say(TASK), THREAD if saver else {"recursion_limit": 200}))


async def test_async(way):
    model, gc = Scripted(script=reads(30)), ContextGC(8_000, pins=["Never push to main."])
    agent = build(way, gc, model, system=SYSTEM, checkpointer=InMemorySaver())
    check_long_run(model, await agent.ainvoke(say(TASK), THREAD))


def test_requests_after_a_restart_are_byte_identical(way, tmp_path):
    def requests(restart):
        script = [*reads(14), call("pin", name="n", text="The cache is stale."), "Half.", *reads(2, 14), "More."]
        model, agent = Scripted(script=[*script, *reads(9, 16)]), None
        with SqliteSaver.from_conn_string(str(tmp_path / f"{restart}.db")) as saver:
            for turn in (TASK, "Use tabs.", "Go on."):
                if restart or agent is None:
                    agent = build(way, ContextGC(8_000, clock=lambda: 1e9), model, checkpointer=saver)
                agent.invoke(say(turn), THREAD)
        return model.requests

    with pytest.warns(ContextGCWarning, match="will not survive a restart"):
        restarted, unbroken = requests(True), requests(False)
    assert list(map(wire, restarted)) == list(map(wire, unbroken))
    assert breaks(restarted) and 16 not in breaks(restarted)


def test_the_agent_recalls_a_folded_result_byte_for_byte(way):
    def recall_hit(request):
        return call("recall", address=re.search(r"(?s)^(s\d+\.1):17: .*part0_value_17 = ", request[-1].text)[1])

    model = Scripted(script=[*reads(20), call("recall", query="part0_value_17"), recall_hit])
    result = build(way, ContextGC(8_000), model).invoke(say(TASK), {"recursion_limit": 200})
    assert source("src/part0.py") not in text(model.requests[-3])
    assert result["messages"][-2].content == source("src/part0.py")
    assert source("src/part0.py") in model.requests[-1][-1].content


def test_nothing_of_ours_is_streamed_as_a_message(way):
    gc = ContextGC(8_000, pins=["Never push."], stream_events=True)
    agent = build(way, gc, Scripted(script=reads(12)), checkpointer=InMemorySaver())
    chunks = list(agent.stream(say(TASK), THREAD, stream_mode=["messages", "custom"]))
    assert not [chunk for mode, chunk in chunks if mode == "messages" and "ctxgc" in chunk[0].text]
    assert "commit" in [chunk["ctxgc"]["kind"] for mode, chunk in chunks if mode == "custom"]
