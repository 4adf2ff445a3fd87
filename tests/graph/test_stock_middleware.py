"""LangChain's own middleware, listed before the collector and after it."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    HumanInTheLoopMiddleware,
    ModelRetryMiddleware,
    TodoListMiddleware,
    wrap_model_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from langgraph_ctxgc import ContextGC
from tests.support.agents import THREAD, Scripted, breaks, call, read_file, reads, say, shell
from tests.support.mock_providers import AnthropicServer, read, reading
from tests.support.mock_server import NOTE, with_notes
from tests.support.versions import has

BUDGET = 7000


class Verdict(BaseModel):
    approved: bool


def calling(name, **args):
    return AIMessage("", tool_calls=[{**call(name, **args), "id": f"call_{name}"}])


@pytest.fixture(params=["ours last", "ours first"])
def run(request):
    """Builds an agent on a strict Claude that plays `middle` between two runs of steps, each worth a commit."""
    with AnthropicServer() as server:

        def start(other, *middle, tools=(), end=(), **options):
            server.script = with_notes([*reading(10), *middle, *reading(10, start=10), *end])
            middleware = [*other, ContextGC(BUDGET, pins=["Never push to main."]).middleware()]
            middleware = middleware if request.param == "ours last" else middleware[::-1]
            saver = InMemorySaver()
            agent = create_agent(server.model(), [read, *tools], middleware=middleware, checkpointer=saver, **options)
            return agent, agent.invoke(say("Review."), THREAD)

        start.server, start.sees_all = server, request.param == "ours last"
        yield start
    assert len(server.rejections) <= (0 if start.sees_all else 1)
    assert server.prefix_breaks >= 2
    assert max(sent.tokens for sent in server.requests) <= BUDGET


@pytest.mark.parametrize(
    ("decision", "result"),
    [
        ({"type": "approve"}, "deployed"),
        ({"type": "edit", "edited_action": {"name": "shell", "args": {"command": "test"}}}, "tested"),
        ({"type": "reject", "message": "Not today."}, "Not today."),
    ],
)
def test_human_in_the_loop(run, decision, result):
    tools = [shell({"deploy": "deployed", "test": "tested"})]
    agent, paused = run([HumanInTheLoopMiddleware({"shell": True})], calling("shell", command="deploy"), tools=tools)
    assert paused["__interrupt__"]
    history = agent.invoke(Command(resume={"decisions": [decision]}), THREAD)["messages"]
    assert [result in message.text for message in history if message.name == "shell"] == [True]
    assert history[-1].text == "Done."


def test_retry(run):
    failures = []

    @wrap_model_call
    def flaky(request, handler):
        failures.append(len(failures) % 2 == 0)
        if failures[-1]:
            raise ConnectionError
        return handler(request)

    pair = [ModelRetryMiddleware(initial_delay=0, on_failure="error"), flaky]
    # The fixture may reverse the list, and the retry has to stay outside what fails.
    _, state = run(pair if run.sees_all else pair[::-1])
    assert (len(state["messages"]), len(run.server.calls)) == (42, 21)
    assert NOTE in str(run.server.calls[-1].body)


def test_later_middleware_that_asks_a_person_about_each_call_gets_the_answer_to_that_call():
    answers = []

    @wrap_model_call
    def review(request, handler):
        answers.append((request.messages[-1].text, interrupt(request.messages[-1].text)))
        return handler(request)

    model, middleware = Scripted(script=reads(10)), [ContextGC(BUDGET).middleware(), review]
    agent = create_agent(model, [read_file], middleware=middleware, checkpointer=InMemorySaver())
    state = agent.invoke(say("Review."), THREAD)
    while "__interrupt__" in state:
        state = agent.invoke(Command(resume=state["__interrupt__"][0].value), THREAD)
    assert breaks(model.requests)
    assert answers == [(request[-1].text,) * 2 for request in model.requests]


def test_todo_list(run):
    todos = [{"content": "Read the rest", "status": "in_progress"}]
    _, state = run([TodoListMiddleware()], calling("write_todos", todos=todos))
    assert state["todos"] == todos


@pytest.mark.skipif(not has("langchain", "1.7.1"), reason="needs ToolSearchMiddleware")
@pytest.mark.filterwarnings("ignore:.*beta")
def test_a_tool_that_was_found_by_search_stays_bound_after_the_search_is_folded(run):
    from langchain.agents.middleware import ToolSearchMiddleware

    search = ToolSearchMiddleware(searchable_tools=["shell"])
    middle, end = calling(search.tools[0].name, query="run a command"), [calling("shell", command="test")]
    _, state = run([search], middle, tools=[shell({"test": "tested"})], end=end)
    bound = [any(tool["name"] == "shell" for tool in sent.body["tools"]) for sent in run.server.calls]
    assert bound == [False] * 11 + [True] * 12
    assert state["messages"][-2].text == "tested"


def test_structured_output(run):
    _, state = run([], end=[calling("Verdict", approved=True)], response_format=ToolStrategy(Verdict))
    assert state["structured_response"] == Verdict(approved=True)


def test_context_editing_that_rewrites_the_messages_we_are_given():
    editing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=2000, keep=2)])
    with AnthropicServer(with_notes(reading(8))) as server:
        agent = create_agent(server.model(), [read], middleware=[editing, ContextGC(BUDGET).middleware()])
        history = agent.invoke(say("Review."), THREAD)["messages"]
    assert server.rejections == []
    assert all("value_39" in message.text for message in history if message.type == "tool")
