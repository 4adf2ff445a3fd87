import sqlite3
from contextlib import closing

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_ctxgc import GCSaver
from tests.support.databases import postgres_location


@pytest.fixture(params=["sqlite", "postgres", "around-memory", "around-sqlite", "around-postgres"])
def kind(request):
    return request.param


@pytest.fixture
def store(kind, tmp_path):
    """Where `saver` has its tables."""
    if kind.endswith("postgres"):
        with postgres_location() as url:
            yield url
    else:
        yield tmp_path / "agent.db"


@pytest.fixture
def saver(kind, store):
    """A GCSaver of each kind."""
    if kind == "around-memory":
        with GCSaver(InMemorySaver(), store=store) as made:
            yield made
    elif kind == "around-sqlite":
        connection = sqlite3.connect(store, check_same_thread=False)
        with closing(connection), GCSaver(SqliteSaver(connection), store=store) as made:
            yield made
    elif kind == "around-postgres":
        from langgraph.checkpoint.postgres import PostgresSaver

        with PostgresSaver.from_conn_string(store) as inner, GCSaver(inner, store=store) as made:
            inner.setup()
            yield made
    else:
        with GCSaver(store) as made:
            yield made


@pytest.fixture
def embedded(location):
    with GCSaver(location) as made:
        yield made
