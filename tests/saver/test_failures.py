import sqlite3

import pytest

from benchmarks import kills
from langgraph_ctxgc import GCSaver, StoreError
from tests.saver.graphs import chat, history, problems, talk, thread
from tests.support.databases import sql


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("DELETE FROM ctxgc_content WHERE length(children) = 0", "is missing"),
        ("UPDATE ctxgc_content SET body = substr(body, 1, 1) WHERE length(children) = 0", "altered|damaged"),
        ("UPDATE ctxgc_content SET body = substr(body, 2)", "damaged"),
    ],
)
def test_damaged_content_is_an_error_not_an_empty_history(embedded, location, damage, complaint):
    talk(graph := chat(embedded), [0])
    sql(location, damage)

    with pytest.raises(StoreError, match=complaint):
        graph.get_state(thread())
    assert problems(embedded)


def test_a_damaged_checkpoint_is_an_error(tmp_path):
    with GCSaver(tmp_path / "a.db") as saver:
        talk(graph := chat(saver), [0])
        sql(tmp_path / "a.db", "UPDATE checkpoints SET checkpoint = substr(checkpoint, 1, 20)")

        with pytest.raises(StoreError, match="cannot be read"):
            graph.get_state(thread())


def test_a_truncated_file_is_an_error(tmp_path):
    path = tmp_path / "a.db"
    with GCSaver(path) as saver:
        talk(chat(saver), range(9))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    with pytest.raises(StoreError, match="backup"):
        chat(GCSaver(path)).get_state(thread())


def test_a_full_disk_is_an_error_and_loses_nothing(monkeypatch):
    connections, connect = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connections.append(connect(*a, **k)) or connections[-1])
    graph = chat(saver := GCSaver(":memory:"))
    talk(graph, [0])
    before = history(graph)
    for connection in connections:
        connection.execute("PRAGMA max_page_count = 1")

    with pytest.raises(StoreError, match="Free some disk space"):
        talk(graph, range(1, 99))
    assert history(graph)[-3:] == before
    assert problems(saver) == []


def test_four_processes_and_their_kills_lose_nothing(location):
    report = kills.run(location, kills=4, workers=4, seed=1)

    assert report.faults == []
    assert report.acknowledged >= 4
