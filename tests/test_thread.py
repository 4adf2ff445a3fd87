"""The audit log, rollback and recall, as the application uses them."""

import re

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph

from langgraph_ctxgc import BudgetError, Cache, Collection, ContextGC, ContextGCWarning, GCSaver, InputError
from tests.support.agents import (
    THREAD,
    WAYS_IN,
    Scripted,
    breaks,
    build,
    call,
    read_file,
    reads,
    say,
    shell,
    size,
    source,
    text,
    wire,
)

DENIED = "Error: permission denied: /etc/deploy.key"
TOOLS = (read_file, shell({"cat /etc/deploy.key": DENIED, "date": "Friday"}))


def results(state):
    return [message for message in state["messages"] if message.type == "tool"]


@pytest.mark.parametrize("way", WAYS_IN)
def test_every_request_is_rebuilt_exactly(way):
    model, gc = Scripted(script=[call("read_file", path="big.py", lines=400), *reads(12)]), ContextGC(6_000)
    build(way, gc, model, system="Be brief.", checkpointer=InMemorySaver()).invoke(say("Go."), THREAD)
    thread = gc.thread(THREAD)

    assert breaks(model.requests)
    assert [wire(thread.request(n)) for n in range(len(thread.events("call")))] == list(map(wire, model.requests))
    assert thread.verify() == []


def test_each_commit_says_what_it_took_and_a_fresh_process_reads_it(location):
    model = Scripted(script=[call("read_file", path="big.py", lines=400), *reads(12)])
    with GCSaver(location) as saver:
        state = build("middleware", ContextGC(6_000), model, checkpointer=saver).invoke(say("Go."), THREAD)

    with ContextGC(store=location) as gc:
        thread = gc.thread("one")
        for commit in thread.events("commit"):
            assert commit.reason and commit.tokens_after < commit.tokens_before
            assert len(commit.addresses) == len(commit.hashes) == len(commit.detail["edits"]) > 0
        first, newest = thread.explain(results(state)[0].id), thread.explain(results(state)[-1].id)
        assert (first.fate, [event.kind for event in first.events][:2]) == ("folded", ["trim", "commit"])
        assert newest.fate == "shown" and {event.kind for event in newest.events} <= {"deferral"}
        assert thread.explain(first.address) == first
        assert thread.explain(state["messages"][-1].id).fate == "absent"
        assert thread.recall(first.address) == source("big.py", 400)
        assert wire(thread.request()) == wire(model.requests[-1])


def test_what_is_not_there_is_an_error_with_a_cure():
    gc = ContextGC(6_000)
    build("middleware", gc, Scripted(), checkpointer=InMemorySaver()).invoke(say("Go."), THREAD)
    thread, unknown = gc.thread("one"), gc.thread("two")

    for ask in (unknown.request, unknown.verify, unknown.failures, unknown.rollback):
        with pytest.raises(InputError, match="with the same ContextGC"):
            ask()
    for ask in (lambda: thread.request(1), lambda: thread.explain("x"), lambda: thread.restore("s1"), thread.rollback):
        with pytest.raises(InputError):
            ask()


def test_failures_and_results_outlive_their_messages_with_the_saver_alone(tmp_path):
    from langchain.agents import create_agent

    attempts = [call("shell", command="cat /etc/deploy.key")] * 3
    with GCSaver(tmp_path / "a.db") as saver:
        agent = create_agent(Scripted(script=[*attempts, *reads(2)]), TOOLS, checkpointer=saver)
        state = agent.invoke(say("Deploy."), THREAD)
        agent.update_state(THREAD, {"messages": [RemoveMessage(id=m.id) for m in state["messages"]]})
        thread = ContextGC(store=saver).thread("one")

        (failure,) = thread.failures()
        assert (failure.attempts, "permission denied" in failure.cause) == (3, True)
        assert thread.recall(failure.address) == DENIED
        assert "3 attempts" in thread.recall("failures")
        assert "part1_value_7 = " in thread.recall(query="part1_value_7")


def found_address(request):
    return call("recall", address=re.match(r"s\d+\.1", request[-1].text)[0])


