import os
from contextlib import ExitStack, closing

import pytest

from langgraph_ctxgc import OnnxEmbeddings
from tests.support.facts import Shelf
from tests.support.limits import set_limit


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
    set_limit(monkeypatch, "seconds for the embedder in a call", 30)
    return loaded_embedder


@pytest.fixture
def open_shelf():
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(closing(Shelf(*args, **options)))


@pytest.fixture
def shelf(open_shelf):
    return open_shelf()
