"""The SQL layer's contract, which SQLite and PostgreSQL both keep: transactions, locks and migrations."""

import itertools
import os
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import psycopg
import pytest

from langgraph_ctxgc import StoreError
from langgraph_ctxgc.storage.opening import open_database
from tests.support.databases import postgres_location
from tests.support.limits import set_limit

NOTES = ["CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, thread_id TEXT, n INTEGER, t REAL, data BLOB)"]


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "postgres":
        with postgres_location() as url, closing(open_database(url)) as opened:
            yield opened
    else:
        with closing(open_database(tmp_path / "store.db" if request.param == "sqlite" else None)) as opened:
            yield opened


def add(database, thread_id="t", n=0):
    with database.write() as tx:
        tx.execute("INSERT INTO notes (thread_id, n) VALUES (?, ?)", (thread_id, n))


def column(database, name):
    with database.read() as tx:
        return [value for (value,) in tx.execute(f"SELECT {name} FROM notes ORDER BY id")]


def test_values_come_back_as_they_went_in(database):
    database.migrate("notes", [NOTES])
    row = ("'; DROP TABLE notes; -- 100% ?", 2**60, 1_900_000_000.123456, b"\x00\xff")
    with database.write(flush=False) as tx:
        tx.executemany("INSERT INTO notes (thread_id, n, t, data) VALUES (?, ?, ?, ?)", [row])
    with database.read() as tx:
        assert tx.execute("SELECT thread_id, n, t, data FROM notes WHERE thread_id LIKE '%DROP%'") == [row]


def test_a_failed_transaction_takes_nested_ones_with_it(database):
    database.migrate("notes", [NOTES])
    with pytest.raises(StoreError, match="nowhere"), database.write() as tx:
        add(database)
        assert column(database, "n") == [0]
        tx.execute("SELECT * FROM nowhere")

    assert column(database, "n") == []


def test_a_lock_makes_read_then_write_safe(database):
    def increment(_):
        with database.write(flush=False) as tx:
            tx.lock("counter")
            tx.execute("UPDATE notes SET n = ?", (column(database, "n")[0] + 1,))

    database.migrate("notes", [NOTES])
    add(database)
    with ThreadPoolExecutor(16) as executor:
        list(executor.map(increment, range(100)))

    assert column(database, "n") == [100]


def test_schemas_move_forwards_only(database):
    database.migrate("notes", [NOTES])
    add(database)
    for _ in range(2):
        database.migrate("notes", [NOTES, ["ALTER TABLE notes ADD COLUMN extra INTEGER DEFAULT 7"]])

    assert column(database, "extra") == [7]
    with pytest.raises(StoreError, match=r"newer release.*Upgrade"):
        database.migrate("notes", [NOTES])


def test_a_thread_is_deleted_from_tables_that_the_deleter_never_declared(location):
    with closing(open_database(location)) as owner, closing(open_database(location)) as deleter:
        owner.migrate("notes", [NOTES], thread_tables=["notes"])
        add(owner, "gone")
        add(owner, "kept")
        heard = []
        deleter.on_thread_deleted.append(heard.append)
        deleter.delete_thread("gone")

        assert (column(owner, "thread_id"), heard) == (["kept"], ["gone"])


def test_text_that_sql_cannot_hold_and_a_closed_store_are_store_errors(database):
    database.migrate("notes", [NOTES])
    with pytest.raises(StoreError, match="surrogates"):
        add(database, "\ud800")
    database.close()
    with pytest.raises(StoreError, match="closed"):
        add(database)


def test_a_lost_connection_fails_its_transaction_only():
    with postgres_location() as url, closing(open_database(url)) as database, closing(open_database(url)) as other:

        def cut(process):
            with other.read() as tx:
                tx.execute("SELECT pg_terminate_backend(?, 5000)", process)

        database.migrate("notes", [NOTES])
        with pytest.raises(StoreError, match="server is running"), database.write() as tx:
            add(database, n=1)
            cut(tx.execute("SELECT pg_backend_pid()")[0])
        with database.read() as tx:
            idle = tx.execute("SELECT pg_backend_pid()")[0]
        cut(idle)
        for n in (2, 3):
            add(database, n=n)

        assert column(database, "n") == [2, 3]


