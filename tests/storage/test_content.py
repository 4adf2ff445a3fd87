"""Checkpoints share what they have in common, and give back what was put."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.base import empty_checkpoint

from langgraph_ctxgc import GCSaver
from tests.saver.graphs import thread
from tests.support.databases import sql

TEXTS = st.text(max_size=8) | st.text(min_size=1, max_size=3).map(lambda text: text * 400)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | TEXTS | TEXTS.map(HumanMessage),
    lambda inner: (
        st.builds(lambda items, times: items * times, st.lists(inner, max_size=3), st.sampled_from([1, 11, 33]))
        | st.builds(lambda item, size: dict.fromkeys(map(str, range(size)), item), inner, st.sampled_from([0, 2, 33]))
    ),
    max_leaves=4,
)


def put(saver, value, name="t"):
    versions = {"value": saver.get_next_version(None, None)}
    checkpoint = {**empty_checkpoint(), "channel_values": {"value": value}, "channel_versions": versions}
    saver.put(thread(name, checkpoint_ns=""), checkpoint, {}, versions)


def latest(saver):
    return saver.get(thread())["channel_values"]["value"]


def stored_bytes(location):
    sizes = sql(location, "SELECT length(body) + length(children) FROM ctxgc_content")
    return sum(size for (size,) in sizes)


@pytest.fixture
def save(saver, location):
    """Put a value in a new checkpoint, and return how many bytes of content that took."""

    def measured(value, name="t"):
        before = stored_bytes(location)
        put(saver, value, name)
        return stored_bytes(location) - before

    return measured


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_any_value_comes_back(value):
    with GCSaver(":memory:") as saver:
        put(saver, value)

        assert latest(saver) == value


def test_adding_to_a_long_history_costs_little(save, saver):
    history = [HumanMessage(f"message {n}") for n in range(1100)]
    save(history)
    size = save([*history, HumanMessage("one more")])

    assert size < 1000
    assert latest(saver)[:-1] == history


def test_the_unchanged_parts_of_a_state_are_stored_once(save):
    def state(calls):
        edits = {f"s{n:06}": ["mask", n * 7919] for n in range(2000 + calls)}
        return {"model": {"calls": calls, "edits": edits, "digest": [f"line {n * n}" * 9 for n in range(500)]}}

    first = save(state(0))

    assert save(state(0)) == 0
    assert 0 < save(state(1)) < first / 10


def test_equal_content_is_stored_once_for_each_thread(save):
    text = "".join(f"{n * 2654435761 % 2**32:x}" for n in range(2000))
    first = save(ToolMessage(text, tool_call_id="a"))

    assert save(ToolMessage(text, tool_call_id="b", id="later")) < first / 10
    assert first * 0.9 < save(ToolMessage(text, tool_call_id="a"), "another") < len(text)


def test_pruning_spares_exactly_what_is_held(save, saver):
    shared = HumanMessage("shared " * 99)
    save({"kept": shared})
    size = save(dropped := {"kept": shared, "dropped": "dropped " * 99})
    save({"kept": shared})

    saver.prune(["t"])

    assert latest(saver) == {"kept": shared}
    assert save(dropped) == size > 0
