import io
import re
from contextlib import redirect_stdout

import pytest
from langchain_core.tools import ToolException

from langgraph_ctxgc import ContextGC
from langgraph_ctxgc.cli import main
from langgraph_ctxgc.demo import Workspace
from tests.support.agents import Scripted


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The output of one run, the rows of its table, and its store."""
    store = tmp_path_factory.mktemp("demo") / "demo.db"
    with redirect_stdout(io.StringIO()) as printed:
        assert main(["demo", "--save", str(store)]) == 0
    out = printed.getvalue()
    return out, {label: cells for label, *cells in (re.split(r"\s{2,}", line) for line in out.splitlines())}, store


def test_trimming_forgets_and_the_collector_does_not(demo):
    out, rows, _ = demo
    assert "scripted" in out
    assert rows["modules renamed"] == ["23 of 23"] * 3
    assert rows["the user's rule"] == ["kept", "BROKEN", "kept"]
    assert rows["the failed write"] == ["not repeated", "REPEATED", "not repeated"]
    whole, trimmed, collected = (float(cell.strip("$")) for cell in rows["cost"])
    assert collected < whole < trimmed
    assert "a preview of 2000 rows" in out
    assert "FR|48207.85" in out  # What the paid orders come to, of which the preview shows only a few.


def test_each_note_is_written_and_billed(demo):
    _, rows, store = demo
    calls, notes = (int(rows[label][-1]) for label in ("model calls", "of them for a note"))
    with ContextGC(store=store) as gc:
        thread = gc.thread("demo")
        assert [note.reason for note in thread.events("handoff")] == ["written"] * len(thread.events("commit"))
        assert calls - len(thread.events("call")) == notes == len(thread.events("commit")) > 0


def test_a_model_that_cannot_be_used_is_named(capsys):
    assert main(["demo", "--model", "nobody:nothing"]) == 1
    assert "The model 'nobody:nothing' cannot be used" in capsys.readouterr().err


def test_a_real_model_cannot_leave_the_folder(tmp_path):
    (tmp_path / "project").mkdir()
    with pytest.raises(ToolException, match="outside the project"):
        Workspace(tmp_path / "project").write_file("../note.txt", "text")


def test_a_named_model_drives_both_runs_and_the_thread_can_be_kept(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("langchain.chat_models.init_chat_model", lambda name: Scripted())
    command = ["demo", "--model", "some:model", "--save", str(tmp_path / "demo.db")]
    assert main(command) == main(["inspect", command[-1], "show", "demo"]) == 0
    out = " ".join(capsys.readouterr().out.split())
    assert "some:model, live" in out and "modules renamed 0 of 23 0 of 23 the" in out and "4 model calls" in out
    assert main(command) == 1 and "exists" in capsys.readouterr().err
