"""The parser of logs: any format becomes the same valid conversation, or is refused with its line."""

import copy
import json
import random
import warnings
from datetime import datetime

import pytest

from langgraph_ctxgc import ContextGCWarning, InputError
from tests.support import log_samples as s
from tests.support.log_samples import read_log

NO_RESULT = "[no result was recorded]"


@pytest.fixture
def load(tmp_path):
    def save_and_read(log):
        text = log if isinstance(log, str) else json.dumps(log, indent=1)
        (tmp_path / "log").write_bytes(text.encode())
        return read_log(tmp_path / "log")

    return save_and_read


def reply(*ids):
    return {"role": "assistant", "content": "", "tool_calls": [{**s.FUNCTION_CALL, "id": id} for id in ids]}


def result(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def assert_valid(messages):
    waiting, ids = [], []
    for index, message in enumerate(messages):
        assert isinstance(message.content, str)
        assert message.type != "system" or index == 0
        if message.type == "tool":
            assert message.tool_call_id == waiting.pop(0)
        else:
            assert not waiting
            waiting = [call["id"] for call in getattr(message, "tool_calls", [])]
            ids += waiting
    assert not waiting and all(ids) and len(set(ids)) == len(ids)


@pytest.mark.parametrize("name", s.SAMPLES)
def test_every_format_gives_the_same_conversation(load, name):
    format, log = s.SAMPLES[name]
    [conversation] = load(log)
    *system, task, plan, output, done = conversation.messages
    assert conversation.format == format
    assert [message.text for message in system] == ([] if name == "claude_code" else [s.RULES])
    assert [(m.type, m.text) for m in (task, plan, done)] == [("human", s.TASK), ("ai", s.PLAN), ("ai", s.DONE)]
    assert [(call["name"], call["args"]) for call in plan.tool_calls] == [("bash", s.COMMAND)]
    assert output.text.endswith(s.OUTPUT)
    assert (output.status == "error") == (name not in ("responses", "swe_agent", "swe_agent_text", "atif"))
    assert_valid(conversation.messages)


@pytest.mark.parametrize("name", ["openai", "claude_code", "mini", "openhands", "atif"])
def test_replies_keep_their_times(load, name):
    [conversation] = load(s.SAMPLES[name][1])
    assert conversation.times[-3::2] == tuple(datetime.fromisoformat(time).timestamp() for time in (s.FIRST, s.SECOND))


@pytest.mark.parametrize("records", [s.OPENAI, s.CLAUDE_CODE, s.OPENHANDS], ids=["openai", "claude", "openhands"])
@pytest.mark.parametrize(
    "save",
    [
        s.as_lines,
        lambda records: "\ufeff\n" + s.as_lines(records).replace("\n", " \r\n \r\n"),
        lambda records: "```json\n" + s.as_lines(records) + "```\n",
        lambda records: "".join(json.dumps(record, indent=2) for record in records),
        lambda records: {"count": 1, "export": {"tags": ["a"], "data": records}},
    ],
    ids=["lines", "windows", "fenced", "joined", "wrapped"],
)
def test_the_way_of_saving_changes_nothing(load, records, save):
    assert load(save(records)) == load(records)


def test_a_file_may_hold_many_conversations(load):
    found = load(s.as_lines([{"messages": s.OPENAI}, {"history": None}, {"history": s.OPENHANDS}]))
    assert [(c.name[-5:], c.format) for c in found] == [("log#1", "OpenAI"), ("log#2", "OpenHands")]


@pytest.mark.parametrize("frame", ["{}", "```json\n{}\n```\n"], ids=["bare", "fenced"])
def test_a_cut_off_last_line_is_a_warning(load, frame):
    with pytest.warns(ContextGCWarning, match="log, line [56]: the last line is cut off"):
        [conversation] = load(frame.format(s.as_lines(s.OPENAI)[:-20]))
    assert len(conversation.messages) == 4


def test_a_log_may_be_cut_off_anywhere_in_its_last_line(load):
    whole, last = s.as_lines(s.OPENAI), json.dumps({**s.OPENAI[2], "content": "é\n", "n": -1.5e9, "on": True})
    for cut in range(1, len(last)):
        with pytest.warns(ContextGCWarning, match="cut off"):
            assert len(load(whole + last[:cut])[0].messages) == 5


def test_results_follow_their_calls_and_ids_become_unique(load):
    interjection = {"role": "user", "content": "Hurry."}
    log = [reply("a", "b"), result("b", "2"), interjection, result("a", "1"), reply("a"), reply("a"), result("a", "3")]
    [conversation] = load(log)
    assert [m.text for m in conversation.messages] == ["", "1", "2", "Hurry.", "", NO_RESULT, "", "3"]
    assert_valid(conversation.messages)


def test_parallel_calls_that_are_logged_apart_are_one_reply(load):
    log = [
        s.claude_entry("assistant", [s.TOOL_USE], "1", "msg"),
        s.claude_entry("user", [s.TOOL_RESULT], "2"),
        s.claude_entry("assistant", [{**s.TOOL_USE, "id": "c2"}], "3", "msg"),
        s.claude_entry("user", [{**s.TOOL_RESULT, "tool_use_id": "c2"}], "4"),
    ]
    assert [m.type for m in load(log)[0].messages] == ["ai", "tool", "tool"]


def test_a_result_without_a_call_is_a_warning(load):
    with pytest.warns(ContextGCWarning, match="line 1: a result answers no call"):
        [conversation] = load(s.as_lines([result("gone", "x"), *s.OPENAI]))
    assert len(conversation.messages) == 5


@pytest.mark.parametrize("arguments", ['{"cut": ', "[1]", "[" * 5000, '{"a":' * 200 + "1" + "}" * 200], ids=len)
def test_arguments_that_are_no_plain_object_are_kept_as_text(load, arguments):
    call = {"id": "a", "function": {"name": "f", "arguments": arguments}}
    [conversation] = load([{"role": "assistant", "tool_calls": [call]}])
    assert conversation.messages[0].tool_calls[0]["args"] == {"input": arguments}


def test_attachments_become_a_word(load):
    content = [{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": "data:" + "A" * 999}}]
    assert load([{"role": "user", "content": content}, s.OPENAI[-1]])[0].messages[0].text == "See\n[image]"


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ("", "log: it is empty"),
        ({"name": "a package"}, "no conversation .* Claude Code"),
        ("role,content\nuser,hi", "line 1, column 1: this is not JSON"),
        (s.as_lines(s.OPENAI[:2]) + '{"role": oops}\n' + s.as_lines(s.OPENAI), "line 3, column 10: this is not JSON"),
        (json.dumps(s.OPENAI, indent=1)[:-30], "ends in the middle"),
        ({"messages": [s.OPENAI[-1], {"role": "narrator"}]}, r"line 9, at messages\[1\]: .* found 'narrator'"),
        ([{**s.OPENAI[-1], "ts": "03/04/2025"}], r"line 6, at \[0\].ts: '03/04/2025' is ambiguous"),
        ([{**s.OPENAI[-1], "tool_calls": "none"}], "line 5, .* expected a list"),
        ([{**s.OPENAI[-1], "tool_calls": [{}]}], "line 6, .* has no name"),
        ("[" * 101 + "]" * 101, "line 1: .* limit of 100"),
        ("\n" + "[" * 1_000_000, "line 2: .* limit of 100"),
        ('[{"role": "user"},\n]', "line 2, .* no comma before a closing bracket"),
        (s.as_lines(s.OPENAI)[:-2] + ",}", "line 5, .* no comma"),
        ("// exported today\n[]", "line 1, .* no comments.* save the file again as JSON"),
        ("9" * 5000, "line 1: a number has thousands of digits"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_faults_are_named_with_their_line(load, log, message):
    with pytest.raises(InputError, match=message):
        load(log)


ODD_VALUES = [
    None,
    True,
    0,
    -1.5,
    float("nan"),
    10**30,
    "",
    "\ud800\x00",
    "tool",
    "ai",
    [],
    [None],
    [[1]],
    {},
    {"type": []},
]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def mutated(log, rng):
    log = json.loads(json.dumps(log))
    for _ in range(rng.randint(1, 4)):
        if spots := list(places(log)):
            (holder, key), (other, other_key) = rng.choice(spots), rng.choice(spots)
            if rng.random() < 0.25:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(rng.choice([*ODD_VALUES, *[other[other_key]] * 5]))
    text = json.dumps(log, indent=rng.choice([None, 1])) if rng.random() < 0.8 else "\n".join(map(json.dumps, log))
    cut = rng.randrange(len(text) + 1)
    return text if rng.random() < 0.9 else text[:cut] + rng.choice(["", '"', "}", "\n", "\x00"]) + text[cut + 3 :]


@pytest.mark.parametrize("name", s.SAMPLES)
def test_a_damaged_log_is_read_validly_or_refused_by_name(load, name):
    rng = random.Random(name)
    for _ in range(150):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ContextGCWarning)
            try:
                for conversation in load(mutated(s.SAMPLES[name][1], rng)):
                    assert_valid(conversation.messages)
            except InputError as error:
                assert "log" in str(error)


def sdk_event(kind, **fields):
    return {"kind": kind, "source": "agent", "timestamp": s.FIRST, **fields}


def sdk_action(id, thought):
    call = {"id": id, **s.FUNCTION_CALL["function"]}
    thought = [{"type": "text", "text": thought}]
    return sdk_event("ActionEvent", thought=thought, tool_call=call, tool_call_id=id, llm_response_id="r1")


SDK_EVENTS = [
    sdk_event("SystemPromptEvent", system_prompt={"type": "text", "text": s.RULES}),
    sdk_event("MessageEvent", llm_message={"role": "user", "content": [{"type": "text", "text": s.TASK}]}),
    sdk_event("ConversationStateUpdateEvent", key="execution_status", value="running"),
    sdk_action("a", s.PLAN),
    sdk_action("b", ""),
    sdk_action("c", ""),
    sdk_event("ObservationEvent", tool_call_id="a", observation={"content": "fine", "exit_code": 0}),
    sdk_event("ObservationEvent", tool_call_id="b", observation={"content": s.OUTPUT, "exit_code": 1}),
    sdk_event("UserRejectObservation", tool_call_id="c", rejection_reason="Not now."),
    sdk_event("Condensation", summary="It failed."),
    sdk_event("MessageEvent", llm_message={"role": "assistant", "content": [{"type": "text", "text": s.DONE}]}),
]


def test_the_events_of_the_openhands_sdk_are_read_from_a_file_or_a_folder(load, tmp_path):
    [conversation] = load(s.as_lines(SDK_EVENTS))
    assert [m.text for m in conversation.messages] == [s.RULES, s.TASK, s.PLAN, "fine", s.OUTPUT, "Not now.", s.DONE]
    assert [m.status for m in conversation.messages[3:6]] == ["success", "error", "error"]
    for number, event in enumerate(SDK_EVENTS):
        (tmp_path / f"event-{number:05}-{99 - number}abcdef.json").write_text(json.dumps(event))
    [stored] = read_log(tmp_path)
    assert stored.messages == conversation.messages


MINI_CALL = {"type": "function_call", "call_id": "c1", **s.FUNCTION_CALL["function"]}
MINI_OUTPUT = json.dumps({"returncode": 2, "output": s.OUTPUT}, indent=2)


@pytest.mark.parametrize(
    "step",
    [
        [reply("c1"), result("c1", MINI_OUTPUT)],
        [
            {"object": "response", "output": [{"type": "reasoning"}, MINI_CALL]},
            {"type": "function_call_output", "call_id": "c1", "output": s.OUTPUT, "extra": {"returncode": 2}},
        ],
        [
            {"role": "assistant", "content": f"<mswea_bash_command>{s.COMMAND['command']}</mswea_bash_command>"},
            {"role": "user", "content": MINI_OUTPUT},
        ],
    ],
    ids=["tool calls", "responses", "xml"],
)
def test_mini_swe_agent_2_is_read_with_its_exit_codes(load, step):
    [conversation] = load({"messages": [*s.OPENAI[:2], *step, {"role": "exit", "content": "", "extra": {}}]})
    *_, ask, output = conversation.messages
    assert (conversation.format, ask.tool_calls[0]["args"], output.status) == ("mini-swe-agent", s.COMMAND, "error")


def queue(operation, content=None):
    return {"type": "queue-operation", "operation": operation, "content": content}


ATTACHED = {"type": "attachment", "uuid": "q", "attachment": {"type": "queued_command", "prompt": "Use tabs."}}


@pytest.mark.parametrize(
    ("delivery", "said"),
    [
        ([queue("remove"), ATTACHED, ATTACHED], ["Use tabs."]),
        ([queue("remove")], ["Use tabs."]),
        ([queue("remove"), s.claude_entry("user", "Use tabs.", "q")], ["Use tabs."]),
        ([queue("dequeue"), s.claude_entry("user", "Use tabs.", "q")], ["Use tabs."]),
        ([queue("popAll", "Use tabs.")], []),
        ([], []),
    ],
    ids=["attached", "removed", "removed and logged", "dequeued", "taken back", "still waiting"],
)
def test_a_message_queued_in_claude_code_stands_once_where_the_model_got_it(load, delivery, said):
    log = [
        s.claude_entry("user", s.TASK, "1"),
        s.claude_entry("assistant", [s.TOOL_USE], "2", "msg_1"),
        queue("enqueue", "Use tabs."),
        s.claude_entry("user", [s.TOOL_RESULT], "3"),
        *delivery,
        s.claude_entry("assistant", s.DONE, "4", "msg_2"),
    ]
    assert [m.text for m in load(log)[0].messages] == [s.TASK, "", s.OUTPUT, *said, s.DONE]