@pytest.mark.parametrize("kind", ["GCSaver", "stock saver"])
def test_the_agent_recalls_what_a_trimmer_deleted(kind):
    saver = GCSaver(":memory:") if kind == "GCSaver" else InMemorySaver()
    model = Scripted(script=[*reads(3), "Done.", call("recall", query="part0_value_7"), found_address])
    agent = build("middleware", ContextGC(30_000), model, checkpointer=saver)
    state = agent.invoke(say("Go."), THREAD)
    agent.update_state(THREAD, {"messages": [RemoveMessage(id=m.id) for m in state["messages"][1:5]]})

    assert results(agent.invoke(say("Again."), THREAD))[-1].content == source("src/part0.py")


def test_recall_goes_on_with_the_history_while_the_store_is_away(tmp_path):
    gc = ContextGC(6_000, store=tmp_path / "a.db", collection=Collection(keep_in_state=2))

    def outage(_):
        gc.close()
        return [call("recall", query="part7_value_7"), call("recall", address="s000000")]

    agent = build("middleware", gc, Scripted(script=[*reads(8), outage]), checkpointer=InMemorySaver())
    with pytest.warns(ContextGCWarning):
        *_, searched, missed = results(agent.invoke(say("Go."), THREAD))

    assert "part7_value_7 = " in searched.text and "could not be searched" in searched.text
    assert "cannot be read just now" in missed.text


class Chat:
    """Turns on one thread, with a cache that is always cold, so that the gate commits whenever it may."""

    def __init__(self, saver, budget=12_000):
        self.model, self.gc = Scripted(script=[]), ContextGC(budget, cache=Cache.preset("none"), store=saver)
        self.agent, self.thread = build("middleware", self.gc, self.model, checkpointer=saver), self.gc.thread("one")

    def turn(self, *steps):
        self.model.script, self.model.played = steps, 0
        self.state = self.agent.invoke(say("Go on."), THREAD)
        return self.model.requests[-1]

    def read_until_a_commit(self):
        commits = len(self.thread.events("commit"))
        while len(self.thread.events("commit")) == commits:
            self.turn(*reads(1, len(self.model.requests)))


def test_a_rollback_brings_the_view_back_and_the_gate_lets_it_stand(location):
    with GCSaver(location) as saver:
        chat = Chat(saver)
        chat.turn(call("read_file", path="big.py", lines=900))
        chat.read_until_a_commit()
        (*_, last) = breaks(chat.model.requests)
        before = wire(chat.model.requests[last - 1])

        undone = chat.thread.rollback()
        assert wire(chat.turn())[: len(before)] == before
        chat.turn()

        assert chat.thread.events("commit") == [undone]
        assert len(chat.thread.events("rollback")) == 1
        assert breaks(chat.model.requests)[-1] == len(chat.model.requests) - 2
        assert chat.thread.explain(results(chat.state)[0].id).fate == "trimmed"
        chat.read_until_a_commit()
        assert chat.thread.events("commit")[-1].reason == "budget full"
        assert max(map(size, chat.model.requests)) <= 12_000


def without_notes(request):
    """A rollback, like a commit, clears the notes that were attached along the way."""
    return [message.text.partition("<ctxgc-note>")[0].strip() for message in request]


def test_rollbacks_go_back_one_commit_at_a_time_as_far_as_the_budget_allows():
    chat = Chat(saver := GCSaver(":memory:"))
    chat.read_until_a_commit()
    chat.read_until_a_commit()
    before = without_notes(chat.model.requests[breaks(chat.model.requests)[-1] - 1])

    assert chat.thread.rollback().detail["number"] == 2
    with pytest.raises(BudgetError, match="Raise the budget"):
        chat.thread.rollback()
    assert without_notes(chat.turn())[: len(before)] == before

    roomy = Chat(saver, budget=40_000)
    assert roomy.thread.rollback().detail["number"] == 1
    assert without_notes(roomy.turn()) == without_notes(roomy.state["messages"][:-1])


