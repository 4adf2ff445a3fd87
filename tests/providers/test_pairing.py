"""The repair of a step: any calls and results become one result for each call, and roles take turns."""

from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langgraph_ctxgc.providers.pairing import NO_CONTENT, NO_RESULT, match_results, taking_turns, valid_step
from tests.support.agents import call, history, step

IDS = st.sampled_from(["a", "b", "c", ""])


def calling(*ids, invalid=()):
    calls = [{"name": "read", "args": {"n": n}, "id": id_} for n, id_ in enumerate(ids)]
    blocks = [{"type": "tool_use", "name": "read", "input": c["args"], "id": c["id"]} for c in calls]
    return AIMessage(
        blocks, tool_calls=calls, invalid_tool_calls=[{"name": "read", "args": "{", "id": i} for i in invalid]
    )


def answers(*ids):
    return [ToolMessage(f"result {n}", tool_call_id=id_) for n, id_ in enumerate(ids)]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(IDS | st.none(), max_size=4), st.lists(IDS, max_size=2), st.lists(IDS, max_size=5), st.sets(IDS))
def test_any_step_becomes_valid_loses_no_result_and_then_stays_as_it_is(ids, invalid, answered, taken):
    reply, results = calling(*ids, invalid=invalid), answers(*answered)
    fixed, *kept = valid = valid_step(reply, results, taken=taken, salt="s")
    new_ids = [made["id"] for made in fixed.tool_calls]
    assert new_ids == [result.tool_call_id for result in kept]
    assert len(set(new_ids) - taken - {"", None}) == len(ids) + len(invalid)
    assert not ids or [block["id"] for block in fixed.content] == new_ids[: len(ids)]
    orphans = [results[index] for index in match_results(reply, results)[1]]
    assert sorted(m.content for m in kept + orphans if m.content != NO_RESULT) == [m.content for m in results]
    assert valid_step(reply, results, taken=taken, salt="s") == valid
    assert list(map(id, valid_step(fixed, kept, taken=taken, salt="other"))) == list(map(id, valid))


def test_results_are_matched_by_id_then_by_order():
    reply = calling("a", "a", None, "b", invalid=["c"])
    assert match_results(reply, answers("c", "a", "x", "a", "a", "y")) == ([1, 3, 2, None, 0], [4, 5])


def test_an_invalid_call_still_shows_what_the_model_wrote():
    reply, _ = valid_step(calling(invalid=["a"]), answers("a"), taken=(), salt="s")
    assert reply.tool_calls[0]["args"] == {"unparsed_arguments": "{"}


def test_openais_own_kinds_of_call_keep_their_kind_of_result():
    screen = AIMessage([{"type": "computer_call", "id": "cu_1", "call_id": "a", "action": {"type": "screenshot"}}])
    assert match_results(screen, answers("a")) == ([], [])
    assert valid_step(screen, answers("a"), taken=(), salt="s") == [screen, *answers("a")]
    block = {"type": "custom_tool_call", "call_id": "a", "name": "run", "input": "1 + 1"}
    custom = AIMessage([block], tool_calls=[{"name": "run", "args": {"__arg1": "1 + 1"}, "id": "a"}])
    reply, result = valid_step(custom, [], taken={"a"}, salt="s")
    assert reply.content == [block | {"call_id": result.tool_call_id}]
    assert result.content == [{"type": "custom_tool_call_output", "output": NO_RESULT}]


def test_a_reply_that_was_only_reasoning_is_not_left_empty():
    reply = AIMessage([{"type": "redacted_thinking", "data": "abc"}, {"type": "text", "text": " "}])
    assert valid_step(reply, [], taken=(), salt="s")[0].text == NO_CONTENT


def test_turns_are_added_only_where_one_is_missing_and_never_move():
    reading_a = step(call("read", path="a"), "text")
    messages = history("One.", "Two.", reading_a, "Stop.", ("Stopped.",), reading_a, ("Read.",), "Thanks.")
    turns = taking_turns(messages, "ours-")
    assert [(at, m.type) for at, m in enumerate(turns) if m not in messages] == [(1, "ai"), (5, "ai"), (8, "human")]
    assert taking_turns(turns, "ours-") == turns
    assert taking_turns([*messages, HumanMessage("More.")], "ours-")[: len(turns)] == turns
