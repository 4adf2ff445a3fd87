"""The contract that every database keeps."""

import socket
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psycopg
import pytest

from langgraph_ctxgc import SettingsError, StoreError
from langgraph_ctxgc.storage.opening import open_database
from tests.support.databases import postgres_location

NOTES = ["CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, thread_id TEXT, n INTEGER, t REAL, data BLOB)"]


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


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("Dear diary, " * 99)

    for wrong in (path, tmp_path, path / "below.db"):
        with pytest.raises(StoreError, match=r"Check"):
            open_database(wrong)
    assert path.read_text() == "Dear diary, " * 99


@pytest.mark.parametrize("wrong", ["", " ", 7, "sqlite:///a.db", "mysql://db/name", "postgresql+psycopg://db/name"])
def test_what_names_no_store_is_refused(wrong):
    with pytest.raises(SettingsError, match="SQLite file"):
        open_database(wrong)


def test_an_unreachable_server_is_named_without_the_password():
    pytest.importorskip("psycopg")
    with socket.socket() as deaf, pytest.raises(StoreError, match="server is running") as caught:
        deaf.bind(("127.0.0.1", 0))
        open_database(f"postgresql://me:hunter2@127.0.0.1:{deaf.getsockname()[1]}/db")

    assert "hunter2" not in str(caught.value)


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
