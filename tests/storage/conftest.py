import pytest

from langgraph_ctxgc import GCSaver


@pytest.fixture
def saver(location):
    with GCSaver(location) as made:
        yield made
