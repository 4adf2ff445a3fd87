"""By default a run ends only once it has long brought nothing new, and its last words give nothing away."""

import json
import logging
import time

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import Collection, ContextGC, GCSaver, SettingsError
from tests.guards.test_honest_work import answering
from tests.support.agents import THREAD, Scripted, assert_valid, build, call, say
from tests.support.guarded import Agent
from tests.support.limits import set_limit

LIMIT, LONG = 12, {**THREAD, "recursion_limit": 1_000}


@pytest.fixture
def short_patience(monkeypatch):
    set_limit(monkeypatch, "idle calls", LIMIT)


def play(name, result, args=lambda n: {}, **settings):
    """How many of 40 calls ran, and the guard that ended the run."""
    made, ran = answering(name, result)
    agent = Agent([made], **settings)
    agent.run(*[call(name, **args(n)) for n in range(40)], config=LONG)
    return len(ran), agent.output["messages"][-1].response_metadata.get("ctxgc_stopped")


@pytest.mark.parametrize(("label", "done"), [(str, 560), (lambda n: "the same", 520)], ids=["new", "repeated"])
def test_at_default_settings(label, done):
    stamp, ran = answering("stamp", "OK")
    agent = Agent([stamp], gc={"budget": 100_000})
    agent.run(*[[call("stamp", page=label(40 * step + n)) for n in range(40)] for step in range(14)], config=LONG)
    assert (len(ran), agent.answer == "Done.") == (done, done == 560)


@pytest.mark.parametrize(
    ("name", "result", "args"),
    [
        ("notify", "OK", lambda n: {"guest": n}),
        ("book", "Booked.", lambda n: {"slot": f"10:{n:02}"}),
        ("bash", "", lambda n: {"command": f"./resize {n}.png; sleep 1"}),
        ("next_ticket", lambda n: f"Ticket {n} is pending.", lambda n: {}),
        ("drain", lambda n: f"Moved 50 letters in 2 s, {9000 - 50 * n} remaining", lambda n: {}),
        ("get_job", lambda n: json.dumps({"state": "running", "rows": 70 * n, "elapsed": n}), lambda n: {}),
        ("get_job", lambda n: f"Still encoding: {n // 8}%", lambda n: {}),
        ("scroll", lambda n: [{"type": "image", "base64": "AAAA" * n, "mime_type": "image/png"}], lambda n: {}),
        ("ship", lambda n, box: "Error: no address" if n % 5 else "Shipped.", lambda n: {"box": n}),
    ],
)
def test_a_run_that_gets_somewhere_goes_on(short_patience, name, result, args):
    assert play(name, result, args) == (40, None)


@pytest.mark.parametrize(
    ("name", "result", "args"),
    [
        ("press", "OK", lambda n: {}),
        ("get_job", "queued", lambda n: {}),
        ("get_job", lambda n: f"running for {n} minutes", lambda n: {}),
        ("get_job", lambda n: json.dumps({"state": "queued", "elapsed_s": 2.5 * n, "polls": n}), lambda n: {}),
        ("get_job", lambda n: f"Still 40% at {time.strftime('%F %T', time.gmtime(n * 9_000))}", lambda n: {}),
        ("get_job", lambda n: f"仍在排队，已等待{n}秒", lambda n: {}),
        ("get_job", "queued", lambda n: {"attempt": n}),
        ("sleep", lambda n, seconds: f"Slept {seconds} s.", lambda n: {"seconds": n}),
        ("bash", "queued", lambda n: {"command": f"sleep {n}; ./status"}),
        ("unlock", lambda n, code: f"Error: the code {code} is invalid", lambda n: {"code": 1000 + n}),
    ],
)
def test_a_run_that_only_repeats_or_waits_is_ended(short_patience, name, result, args):
    assert play(name, result, args) == (LIMIT + 1, "limit")


@pytest.mark.parametrize(
    ("settings", "ran"),
    [
        ({"way": "attach"}, LIMIT + 1),
        ({"way": "wrap"}, LIMIT + 2),  # Its tool node is not guarded.
        ({"sync": False}, LIMIT + 1),
        ({"polling": ["press"]}, LIMIT + 1),
        ({"gc": {"max_steps": 30}}, 30),
        ({"gc": {"max_steps": None}}, 40),
        ({"gc": {"enforce": False}}, 40),
    ],
)
def test_settings_and_ways_in(short_patience, settings, ran):
    assert play("press", "OK", **settings)[0] == ran


def test_a_cycle_is_ended_and_the_next_message_starts_afresh(short_patience):
    press, ran = answering("press", "OK")
    agent = Agent([press])
    agent.run(*[call("press", key="abc"[n % 3]) for n in range(40)], config=LONG)
    assert len(ran) == LIMIT + 3
    assert "only been waiting or repeating myself" in agent.answer
    agent.run(*[call("press", key="a")] * 5)
    assert (len(ran), agent.answer) == (LIMIT + 8, "Done.")
    assert_valid(agent.model.requests[-1])


def test_repeats_count_after_their_messages_left_the_state(short_patience, tmp_path):
    settings = {"budget": 3_000, "collection": Collection(keep_in_state=2)}
    with GCSaver(tmp_path / "a.db") as saver:
        turn, ran = answering("turn_crank", "The wheel went round once. " * 60)
        agent = Agent([turn], gc=settings, saver=saver)
        assert len(agent.run(*[call("turn_crank")] * 40, config=LONG)) < LIMIT
    assert len(ran) == LIMIT + 1


@pytest.mark.parametrize("value", ["many", 0, 2.5])
def test_a_limit_that_makes_no_sense_is_refused(value):
    with pytest.raises(SettingsError, match="max_steps"):
        ContextGC(8_000, max_steps=value)


@pytest.mark.parametrize(
    ("result", "guards", "why"),
    [
        ("Error: the vault at 10.4.4.4 is corrupt", {}, "trying the same thing"),
        ("Wired from the vault at 10.4.4.4.", {"side_effects": ["wire"]}, "already been carried out"),
    ],
)
def test_only_the_audit_log_has_the_calls_and_results_behind_a_stop(result, guards, why, caplog):
    heard = []

    class Listener(BaseCallbackHandler):
        def on_custom_event(self, name, data, **_):
            heard.append(data)

    agent = Agent([answering("wire", result)[0]], gc={"stream_events": True}, **guards)
    agent.model.script = [call("wire", pin="heron-blue")] * 9
    config = {**THREAD, "callbacks": [Listener()]}
    with caplog.at_level(logging.DEBUG, "langgraph_ctxgc"):
        streamed = [chunk["ctxgc"] for chunk in agent.graph.stream(say("Pay."), config, stream_mode="custom")]
    reply = agent.graph.get_state(THREAD).values["messages"][-1]

    assert reply.text.startswith("I stopped before finishing") and why in reply.text
    assert [(event["kind"], event["detail"]) for event in streamed] == [("refusal", {"tool": "wire"})] * 3
    assert [record.levelname for record in caplog.records].count("WARNING") == 1
    for private in ("heron-blue", "10.4.4.4"):
        assert private not in repr([reply, streamed, heard, caplog.text])
        assert private in agent.thread.events("stop")[0].detail["text"]


def test_nothing_is_written_to_the_custom_stream_unasked():
    gc, fail = ContextGC(8_000), answering("wire", "Error: the vault is corrupt")[0]
    graph = build("middleware", gc, Scripted(script=[call("wire")] * 9), [fail], checkpointer=InMemorySaver())
    assert list(graph.stream(say("Pay."), THREAD, stream_mode="custom")) == []
    assert gc.thread(THREAD).events("refusal")
