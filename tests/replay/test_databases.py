import gzip
import operator
import sqlite3
import time
from contextlib import closing
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import StateGraph, add_messages

from langgraph_ctxgc import GCSaver, InputError, StoreError
from langgraph_ctxgc.replay import replay
from tests.saver.graphs import add_batches
from tests.support.log_samples import read_log
from tests.support.versions import has

SAVERS = {"stock": lambda path: SqliteSaver.from_conn_string(str(path)), "ours": GCSaver}
REDUCERS = {
    "add_messages": add_messages,
    "without ids": operator.add,
}
if has("langgraph", "1.2"):
    from langgraph.channels import DeltaChannel

    REDUCERS["delta"] = DeltaChannel(add_batches, snapshot_frequency=3)


def echo(saver, reducer=add_messages):
    builder = StateGraph(TypedDict("State", {"messages": Annotated[list, reducer]}))
    builder.add_node("model", lambda state: {"messages": [AIMessage(state["messages"][-1].text.upper())]})
    return builder.set_entry_point("model").compile(checkpointer=saver)


def say(graph, text, config=None):
    return graph.invoke({"messages": [HumanMessage(text)]}, config or {"configurable": {"thread_id": "t"}})


def texts(conversation):
    return "".join(message.text for message in conversation.messages)


@pytest.mark.parametrize("reducer", REDUCERS)
@pytest.mark.parametrize("saver", SAVERS)
def test_each_thread_is_a_conversation_and_the_file_is_untouched(tmp_path, saver, reducer):
    path, start = tmp_path / "agent.db", time.time()
    with SAVERS[saver](path) as opened:
        graph = echo(opened, REDUCERS[reducer])
        for text in "abaa":
            say(graph, text)
        say(graph, "z", {"configurable": {"thread_id": "u"}})
    before = path.read_bytes()
    first, second = read_log(path)
    assert (first.name, texts(first), texts(second)) == (f"{path}#t", "aAbBaAaA", "zZ")
    assert start - 1 < first.times[0] < first.times[-1] < time.time() + 1
    assert path.read_bytes() == before


@pytest.mark.parametrize("saver", SAVERS)
def test_removed_messages_count_and_abandoned_forks_do_not(tmp_path, saver):
    config = {"configurable": {"thread_id": "t"}}
    with SAVERS[saver](tmp_path / "agent.db") as opened:
        graph = echo(opened)
        oldest = say(graph, "a")["messages"][0]
        fork = graph.update_state(config, {"messages": [RemoveMessage(oldest.id)]})
        say(graph, "x")
        say(graph, "b", fork)
        assert texts(*read_log(tmp_path / "agent.db")) == "aAbB"  # while the writer has it open


def test_a_gzipped_database_is_recognised_whatever_its_name(tmp_path):
    with GCSaver(tmp_path / "agent.db") as saver:
        say(echo(saver), "a")
    (tmp_path / "backup").write_bytes(gzip.compress((tmp_path / "agent.db").read_bytes()))
    assert replay(tmp_path / "backup").runs[0].scores["no collection"].calls == 1


def test_other_and_damaged_databases_are_refused_by_name(tmp_path):
    path = tmp_path / "shop.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE orders (id)")
    with pytest.raises(InputError, match=r"shop\.db: no thread"):
        replay(path)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises((InputError, StoreError), match=r"shop\.db"):
        replay(path)
