import os
from pathlib import Path

from tests.support.databases import location  # noqa: F401
from tests.support.encoding import provide_encoding


def pytest_configure():
    folder = os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(Path(__file__).parent.parent / ".tiktoken_cache"))
    provide_encoding(Path(folder))
