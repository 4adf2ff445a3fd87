import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.tools import StructuredTool, tool
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command, interrupt

from langgraph_ctxgc import ContextGC, ContextGCWarning, GCSaver, Guards, SettingsError, idempotency_key
from tests.support.agents import THREAD, Scripted, build, call, say, shell, text
from tests.support.guarded import Agent, refused
from tests.support.tokens import schema_tokens

PAY = call("pay", to="ada", amount=5)
OTHER = call("pay", to="bo", amount=7)
CHECK = call("get_payments")
ALLOW = call("allow_repeat", reason="A second instalment.")


class Bank:
    """`trouble` runs after a payment went through, and may raise or replace the answer."""

    def __init__(self, trouble=lambda count: None, metadata=None):
        self.paid, self.keys = [], []

        @tool
        def pay(to: str, amount: int) -> str:
            """Send money."""
            self.paid.append(to)
            self.keys.append(idempotency_key())
            return trouble(len(self.paid)) or f"receipt {len(self.paid)}"

        @tool
        def get_payments() -> str:
            """List the payments."""
            return f"{len(self.paid)} payments"

        pay.metadata = metadata
        self.tools = [pay, get_payments]

    def agent(self, **settings):
        return Agent(self.tools, **{"side_effects": ["pay"], **settings})


def first_raises(count):
    if count == 1:
        raise ConnectionError("the line went dead")


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize("way", ["middleware", "attach"])
def test_a_side_effect_runs_once_unless_a_repeat_is_asked_for(way, sync):
    bank = Bank()
    results = bank.agent(way=way, sync=sync).run(PAY, OTHER, call("pay", amount=5, to="ada"), ALLOW, PAY, PAY)
    assert refused(results) == [3, 6]
    assert "«receipt 1»" in results[2]
    assert "allow_repeat" in results[2]
    assert bank.paid == ["ada", "bo", "ada"]
    assert len(set(bank.keys)) == 3


def test_a_repeat_cannot_be_allowed_in_advance():
    assert refused(Bank().agent().run(PAY, ALLOW, PAY)) == [3]


def test_twins_in_one_step_run_once():
    bank = Bank()
    assert refused(bank.agent().run([PAY, OTHER, PAY])) == [3]
    assert sorted(bank.paid) == ["ada", "bo"]


def test_a_failed_side_effect_may_be_tried_again_with_the_same_key():
    bank = Bank(lambda count: "Error: the card was declined" if count == 1 else None)
    assert refused(bank.agent().run(PAY, PAY)) == []
    assert bank.keys[0] == bank.keys[1]


def test_the_tone_of_an_answer_does_not_unlock_a_second_side_effect():
    bank = Bank(lambda count: "Please allow three days for the money to arrive")
    assert "already succeeded" in bank.agent().run(PAY, PAY)[1]


def test_an_undeclared_shell_is_never_deduplicated():
    send = call("shell", command="./send-invoice")
    assert Agent([shell({"./send-invoice": "sent"})]).run(send, send) == ["sent", "sent"]


def test_threads_do_not_share_operations_and_none_is_needed():
    bank = Bank()
    gc = ContextGC(20_000, guards=Guards(side_effects=["pay"]))
    for config in ({"configurable": {"thread_id": "a"}}, {"configurable": {"thread_id": "b"}}, {}, {}):
        build("middleware", gc, Scripted(script=[PAY, PAY]), bank.tools).invoke(say("Pay."), config)
    assert len(bank.paid) == len(set(bank.keys)) == 4


def test_the_log_answers_the_application_and_the_agent(location):
    bank = Bank(lambda count: "Error: no such account" if count == 2 else None)
    agent = bank.agent(gc={"store": location, "clock": lambda: 50.0})
    with agent.gc:
        answer = agent.run(PAY, OTHER, CHECK, call("tried", query="pay bo"))[-1]
        assert "1 attempt, the last failed: «Error: no such account»" in answer
        assert "ada" not in answer
        (done,) = agent.thread.operations("pay", {"amount": 5, "to": "ada"})
        assert (done.status, done.result, done.started_at) == ("succeeded", "receipt 1", 50.0)
        assert [operation.tool for operation in agent.thread.operations()] == ["pay", "pay", "get_payments", "tried"]


