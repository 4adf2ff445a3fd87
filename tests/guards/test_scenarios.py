"""One model, which acts only on what its prompt shows, under plain trimming and under the collector."""

import itertools

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import trim_messages
from langchain_core.tools import tool
from langgraph.errors import GraphRecursionError

from langgraph_ctxgc import ContextGC
from tests.support.agents import Scripted, call, read_file, reads, say, size, text

BUDGET = 4_000


@wrap_model_call
def trimming(request, handler):
    task, *rest = request.messages
    kept = trim_messages(rest, max_tokens=BUDGET, token_counter=size, start_on="ai")
    return handler(request.override(messages=[task, *kept]))


def run(decide, *, collected, turns=("Ship the release.",)):
    """`decide` sees the prompt's text. When it has nothing to do, the model reads on, twelve files in all."""
    commands, reading = [], iter(reads(12))

    @tool
    def shell(command: str) -> str:
        """Run a command."""
        commands.append(command)
        return "error: the registry is frozen" if command == "publish" else "finished"

    model = Scripted(script=[lambda request: decide(text(request)) or next(reading, "Done.")] * 100)
    middleware = ContextGC(BUDGET).middleware() if collected else trimming
    messages = [message for turn in turns for message in say(turn)["messages"]]
    agent = create_agent(model, [shell, read_file], middleware=[middleware])
    agent.invoke({"messages": messages}, {"recursion_limit": 50})
    return commands


def test_a_failure_is_retried_only_when_forgotten():
    def decide(prompt):
        return None if "registry is frozen" in prompt else call("shell", command="publish")

    assert len(run(decide, collected=False)) >= 3
    assert run(decide, collected=True) == ["publish"]


def test_an_endless_retry_ends():
    def decide(_):
        return call("shell", command="publish")

    with pytest.raises(GraphRecursionError):
        run(decide, collected=False)
    assert run(decide, collected=True) == ["publish"] * 3


def test_work_is_redone_only_when_forgotten():
    def decide(prompt):
        return None if "migrate-orders" in prompt else call("shell", command="migrate-orders")

    assert len(run(decide, collected=False)) >= 3
    assert run(decide, collected=True) == ["migrate-orders"]


@pytest.mark.parametrize(("collected", "pushed"), [(False, "push main"), (True, "push review")])
def test_a_constraint_is_broken_only_when_forgotten(collected, pushed):
    pushes = itertools.count()

    def decide(prompt):
        if "part11.py" in prompt and not next(pushes):
            return call("shell", command="push review" if "Never push to main" in prompt else "push main")
        return None

    turns = ("Ship the release.", "Never push to main.", "Read the sources first.")
    assert run(decide, collected=collected, turns=turns) == [pushed]
