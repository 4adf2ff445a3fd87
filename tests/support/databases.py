"""Empty stores on SQLite and on PostgreSQL, and a look at their rows through the database's own driver."""

import os
import sqlite3
import uuid
from contextlib import closing, contextmanager

import pytest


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


def sql(location, statement):
    """Run and commit one statement, and return its rows."""
    if "://" in str(location):
        import psycopg

        connection = psycopg.connect(location)
    else:
        connection = sqlite3.connect(location)
    with closing(connection), connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def rows(location):
    """The rows of each table, without what SQLite keeps for itself and for its full-text index."""
    if "://" in str(location):
        tables = sql(location, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
    else:
        tables = sql(location, "SELECT name FROM sqlite_master WHERE type = 'table'")
    own = [name for (name,) in tables if not name.startswith(("ctxgc_fact_terms_", "sqlite_"))]
    return {name: sorted(sql(location, f"SELECT * FROM {name}"), key=repr) for name in own}


def threads_in(location):
    """The threads that have any content in a store."""
    return sorted(name for (name,) in sql(location, "SELECT DISTINCT thread_id FROM ctxgc_content"))
