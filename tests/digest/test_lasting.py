"""The digest across processes, releases and messages that leave the state."""

import gzip
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from langgraph_ctxgc import Collection, GCSaver, Layers
from tests.releases.record import FOLDER, open_agent
from tests.support.agents import THREAD, Scripted, breaks, call, say, source, step, text
from tests.support.folding import Chat, busywork, filler, memory, results, section, sent, tool_named, tracks

PROMISE = "I will waive the restocking fee until January 15."


@pytest.fixture
def moving_out(tmp_path):
    with GCSaver(tmp_path / "agent.db") as saver:
        yield lambda *tools: Chat(
            *tools, saver=saver, store=saver, collection=Collection(keep_in_state=2, retrieve=False)
        )


def test_what_the_task_depends_on_survives_moving_out_of_the_state(moving_out):
    answers = {
        "load_skill": filler("skill", 100),
        "ask_user": "Never rename a column.",
        "start_export": "Export started. Job id: exp-7731.",
        "migrate": "Error: permission denied for table invoices",
    }
    chat = moving_out(*(tool_named(name, answer) for name, answer in answers.items()))
    chat.turn("Delete the exports.", PROMISE)
    chat.turn("Now move billing to the new schema.", "Shall I start with the ledger table?")
    request = chat.turn("Yes", *map(call, answers), *tracks(36))
    assert filler(0) not in text(chat.agent.get_state(THREAD).values["messages"])
    assert answers["load_skill"] in results(request) and answers["ask_user"] in results(request)
    assert "exp-7731" in memory(request) and "permission denied" in section(request, "Open failures")
    assert PROMISE in memory(request) and "start with the ledger table" in text(request)
    assert "You replied in" in request[1].text and "Goal: the user's latest message" in memory(request)
    assert chat.thread.verify() == []

    chat.turn("Also check the depots in the north.", "Fine.")
    request = chat.turn("And those in the south as well.", *tracks(16, 50))
    assert "Yes [in answer to your «Shall I start with the ledger table?»]" in text(request)


def test_failures_beyond_forty_are_counted_and_can_be_recalled(moving_out):
    chat = moving_out(tool_named("migrate", lambda table: f"Error: permission denied for table {table}"))
    request = chat.turn(
        "Migrate.", *([call("migrate", table=f"t{n}_{i}") for i in range(10)] for n in range(6)), *tracks()
    )
    *listed, rest = section(request, "Open failures").splitlines()
    assert f"and {60 - len(listed)} more" in rest and len(chat.thread.failures()) == 60
    assert "t0_0" not in text(chat.agent.get_state(THREAD).values["messages"])
    assert all(f"t{n}_0" in chat.thread.recall("failures") for n in range(6))


@pytest.mark.parametrize(
    ("layers", "collection"),
    [
        ({"recent": 0.5}, {}),
        ({"recent": 0.3, "masked": 0.2}, {}),
        ({"digest": 0.35, "recent": 0.35}, {}),
        ({"digest": 0.65}, {}),
        ({"user_words": 0.3, "facts": 0.25}, {}),
        ({}, {"threshold": 0.21}),
        ({"recent": 0.3}, {"threshold": 0.46}),
    ],
    ids=str,
)
def test_settings_that_the_first_release_took_still_work(layers, collection):
    assert memory(sent("Check them.", *busywork(), layers=Layers(**layers), collection=Collection(**collection)))


def test_a_thread_of_the_first_release_goes_on_with_one_cache_break_at_most(tmp_path):
    (tmp_path / "agent.db").write_bytes(gzip.decompress((FOLDER / "0.1.0.db.gz").read_bytes()))
    with GCSaver(tmp_path / "agent.db") as saver:
        gc, agent = open_agent(saver, model := Scripted())
        with gc:
            for said in ("Go on.", "Carry on.", "Continue."):
                agent.invoke(say(said), THREAD)
    assert memory(model.requests[0]) and not breaks(model.requests)


def crowded_request():
    """More than the digest can hold, and much of it of equal worth, so that any order of a set would show."""
    items = ["Fix part3_value_7 and compare the depots."]
    for n in range(14):
        items += [
            step(call("read_file", path=f"src/part{n}.py"), source(f"src/part{n}.py", 12)),
            step(call("web_search", query=f"depot {n}"), " ".join(f"Depot D{n}{i} holds {i}7 vans." for i in range(9))),
            step(call("start_job", n=n), f"Started job-{n}7."),
            (f"Depot D{n}1 is the largest. Shall I go on?",),
            f"Yes, and never skip part{n}.",
        ]
    request = sent(*items, "Which depot holds 37 vans?", collection=Collection(), clock=lambda: 1.8e9)
    # Addresses follow from the ids of the calls, which the tests count up.
    return [re.sub(r"\b[su]\d{6}", "@", message.text) for message in request]


def test_the_request_is_the_same_under_another_hash_seed():
    seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    code = "from tests.digest.test_lasting import crowded_request as r; print(ascii(r()))"
    options = {"env": {**os.environ, "PYTHONHASHSEED": seed}, "cwd": Path(__file__).parents[2]}
    there = subprocess.check_output([sys.executable, "-c", code], text=True, **options)
    assert there.strip() == ascii(crowded_request())
