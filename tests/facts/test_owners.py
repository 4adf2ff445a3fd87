"""A fact is everyone's only if that was asked for, or if the application loads it at start-up."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from langgraph_ctxgc import ContextGC, ContextGCWarning, InputError, Memory
from tests.facts.test_users import CODE, ask
from tests.support.facts import WordEmbeddings

PER_USER = Memory(namespace_from="user_id")
ANN, BEN = {"thread_id": "a", "user_id": "ann"}, {"thread_id": "b", "user_id": "ben"}


def collector(memory=None):
    return ContextGC(8000, embeddings=WordEmbeddings(), memory=memory)


def in_a_worker(work):
    with ThreadPoolExecutor() as pool:
        return pool.submit(work).result()


def refuses_changes(gc, file):
    file.write_text("- {fact: The door_code is 4711., source: app, ts: 1700000000}")
    facts = gc.facts
    for change in (lambda: facts.add(CODE, source="app"), lambda: facts.import_file(file), lambda: facts.rollback(0)):
        with pytest.raises(InputError, match=r"namespace=.*gc\.facts\.everyone"):
            change()


@pytest.mark.parametrize("memory", [None, PER_USER])
def test_a_worker_changes_nothing_before_during_or_after_a_run(memory, tmp_path):
    with collector(memory) as gc:
        opening = gc.facts.add("The shop opens at nine.", source="app")

        def work():
            in_a_worker(lambda: refuses_changes(gc, tmp_path / "facts.yaml"))

        work()
        ask(gc, action=work, **ANN)
        work()
        assert gc.facts.everyone.all() == [opening]


def test_nor_does_a_run_without_a_thread(tmp_path):
    with collector() as gc:
        ask(gc, action=lambda: refuses_changes(gc, tmp_path / "facts.yaml"))
        assert gc.facts.everyone.all() == []


async def test_nor_does_a_task_that_works_off_a_queue(tmp_path):
    async def consume():
        refuses_changes(gc, tmp_path / "facts.yaml")

    with collector() as gc:
        ask(gc, **ANN)
        await asyncio.create_task(consume())
        gc.facts.add(CODE, source="app")
        assert CODE in ask(gc, **BEN)


def test_nor_does_a_server_of_several_users_between_runs(tmp_path):
    with collector(PER_USER) as gc:
        ask(gc, **ANN)
        refuses_changes(gc, tmp_path / "facts.yaml")


def test_each_fact_that_a_guest_loses_is_reported(caplog):
    with collector(PER_USER) as gc, pytest.warns(ContextGCWarning):
        for _ in range(2):
            ask(gc, action=lambda: gc.facts.add(CODE, source="app"))
    assert caplog.text.count("Nothing was stored") == 2


@pytest.mark.parametrize("memory", [None, PER_USER])
def test_start_up_may_be_async_or_in_the_thread_that_made_the_collector(memory):
    async def lifespan(gc):
        gc.facts.add(CODE, source="app")
        return gc

    def start():
        return asyncio.run(lifespan(collector(memory)))

    for gc in (start(), in_a_worker(start)):
        with gc:
            assert CODE in ask(gc, **BEN)


@pytest.mark.parametrize("memory", [None, PER_USER, Memory(namespace="shop")])
def test_sharing_with_everyone_can_be_asked_for_anywhere(memory):
    with collector(memory) as gc:
        ask(gc, action=lambda: in_a_worker(lambda: gc.facts.everyone.add(CODE, source="app")), **ANN)
        ask(gc, action=lambda: gc.facts.everyone.add("The lift is out.", source="app"), **ANN)
        assert CODE in ask(gc, **BEN)
        assert len(gc.facts.everyone.search("door_code lift")) == 2


def test_a_worker_may_name_the_owner():
    with collector(PER_USER) as gc:
        ask(gc, action=lambda: in_a_worker(lambda: gc.facts.add(CODE, source="app", namespace="ann")), **ANN)
        assert (CODE in ask(gc, **ANN), CODE in ask(gc, **BEN)) == (True, False)
