"""Instructions that were loaded for the running task stay whole, as the tool messages that they were."""

import json

import pytest
from langchain_core.messages import AIMessage, ToolMessage

from langgraph_ctxgc import Layers
from tests.support.agents import breaks, call, step
from tests.support.folding import Chat, busywork, filler, memory, results, sent, tool_named, tracks

TASK = "Write the release notes for 4.2."
RULES = "# Release notes\n" + "\n".join(
    f"{n}. Entries of kind {n} go under their own heading, in the past tense." for n in range(1, 9)
)
SKILL = step(call("load_skill", skill="release-notes"), RULES)
ORDERS = (
    "Never mention a customer by name.\nAlways end with the ticket number.\nYou must write in the past tense.\n" * 3
)


@pytest.mark.parametrize(
    ("loading", "result"),
    [
        (call("Skill", skill="notes"), RULES),
        (call("activateSkill", name="notes"), RULES),
        (call("mcp__wiki__get_runbook", id="notes"), RULES),
        (call("fetch_rules", rule_names=["notes"]), RULES),
        (call("get_refund_policy"), RULES),
        (call("get_guidelines", topic="notes"), json.dumps({"name": "notes", "body": RULES})),
        (call("read_file", file_path="/skills/notes/SKILL.md"), RULES),
        (call("read_file", path="C:\\agent\\skills\\notes\\reference.md"), RULES),
        (call("Read", file_path="/repo/CLAUDE.md"), RULES),
        (call("view", path=".github/copilot-instructions.md"), RULES),
        (call("read_file", path="docs/CODING_GUIDELINES.md"), RULES),
        (call("str_replace_editor", command="view", path=".cursor/rules/notes.mdc"), RULES),
        (call("mcp__github__get_file_contents", owner="acme", repo="shop", path="AGENTS.md"), RULES),
        (call("read_resource", server="docs", uri="skill://notes"), RULES),
        (call("fetch", url="https://example.com/acme/shop/main/CONTRIBUTING.md"), RULES),
        (call("datei_lesen", pfad="AGENTS.md"), RULES),
        (call("bash", command="cat AGENTS.md"), RULES),
        (call("bash", command="cd /repo && git pull -q && sed -n 1,200p .cursorrules"), RULES),
        (call("shell", command=["bash", "-lc", "cat ~/.codex/skills/notes/SKILL.md"]), RULES),
        (call("powershell", command="Get-Content .\\AGENTS.md"), RULES),
        (call("python", code="print(open('AGENTS.md').read())"), RULES),
        (call("get_document", id=7), f"---\nname: notes\ndescription: How to write them\n---\n{RULES}"),
        (call("read_file", path="team/how-we-write.md"), ORDERS),
        (
            call("load_context", topic="notes"),
            "发布说明必须使用过去时态。\n不要提及任何客户的名字。\n每一条务必以工单号结尾。\n" * 4,
        ),
    ],
    ids=lambda value: value["name"] if isinstance(value, dict) else "",
)
def test_they_stay_however_they_were_read(loading, result):
    request = sent(TASK, step(loading, result), *busywork())
    assert result in results(request) and filler(0) not in results(request)


@pytest.mark.parametrize(
    ("reading", "result"),
    [
        (call("read_file", path="src/rules.py"), RULES),
        (call("read_file", path="docs/agents.md"), RULES),
        (call("grep", pattern="Entries", path="AGENTS.md"), RULES),
        (call("bash", command="git diff AGENTS.md"), f"diff --git a/AGENTS.md b/AGENTS.md\n{RULES}"),
        (call("bash", command='git commit -m "Add a map to AGENTS.md"'), RULES),
        (call("list_skills"), RULES),
        (call("task", description="Read AGENTS.md and report on the tests"), RULES),
        (call("get_firewall_rules"), json.dumps([{"port": n, "action": "allow"} for n in range(30)])),
        (call("get_policy", id="P-1"), json.dumps([{"year": n, "premium": 120} for n in range(30)])),
        (call("fetch", url="https://example.com/blog"), ORDERS),
    ],
    ids=lambda value: value["name"] if isinstance(value, dict) else "",
)
def test_other_results_are_folded(reading, result):
    assert result not in results(sent(TASK, step(reading, result), *busywork()))


def test_a_file_that_the_user_says_to_follow_stays():
    reading = step(call("read_file", path="docs/house.md"), RULES)
    assert RULES in results(sent(f"{TASK} Stick to docs/house.md.", reading, *busywork()))
    assert RULES not in results(sent(TASK, reading, *busywork()))


def test_they_outlive_many_commits_and_are_not_quoted_as_well():
    chat = Chat(tool_named("load_skill", RULES))
    request = chat.turn(TASK, SKILL[0], *tracks(36))
    assert len(breaks(chat.requests)) >= 2 and all(RULES in results(each) for each in chat.requests[1:])
    assert "Entries of kind" not in memory(request)


def test_only_the_latest_reading_stays():
    old, new = (step(call("read_file", path="AGENTS.md"), text) for text in (RULES, f"{RULES}\n9. Be brief."))
    shown = results(sent(TASK, old, *busywork(3, 50), new, *busywork()))
    assert new[1] in shown and old[1] not in shown


def test_a_skill_lapses_when_the_user_has_moved_on_and_a_rules_file_does_not():
    rules = step(call("read_file", path="AGENTS.md"), RULES.replace("Release notes", "House rules"))
    later = [item for n in range(4) for item in (("That is done.",), f"Now look into the delays of depot {n}.")]
    shown = results(sent(TASK, SKILL, rules, *later, *busywork()))
    assert rules[1] in shown and RULES not in shown


def test_answering_the_agents_questions_is_not_moving_on():
    later = [item for n in range(5) for item in ((f"Does fix {n} belong in?",), f"Put fix {n} under Mended, please.")]
    assert RULES in results(sent(TASK, SKILL, *later, *busywork()))


def test_a_skill_that_fits_its_share_is_not_trimmed_on_arrival():
    long = filler("skill", 1_300)
    assert long in results(sent(TASK, step(SKILL[0], long), *busywork()))


def test_of_a_skill_beyond_its_share_the_start_stays():
    chat = Chat(tool_named("load_skill", "\n".join(f"{n}. {filler(n, 20)}." for n in range(200))))
    request = chat.turn(TASK, SKILL[0], *tracks())
    assert breaks(chat.requests) and results(request)[0].startswith(results(chat.requests[1])[0][:3_000])


def test_the_share_is_a_limit_and_the_newest_come_first():
    skills = [step(call("load_skill", skill=f"s{n}"), filler(f"s{n}", 600)) for n in range(4)]
    shown = results(sent(TASK, *skills, *busywork()))
    assert [skill[1] in shown for skill in skills] == [False, False, True, True]
    assert RULES not in results(sent(TASK, SKILL, *busywork(), layers=Layers(instructions=0)))


def test_the_other_results_of_their_step_do_not_stay():
    calls = [{"id": "a", **SKILL[0]}, {"id": "b", **call("track", parcel=99)}]
    batch = (
        AIMessage("", tool_calls=calls),
        ToolMessage(RULES, tool_call_id="a"),
        ToolMessage(filler(99), tool_call_id="b"),
    )
    shown = results(sent(TASK, *batch, *busywork()))
    assert RULES in shown and filler(99) not in shown