def test_workers_racing_on_one_operation_run_it_once(location):
    bank, ready = Bank(), threading.Barrier(3)

    def work(_):
        agent = bank.agent(gc={"store": location})
        with agent.gc:
            return agent.run(lambda _: (ready.wait(30), PAY)[1])

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(work, range(3)))
    assert bank.paid == ["ada"]
    assert all("receipt 1" in result for (result,) in results)


def test_after_a_killed_process_the_outcome_is_unknown_until_checked(tmp_path):
    code = (
        "import os; from tests.guards.test_side_effects import *;"
        f"Bank(lambda _: os._exit(9)).agent(saver=GCSaver({str(tmp_path / 'a.db')!r}))"
        ".run(PAY, config={**THREAD, 'configurable': {'thread_id': 'one', '__pregel_durability': 'sync'}})"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 9
    bank = Bank()
    agent = bank.agent(saver=GCSaver(tmp_path / "a.db"))
    results = agent.run(OTHER, CHECK, OTHER, input=None)
    assert refused(results) == [1, 2]
    assert "unknown whether it took effect" in results[0]
    assert bank.paid == ["bo"]
    assert agent.thread.operations("pay")[0].status == "started"


def test_a_timeout_holds_side_effects_until_a_check():
    bank = Bank(lambda count: "Error: the request timed out" if count == 1 else None)
    assert refused(bank.agent().run(PAY, PAY, [CHECK, PAY], PAY)) == [2, 4]
    assert bank.keys[0] == bank.keys[1]


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize(("way", "sync"), [("middleware", True), ("attach", False)])
def test_a_person_can_decide_in_place_of_a_check(way, sync, approved):
    bank = Bank(first_raises)
    agent = bank.agent(on_doubt="ask", way=way, sync=sync)
    with pytest.raises(ConnectionError):
        agent.run(PAY)
    agent.run(input=None)
    (question,) = agent.output["__interrupt__"]
    assert question.value["calls"] == [PAY]
    assert refused(agent.run(input=Command(resume=approved))) == ([] if approved else [1])
    assert len(bank.paid) == 1 + approved


def test_a_pause_inside_a_tool_is_no_crash_and_repeats_no_neighbour():
    bank = Bank()

    @tool
    def close_account() -> str:
        """Close it."""
        return f"closed: {interrupt('Sure?')}"

    agent = Agent([*bank.tools, close_account], way="attach", side_effects=["pay", "close_account"])
    agent.run([PAY, call("close_account")])
    assert agent.run(input=Command(resume="yes")) == ["receipt 1", "closed: yes"]
    assert bank.paid == ["ada"]


@pytest.mark.filterwarnings("ignore:A thread's collector state was damaged")
def test_damaged_state_holds_side_effects_for_as_long_as_nobody_checks():
    agent = Bank().agent(way="attach")
    agent.run()
    agent.graph.update_state(THREAD, {"_ctxgc": {"agent": "garbage"}})
    results = agent.run(PAY, call("pin", name="a", text="b"), PAY, CHECK, PAY, OTHER)
    assert refused(results) == [1, 3]
    assert "damaged" in results[0]


@pytest.mark.filterwarnings("ignore:Model calls go on")
def test_without_the_store_side_effects_need_a_check_and_still_run_once(tmp_path):
    bank = Bank()
    agent = bank.agent(gc={"store": tmp_path / "a.db"})
    agent.run(PAY)
    agent.gc.close()
    assert refused(agent.run(OTHER, CHECK, OTHER, PAY)) == [1, 4]
    assert bank.paid == ["ada", "bo"]


def test_an_emergency_cut_holds_side_effects():
    agent = Bank().agent(gc={"budget": 2_000})
    results = agent.run(PAY, CHECK, PAY, input="Pay these. " + " ".join(f"entry{n}" for n in range(3_000)))
    assert refused(results) == [1]
    assert "emergency" in results[0]


def test_without_enforcement_a_duplicate_runs_and_is_pointed_out():
    agent = Bank().agent(gc={"enforce": False})
    assert agent.run(PAY, PAY) == ["receipt 1", "receipt 2"]
    assert "That call ran, but note: The same call already succeeded" in text(agent.model.requests[-1])


def test_a_volatile_log_beside_a_durable_saver_is_an_error(tmp_path):
    from langgraph.checkpoint.sqlite import SqliteSaver

    with SqliteSaver.from_conn_string(str(tmp_path / "a.db")) as saver, pytest.raises(SettingsError, match="store="):
        Bank().agent(saver=saver).run(PAY)


def test_tools_are_offered_only_when_in_use_and_stay_small():
    assert "allow_repeat" not in [tool.name for tool in ContextGC(9_000).tools]
    assert schema_tokens(ContextGC(9_000, guards=Guards(side_effects=["pay"])).tools) <= 450
    assert "tell the user" in Bank().agent(gc={"agent_tools": ["recall"]}).run(PAY, PAY)[1]


@pytest.mark.parametrize(
    "settings",
    [{"side_effects": "pay"}, {"repeats": 1}, {"on_doubt": "go"}, {"side_effects": ["a"], "read_only": ["a"]}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(SettingsError):
        Guards(**settings)


@pytest.mark.parametrize(
    ("name", "fixed", "varied"),
    [
        ("create_task", {"folder": "Inbox"}, "description"),
        ("run_job", {"command": "export"}, "description"),
        ("mute_user", {"user": "ada"}, "timeout"),
    ],
)
def test_calls_that_differ_in_any_argument_are_no_duplicates(name, fixed, varied):
    act = StructuredTool(name=name, description="Act.", args_schema={"properties": {}}, func=lambda **_: "Done.")
    calls = [call(name, **fixed, **{varied: value}) for value in ("60", "600", "600")]
    assert refused(Agent([act], side_effects=[name]).run(*calls)) == [3]


@pytest.mark.parametrize(
    "answer",
    ["Error: read ECONNRESET", "Fehler: Zeitüberschreitung", "Error: the payment service did not respond in time."],
)
def test_a_lost_answer_leaves_the_outcome_unknown(answer):
    agent = Bank(lambda count: answer if count == 1 else None).agent()
    results = agent.run(PAY, PAY, CHECK, PAY)
    assert refused(results) == [2] and "on hold" in results[1]
    assert [operation.status for operation in agent.thread.operations("pay")] == ["unknown", "succeeded"]


@pytest.mark.parametrize("way", ["middleware", "attach"])
def test_the_agent_cannot_check_its_way_past_a_person(way):
    bank = Bank(lambda count: "Error: the request timed out" if count == 1 else None)
    agent = bank.agent(on_doubt="ask", way=way)
    agent.run(PAY, CHECK, [PAY, OTHER])
    assert [question.value["calls"] for question in agent.output["__interrupt__"]] == [[PAY]]
    agent.run(CHECK, PAY, input=Command(resume=False))
    assert len(agent.output["__interrupt__"]) == 1 and bank.paid == ["ada"]
    agent.run(OTHER, input=Command(resume=True))
    assert "__interrupt__" not in agent.output and bank.paid == ["ada", "ada", "bo"]


def test_a_declaration_that_protects_nothing_is_warned_of():
    with pytest.warns(ContextGCWarning, match="Did you mean 'get_payments'"):
        Bank().agent(side_effects=["pay", "get_paymnets"]).run(CHECK)
    builder = StateGraph(MessagesState).add_node("agent", lambda state: {})
    with pytest.warns(ContextGCWarning, match="Pass tool_node"):
        ContextGC(8_000, guards=Guards(side_effects=["pay"])).attach(builder, model_node="agent")


@pytest.mark.parametrize("news", ["ticket 100000000{}", "ETA {} minutes"])
def test_results_that_only_look_like_clocks_are_no_loop(news):
    numbers = iter(range(9, 0, -1))
    poll = StructuredTool.from_function(lambda: news.format(next(numbers)), name="poll", description="Ask.")
    assert refused(Agent([poll]).run(*[call("poll")] * 6)) == []
