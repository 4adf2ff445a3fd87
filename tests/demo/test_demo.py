import json
import re

import pytest
from langchain_core.tools import ToolException

from langgraph_ctxgc import ContextGC
from langgraph_ctxgc.cli import main
from langgraph_ctxgc.demo import ScriptedModel
from langgraph_ctxgc.demo.orders import list_orders
from langgraph_ctxgc.demo.task import BUDGET, THREAD_ID, run_task
from langgraph_ctxgc.demo.workspace import Workspace
from tests.support.agents import Scripted


def test_trimming_forgets_and_the_collector_does_not(capsys):
    assert main(["demo"]) == 0
    out = capsys.readouterr().out
    rows = {label: cells for label, *cells in (re.split(r"\s{2,}", line) for line in out.splitlines())}
    assert "scripted" in out
    assert rows["modules renamed"] == ["23 of 23"] * 3
    assert rows["the user's rule"] == ["kept", "BROKEN", "kept"]
    assert rows["the failed write"] == ["not repeated", "REPEATED", "not repeated"]
    whole, trimmed, collected = (float(cell.strip("$")) for cell in rows["cost"])
    assert collected < whole < trimmed
    paid = [order for order in json.loads(list_orders.invoke({})) if order["status"] == "paid"]
    assert "a preview of 2000 rows" in out
    assert f"FR|{round(sum(order['total'] for order in paid if order['country'] == 'FR'), 2)}" in out


def test_each_note_is_written_and_billed():
    with ContextGC(BUDGET) as gc:
        outcome, thread = run_task(ScriptedModel(), gc.middleware()), gc.thread(THREAD_ID)
        assert [note.reason for note in thread.events("handoff")] == ["written"] * len(thread.events("commit"))
        assert len(outcome.usage) - len(thread.events("call")) == len(outcome.notes) == len(thread.events("commit")) > 0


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
