"""Fixtures that run a test on SQLite and on PostgreSQL. Import `location` too wherever you import `database`."""

import os
import uuid
from contextlib import closing, contextmanager

import pytest

from langgraph_ctxgc.storage.opening import open_database


@contextmanager
def postgres_location():
    """The URL of an empty schema, dropped afterwards."""
    url = os.environ.get("CTXGC_TEST_POSTGRES")
    if not url:
        pytest.skip("set CTXGC_TEST_POSTGRES to the URL that .ci/postgres prints")
    import psycopg

    schema = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        try:
            yield f"{url}{'&' if '?' in url else '?'}application_name={schema}&options=-csearch_path%3D{schema}"
        finally:
            connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """What a user would pass as `store=`: empty, and this test's own."""
    if request.param == "sqlite":
        yield str(tmp_path / "store.db")
    else:
        with postgres_location() as url:
            yield url


@pytest.fixture
def database(location):
    with closing(open_database(location)) as opened:
        yield opened
