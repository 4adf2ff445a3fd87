import json
import re
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from langchain_core.messages import messages_from_dict
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import BudgetError, ContextGC, GCSaver, Milestone
from tests.support.agents import THREAD, Scripted, build, call, read_file, reads, say, shell, source, wire
from tests.support.databases import postgres_location
from tests.support.mock_providers import ChatServer, read, reading

REFUSAL = "Permission denied: /srv/www \x1b[2J"


def run_agent(gc, saver):
    script = [call("shell", command="deploy"), call("pin", name="plan", text="Parts come first."), *reads(14)]
    model = Scripted(script=script)
    agent = build(
        "middleware", gc, model, [read_file, shell({"deploy": REFUSAL})], system="Be brief.", checkpointer=saver
    )
    agent.invoke(say("Read the parts."), THREAD)
    return model.requests


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "agent.db"
    with GCSaver(path) as saver:
        gc = ContextGC(8_000, pins=["Never push to main."], store=saver)
        gc.thread("one").pin("region", "Deploy to eu-west only.")
        requests = run_agent(gc, saver)
        gc.thread("one").set_milestone(Milestone(remaining=["Write the summary"]))
    return SimpleNamespace(path=path, requests=requests)


@pytest.fixture
def db(ran, tmp_path):
    return shutil.copy(ran.path, tmp_path / "agent.db")


@pytest.fixture
def inspect(ctxgc, db):
    def run(*args):
        status, out, err = ctxgc("inspect", db, *args)
        assert (status, err) == (0, "")
        return out

    return run


def test_threads_are_listed(inspect):
    assert re.search(r"^one .* 17 +[1-9]$", inspect(), re.MULTILINE)


def test_usage_totals_the_store_or_some_threads(inspect, ctxgc, db):
    with ContextGC(store=db) as gc:
        build("middleware", ContextGC(8_000, store=db), Scripted()).invoke(
            say("Hi."), {"configurable": {"thread_id": 2}}
        )
        total = gc.usage(price=5)
    figures = json.loads(inspect("usage", "--json", "--price", 5))
    assert (figures["calls"], figures["tokens_saved"], figures["bill"]) == (18, total.tokens_saved, total.bill)
    assert "In 18 calls the collector" in inspect()
    assert "In 18 calls since 20" in inspect("usage", "--since", "7d", "--window", "200k")
    assert "No model call went through the collector until 20" in inspect("usage", "--until", "7d")
    assert "In 17 calls" in inspect("show", "one")
    assert re.search(r"^tokens_saved +-\d+ +estimated$", inspect("usage", "2"), re.MULTILINE)
    assert "no thread 'three'" in ctxgc("inspect", db, "usage", "three")[2]


def test_show_has_pins_failures_the_milestone_and_commits(inspect):
    out = inspect("show", "one")
    expected = ["Never push to main.", "Deploy to eu-west only.", "Parts come first.", "/srv/www", "Write the summary"]
    assert [text for text in [*expected, "folded"] if text not in out] == []


@pytest.mark.parametrize(
    ("server", "why"),
    [({"characters_per_token": 2}, "the provider counts 1."), ({"window": 4_000}, "the provider refused a larger")],
)
def test_the_budget_that_was_set_is_shown_beside_a_lower_limit(ctxgc, tmp_path, server, why):
    path, page = tmp_path / "agent.db", tmp_path / "report.html"
    with ChatServer(reading(8), **server) as provider, ContextGC(9_000, store=path, handoff=False) as gc:
        build("middleware", gc, provider.model(), [read]).invoke(say("Review."), THREAD)
        limit = gc.thread(THREAD).events("call")[-1].detail["budget"]
    said = f"The budget is 9,000 tokens. By our count the limit is {limit:,}, because {why}"
    ctxgc("inspect", path, "report", "one", page)
    assert said in ctxgc("inspect", path, "show", "one")[1] and said in page.read_text("utf-8")


def test_why_and_the_budget_error_name_the_budget_beside_the_lower_limit(ctxgc, tmp_path):
    path = tmp_path / "agent.db"
    with ChatServer(reading(16), characters_per_token=2) as provider, ContextGC(9_000, store=path, handoff=False) as gc:
        model, saver = provider.model(), InMemorySaver()
        build("middleware", gc, model, [read], checkpointer=saver).invoke(say("Review."), THREAD)
        thread = gc.thread(THREAD)
        commit = next(event for event in thread.events("commit") if event.reason == "budget full")
        limit = thread.events("call")[thread.explain(commit.addresses[0]).left_at].detail["budget"]
        said = f"The budget is 9,000 tokens. By our count the limit was then {limit:,}, because the provider counts"
        assert said in ctxgc("inspect", path, "why", "one", commit.addresses[0])[1]
        with pytest.raises(BudgetError, match=r"fit [4-8]\d{3} tokens \(the budget of 9000, lowered"):
            build("middleware", gc, model, [read], system="word " * 8_500, checkpointer=saver).invoke(
                say("More."), THREAD
            )


def test_the_prompt_of_any_call_is_exact(inspect, ran):
    for number in (1, 12):
        dumped = json.loads(inspect("prompt", "one", number, "--json"))
        assert wire(messages_from_dict(dumped)) == wire(ran.requests[number - 1])
    out = inspect("prompt", "one", 2)
    assert r"/srv/www \x1b[2J" in out and "\x1b" not in out


