"""A store that is locked, or has fallen silent. The deadlines are shortened, and waits are counted, not timed."""

import select
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psycopg
import pytest
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.network import Relay
from langgraph_ctxgc import ContextGC, GCSaver, Memory, StoreError
from tests.support.agents import THREAD, Scripted, build, reads, say, text
from tests.support.databases import postgres_location, sql, threads_in
from tests.support.limits import set_limit

pytestmark = pytest.mark.filterwarnings("ignore:Model calls go on")
FOR_EVER = 3600
"""A test that waits for such a deadline does not end."""


def set_deadlines(monkeypatch, seconds):
    set_limit(monkeypatch, "seconds for a lock", seconds)
    set_limit(monkeypatch, "seconds of silence", seconds * 4)
    set_limit(monkeypatch, "seconds for SQLite's lock", seconds)


def locked(location):
    """A connection that keeps every writer out until it is closed."""
    if "://" not in location:
        (connection := sqlite3.connect(location, check_same_thread=False)).execute("BEGIN EXCLUSIVE")
        return connection
    connection = psycopg.connect(location)
    tables = connection.execute("SELECT string_agg(tablename, ', ') FROM pg_tables WHERE schemaname = current_schema")
    connection.execute(f"LOCK TABLE {tables.fetchone()[0]}")
    return connection


def talk(gc, saver, steps=0, config=THREAD):
    model = Scripted(script=reads(steps))
    build("middleware", gc, model, checkpointer=saver).invoke(say("Go on."), config)
    return model.requests


def test_calls_go_on_under_a_lock_and_wait_for_it_only_once(location, monkeypatch, caplog):
    with ContextGC(8000, store=location) as gc:
        gc.thread(THREAD).pin("tone", "Be brief.")
        talk(gc, saver := InMemorySaver())
        with closing(locked(location)):
            set_deadlines(monkeypatch, 0.2)
            talk(gc, saver)
            set_deadlines(monkeypatch, FOR_EVER)
            assert ["Be brief." in text(request) for request in talk(gc, saver, 2)] == [True] * 3
        assert "lock" in caplog.messages[-1] and len(gc.thread(THREAD).events("call")) == 1

        talk(gc, saver)
        threading.Timer(0.5, locked(location).close).start()  # A short lock is waited for again.
        talk(gc, saver)
        assert len(gc.thread(THREAD).events("call")) == 3 and gc.thread(THREAD).verify() == []


def test_a_thread_that_stays_locked_holds_up_no_other(monkeypatch):
    with postgres_location() as url, GCSaver(url) as saver, GCSaver(url) as other, ThreadPoolExecutor() as executor:
        talk(gc := ContextGC(8000, store=saver), saver)
        with closing(psycopg.connect(url)) as holder:  # It keeps a deletion waiting, which has locked the thread.
            holder.execute("SELECT 1 FROM ctxgc_content FOR UPDATE")
            deleting = executor.submit(other.delete_thread, "one")
            blocked = f"SELECT 1 FROM pg_stat_activity WHERE {holder.info.backend_pid} = ANY(pg_blocking_pids(pid))"
            while not sql(url, blocked):
                assert not deleting.done()
            for seconds in (0.3, FOR_EVER):
                set_deadlines(monkeypatch, seconds)
                with pytest.raises(StoreError, match="holds a lock"):
                    talk(gc, saver)
                talk(gc, saver, config={"configurable": {"thread_id": "two"}})
        assert len(gc.thread("two").events("call")) == 2


class Swallowing(Relay):
    """While `deaf`, it takes whatever is sent and passes nothing on. A connection that it did that to stays dead."""

    deaf = False

    def finish_request(self, client, address):
        with socket.create_connection(self._target) as server, suppress(OSError):
            dead = False
            while data := (speaker := select.select([client, server], [], [])[0][0]).recv(1 << 20):
                if not (dead := dead or self.deaf):
                    (server if speaker is client else client).sendall(data)


def test_a_server_that_falls_silent_is_waited_for_once_and_used_again_when_it_is_back(monkeypatch, caplog):
    with (
        postgres_location() as url,
        Swallowing(url).in_thread() as relay,
        ContextGC(8000, store=f"{relay.url}&connect_timeout=2") as gc,
    ):
        talk(gc, saver := InMemorySaver())
        set_deadlines(monkeypatch, 0.2)
        relay.deaf = True
        talk(gc, saver)
        set_deadlines(monkeypatch, FOR_EVER)
        assert len(talk(gc, saver, 2)) == 3 and "server is running" in caplog.messages[-1]

        relay.deaf = False
        for _ in range(600):
            with suppress(StoreError):
                gc.thread(THREAD).pin("tone", "Be brief.")
                break
        assert "Be brief." in text(talk(gc, saver)[0]) and len(gc.thread(THREAD).events("call")) == 2


def test_upkeep_outlasts_the_deadlines(monkeypatch):
    with postgres_location() as url, GCSaver(url) as saver, ThreadPoolExecutor() as executor:
        gc = ContextGC(8000, store=saver, memory=Memory(namespace_from="user"))
        for name in ("ann", "ben"):
            talk(gc, saver, config={"configurable": {"thread_id": name, "user": name}})
        set_deadlines(monkeypatch, 0.2)

        threading.Timer(1.5, locked(url).close).start()
        erased, deleted = executor.submit(gc.erase, "ann"), executor.submit(saver.delete_thread, "ben")
        assert erased.result().threads == ("ann",) and deleted.result() is None and threads_in(url) == []
