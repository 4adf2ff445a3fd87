import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langgraph_ctxgc.storage.archive import ArchiveKey, keyed

SHELF = ArchiveKey("t")
MESSAGES = [
    HumanMessage("Please fix the login test", id="task"),
    AIMessage("", tool_calls=[{"name": "bash", "args": {"command": "cd x\ngrep -r oauth"}, "id": "c"}], id="call"),
    ToolMessage("ERR-4012 in refreshAccessToken (src/auth_flow.rs)", tool_call_id="c", id="error"),
    HumanMessage("数据库连接超时了", id="chinese"),
    HumanMessage("the test of the login, 4012 times, err \ud800", id="jumble"),
]


def archive_messages(store, messages, shelf=SHELF):
    with store.database.write() as tx:
        store.archive.add(tx, shelf, keyed(list(map(store.packer.pack, messages))))


def test_messages_are_kept_once_in_order_of_arrival(store):
    archive_messages(store, MESSAGES[:3])
    archive_messages(store, MESSAGES[1:])

    assert store.archive.messages(SHELF) == MESSAGES


def test_search_finds_codes_names_arguments_and_chinese(store):
    archive_messages(store, MESSAGES[:2])
    assert store.archive.search(SHELF, "ERR-4012") == []
    archive_messages(store, MESSAGES)
    best = {
        "ERR-4012": "error",
        "access token": "error",
        "src/auth_flow.rs": "error",
        "grep": "call",
        "连接": "chinese",
        "LOGIN TEST": "task",
    }

    assert {query: store.archive.search(SHELF, query)[0].id for query in best} == best


@pytest.mark.parametrize("query", ["", " " * 10**6, "'; --", "\x00\ud800", "zebra"], ids=range(5))
def test_a_query_that_matches_nothing_finds_nothing(store, query):
    archive_messages(store, MESSAGES)

    assert store.archive.search(SHELF, query) == []


def test_no_read_crosses_threads_or_namespaces(store):
    archive_messages(store, MESSAGES)

    for other in (ArchiveKey("u"), ArchiveKey("t", "child:1"), ArchiveKey("t", "", "drafts")):
        assert store.archive.messages(other) == store.archive.search(other, "login") == []