def test_why_takes_a_phrase_and_counts_calls_as_prompt_does(inspect):
    phrase = "compute('part1', 23)"
    left = int(re.search(r"It left at call (\d+)", inspect("why", "one", phrase))[1])
    assert phrase in inspect("prompt", "one", left - 1) and phrase not in inspect("prompt", "one", left)
    assert f"The request of call {left - 1} holds it." in inspect("why", "one", phrase, "--call", left - 1)


def test_a_folded_step_is_found_explained_and_recalled(inspect):
    address, fate = re.search(r"^(s\d+) +(\w+) +read_file src/part0", inspect("steps", "one"), re.MULTILINE).groups()
    assert fate == "folded"
    assert inspect("why", "one", address).startswith(f"{address} is folded: ")
    assert source("src/part0.py") in inspect("recall", "one", f"{address}.1")
    assert "line 7 of src/part0.py" in inspect("recall", "one", "--query", "part0_value_7")


def test_the_report_holds_every_call_and_commit(inspect, tmp_path):
    inspect("report", "one", tmp_path / "live.html")
    data = json.loads(re.search(r'application/json">(.*?)</script>', (tmp_path / "live.html").read_text("utf-8"))[1])
    assert len(data["calls"]) == 17 and data["basis"].startswith("Live")
    assert len(data["commits"]) == int(inspect().split()[-1])
    assert [change["fate"] for change in data["items"][3]["changes"]][-1] == "folded"


def test_verify_notices_tampering(inspect, ctxgc, db):
    assert "Nothing is altered" in inspect("verify")
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("DELETE FROM ctxgc_events WHERE number = 3")
    status, out, _ = ctxgc("inspect", db, "verify", "one")
    assert status == 1 and "event 3 is missing" in out


def test_prune_leaves_the_latest_checkpoint_and_every_prompt(inspect, db):
    before = inspect("prompt", "one", 5)
    inspect("prune", "one")
    with GCSaver(db) as saver:
        assert len(list(saver.list(THREAD))) == 1
    assert inspect("prompt", "one", 5) == before


def test_rollback_brings_back_what_a_commit_took(ctxgc, tmp_path):
    with GCSaver(tmp_path / "a.db") as saver:
        gc, model = ContextGC(20_000), Scripted(script=reads(10))
        agent = build("middleware", gc, model, checkpointer=saver)
        agent.invoke(say("Read."), THREAD)
        gc.thread("one").commit()
        agent.invoke(say("And?"), THREAD)
        assert "Commit 1 will be undone" in ctxgc("inspect", tmp_path / "a.db", "rollback", "one")[1]
        agent.invoke(say("Again?"), THREAD)
    assert [any(m.text == source("src/part0.py") for m in r) for r in model.requests[-2:]] == [False, True]
    ctxgc("inspect", tmp_path / "a.db", "report", "one", tmp_path / "r.html")
    assert "the commit was undone" in (tmp_path / "r.html").read_text("utf-8")


def test_a_store_without_checkpoints_can_be_read(ctxgc, tmp_path):
    with ContextGC(8_000, store=tmp_path / "store.db") as gc:
        run_agent(gc, InMemorySaver())
    assert "/srv/www" in ctxgc("inspect", tmp_path / "store.db", "show", "one")[1]
    assert ctxgc("inspect", tmp_path / "store.db", "report", "one", tmp_path / "r.html")[0] == 0
    assert "holds no checkpoints" in ctxgc("inspect", tmp_path / "store.db", "prune", "one")[2]


def test_a_postgresql_store_can_be_read(ctxgc):
    with postgres_location() as url:
        with GCSaver(url) as saver:
            run_agent(ContextGC(8_000), saver)
        assert "/srv/www" in ctxgc("inspect", url, "show", "one")[1]
        assert ctxgc("inspect", url, "prune", "one")[0] == ctxgc("inspect", url, "verify")[0] == 0


def test_facts_are_imported_searched_exported_and_rolled_back(ctxgc, tmp_path):
    def facts(*args):
        status, out, _ = ctxgc("inspect", tmp_path / "new.db", "facts", *args, "--namespace", "ada")
        assert status == 0
        return out

    records = [{"fact": text, "source": "wiki", "ts": "31 Jan 2025"} for text in ("Port 5433 is staging.", "Tabs win.")]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)), encoding="utf-16")
    assert "2" in facts("import", tmp_path / "in.jsonl")
    _, best = facts("search", "staging port", "-k", 1).splitlines()
    assert best.startswith("2025-01-31") and best.endswith("Port 5433 is staging.")
    facts("export", tmp_path / "out.yaml")
    assert "Tabs win." in (tmp_path / "out.yaml").read_text("utf-8")
    facts("rollback", 0)
    assert facts("list") == "(none)\n" and len(facts("versions").splitlines()) == 3


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (("show", "two"), "no thread 'two'"),
        (("prune", "two"), "no thread 'two'"),
        (("prompt", "one", 0), "calls 1 to 17"),
        (("why", "one", "never said"), "no message"),
        (("report", "one", "/"), "directory"),
    ],
)
def test_mistakes_are_named(ctxgc, db, args, cause):
    status, _, err = ctxgc("inspect", db, *args)
    assert status == 1 and cause in err


def test_other_files_are_refused_and_left_alone(ctxgc, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.execute("CREATE TABLE orders (id)")
    (tmp_path / "log.json").write_text("[]" * 100)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name, cause in [("shop.db", "has not written"), ("log.json", "not a database"), ("absent.db", "no such file")]:
        assert cause in ctxgc("inspect", tmp_path / name)[2]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
