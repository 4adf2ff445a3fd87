"""Slips that must cost no file and no secret."""

import pytest

from langgraph_ctxgc import ContextGC, InputError
from langgraph_ctxgc.replay import replay
from tests.support.agents import history
from tests.support.facts import WordEmbeddings


def test_a_report_replaces_only_a_report(tmp_path):
    [run] = replay(history("Name a colour.", ("Green.",))).runs
    (tmp_path / "agent.db").write_text("precious")
    with pytest.raises(InputError, match="left as it is"):
        run.save_report(tmp_path / "agent.db")
    with pytest.raises(InputError, match="a path that can be written"):
        run.save_report(tmp_path / "absent" / "report.html")
    assert (tmp_path / "agent.db").read_text() == "precious"


def test_a_url_is_refused_without_its_password():
    with pytest.raises(InputError, match="not URLs") as refusal:
        replay("postgresql://agent:hunter2@db/agents")
    assert "hunter2" not in str(refusal.value)


def test_an_empty_export_replaces_no_file_and_a_duration_is_no_expiry(tmp_path):
    (tmp_path / "facts.yaml").write_text("precious")
    with ContextGC(8_000, embeddings=WordEmbeddings()) as gc:
        with pytest.raises(InputError, match="not a duration"):
            gc.facts.add("The office is closed.", source="ops", expires=3600)
        with pytest.raises(InputError, match="no facts to export"):
            gc.facts.export_file(tmp_path / "facts.yaml")
    assert (tmp_path / "facts.yaml").read_text() == "precious"
