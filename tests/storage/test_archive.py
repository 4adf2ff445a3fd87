"""The transcript: each message once, and a search of it."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from tests.saver.graphs import chat, thread

MESSAGES = [
    HumanMessage("Please fix the login test", id="task"),
    AIMessage("", tool_calls=[{"name": "bash", "args": {"command": "cd x\ngrep -r oauth"}, "id": "c"}], id="call"),
    ToolMessage("ERR-4012 in refreshAccessToken (src/auth_flow.rs)", tool_call_id="c", id="error"),
    HumanMessage("数据库连接超时了", id="chinese"),
    HumanMessage("the test of the login, 4012 times, err \ud800", id="jumble"),
]


def write(saver, messages):
    chat(saver, node=lambda state: {}).invoke({"messages": messages}, thread())


def test_messages_are_kept_once_in_order_of_arrival(saver):
    write(saver, MESSAGES[:3])
    write(saver, MESSAGES[1:])

    assert saver.transcript(thread()) == MESSAGES


def test_search_finds_codes_names_arguments_and_chinese(saver):
    write(saver, MESSAGES[:2])
    assert saver.search(thread(), "ERR-4012") == []
    write(saver, MESSAGES)
    best = {
        "ERR-4012": "error",
        "access token": "error",
        "src/auth_flow.rs": "error",
        "grep": "call",
        "连接": "chinese",
        "LOGIN TEST": "task",
    }

    assert {query: saver.search(thread(), query)[0].id for query in best} == best


@pytest.mark.parametrize("query", ["", " " * 10**6, "'; --", "\x00\ud800", "zebra"], ids=range(5))
def test_a_query_that_matches_nothing_finds_nothing(saver, query):
    write(saver, MESSAGES)

    assert saver.search(thread(), query) == []


def test_no_read_crosses_threads_or_namespaces(saver):
    write(saver, MESSAGES)

    for other, key in [(thread("u"), "messages"), (thread(checkpoint_ns="child:1"), "messages"), (thread(), "drafts")]:
        assert saver.transcript(other, messages_key=key) == saver.search(other, "login", messages_key=key) == []
