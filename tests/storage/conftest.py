from contextlib import closing

import pytest

from langgraph_ctxgc.storage.opening import open_database
from langgraph_ctxgc.storage.store import Store
from tests.support.databases import postgres_location


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "postgres":
        with postgres_location() as url, closing(open_database(url)) as opened:
            yield opened
    else:
        with closing(open_database(tmp_path / "store.db" if request.param == "sqlite" else None)) as opened:
            yield opened


@pytest.fixture
def store(database):
    return Store(database)
