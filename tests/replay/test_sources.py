from pathlib import Path

import pytest

from langgraph_ctxgc import ContextGCWarning, InputError
from langgraph_ctxgc.replay import replay
from tests.support.log_samples import SAMPLES
from tests.support.recordings import reading_session, save


def test_a_folder_of_every_format_is_replayed_with_a_progress_bar(tmp_path, capsys):
    for name, (_, log) in SAMPLES.items():
        save(tmp_path / "nested" / f"{name}.json", log)
    (tmp_path / "notes.txt").write_text("not a log")
    result = replay(tmp_path, progress=True)
    assert {Path(run.name).stem: run.format for run in result.runs} == {n: f for n, (f, _) in SAMPLES.items()}
    assert f"0/{len(SAMPLES)}" in capsys.readouterr().err


def test_a_bad_file_is_passed_over_in_a_folder_and_refused_when_named(tmp_path):
    save(tmp_path / "good.json", reading_session(1))
    bad = save(tmp_path / "package.json", {"name": "shop"})
    with pytest.warns(ContextGCWarning, match="Passed over .*package.json: no conversation"):
        assert len(replay(tmp_path).runs) == 1
    with pytest.raises(InputError, match=r"package\.json"):
        replay(bad, tmp_path)


@pytest.mark.parametrize(("sources", "cause"), [((), "no conversation to replay"), (([],), "empty"), ((7,), "no log")])
def test_nothing_to_replay_is_an_error(sources, cause):
    with pytest.raises(InputError, match=cause):
        replay(*sources)


def test_a_folder_without_logs_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no file in this folder"):
        replay(tmp_path)
