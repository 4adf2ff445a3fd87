"""An answer stays with its question, and a request that was answered does not look like the open task."""

import re

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from tests.support.agents import call, step, text
from tests.support.folding import TRACK, Chat, busywork, filler, memory, results, sent, tool_named, tracks

TASK = "Move billing to the new schema."
QUESTION, ANSWER = "May I drop the old invoices table?", "Keep it; only add columns, and never rename one."


@pytest.mark.parametrize(
    ("asking", "answer"),
    [
        *(
            (call(name, text="Say what to do with the old invoices table."), ANSWER)
            for name in (
                "ask_human",
                "AskUserQuestion",
                "ask_followup_question",
                "message_ask_user",
                "get_user_input",
                "human_input",
                "human_assistance",
                "request_approval",
                "request_permission",
                "ask_customer",
                "mcp__ui__elicit",
            )
        ),
        (call("rueckfrage", frage="Darf ich die Tabelle invoices löschen?"), "Nein, nur Spalten hinzufügen."),
        (call("check_in", message="可以删除 invoices 表吗？"), "不行"),
        (call("choose", prompt="Which way for invoices?", options=["drop", "keep"]), "2"),
        (call("ExitPlanMode", plan="1. Copy invoices.\n2. Switch over."), "User has approved your plan."),
    ],
    ids=lambda value: value["name"] if isinstance(value, dict) else "",
)
def test_an_answer_through_a_tool_stays_with_its_question(asking, answer):
    request = sent(TASK, step(asking, answer), *busywork())
    assert answer in results(request) and request[1].type != "tool"
    assert asking["args"] in [c["args"] for message in request for c in getattr(message, "tool_calls", ())]


@pytest.mark.parametrize("name", ["get_user", "get_user_feedback", "get_approval_status", "request_user_data"])
def test_a_record_about_a_user_is_no_answer(name):
    assert filler("record", 80) not in results(sent(TASK, step(call(name, id=7), filler("record", 80)), *busywork()))


def test_many_answers_do_not_crowd_out_a_skill():
    asked = [step(call("ask_user", question=f"And {n}?"), filler(f"a{n}", 80)) for n in range(20)]
    shown = results(sent(TASK, step(call("load_skill", name="billing"), filler("skill")), *asked, *busywork()))
    assert filler("skill") in shown and asked[-1][1] in shown


def test_an_answer_to_an_interrupt_stays():
    chat = Chat(tool_named("check_with_dana", lambda question: interrupt(question)))
    chat.turn(TASK, call("check_with_dana", question=QUESTION))
    request = chat.turn(Command(resume=ANSWER), *tracks())
    assert memory(request) and ANSWER in results(request) and QUESTION in text(request)


def test_a_reviewers_rejection_stays():
    chat = Chat()
    middleware = [HumanInTheLoopMiddleware({"drop_table": True}), chat.gc.middleware()]
    tools = [TRACK, tool_named("drop_table", "Dropped.")]
    chat.agent = create_agent(chat.model, tools, middleware=middleware, checkpointer=InMemorySaver())
    chat.turn(TASK, call("drop_table", name="invoices"))
    request = chat.turn(Command(resume={"decisions": [{"type": "reject", "message": ANSWER}]}), *tracks())
    assert memory(request) and ANSWER in text(request) and "invoices" in text(request)


OPTIONS = "Which do you prefer?\n" + "\n".join(
    f"{n}. {name}: {filler(n, 30)}." for n, name in enumerate(["A replacement", "Store credit", "A repair"], 1)
)
LATER = [item for n in range(4) for item in (("Noted.",), f"Also look at what happened to parcel {n} last week.")]


def kept_line(reply, answer):
    request = sent("Hello.", ("Hello.",), TASK, (reply,), answer, *LATER, *busywork(), budget=8_000)
    return next(line for line in text(request).splitlines() if f"] {answer}" in line)


@pytest.mark.parametrize(
    ("reply", "answer", "meaning"),
    [
        (QUESTION, "Yes", "drop the old invoices table"),
        (f"{filler(1)}. {QUESTION}", "no", "drop the old invoices table"),
        (QUESTION, "Yes, but only after tonight's backup has been checked by someone from the data team.", "invoices"),
        (OPTIONS, "the second", "2. Store credit"),
        (OPTIONS, "1", "1. A replacement"),
        ("I would drop the old invoices table next. Say the word.", "go ahead", "drop the old invoices table"),
        ("Soll ich die alte Tabelle löschen?", "Ja, bitte", "alte Tabelle löschen"),
        ("要删除旧的发票表吗？", "好的", "删除旧的发票表"),
    ],
    ids=range(8),
)
def test_a_typed_answer_stays_with_its_question(reply, answer, meaning):
    assert meaning in kept_line(reply, answer)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ("Done.", "Go on."),
        ("The table is moved. Anything else?", "Where is the tax computed?"),
        ("发票表已经迁移完毕，所有测试都通过了。", "现在请检查一下上周北方仓库的所有包裹"),
    ],
)
def test_a_message_that_answers_nothing_stands_alone(reply, message):
    assert kept_line(reply, message).endswith(message)


def test_an_approved_plan_stays_while_it_is_carried_out():
    steps = ["Copy the invoices to ledger_v2.", "Backfill the tax column.", "Switch the readers.", "Archive the rest."]
    plan = "\n".join(["My plan:", *(f"{n}. {line}" for n, line in enumerate(steps, 1)), "Shall I go ahead?"])
    chat = Chat()
    chat.turn(TASK, plan)
    request = chat.turn("yes", *tracks(30))
    assert memory(request) and all(line in text(request) for line in steps)


def test_a_first_request_that_was_answered_is_marked_and_is_not_the_goal():
    request = sent("Delete the exports.", ("Deleted 14 files.",), "Explain the tax rounding.", *busywork())
    assert request[0].text == "Delete the exports." and "You replied in s" in request[1].text
    assert "Explain the tax rounding." in memory(request).split("Goal:")[1].splitlines()[0]


@pytest.mark.parametrize("word", ["Go on.", "yes please", "继续"])
def test_a_bare_word_is_not_the_goal(word):
    turns = "Delete the exports.", ("Deleted.",), "Explain the tax rounding.", ("I have read half of it.",), word
    assert re.search(r"Goal: the user's request u\d+, «Explain the tax", memory(sent(*turns, *busywork())))


def test_a_first_request_that_is_still_open_is_the_goal():
    request = sent(TASK, *busywork(2, 50), "Mind the indexes.", *busywork())
    assert "You replied" not in text(request) and "Goal: the user's request" in memory(request)
