import pytest

from langgraph_ctxgc.cli import main


@pytest.fixture
def ctxgc(capsys):
    """Run the command; return its exit status, its output and its complaints."""

    def run(*args):
        try:
            status = main(list(map(str, args)))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
