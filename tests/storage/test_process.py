"""Forks, a busy event loop, clocks that disagree, and closing."""

import asyncio
import itertools
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import chromadb
import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_ctxgc import ContextGC, ContextGCWarning, GCSaver, Memory
from tests.support.agents import THREAD, Scripted, build, call, reads, say
from tests.support.facts import WordEmbeddings
from tests.support.limits import set_limit


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_and_its_parent_both_go_on(location):
    with GCSaver(location) as saver, ContextGC(8000, store=saver, embeddings=WordEmbeddings()) as gc:

        def work(name):
            agent = build("middleware", gc, Scripted(script=reads(2)), checkpointer=saver)
            asyncio.run(agent.ainvoke(say("Go."), {"configurable": {"thread_id": name}}))
            gc.facts.add(f"The {name} has a dog.", source="test")
            return [fact.fact for fact in gc.facts.search("red" if name == "child" else "automobile", k=1)]

        def in_child():
            with pytest.warns(ContextGCWarning, match="before this process forked"):
                assert work("child") == [car]
            saver.delete_thread("unknown")
            gc.close()
            saver.close()

        car = gc.facts.add("The car is red.", source="test").fact
        work("before")
        child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
        child.start()
        work("beside")
        child.join(90)
        child.kill()

        assert child.exitcode == 0 and work("after") == [car]
        for name in ("before", "child", "beside", "after"):
            assert len(gc.thread(name).events("call")) == 3 and gc.thread(name).verify() == []


def test_a_model_call_does_not_queue_behind_the_tools_of_other_conversations():
    started, finish = threading.Event(), threading.Event()

    @tool
    def slow() -> str:
        """Block."""
        started.set()
        return str(finish.wait(60))

    class Async(Scripted):
        async def _agenerate(self, messages, *_, **__):
            return self._generate(messages)

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        options = {"middleware": [ContextGC(8000).middleware()], "checkpointer": GCSaver(":memory:")}
        agent = create_agent(Async(script=[call("slow")]), [slow], **options)
        busy = asyncio.create_task(agent.ainvoke(say("Work."), THREAD))
        while not started.is_set():
            await asyncio.sleep(0.01)
        await agent.ainvoke(say("Hello."), {"configurable": {"thread_id": "chat"}})
        finish.set()
        return (await busy)["messages"][2].text

    assert asyncio.run(main()) == "True"


def test_the_audit_log_keeps_its_order_under_a_clock_that_runs_backwards(location):
    ticks = itertools.count(1_800_000_000, -1)
    with GCSaver(location) as saver:
        gc, model = ContextGC(8000, store=saver, clock=lambda: next(ticks), agent_tools=[]), Scripted()
        node = gc.wrap(lambda state: {"messages": [model.invoke(state["messages"])]})
        builder = StateGraph(MessagesState).add_node("z", node).add_node("a", node)
        graph = builder.add_edge(START, "z").add_edge("z", "a").compile(saver)
        for _ in range(2):
            graph.invoke(say("Go."), THREAD)
        saver.copy_thread("one", "copy")

        for name in ("one", "copy"):
            assert [len(gc.thread(name).request(n)) for n in range(4)] == [1, 2, 4, 5]


@pytest.mark.parametrize("stuck", ["embedder", "chroma", "helper"])
def test_close_does_not_wait_for_what_is_stuck(stuck, monkeypatch):
    set_limit(monkeypatch, "seconds to close the helper", 0.1)
    set_limit(monkeypatch, "seconds to close the index", 0.1)
    entered, free, ended = threading.Event(), threading.Event(), threading.Event()

    def hang(*_, **__):
        entered.set()
        free.wait(60)
        ended.set()
        raise OSError("too late")

    embeddings, helper = WordEmbeddings(), Scripted(script=[hang]) if stuck == "helper" else None
    gc = ContextGC(8000, embeddings=embeddings, model=helper, memory=Memory(namespace="shop"))
    if stuck == "helper":
        build("middleware", gc, Scripted(script=reads(2))).invoke(say("Go."), THREAD)
    elif stuck == "embedder":
        embeddings.embed_documents = hang
        gc.facts.add("The car is red.", source="test")
    else:
        gc.facts.add("The car is red.", source="test")
        gc.facts.search("car")
        monkeypatch.setattr(chromadb.api.client.Client, "delete_collection", hang)
    assert stuck == "chroma" or entered.wait(60)
    gc.close()

    assert entered.wait(60) and not ended.is_set()
    free.set()
