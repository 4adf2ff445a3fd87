import gzip
import json
from dataclasses import asdict

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_ctxgc import ContextGCWarning, Evidence, Fact, InputError

RECORDS = [
    {"fact": "缓存 is warm", "source": "no", "ts": 1738333800},
    {"fact": "1.10", "source": "b", "ts": 1738333800},
]
LINE = json.dumps(RECORDS[0])
LINES = "\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS)
YAML = "- {fact: 缓存 is warm, source: no, ts: 2025-01-31 14:30:00}\n\n- fact: 1.10\n  source: b\n  ts: 1738333800\n"


@pytest.mark.parametrize("name", ["facts.yaml", "facts.jsonl"])
def test_export_and_import_keep_every_field(shelf, tmp_path, name):
    full = Fact(
        "a\nb \ud800 \u2028 \x85 表", "null", 1e9, "rule", 0.5, "s", "m", ("f",), ("g",), Evidence("s1", "0123"), 2e9
    )
    shelf.load([full.fact], **{key: value for key, value in asdict(full).items() if key not in ("scope", "version")})
    plain = shelf.add("plain", ts=5.5)
    assert shelf.facts.export_file(tmp_path / name) == shelf.facts.import_file(tmp_path / name, namespace="copy") == 2
    assert shelf.facts.all(namespace="copy") == [full, plain]
    assert len(shelf.facts.versions(namespace="copy")) == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES.encode("utf-8-sig")),
        ("a.jsonl", LINES.replace("\n", "\r\n\r\n").encode("utf-16")),
        ("a.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)),
        ("a.jsonl", LINES.replace('"ts": 1738333800', '"timestamp": "2025-01-31T15:30+01:00"').encode()),
        ("a.jsonl", LINES.replace("1738333800", "1738333800000").encode()),
        ("a.json", json.dumps(RECORDS, indent=2).encode()),
        ("a.json", json.dumps({"count": 2, "tags": [], "data": RECORDS}).encode()),
        ("a.yaml", YAML.encode()),
        ("a.txt", YAML.replace("\n", "\r\n").encode("utf-16")),
        ("a.yml", yaml.safe_dump({"facts": RECORDS}).encode()),
        ("a.yml", yaml.safe_dump_all(RECORDS).encode()),
    ],
)
def test_files_as_people_save_them(shelf, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    shelf.facts.import_file(tmp_path / name)
    assert shelf.facts.all() == [Fact(**record) for record in RECORDS]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", f"{LINE}\n\n{{oops}}\n{LINE}", "line 3, column 2: this is not JSON"),
        ("a.jsonl", f"{LINE}\n{LINE[:-1]}\n{LINE}", "line 3, .* not JSON .* starts on line 2"),
        ("a.jsonl", f'{LINE}\n{{"fact": "x", "ts": 1738333800}}', "line 2: .*'source'"),
        ("a.jsonl", f'{LINE}\n{{"fact": "x", "source": "y"}}', "line 2: .*'ts'"),
        ("a.jsonl", f'{LINE[:-1]}, "format": 2}}', "line 1: .*Upgrade"),
        ("a.json", f'{{"facts": [\n{LINE},\n7\n]}}', "line 3: each fact is a mapping"),
        ("a.json", "[" * 100_000, "line 1: .* nest deeper"),
        ("a.yaml", YAML + "  confidance: 1\n", "line 3: .*'confidance'"),
        ("a.yaml", YAML + "  confidence: high\n", "line 3: .*'high'"),
        ("a.yaml", YAML.replace("2025-01", "2025-13"), "line 1: .*not a time"),
        ("a.yaml", YAML + "\tx: 1", "line 6: not valid YAML"),
        ("a.yaml", "a: &a [1]\nb: *a", "line 2: aliases"),
        ("a.yaml", "[" * 100_000, "line 1: nested"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_file_names_the_line_and_adds_nothing(shelf, tmp_path, name, text, message):
    (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=f"{name}, {message}"):
        shelf.facts.import_file(tmp_path / name)
    assert shelf.all() == []


def test_a_cut_off_last_line_is_a_warning(shelf, tmp_path):
    (tmp_path / "a.jsonl").write_text(f"{LINE}\n{LINE[:20]}\n")
    with pytest.warns(ContextGCWarning, match="line 2"):
        assert shelf.facts.import_file(tmp_path / "a.jsonl") == 1


@pytest.mark.filterwarnings("ignore::langgraph_ctxgc.ContextGCWarning")
@pytest.mark.parametrize(("name", "good"), [("a.jsonl", LINES), ("a.json", f'{{"facts": [{LINE}]}}'), ("a.yaml", YAML)])
def test_a_damaged_file_gives_facts_or_a_line(shelf, tmp_path, name, good):
    @given(st.integers(0, len(good)), st.integers(0, 20), st.text("[]{}:,\"'\n -?!&*|\\1a\x00", max_size=4))
    @settings(max_examples=200, derandomize=True, deadline=None, database=None)
    def check(start, length, junk):
        (tmp_path / name).write_text(good[:start] + junk + good[start + length :], encoding="utf-8")
        try:
            shelf.facts.import_file(tmp_path / name)
            assert all(fact.source for fact in shelf.facts.all())
        except InputError as error:
            assert ", line " in str(error)

    check()
