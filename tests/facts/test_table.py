from concurrent.futures import ThreadPoolExecutor

import pytest

from langgraph_ctxgc import Fact, InputError, Scope
from langgraph_ctxgc.facts.engine import FactEngine
from tests.support.databases import database, location  # noqa: F401


@pytest.fixture
def shelf(open_shelf, location):  # noqa: F811
    return open_shelf(location)


def test_a_fact_is_found_with_all_that_was_said_about_it(shelf):
    shelf.add("Builds need Node 22.", source="docs", type="dependency", confidence=0.9, files=["package.json"])
    [found] = shelf.facts.search("node version", k=3)
    assert (found.fact, found.source, found.type) == ("Builds need Node 22.", "docs", "dependency")
    assert (found.ts, found.confidence, found.files, found.version) == (shelf.now, 0.9, ("package.json",), 1)


def test_duplicates_merge(shelf):
    shelf.add("Use pnpm.", source="user", type="preference", files=["a.js"])
    shelf.now += 10
    shelf.add("use  PNPM", source="helper", confidence=0.5, files=["b.js"])
    [fact] = shelf.facts.all()
    assert (fact.fact, fact.source, fact.confidence, fact.ts) == ("Use pnpm.", "user", 1, shelf.now)
    assert fact.files == ("a.js", "b.js")


def test_the_newer_fact_on_a_subject_stands_whichever_arrives_first(shelf):
    shelf.add("The port is 5432.", subject="db port", ts="2025-01-01")
    shelf.add("The port is 6432.", subject="DB port", ts="2025-03-01")
    assert shelf.add("The port is 1111.", subject="db port", ts="2025-02-01").fact == "The port is 6432."
    assert shelf.search("port") == ["The port is 6432."]


def test_rollback_restores_any_version_and_can_be_undone(shelf):
    shelf.add("The car is red.", subject="colour")
    shelf.add("The car is blue.", subject="colour")
    shelf.facts.remove(shelf.add("The dog barks."))
    for version, expected in [(1, ["red"]), (3, ["blue", "barks"]), (0, []), (4, ["blue"]), (5, ["red"])]:
        shelf.facts.rollback(version)
        assert [text.split()[-1].rstrip(".") for text in shelf.search("automobile")] == expected
        assert shelf.facts.versions()[-1].facts == len(expected)
    with pytest.raises(InputError, match="no version 99"):
        shelf.facts.rollback(99)


def test_expired_facts_neither_show_nor_crowd_out_the_rest(shelf):
    shelf.add("An old note says that a freeze comes each December.")
    shelf.engine.add(Scope(), [Fact(f"freeze {n}", "test", shelf.now, expires=shelf.now + 5) for n in range(120)])
    shelf.now += 5
    assert shelf.search("freeze") == shelf.all() == ["An old note says that a freeze comes each December."]


def test_sent_facts_that_no_longer_hold_get_corrections(shelf):
    sent = [shelf.add("Port 1.", subject="port"), shelf.add("Gone."), shelf.add("Stays.")]
    sent.append(shelf.add("Brief.", expires=shelf.now + 1))
    assert shelf.engine.corrections(shelf.scopes, [fact.id for fact in sent]) == []
    shelf.now += 2
    shelf.add("Port 2.", "Port 3.", subject="port")
    shelf.add("Stays.")
    shelf.facts.remove(sent[1])
    found = shelf.engine.corrections(shelf.scopes, [fact.id for fact in sent])
    assert {c.old.fact: c.new and c.new.fact for c in found} == {"Port 1.": "Port 3.", "Gone.": None, "Brief.": None}


def test_nothing_crosses_scopes(shelf):
    scopes = [Scope("a"), Scope("b"), Scope(thread_id="a"), Scope(thread_id="b"), Scope(thread_id="a", agent="sub")]
    for number, scope in enumerate(scopes):
        shelf.scopes = [scope]
        shelf.add(f"car {number} in src/auth.rs", subject="same")
    for number, scope in enumerate(scopes):
        shelf.scopes = [scope]
        own = [f"car {number} in src/auth.rs"]
        assert shelf.search("automobile") == shelf.relevant("car") == shelf.about(files=["src/auth.rs"]) == own
    assert shelf.search("car", namespace="c") == []


def test_deleting_a_thread_leaves_no_row_of_it_and_its_id_can_be_used_again(shelf):
    shelf.scopes = [Scope(thread_id="t")]
    shelf.add("The car is red.")
    shelf.search("car")
    shelf.database.delete_thread("t")
    with shelf.database.read() as tx:
        for table in ("ctxgc_facts", "ctxgc_fact_versions", "ctxgc_fact_terms"):
            assert tx.execute(f"SELECT count(*) FROM {table}") == [(0,)]
    shelf.add("The dog barks.")
    assert shelf.search("puppy") == ["The dog barks."]


def test_writers_side_by_side_lose_nothing(database):  # noqa: F811
    engine = FactEngine(database)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: engine.add(Scope("team"), [Fact(f"fact {n % 20}", "test", 0)]), range(40)))
    assert len(engine.table.all(Scope("team"))) == engine.table.head(Scope("team")).facts == 20


def test_odd_text_comes_back_unchanged(shelf):
    text = "nul \x00 lone \ud800 '; DROP TABLE ctxgc_facts; -- %s ? 表"
    shelf.add(text, namespace=text)
    assert shelf.search(text, namespace=text) == [text]


@pytest.mark.parametrize(
    "wrong",
    [{"source": ""}, {"source": None}, {"confidence": 2}, {"confidence": float("nan")}, {"ts": "soon"}, {"files": [1]}],
)
def test_a_wrong_value_is_refused(open_shelf, wrong):
    with pytest.raises(InputError):
        open_shelf().add("x", **wrong)
