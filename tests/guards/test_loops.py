import itertools

import pytest
from langchain_core.tools import tool

from langgraph_ctxgc import Collection, GCSaver
from tests.support.agents import assert_valid, breaks, call, read_file, reads, text
from tests.support.guarded import Agent, refused


def agent(answer="error: the index is corrupt", **settings):
    ticks = itertools.count(10)

    @tool
    def bash(command: str) -> str:
        """Run a command."""
        return answer(command, next(ticks)) if callable(answer) else answer

    @tool
    def edit_file(path: str, text: str) -> str:
        """Edit a file."""
        return "Saved."

    @tool
    def read_file(path: str) -> str:
        """Read a file."""
        return f"the text of {path}"

    return Agent([bash, edit_file, read_file], **settings)


def sh(command):
    return call("bash", command=command)


MAKE = sh("make")


def test_the_fourth_identical_call_is_refused_with_the_reason():
    results = agent().run(*[MAKE] * 4)
    assert refused(results) == [4]
    assert "«error: the index is corrupt» 3 times" in results[3]


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize("way", ["middleware", "attach"])
def test_an_agent_that_persists_is_stopped_and_can_be_resumed(way, sync):
    looping = agent(way=way, sync=sync)
    assert refused(looping.run(*[MAKE] * 50)) == [4, 5, 6]
    assert "I stopped" in looping.answer
    assert "the index is corrupt" in looping.thread.events("stop")[0].detail["text"]
    assert refused(looping.run(MAKE)) == []
    assert [event.kind for event in looping.thread.events("refusal", "stop")] == [*["refusal"] * 3, "stop"]
    assert breaks(looping.model.requests) == []
    assert_valid(looping.model.requests[-1])


@pytest.mark.parametrize(
    "template",
    [
        "2031-01-02T10:00:{n}Z nothing to do",
        "nothing to do (0.{n}s)",
        'nothing to do {{"elapsed_ms": {n}}}',
        "无事可做，耗时{n}秒",
        "error: no lease for request 9f8e7d6c5b4a39{n}",
    ],
)
def test_times_and_durations_do_not_hide_a_loop(template):
    assert refused(agent(lambda _, n: template.format(n=n)).run(*[MAKE] * 4)) == [4]


def test_a_changing_result_is_progress():
    assert refused(agent(lambda _, n: f"{n} rows copied").run(*[MAKE] * 6)) == []


@pytest.mark.parametrize("length", [2, 3, 4])
def test_short_cycles_are_loops(length):
    looks = [sh(f"ls {name}") for name in "abcd"[:length]]
    assert refused(agent(lambda command, _: f"{command[3:]}.txt").run(*looks * 4))[0] == 3 * length + 1
    tries = [sh(f"./{name}") for name in "abcd"[:length]]
    assert refused(agent(lambda command, _: f"error: {command} is corrupt").run(*tries * 4))[0] == 3 * length + 1


def test_writing_the_same_script_again_is_a_loop_whatever_else_is_on_the_screen():
    screen = agent(lambda _, n: "$ clear\n" * n + "Traceback (most recent call last):\nNameError: no name 'x'")
    assert refused(screen.run(*[sh("echo 'print(x)' > a.py; python a.py")] * 4)) == [4]
    assert refused(agent("").run(*[sh("echo 1 > a.txt")] * 4)) == [4]
    assert refused(agent("").run(*[sh("echo 1 >> a.txt")] * 9)) == []


def test_running_the_tests_after_each_edit_is_normal_work():
    working = agent("1 failed, 3 passed")
    steps = [step for n in range(5) for step in (call("edit_file", path="a.py", text=str(n)), sh("pytest"))]
    assert refused(working.run(*steps)) == []
    assert working.told == []


def test_reading_between_identical_failures_is_no_progress():
    steps = [step for n in range(4) for step in (MAKE, call("read_file", path=f"{n}.py"))]
    assert refused(agent().run(*steps)) == [7]


def test_an_edit_lifts_a_refusal():
    assert refused(agent().run(*[MAKE] * 4, call("edit_file", path="Makefile", text="x"), MAKE)) == [4]


def test_nearly_identical_attempts_are_pointed_out_but_run():
    trying = agent()
    assert refused(trying.run(*[sh(f"deploy --region west --attempt {n}") for n in range(9)])) == []
    assert "3 nearly identical calls" in trying.told[0]


def test_different_attempts_with_one_cause_are_not_refused():
    commands = ["make", "make clean all", "git fsck", "rebuild-index", "git gc --prune", "./repair.sh", "ninja"]
    assert refused(agent().run(*map(sh, commands))) == []


def test_a_tool_that_is_declared_as_polling_is_exempt():
    watching = agent(polling=["bash"])
    assert (refused(watching.run(*[MAKE] * 8)), watching.told) == ([], [])


def test_a_try_that_the_user_asks_for_runs_with_a_reminder():
    asked = agent()
    assert [refused(asked.run(MAKE)) for _ in range(5)] == [[]] * 5
    assert "failed 5 times" in asked.told[-1]


def test_a_retry_is_told_when_why_and_how_often_it_failed():
    retrying = agent("error: permission denied")
    retrying.run(MAKE, *[call("edit_file", path=f"{n}.py", text="x") for n in range(5)], MAKE)
    (notice,) = retrying.told
    assert "failed 2 times" in notice
    assert "6 calls ago" in notice
    assert "«error: permission denied»" in notice
    assert notice in text(retrying.model.requests[-1])


@pytest.mark.parametrize("way", ["middleware", "attach"])
def test_the_step_limit_counts_parallel_calls_and_answers_them_all(way):
    busy = agent(lambda _, n: str(n), gc={"max_steps": 3}, way=way)
    results = busy.run([sh("a"), sh("b")], [sh("c"), sh("d"), sh("e")], sh("f"))
    assert (len(results), refused(results)) == (5, [4, 5])
    assert "3 tool calls" in busy.answer
    assert refused(busy.run(sh("d"), sh("e"), sh("f"))) == []
    assert busy.answer == "Done."


def test_the_step_limit_counts_calls_whose_messages_left_the_state(tmp_path):
    settings = {"budget": 4_000, "max_steps": 10, "collection": Collection(keep_in_state=2)}
    reader = Agent([read_file], gc=settings, saver=GCSaver(tmp_path / "a.db"))
    assert len(reader.run(*reads(30))) < 10
    assert len(reader.thread.operations()) == 10
    assert "limit of 10" in reader.answer


def test_without_enforcement_a_loop_is_only_pointed_out():
    free = agent("nothing to do", gc={"enforce": False, "max_steps": 2})
    assert refused(free.run(*[MAKE] * 8)) == []
    assert "This is a loop" in free.told[0]
    assert free.answer == "Done."


def test_a_call_that_copies_a_stub_is_refused():
    copied = call("edit_file", path="a.py", text='import os <ctxgc-masked 900 characters; recall("s123456.1.text")>')
    (result,) = agent().run(copied)
    assert result.startswith("Not run. An argument holds a ctxgc-masked placeholder")
