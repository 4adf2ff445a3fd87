from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage, ToolMessage

from langgraph_ctxgc.storage.opening import open_database
from langgraph_ctxgc.storage.store import Store

TEXTS = st.text(max_size=8) | st.text(min_size=1, max_size=3).map(lambda text: text * 400)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | TEXTS | TEXTS.map(HumanMessage),
    lambda inner: (
        st.builds(lambda items, times: items * times, st.lists(inner, max_size=3), st.sampled_from([1, 11, 33]))
        | st.builds(lambda item, size: dict.fromkeys(map(str, range(size)), item), inner, st.sampled_from([0, 2, 33]))
    ),
    max_leaves=4,
)


def save(store, value, thread_id="t"):
    """The value's root, and how many bytes storing it took."""
    node = store.packer.pack(value)
    with store.database.write(flush=False) as tx:
        return node.hash, store.content.save(tx, thread_id, [node])


def load(store, root):
    return store.packer.unpack(root, store.content.load("t", [root]))


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_any_value_comes_back(value):
    store = Store(open_database(None))

    assert load(store, save(store, value)[0]) == value


def test_adding_to_a_long_history_costs_little(store):
    history = [HumanMessage(f"message {n}") for n in range(1100)]
    save(store, history)
    root, size = save(store, [*history, HumanMessage("one more")])

    assert size < 1000
    assert load(store, root)[:-1] == history


def test_the_unchanged_parts_of_a_state_are_stored_once(store):
    def state(calls):
        edits = {f"s{n:06}": ["mask", n * 7919] for n in range(2000 + calls)}
        return {"model": {"calls": calls, "edits": edits, "digest": [f"line {n * n}" * 9 for n in range(500)]}}

    _, first = save(store, state(0))

    assert save(store, state(0))[1] == 0
    assert 0 < save(store, state(1))[1] < first / 10


def test_equal_content_is_stored_once_for_each_thread(store):
    text = "".join(f"{n * 2654435761 % 2**32:x}" for n in range(2000))
    _, first = save(store, ToolMessage(text, tool_call_id="a"))

    assert save(store, ToolMessage(text, tool_call_id="b", id="later"))[1] < first / 10
    assert first * 0.9 < save(store, ToolMessage(text, tool_call_id="a"), "another")[1] < len(text)


def test_a_sweep_spares_exactly_what_is_held(store):
    shared = HumanMessage("shared " * 99)
    kept, _ = save(store, [shared])
    dropped = [shared, HumanMessage("dropped")]
    _, size = save(store, dropped)
    with store.database.write() as tx:
        store.content.hold(tx, "t", "owner", [kept])

    store.sweep("t")

    assert load(store, kept) == [shared]
    assert save(store, dropped)[1] == size
