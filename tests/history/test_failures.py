"""Failure records survive every collection."""

from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import Collection, ContextGC, Diagnosis
from tests.support.agents import (
    THREAD,
    Scripted,
    breaks,
    build,
    call,
    history,
    read_file,
    reads,
    say,
    shell,
    source,
    step,
    text,
)

PUBLISH = call("shell", command="npm publish")
FORBIDDEN = "npm ERR! 403 Forbidden - you do not have permission to publish"


def test_tool_arguments_and_cause_survive_ten_collections_and_a_retry_is_flagged():
    model = Scripted(script=[PUBLISH, *reads(50), PUBLISH])
    gc = ContextGC(6_000, clock=lambda: 1.8e9 + 60 * len(model.requests), enforce=False)
    agent = build("middleware", gc, model, [read_file, shell({"npm publish": FORBIDDEN})], checkpointer=InMemorySaver())
    agent.invoke(say("Release it."), THREAD)
    assert len(breaks(model.requests)) >= 10
    assert all("npm publish" in text(request) and FORBIDDEN in text(request) for request in model.requests[1:])
    assert "failed before" in model.requests[-1][-1].text
    composition = gc.inspect(agent.get_state(THREAD).values)
    (record,) = composition.failures
    assert (record.tool, record.call, record.cause, record.attempts) == ("shell", "npm publish", FORBIDDEN, 2)
    assert record.lasting and record.rules_out and (record.first_at, record.last_at) == (1.8e9 + 60, 1.8e9 + 60 * 52)
    assert record.address == f"{composition.objects[-2].address}.1"


def test_after_a_commit_goal_pins_and_failures_open_the_prompt_and_its_end_points_there():
    work = [step(c, source(c["args"]["path"])) for c in reads(40)]
    view = ContextGC(32_000, pins=["Never push."]).view(history("Release it.", step(PUBLISH, FORBIDDEN), *work))
    prompt = text(view)
    assert max(prompt.index(words) for words in ("Release it.", "Never push.", FORBIDDEN)) < len(prompt) / 10
    assert "Goal: «Release it.»" in view[-1].text


def test_a_later_success_closes_a_record():
    failed = history("Go.", step(call("shell", command="pytest -q"), "FAILED test_a.py::test_x\n1 failed in 0.1s"))
    gc = ContextGC(8_000)
    assert [record.lasting for record in gc.inspect(failed).failures] == [False]
    assert not gc.inspect(failed + history(step(call("shell", command="pytest -q"), "1 passed in 0.1s"))).failures


def test_a_lasting_block_outranks_many_red_tests_and_the_rest_are_counted_and_recallable():
    red = [call("shell", command=f"pytest test_{n}.py") for n in range(150)]
    outputs = {c["args"]["command"]: f"FAILED {c['args']['command'][7:]}::test_it\n1 failed in 0.1s" for c in red}
    model = Scripted(script=[PUBLISH, *red, call("recall", address="failures")])
    tools = [shell({"npm publish": FORBIDDEN, **outputs})]
    result = build("middleware", ContextGC(6_000, enforce=False), model, tools).invoke(say("Go."))
    digest = model.requests[-1][1].text
    assert "BLOCKED" in digest.partition("Open failures")[2].split("\n")[1] and 'more; recall("failures")' in digest
    assert FORBIDDEN in result["messages"][-2].text and "pytest test_149.py" in result["messages"][-2].text


def test_a_source_file_that_speaks_of_errors_is_no_failure():
    code = 'def check():\n    raise PermissionError("Error: permission denied")\n' * 5
    assert not ContextGC(8_000).inspect(history("Go.", step(call("read_file", path="a.py"), code))).failures


def test_the_users_detector_goes_first():
    def detector(tool_call, result):
        if result.text == "code 17":
            return Diagnosis("the vault is sealed", lasting=True, rules_out="reading secrets")
        return {"meh": True, FORBIDDEN: False}.get(result.text)

    results = ["code 17", "meh", FORBIDDEN, "Error: no such table", "fine"]
    messages = history("Go.", *(step(call("api", n=n), result) for n, result in enumerate(results)))
    failures = ContextGC(8_000, collection=Collection(detector=detector)).inspect(messages).failures
    assert {record.cause for record in failures} == {"the vault is sealed", "meh", "Error: no such table"}
    assert failures[0].rules_out == "reading secrets"


def test_a_finished_to_do_list_does_not_come_back_open():
    todos = [
        call("write_todos", todos=[{"content": "Rename the parser module", "status": s}]) for s in ("open", "done")
    ]
    work = [step(c, source(c["args"]["path"])) for c in reads(20)]
    prompt = text(ContextGC(16_000).view(history("Go.", *(step(todo, "Updated.") for todo in todos), *work)))
    assert "Rename the parser module | done" in prompt and "open" not in prompt.replace("open failures", "")


def test_a_small_budget_still_has_room_for_a_passing_failure():
    red = step(
        call("shell", command="pytest tests/test_tax.py"),
        "FAILED test_tax.py::test_rate - assert 7 == 8",
        status="error",
    )
    later = [step(call("read_file", path=f"f{n}.py"), source(f"f{n}.py")) for n in range(30)]
    failures = ContextGC(3_000).view(history("Go.", red, *later))[1].text.split("## ")[1]
    assert failures.startswith("Open failures") and "assert 7 == 8" in failures


def test_a_no_from_the_user_is_an_answer_and_not_a_failure():
    answer = "Cannot ship this week."
    failures = [
        ContextGC(8_000).inspect(history("Go.", step(call(tool, text="Ship it?"), answer))).failures
        for tool in ("ask_user", "send_release")
    ]
    assert list(map(len, failures)) == [0, 1]


def test_a_success_on_another_host_closes_no_record():
    def restart(host, result):
        return step(call("run_command", host=host, command="systemctl restart api"), result)

    messages = history("Go.", restart("prod", "Error: 403 Forbidden"), restart("dev", "Restarted."))
    assert len(ContextGC(8_000).inspect(messages).failures) == 1
    assert not ContextGC(8_000).inspect(messages + history(restart("prod", "Restarted."))).failures
