"""PostgreSQL across a network, and behind a pooler."""

import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest

from benchmarks.network import Relay
from langgraph_ctxgc import ContextGC, GCSaver, Guards, Memory
from tests.support.agents import THREAD, Scripted, build, call, reads, say, shell
from tests.support.databases import postgres_location
from tests.support.facts import WordEmbeddings


def run(saver, gc, script, config=THREAD, **options):
    return build("middleware", gc, Scripted(script=script), checkpointer=saver, **options).invoke(say("Go."), config)


def thread(name, **more):
    return {"configurable": {"thread_id": name, **more}}


def test_round_trips_of_a_step_and_of_a_listing():
    with postgres_location() as url, Relay(url).in_thread() as relay, GCSaver(relay.url) as saver:
        gc, steps, listings = ContextGC(8000, store=saver), {}, {}
        for name, length in [("warm", 3), ("short", 3), ("long", 23)]:
            start = relay.trips
            run(saver, gc, reads(length), thread(name))
            steps[name], start = relay.trips - start, relay.trips
            assert len(list(saver.list(thread(name)))) == 2 * length + 3
            listings[name] = relay.trips - start

    assert 4 <= (steps["long"] - steps["short"]) / 20 <= 12
    assert listings["long"] == listings["short"] == 2


@pytest.mark.parametrize("meanwhile", ["continued", "deleted"])
def test_a_worker_that_remembers_a_thread_as_it_no_longer_is(location, meanwhile):
    with GCSaver(location) as first, GCSaver(location) as second:
        ours, theirs = ContextGC(8000, store=first), ContextGC(8000, store=second)
        run(first, ours, reads(2))
        if meanwhile == "deleted":
            second.delete_thread("one")
        else:
            run(second, theirs, reads(1, 2))
        state = run(first, ours, reads(2))

        assert second.get_tuple(THREAD).checkpoint["channel_values"]["messages"] == state["messages"]
        assert len(theirs.thread(THREAD).events("call")) == (3 if meanwhile == "deleted" else 8)
        assert theirs.thread(THREAD).verify() == []


@pytest.fixture
def pooled():
    """A database of its own, since PgBouncer passes no search_path on."""
    url, direct = os.environ.get("CTXGC_TEST_PGBOUNCER"), os.environ.get("CTXGC_TEST_POSTGRES")
    if not url or not direct:
        pytest.skip("set CTXGC_TEST_PGBOUNCER to the URL that .ci/pgbouncer prints")
    name = f"pooled_{uuid.uuid4().hex}"
    with psycopg.connect(direct, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield f"{url.rpartition('/')[0]}/{name}"
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_more_workers_than_servers_behind_pgbouncer(pooled):
    def work(user):
        options = {"memory": Memory(namespace_from="user"), "guards": Guards(side_effects=["shell"])}
        with GCSaver(pooled) as saver, ContextGC(8000, store=saver, embeddings=WordEmbeddings(), **options) as gc:
            gc.facts.add(f"The car of {user} is red.", source="test", namespace=user)
            script = [call("shell", command=f"tag {n}") for n in range(7)]
            tools = [shell({f"tag {n}": f"Tagged {n}." for n in range(7)})]
            state = run(saver, gc, script, thread(user, user=user), tools=tools)
            saver.prune([user])
            assert saver.transcript(thread(user)) == state["messages"] and gc.thread(user).verify() == []
            assert [operation.status for operation in gc.thread(user).operations()] == ["succeeded"] * 7

    with ThreadPoolExecutor(5) as executor:
        list(executor.map(work, "abcde"))
    with GCSaver(pooled) as saver:
        erased = ContextGC(store=saver).erase("a")
        assert (erased.threads, erased.facts) == (("a",), 1)
        assert saver.expire(older_than=timedelta(0)) == list("bcde")
