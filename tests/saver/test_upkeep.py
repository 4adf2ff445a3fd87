import threading

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from langgraph_ctxgc import GCSaver, InputError
from tests.saver.graphs import CHANNELS, answer, chat, history, ids, problems, question, state_with, talk, thread
from tests.support.databases import rows, sql


def run(name):
    return thread() | {"metadata": {"run_id": name}}


@pytest.mark.parametrize("channel", CHANNELS)
def test_a_pruned_thread_is_smaller_and_resumes(saver, store, channel):
    graph = chat(saver, channel, lambda state: answer(state) | {"notes": {"seen": len(state["messages"])}})
    before = talk(graph, range(7))
    nodes = len(rows(store)["ctxgc_content"])

    saver.prune(["t"])

    assert len(history(graph)) <= (9 if channel == "delta" else 1)
    assert len(rows(store)["ctxgc_content"]) < nodes
    assert talk(graph, [7])[:-2] == before
    assert problems(saver) == []


def test_pruning_keeps_a_value_that_the_saver_carried_over():
    def meddle(state):
        state["notes"]["edited in place"] = True
        return answer(state)

    graph = chat(saver := GCSaver(InMemorySaver()), node=meddle)
    graph.invoke(question(0) | {"notes": {"a": 1}}, thread(), durability="sync")
    before = graph.get_state(thread()).values
    saver.prune(["t"])

    assert graph.get_state(thread()).values == before


def test_pruning_beside_a_live_writer_and_reader_loses_nothing(saver):
    graph = chat(saver)
    writer = threading.Thread(target=talk, args=(graph, range(15)))
    writer.start()
    while writer.is_alive():
        saver.prune(["t"])
        list(saver.list(thread()))

    assert len(graph.get_state(thread()).values["messages"]) == 30
    assert problems(saver) == []


def test_deleting_a_thread_leaves_no_row_and_spares_its_twin(saver, store):
    graph = chat(saver, "transcript")
    talk(graph, range(2), thread("twin"))
    before = rows(store)
    talk(graph, range(2))

    saver.delete_thread("t")

    assert rows(store) == before
    assert history(graph) == []
    assert len(talk(graph, [2], thread("twin"))) == 6
    assert talk(graph, range(2)) == saver.transcript(thread())


def test_deleted_text_is_gone_from_the_file(tmp_path):
    with GCSaver(tmp_path / "a.db") as saver:
        chat(saver).invoke({"messages": [HumanMessage("hunter2")]}, thread())
        saver.search(thread(), "hunter2")
        assert any(b"hunter2" in file.read_bytes() for file in tmp_path.iterdir())
        saver.delete_thread("t")

    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize("channel", ["add_messages", "delta"])
def test_deleting_the_last_run_takes_its_messages_along(saver, channel):
    graph = chat(saver, channel)
    first = talk(graph, [0], run("first"))
    talk(graph, [1], run("second"))

    saver.delete_for_runs(["second"])

    assert graph.get_state(thread()).values["messages"] == first == saver.transcript(thread())


def test_deleting_an_earlier_run_keeps_what_later_ones_hold(embedded):
    graph = chat(embedded)
    talk(graph, [0], run("first"))
    both = talk(graph, [1], run("second"))

    embedded.delete_for_runs(["first"])

    assert graph.get_state(thread()).values["messages"] == both == embedded.transcript(thread())


def test_a_run_that_a_delta_channel_is_rebuilt_from_is_not_deleted(embedded):
    graph = chat(embedded, "delta")
    talk(graph, [0], run("first"))
    both = talk(graph, [1], run("second"))

    with pytest.raises(InputError, match="DeltaChannel"):
        embedded.delete_for_runs(["first"])
    assert graph.get_state(thread()).values["messages"] == both


@pytest.mark.parametrize("channel", CHANNELS)
def test_a_copy_outlives_its_source(saver, channel):
    graph = chat(saver, channel)
    talk(graph, range(4))
    original = history(graph), saver.transcript(thread())

    saver.copy_thread("t", "copy")
    with pytest.raises(InputError, match="exists already"):
        saver.copy_thread("t", "copy")
    saver.delete_thread("t")

    assert (history(graph, thread("copy")), saver.transcript(thread("copy"))) == original
    assert len(talk(graph, [4], thread("copy"))) == 10


@pytest.mark.parametrize("channel", CHANNELS)
def test_an_export_resumes_on_the_stock_saver(embedded, channel, tmp_path):
    def hesitant(state):
        if state["messages"][-1].id == "q3":
            interrupt("sure?")
        return answer(state)

    graph = chat(embedded, channel, hesitant)
    talk(graph, range(4))
    with SqliteSaver.from_conn_string(str(tmp_path / "plain.db")) as stock:
        embedded.export("t", stock)
        plain = chat(stock, channel, hesitant)

        assert history(plain) == history(graph)
        assert ids(plain.invoke(Command(resume=True), thread())["messages"])[-3:] == ["re-q2", "q3", "re-q3"]


def test_bad_requests_say_what_to_do(embedded):
    with pytest.raises(InputError, match="keep_latest"):
        embedded.prune(["t"], strategy="newest")
    with pytest.raises(InputError, match=r"\['t'\]"):
        embedded.prune("t")
    with pytest.raises(InputError, match="no thread 't'"):
        embedded.export("t", InMemorySaver())
    with pytest.raises(InputError, match="thread_id"):
        embedded.transcript({})


def with_send(saver):
    builder = StateGraph(state_with()).add_node("agent", answer)
    return builder.add_conditional_edges(START, lambda state: [Send("agent", state)]).compile(saver)


@pytest.mark.parametrize("build", [chat, with_send, lambda saver: chat(saver, node=chat(None))])
def test_storage_grows_linearly(build, tmp_path):
    def size():
        return sql(tmp_path / "a.db", "PRAGMA page_count")[0][0]

    graph = build(GCSaver(tmp_path / "a.db"))
    sizes = [size()]
    for turns in (range(16), range(16, 32), range(32, 48)):
        talk(graph, turns)
        sizes.append(size())

    assert sizes[3] - sizes[2] < 1.2 * (sizes[1] - sizes[0])
