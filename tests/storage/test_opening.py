"""What is given as a store and is none."""

import socket

import pytest

from langgraph_ctxgc import GCSaver, SettingsError, StoreError


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("Dear diary, " * 99)

    for wrong in (path, tmp_path, path / "below.db"):
        with pytest.raises(StoreError, match=r"Check"):
            GCSaver(wrong)
    assert path.read_text() == "Dear diary, " * 99


@pytest.mark.parametrize("wrong", ["", " ", 7, "sqlite:///a.db", "mysql://db/name", "postgresql+psycopg://db/name"])
def test_what_names_no_store_is_refused(wrong):
    with pytest.raises(SettingsError, match="SQLite file"):
        GCSaver(wrong)


def test_an_unreachable_server_is_named_without_the_password():
    pytest.importorskip("psycopg")
    with socket.socket() as deaf, pytest.raises(StoreError, match="server is running") as caught:
        deaf.bind(("127.0.0.1", 0))
        GCSaver(f"postgresql://me:hunter2@127.0.0.1:{deaf.getsockname()[1]}/db")

    assert "hunter2" not in str(caught.value)
