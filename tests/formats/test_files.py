import gzip

import pytest

from langgraph_ctxgc import InputError
from langgraph_ctxgc.formats.files import read_text

TEXT = '{"note": "naïve 日本 🙂"}\n{"n": 2}\n'
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "log").write_bytes(data)
        return tmp_path / "log"

    return save


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encoding_and_compression_change_nothing(saved, encoding, pack):
    assert read_text(saved(pack(TEXT.encode(encoding)))) == TEXT


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_line_ends_change_nothing(saved, end):
    assert read_text(saved(TEXT.replace("\n", end).encode())) == TEXT


def test_a_file_cut_inside_a_character_keeps_the_rest(saved):
    assert read_text(saved("one\n日本".encode()[:-1])) == "one\n日\ufffd"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("one\ncafé noir".encode("cp1252"), "log, line 2: byte 0xe9 is not valid UTF-8"),
        (gzip.compress(TEXT.encode())[:-12], "cut off or damaged"),
        (b"PK\x03\x04\x14\x00\x00\x00\x08\x00\x9f\x5d", "unpack it first"),
        (b" " * 1001, "limit of 1,000 bytes"),
        (gzip.compress(b" " * 100_000), "limit of 1,000 bytes"),
    ],
    ids=["legacy", "cut gzip", "zip", "large", "large when unpacked"],
)
def test_refusals_name_the_cause(saved, data, cause):
    with pytest.raises(InputError, match=cause):
        read_text(saved(data), max_bytes=1000)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        read_text(tmp_path / "absent")
