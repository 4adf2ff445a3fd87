"""What other middleware keeps from the model does not come back through the agent's tools."""

import re

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import ContextGC
from tests.support.agents import THREAD, Scripted, call, read_file, reads, say, text

SAID = "Please renew the lease. My passport number is X7730021."


def agent_with(rewrite, script, saver, **options):
    @wrap_model_call
    def outer(request, handler):
        return handler(request.override(messages=rewrite(request.messages)))

    model, middleware = Scripted(script=script), [outer, ContextGC(6_000).middleware()]
    return create_agent(model, [read_file], middleware=middleware, checkpointer=saver, **options), model


def redacting(copy):
    return lambda messages: [copy(m, re.sub(r"X\d+", "[hidden]", m.text)) if m.type == "human" else m for m in messages]


WITH_IDS = redacting(lambda message, content: message.model_copy(update={"content": content}))
SEARCH = call("recall", query="passport number")


@pytest.mark.parametrize("rewrite", [WITH_IDS, redacting(lambda _, content: HumanMessage(content))])
def test_a_search_finds_the_message_as_it_was_sent(rewrite):
    agent, model = agent_with(rewrite, [*reads(8), SEARCH], InMemorySaver())
    history = agent.invoke(say(SAID), THREAD)["messages"]
    assert "passport number is [hidden]" in history[-2].text
    assert not any("X7730021" in text(request) for request in model.requests)
    assert history[0].text == SAID


def test_after_a_restart_between_the_call_and_its_answer_the_agent_asks_again():
    saver = InMemorySaver()
    agent_with(WITH_IDS, [SEARCH], saver, interrupt_before=["tools"])[0].invoke(say(SAID), THREAD)
    agent, model = agent_with(WITH_IDS, [{**SEARCH, "id": "again"}], saver)
    refusal, answer = (message.text for message in agent.invoke(None, THREAD)["messages"] if message.type == "tool")
    assert "Make it again" in refusal and "[hidden]" in answer
    assert not any("X7730021" in text(request) for request in model.requests)


@pytest.mark.parametrize("summary", [[], [HumanMessage("It is about a lease.")]])
def test_what_was_only_left_out_can_be_recalled(summary):
    agent, _ = agent_with(lambda messages: [*summary, *messages[2:]], [SEARCH], InMemorySaver())
    history = agent.invoke({"messages": [("user", SAID), ("ai", "I will."), ("user", "Go on.")]}, THREAD)["messages"]
    assert "X7730021" in history[-2].text
