import sqlite3
from contextlib import closing

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_ctxgc import GCSaver
from tests.support.databases import postgres_location


@pytest.fixture(params=["sqlite", "postgres", "around-memory", "around-sqlite", "around-postgres"])
def saver(request, tmp_path):
    """A GCSaver of each kind."""
    path = tmp_path / "agent.db"
    if request.param == "sqlite":
        with GCSaver(path) as made:
            yield made
    elif request.param == "postgres":
        with postgres_location() as url, GCSaver(url) as made:
            yield made
    elif request.param == "around-memory":
        with GCSaver(InMemorySaver()) as made:
            yield made
    elif request.param == "around-sqlite":
        connection = sqlite3.connect(path, check_same_thread=False)
        with closing(connection), GCSaver(SqliteSaver(connection), store=path) as made:
            yield made
    else:
        with postgres_location() as url:
            from langgraph.checkpoint.postgres import PostgresSaver

            with PostgresSaver.from_conn_string(url) as inner, GCSaver(inner, store=url) as made:
                inner.setup()
                yield made


@pytest.fixture
def embedded(location):
    with GCSaver(location) as made:
        yield made
