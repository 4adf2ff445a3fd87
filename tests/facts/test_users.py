"""Whose facts a run gets, and memories in the graph's own store."""

from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langmem import create_manage_memory_tool
from pydantic import BaseModel

from langgraph_ctxgc import ContextGC, ContextGCWarning, InputError, Layers, Memory, SettingsError
from tests.support.agents import Scripted, breaks, call, say, text
from tests.support.facts import WordEmbeddings

CODE, QUESTION = "The door_code is 4711.", "What is the door_code?"


@dataclass
class Plain:
    user_id: str


class Validated(BaseModel):
    user_id: str


@pytest.fixture
def gc():
    with ContextGC(8000, embeddings=WordEmbeddings(), memory=Memory(namespace_from="user_id")) as made:
        yield made


def ask(gc, question=QUESTION, *, action=None, context=None, store=None, **configurable):
    """What the model was sent, in a run that has a tool do `action`."""

    @tool
    def act() -> str:
        """Act."""
        action()
        return "ok"

    model = Scripted(script=[call("act")] if action else [])
    agent = create_agent(model, [act], middleware=[gc.middleware()], store=store)
    agent.invoke(say(question), {"configurable": configurable}, context=context)
    return text(model.requests[-1])


@pytest.mark.parametrize(
    "who", [{}, {"thread_id": "t"}, *({"user_id": v} for v in [None, "", " ", False, {}, object()])]
)
def test_a_run_without_its_user_changes_nothing_that_others_see(gc, who, tmp_path):
    opening = gc.facts.add("The shop opens at nine.", source="app")
    (file := tmp_path / "facts.yaml").write_text("- {fact: The safe_code is 99., source: app, ts: 1700000000}")

    def action():
        assert gc.facts.all() == gc.facts.versions() == []
        gc.facts.rollback(0)
        assert gc.facts.add(CODE, source="app").fact == CODE
        gc.facts.import_file(file)
        with pytest.raises(InputError, match="everyone's facts"):
            gc.facts.remove(opening)

    with pytest.warns(ContextGCWarning, match="shares no facts"):
        ask(gc, action=action, **who)

    assert gc.facts.all() == [opening]
    assert "4711" not in ask(gc, user_id="bob") + ask(gc, **{**who, "thread_id": "other"})


@pytest.mark.parametrize("context", [dict, Plain, Validated])
def test_the_user_may_come_in_the_context(gc, context):
    ask(gc, action=lambda: gc.facts.add(CODE, source="app"), context=context(user_id="alice"))

    assert CODE in ask(gc, context=context(user_id="alice")) and CODE in ask(gc, user_id="alice")
    assert CODE not in ask(gc, context=context(user_id="bob"))
    assert CODE not in ask(gc, context=context(user_id="alice"), user_id="bob")


def remembering(**options):
    return ContextGC(8000, memory=Memory(store_namespace=("memories", "{user_id}")), **options)


def test_what_langmem_stored_reaches_its_own_user_when_it_is_relevant():
    store, gc = InMemoryStore(), remembering()
    manage = create_manage_memory_tool(("memories", "{user_id}"), store=store)
    for content in (CODE, "Likes green tea."):
        manage.invoke({"content": content}, {"configurable": {"user_id": "alice"}})
    store.put(("memories", "alice", "home"), "k", {"kind": "Triple", "content": {"key": "door_code", "lock": "brass"}})

    sent = ask(gc, store=store, context={"user_id": "alice"})
    assert f"confidence 1): «{CODE}»" in sent and "triple, source «memories/alice/home/k»" in sent
    assert "tea" not in sent
    assert "4711" not in ask(gc, store=store, user_id="bob")
    with pytest.warns(ContextGCWarning, match="gets no memories"):
        assert "4711" not in ask(gc, store=store)


def test_a_store_that_matches_namespaces_by_their_text_leaks_nothing():
    class ByText(InMemoryStore):
        def search(self, prefix, **options):
            return [
                item for item in super().search((), **options) if ".".join(item.namespace).startswith(".".join(prefix))
            ]

    (store := ByText()).put(("memories", "alice"), "k", {"content": CODE})
    assert [CODE in ask(remembering(), store=store, user_id=user) for user in ("alice", "al")] == [True, False]


def test_the_stores_own_index_finds_a_memory_by_meaning():
    store = InMemoryStore(index={"dims": 257, "embed": WordEmbeddings(), "fields": ["content"]})
    for key, content in enumerate(["Red car.", "Old dog."]):
        store.put(("memories", "alice"), str(key), {"content": content})

    sent = ask(remembering(), "My automobile?", store=store, user_id="alice")
    assert "Red car." in sent and "dog" not in sent


def test_memories_keep_to_the_limits_of_facts():
    store = InMemoryStore()
    for n in range(20):
        store.put(("memories", "alice"), str(n), {"content": f"The door_code of gate {n} has password=hunter2hunter2."})

    sent = ask(remembering(), store=store, user_id="alice")
    assert sent.count("Stored fact") == 5 and "hunter2" not in sent
    assert ask(remembering(layers=Layers(facts=0.01)), store=store, user_id="alice").count("Stored fact") == 1


def test_a_memory_is_sent_once_and_corrected_when_it_changes():
    store, model, place = InMemoryStore(), Scripted(), ("memories", "alice")
    agent = create_agent(model, [], middleware=[remembering().middleware()], store=store, checkpointer=InMemorySaver())
    for content in (CODE, None, "The door_code is 1234.", None, "", None):
        if content is not None:
            store.put(place, "k", {"content": content}) if content else store.delete(place, "k")
        agent.invoke(say(QUESTION), {"configurable": {"thread_id": "t", "user_id": "alice"}})

    sent = text(model.requests[-1])
    assert (sent.count("4711"), sent.count("1234")) == (1, 2) and breaks(model.requests) == []
    assert "no longer holds: «The door_code is 1234.»" in sent


def test_a_store_that_fails_or_is_missing_is_only_a_warning():
    class Down(InMemoryStore):
        def search(self, *_, **__):
            raise OSError("offline")

    for store, complaint in [(Down(), "offline"), (None, "has no store")]:
        with pytest.warns(ContextGCWarning, match=complaint):
            assert QUESTION in ask(remembering(), store=store, user_id="alice")


@pytest.mark.parametrize("wrong", ["memories", (), ("memories", ""), ("user-{user_id}",), ("{}",), (1,)])
def test_a_store_namespace_that_cannot_be_meant_is_refused(wrong):
    with pytest.raises(SettingsError, match="store_namespace"):
        Memory(store_namespace=wrong)


def test_a_store_without_an_index_is_read_beyond_its_first_page():
    store = InMemoryStore()
    for number in range(900):
        store.put(("memories", "alice"), str(number), {"content": CODE if number == 450 else f"Read book {number}."})
    assert CODE in ask(remembering(), store=store, user_id="alice")


def test_a_fact_that_is_too_long_to_show_says_so(gc):
    long = gc.facts.add(CODE + " Mind the step." * 90, source="app")
    assert f"only the start of its {len(long.fact)} characters" in ask(gc, user_id="alice")
