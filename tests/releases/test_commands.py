"""Looking into a store must not lock out the workers of the release that wrote it."""

import gzip
import sqlite3
from contextlib import closing

import pytest

from langgraph_ctxgc import GCSaver
from langgraph_ctxgc.cli import main
from tests.releases.record import FOLDER
from tests.support.databases import postgres_location, sql


@pytest.fixture(params=sorted(FOLDER.glob("*.db.gz")), ids=lambda path: path.name)
def store(request, tmp_path):
    (path := tmp_path / "agent.db").write_bytes(gzip.decompress(request.param.read_bytes()))
    return str(path)


def dump(store):
    with closing(sqlite3.connect(store)) as connection:
        return list(connection.iterdump())


def test_reading_and_dry_runs_leave_the_store_as_it_was(store, capsys):
    before = dump(store)
    for words, command in [
        ("13 model calls", ["inspect", store, "show", "one"]),
        (" calls since", ["inspect", store, "usage", "--since", "2020-01-01"]),
        ("The port is 6432.", ["inspect", store, "facts", "list", "--namespace", "repo"]),
        ("Would remove", ["erase", store, "repo", "--dry-run"]),
        ("Would remove", ["expire", store, "--older-than", "1m", "--dry-run"]),
    ]:
        assert main(command) == 0
        assert words in capsys.readouterr().out
    assert dump(store) == before


@pytest.mark.parametrize("store", [FOLDER / "0.1.0.db.gz", FOLDER / "0.2.0.db.gz"], indirect=True, ids=["0.1", "0.2"])
def test_inspect_changes_a_store_only_once_it_is_migrated(store, capsys):
    before = dump(store)
    for change in ("rollback one", "prune one", "facts rollback 0", "facts import facts.yaml"):
        assert main(["inspect", store, *change.split()]) == 1
        assert "An older release" in capsys.readouterr().err
    assert dump(store) == before
    GCSaver(store).close()
    migrated = dump(store)
    assert main(["inspect", store, "prune", "one"]) == 0 and dump(store) != migrated


def test_erasing_reaches_the_store_itself(store):
    assert main(["erase", store, "repo"]) == 0
    assert "The port is" not in "".join(dump(store))


def test_an_older_postgres_store_is_refused(capsys):
    with postgres_location() as url:
        GCSaver(url).close()
        sql(url, "ALTER TABLE ctxgc_events DROP COLUMN time")
        sql(url, "UPDATE ctxgc_schema SET version = 2 WHERE component = 'audit'")
        assert main(["inspect", url, "usage"]) == main(["erase", url, "someone", "--dry-run"]) == 1
        assert capsys.readouterr().err.count("An older release") == 2
        assert sql(url, "SELECT version FROM ctxgc_schema WHERE component = 'audit'") == [(2,)]