def test_a_restored_object_arrives_once_without_breaking_the_cache():
    chat = Chat(GCSaver(":memory:"))
    chat.turn(call("read_file", path="huge.py", lines=900))
    chat.read_until_a_commit()
    huge, wanted = (chat.thread.explain(result.id).address for result in results(chat.state)[:2])
    original, broken = results(chat.state)[1].content, breaks(chat.model.requests)
    assert original not in text(chat.turn())

    with pytest.raises(BudgetError, match="half the budget"):
        chat.thread.restore(huge)
    chat.thread.restore(wanted)

    assert [text(chat.turn()).count(original) for _ in range(2)] == [1, 1]
    assert breaks(chat.model.requests) == broken
    assert chat.thread.explain(wanted).fate == "restored"
    assert len(chat.thread.events("restore")) == 1


def test_pins_go_with_a_copy_and_all_goes_with_a_deletion():
    chat = Chat(saver := GCSaver(":memory:"))
    chat.turn(*reads(1))
    chat.thread.pin("style", "Use tabs.")
    saver.copy_thread("one", "copy")
    saver.delete_thread("one")

    assert chat.thread.events() == []
    assert "Use tabs." not in text(chat.turn())
    chat.agent.invoke(say("Go on."), {"configurable": {"thread_id": "copy"}})
    assert "Use tabs." in text(chat.model.requests[-1])


def test_naming_the_savers_own_file_archives_nothing_twice(tmp_path):
    with GCSaver(tmp_path / "a.db") as saver, ContextGC(6_000, store=tmp_path / "a.db") as gc:
        state = build("middleware", gc, Scripted(script=reads(2)), checkpointer=saver).invoke(say("Go."), THREAD)

        assert saver.transcript(THREAD, edits=True) == state["messages"]


def test_a_long_request_is_logged_exactly_after_edits_in_place():
    def rewrite(state):
        history = state["messages"]
        if len(history) == 121:
            history[50].content = "Rewritten."
        return {"messages": [AIMessage("Noted."), HumanMessage("Go on.")]}

    def agent(state):
        sent.append([message.content for message in state["messages"]])
        return {}

    gc, sent = ContextGC(100_000, agent_tools=[]), []
    builder = StateGraph(MessagesState).add_sequence([agent, rewrite]).add_edge(START, "agent")
    builder.add_conditional_edges("rewrite", lambda state: "agent" if len(state["messages"]) < 127 else END)
    gc.attach(builder, model_node="agent")
    builder.compile().invoke(say("Go."), THREAD)

    assert "Rewritten." in sent[-1]
    assert [[message.content for message in gc.thread(THREAD).request(n)] for n in range(len(sent))] == sent


def test_pins_are_listed_with_their_owners():
    gc = ContextGC(6_000, pins=["Never push to main."])
    thread = gc.thread(THREAD)
    thread.pin("region", "Deploy to eu-west.")
    thread.pin("gone", "Soon withdrawn.")
    thread.unpin("gone")
    before = [(pin.owner, pin.name, pin.text) for pin in thread.pins()]
    model = Scripted(script=[call("pin", name="plan", text="Parts first.")])
    build("middleware", gc, model, checkpointer=InMemorySaver()).invoke(say("Go."), THREAD)

    assert before == [("rule", "", "Never push to main."), ("application", "region", "Deploy to eu-west.")]
    assert [(pin.owner, pin.name, pin.text) for pin in thread.pins()] == [*before, ("agent", "plan", "Parts first.")]


def test_a_search_gives_the_addresses_that_the_model_saw():
    model, gc = Scripted(script=reads(12)), ContextGC(6_000)
    build("middleware", gc, model, checkpointer=InMemorySaver()).invoke(say("Go."), THREAD)
    thread = gc.thread(THREAD)
    address = re.match(r"s\d+", thread.recall(query="src/part1.py"))[0]

    assert address in text(model.requests[-1]) and thread.explain(address).fate == "folded"
    with pytest.raises(InputError, match="no such record of thread 'two'"):
        gc.thread("two").recall(query="src/part1.py")
    with pytest.raises(InputError, match="no namespace 'nowhere'"):
        thread.within("nowhere").recall(address)
    with pytest.raises(InputError, match="Give a string"):
        thread.explain(model.requests[0][0])
