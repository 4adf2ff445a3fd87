import os
from contextlib import ExitStack, closing

import pytest

from langgraph_ctxgc import OnnxEmbeddings
from langgraph_ctxgc.storage.codec import Codec
from langgraph_ctxgc.storage.encryption import encrypt_with
from langgraph_ctxgc.storage.opening import open_database
from tests.support.facts import Shelf


@pytest.fixture(scope="session")
def loaded_embedder():
    embeddings = OnnxEmbeddings()
    try:
        embeddings.embed_query("ready?")
    except OSError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(f"the embedding model cannot be downloaded: {error}")
    return embeddings


@pytest.fixture
def embedder(loaded_embedder, monkeypatch):
    """On a busy machine a query may take longer than injection would wait for it."""
    monkeypatch.setattr("langgraph_ctxgc.facts.vectors._MOMENT", 30)
    return loaded_embedder


@pytest.fixture
def open_shelf():
    with ExitStack() as stack:

        def opened(location=None, *, serde=None, **options):
            database = stack.enter_context(closing(open_database(location)))
            if serde:
                encrypt_with(database, Codec.of(serde))
            return stack.enter_context(closing(Shelf(database, **options)))

        yield opened


@pytest.fixture
def shelf(open_shelf):
    return open_shelf()
