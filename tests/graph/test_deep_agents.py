import json
import re

import pytest
from deepagents import create_deep_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import ContextGC, ContextGCWarning
from tests.support.agents import THREAD, Scripted, call, read_file, reads, say, source, text
from tests.support.mock_providers import AnthropicServer, read, reading
from tests.support.mock_server import with_notes
from tests.support.versions import has, require

BUDGET = 9000 if has("deepagents", "0.7") else 12_000  # Older ones have a longer system prompt.
PINS = ["Never push to main."]


@pytest.mark.parametrize("helper", ["general-purpose", "auditor"])
def test_a_sub_agent_collects_its_own_history_and_leaves_nothing_in_its_parents(helper):
    require("deepagents", "0.7")
    gc = ContextGC(BUDGET, pins=PINS)
    task = {**call("task", description="Audit the billing code.", subagent_type=helper), "id": "call_task"}
    script = [*reading(14), AIMessage("", tool_calls=[task]), *reading(14, start=100), AIMessage("Billing is sound.")]
    auditor = {"name": "auditor", "description": "Audits.", "system_prompt": "You audit."}
    auditor["middleware"] = [gc.middleware(replace_summarizer=True)]
    with AnthropicServer(with_notes(script)) as server:
        # The window is so small that the agent's own summariser would run.
        model = server.model(profile={"max_input_tokens": BUDGET})
        middleware = [gc.middleware(replace_summarizer=True)]
        agent = create_deep_agent(
            model, [read], middleware=middleware, subagents=[auditor], checkpointer=InMemorySaver()
        )
        history = agent.invoke(say("Review the shop."), THREAD)["messages"]
    bodies = [json.dumps(request.body["messages"]) for request in server.calls]
    assert (server.rejections, len(bodies), len(history)) == ([], 31, 32)
    assert max(request.tokens for request in server.requests) <= BUDGET
    assert all(PINS[0] in body for body in bodies)
    assert all("Audit the billing" in body and "Review the shop" not in body for body in bodies[15:30])
    assert "Billing is sound." in bodies[-1]
    assert "part_100" not in bodies[-1]


def test_recall_works_in_a_deep_agent():
    def recall(request):
        address = re.search(r"(s\d{6})[^\n]*src/part0\.py|src/part0\.py[^\n]*?(s\d{6})", text(request))
        return call("recall", address=f"{address[1] or address[2]}.1")

    opener = read_file.model_copy(update={"name": "open_file"})
    model = Scripted(script=[*({**c, "name": "open_file"} for c in reads(10)), recall])
    middleware = [ContextGC(BUDGET).middleware(replace_summarizer=has("deepagents", "0.7"))]
    agent = create_deep_agent(model, [opener], middleware=middleware, checkpointer=InMemorySaver())
    history = agent.invoke(say("Review."), THREAD)["messages"]
    assert source("src/part0.py") not in text(model.requests[-2])
    assert source("src/part0.py") in history[-2].text


def test_a_summariser_that_runs_ahead_of_the_collector_is_warned_of():
    script = with_notes(reading(16))
    with AnthropicServer(script) as server, pytest.warns(ContextGCWarning, match="replace_summarizer=True"):
        model = server.model(profile={"max_input_tokens": BUDGET})
        create_deep_agent(model, [read], middleware=[ContextGC(BUDGET).middleware()]).invoke(say("Review."), THREAD)
    assert server.rejections == []


def test_a_deepagents_too_old_to_give_up_its_summariser_is_warned_of(monkeypatch, tmp_path):
    (older := tmp_path / "deepagents-0.6.12.dist-info").mkdir()
    (older / "METADATA").write_text("Name: deepagents\nVersion: 0.6.12\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.warns(ContextGCWarning, match=r"needs deepagents 0\.7, and 0\.6\.12 is installed"):
        ContextGC(BUDGET).middleware(replace_summarizer=True)
