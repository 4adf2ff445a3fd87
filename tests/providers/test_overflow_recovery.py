import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import BudgetError, ContextGC
from tests.support.agents import THREAD, Scripted, breaks, build, call, reads, say, size, source
from tests.support.mock_providers import SERVERS, AnthropicServer, ChatServer, read, reading
from tests.support.mock_server import with_notes
from tests.support.server_tools import prose


def overflow(_):
    raise ContextOverflowError("Too long.")


@pytest.mark.parametrize("kind", SERVERS)
def test_a_window_smaller_than_the_budget_is_found_once_and_then_kept(kind):
    with kind(with_notes(reading(16)), window=4000) as server:
        agent = build("middleware", ContextGC(50_000), server.model(), [read])
        assert agent.invoke(say("Review."), THREAD)["messages"][-1].text == "Done."
    assert (server.rejections, len(server.calls), len(server.overflows)) == ([], 17, 1)


@pytest.mark.parametrize("way", ["middleware", "attach", "wrap"])
async def test_one_giant_result_and_one_giant_user_message_are_cut_to_the_window(way):
    @tool
    def dump() -> str:
        """Print everything."""
        return prose("north", 1500)

    with ChatServer([AIMessage("", tool_calls=[{**call("dump"), "id": "a"}])], window=3000) as server:
        agent = build(way, ContextGC(200_000), server.model(), [dump], checkpointer=InMemorySaver())
        await agent.ainvoke(say("Dump it."), THREAD)
        history = (await agent.ainvoke(say(source("pasted.py", 900)), {"configurable": {"thread_id": "two"}}))[
            "messages"
        ]
    assert (server.rejections, len(server.requests), len(server.overflows)) == ([], 3, 2)
    assert [message.text for message in history] == [source("pasted.py", 900), "Done."]


def test_retries_are_bounded_and_each_is_smaller():
    model = Scripted(script=[*reads(30), call("read_file", path="big.py", lines=900), overflow])
    with pytest.raises(ContextOverflowError):
        build("middleware", ContextGC(100_000), model).invoke(say("Review."), THREAD)
    sizes = list(map(size, model.requests[31:]))
    assert len(sizes) == 4
    assert sizes == sorted(set(sizes), reverse=True)


def test_a_window_that_nothing_fits_gives_one_clear_error():
    with AnthropicServer(window=200) as server, pytest.raises(BudgetError, match="refused the request as too long"):
        build("middleware", ContextGC(8000), server.model(), system="Be careful. " * 300).invoke(say("Review."))


def test_a_limit_that_was_found_lapses():
    now = [0]
    with ChatServer(with_notes([*reading(8), AIMessage("Done."), *reading(10, start=8)]), window=3000) as server:
        gc = ContextGC(50_000, clock=lambda: now[0])
        agent = build("middleware", gc, server.model(), [read], checkpointer=InMemorySaver())
        agent.invoke(say("Review."), THREAD)
        now[0], server.window = 7200, 50_000
        agent.invoke(say("Go on."), THREAD)
    assert len(server.overflows) == 1
    assert server.requests[-1].tokens > 5000


@pytest.mark.parametrize("way", ["middleware", "attach", "nodes"])
def test_stale_usage_does_not_collect_a_small_history(way):
    usage = {"input_tokens": 190_000, "output_tokens": 10, "total_tokens": 190_010}
    old = [("user", "Start."), AIMessage("Started.", usage_metadata=usage), ("user", "Go on.")]
    script = [AIMessage("", tool_calls=[{**c, "id": f"c{n}"}], usage_metadata=usage) for n, c in enumerate(reads(4))]
    model = Scripted(script=script)
    build(way, ContextGC(8000), model).invoke({"messages": old}, THREAD)
    assert breaks(model.requests) == []
    assert len(model.requests[-1]) == 11