def test_an_outage_is_reported_with_its_cause_and_ends_with_it():
    """The pool alone would report a time-out, after ten seconds."""
    with postgres_location() as url, psycopg.connect(url, autocommit=True) as admin:
        name = f"outage_{uuid.uuid4().hex}"
        admin.execute(f"CREATE DATABASE {name}")
        with closing(open_database(f"{url.partition('?')[0].rpartition('/')[0]}/{name}")) as database:
            database.migrate("notes", [NOTES])
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            admin.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name])
            for _ in range(2):
                with pytest.raises(StoreError, match="not currently accepting connections"):
                    add(database, n=1)
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
            for _ in range(300):
                with suppress(StoreError):
                    add(database, n=2)
                    break
                time.sleep(0.1)
            assert column(database, "n") == [2]
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_a_value_larger_than_the_sockets_buffers():
    large = os.urandom(6_000_000).hex()
    with postgres_location() as url, closing(open_database(url)) as database:
        with database.read() as tx:
            echoes = [tx.queue("SELECT ?::text", [large]) for _ in range(3)]
        assert [echo() == [(large,)] for echo in echoes] == [True] * 3


def test_a_migration_outlasts_the_deadline_of_a_query(monkeypatch):
    with postgres_location() as url, closing(open_database(url)) as database:
        database.migrate("notes", [[]])
        set_limit(monkeypatch, "seconds for a lock", 0.2)
        set_limit(monkeypatch, "seconds of silence", 0.8)
        with pytest.raises(StoreError, match="not answered"), database.read() as tx:
            tx.execute("SELECT pg_sleep(2.5)")
        database.migrate("notes", [[], ["CREATE TABLE notes AS SELECT 1 AS n FROM pg_sleep(2.5)"]])
        assert "notes" in database.tables()


def interrupted(work, moment, among):
    """Raise at the `moment`th place where Python runs signal handlers: as a function starts, or a C call returns."""
    places = itertools.count()

    def profile(frame, event, _):
        if event in ("call", "c_return") and among(frame.f_code.co_filename) and next(places) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        work()
    except KeyboardInterrupt as error:
        return error
    finally:
        sys.setprofile(None)
    return next(places) > moment  # It struck a finalizer, where Python drops it.


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("kind", ["memory", "sqlite", "postgres"])
def test_an_interrupt_at_any_moment_leaves_the_store_usable_and_unlocked(kind, tmp_path):
    def count(database):
        with database.write(flush=False) as tx:
            tx.lock("counter")
            with database.read() as reader:
                [(n,)] = reader.execute("SELECT a FROM counter")
            tx.execute("UPDATE counter SET a = ?", [n + 1])
            tx.execute("UPDATE counter SET b = ?", [n + 1])
        return n + 1

    def among(file):
        return "ctxgc/storage" in file or "psycopg_pool" in file

    with ExitStack() as stack:
        location = stack.enter_context(postgres_location()) if kind == "postgres" else tmp_path / "store.db"
        database = stack.enter_context(closing(open_database(None if kind == "memory" else location)))
        other = database if kind == "memory" else stack.enter_context(closing(open_database(location)))
        elsewhere = stack.enter_context(ThreadPoolExecutor(1))
        database.migrate(
            "counter", [["CREATE TABLE counter (a INTEGER, b INTEGER)", "INSERT INTO counter VALUES (0, 0)"]]
        )
        tracebacks = []  # A notebook keeps them, and all that their frames hold.
        while outcome := interrupted(lambda: count(database), len(tracebacks), among):
            tracebacks.append(outcome)
            theirs = elsewhere.submit(count, other).result(30)
            assert count(database) == theirs + 1
            with other.read() as tx:
                assert tx.execute("SELECT a, b FROM counter") == [(theirs + 1, theirs + 1)]
        assert len(tracebacks) > 25
