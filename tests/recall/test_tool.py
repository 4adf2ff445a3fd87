"""Whatever left the prompt comes back, byte for byte."""

import re

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import ContextGC
from tests.support.agents import THREAD, Scripted, build, call, history, say, source, step

TEXT = "tabs\tand  spaces \r\nünïcödé 中文\n\n" + "x" * 30_000 + "\n" + source("big.py", 300) + "\n"
WRITE = call("write_file", path="new.py", content=source("new.py"))
PAST = history("Remember the heron.", step(call("shell", command="dump"), TEXT), step(WRITE, "Saved."), "Go on.")
USER, DUMP, WROTE, _ = (entry.address for entry in ContextGC(8_000).inspect(PAST).objects)


def recall(**arguments):
    model = Scripted(script=[call("recall", **arguments)])
    answer = build("middleware", ContextGC(8_000), model).invoke({"messages": PAST})["messages"][-2]
    assert answer.text in model.requests[-1][-1].text
    return answer


def test_pages_add_up_to_the_text():
    pages = [recall(address=f"{DUMP}.1").text]
    while more := re.search(r"\n\[More follows: the same call with page=(\d+)\.\]\Z", pages[-1]):
        pages[-1:] = [pages[-1][: more.start()], recall(address=f"{DUMP}.1", page=int(more[1])).text]
    assert len(pages) > 3 and "".join(pages) == TEXT


def test_messages_arguments_lines_and_ranges():
    assert recall(address=USER).text == "Remember the heron."
    assert recall(address=f"{WROTE}.1.content").text == source("new.py")
    assert recall(address=f"{DUMP}.1", lines="1-2").text == "tabs\tand  spaces \r\nünïcödé 中文"
    assert source("new.py") in recall(address=WROTE).text
    assert [line.split()[1] for line in recall(address=f"{USER}..{WROTE}").text.split("\n")] == [
        USER,
        f"{DUMP}.1",
        f"{WROTE}.1",
    ]


@pytest.mark.parametrize(
    ("query", "found"),
    [("BIG_VALUE_212", f"{DUMP}.1:216:"), ("中文", f"{DUMP}.1:2:"), ("which heron was it", f"{USER}:1:")],
)
def test_search_gives_address_and_line(query, found):
    assert recall(query=query).text.startswith(found)


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ({}, "Give an address"),
        ({"address": "s1"}, "Search with a query"),
        ({"address": f"{DUMP}.7"}, "Search with a query"),
        ({"address": USER, "lines": "9-12"}, "has lines 1-1"),
        ({"address": USER, "lines": "top"}, "120-180"),
        ({"address": USER, "page": 4}, "last one is 1"),
        ({"address": USER, "page": "next"}, "whole number"),
        ({"id": USER}, "Use address"),
    ],
)
def test_a_bad_call_tells_the_agent_what_to_do(arguments, cure):
    answer = recall(**arguments)
    assert answer.status == "error" and cure in answer.text


def test_another_thread_is_out_of_reach():
    model = Scripted(script=["Noted.", [call("recall", address=USER), call("recall", query="heron")]])
    agent = build("middleware", ContextGC(8_000), model, checkpointer=InMemorySaver())
    agent.invoke({"messages": PAST}, {"configurable": {"thread_id": "other"}})
    by_address, by_search = agent.invoke(say("Hi."), THREAD)["messages"][-3:-1]
    assert by_address.status == "error" and by_search.text.startswith("Nothing")
