import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from langgraph_ctxgc import InputError
from tests.support.agents import call
from tests.support.databases import sql
from tests.support.facts import facts_in


@pytest.fixture
def shelf(open_shelf, location):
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
    shelf.load([f"freeze {n}" for n in range(120)], expires=shelf.now + 5)
    shelf.now += 5
    assert shelf.search("freeze") == shelf.all() == ["An old note says that a freeze comes each December."]


def test_sent_facts_that_no_longer_hold_get_corrections(shelf):
    shelf.add("Port 1.", subject="port", files=["a.py"])
    gone = shelf.add("Stays.", "Gone.", files=["a.py"])
    shelf.add("Brief.", expires=shelf.now + 1, files=["a.py"])

    def change(_):
        shelf.now += 2
        for text, subject in [("Port 2.", "port"), ("Port 3.", "port"), ("Stays.", None)]:
            shelf.facts.everyone.add(text, source="test", subject=subject)
        shelf.facts.remove(gone)
        return call("touch")

    request = shelf.run([call("touch", path="a.py"), change])
    assert sorted(facts_in(request)) == ["Brief.", "Gone.", "Port 1.", "Port 3.", "Stays."]
    assert sorted(re.findall("no longer holds: «(.*?)»", request)) == ["Brief.", "Gone.", "Port 1."]


def test_nothing_crosses_namespaces_or_threads_of_the_same_names(shelf, open_shelf, location):
    scopes = [(open_shelf(location, namespace=name), f"run of {name}") for name in "ab"] + [(shelf, "a"), (shelf, "b")]
    for number, (own, thread) in enumerate(scopes):
        own.within(thread, partial(own.add, f"car {number} in src/auth.rs", subject="same"))
    for number, (own, thread) in enumerate(scopes):
        fact = [f"car {number} in src/auth.rs"]
        assert own.within(thread, partial(own.search, "automobile")) == fact
        assert own.sent_for("car", thread=thread) == own.sent_after(path="src/auth.rs", thread=thread) == fact
    assert shelf.search("car", namespace="c") == []


def test_deleting_a_thread_leaves_no_row_of_it_and_its_id_can_be_used_again(shelf, location):
    assert shelf.within("t", lambda: shelf.add("The car is red.") and shelf.search("car"))
    shelf.gc.thread("t").delete()
    for table in ("ctxgc_facts", "ctxgc_fact_versions", "ctxgc_fact_terms"):
        assert sql(location, f"SELECT count(*) FROM {table}") == [(0,)]
    assert shelf.within("t", lambda: shelf.add("The dog barks.") and shelf.search("puppy")) == ["The dog barks."]


def test_writers_side_by_side_lose_nothing(shelf):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: shelf.add(f"fact {n % 20}", namespace="team"), range(40)))
    assert len(shelf.all(namespace="team")) == shelf.facts.versions(namespace="team")[-1].facts == 20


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
