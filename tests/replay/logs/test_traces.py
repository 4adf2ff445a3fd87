"""Traces: those that LangChain's own tracer sends for real graphs, and each service's and framework's spelling."""

import json
import random
import warnings
from datetime import datetime

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_core.tracers.langchain import LangChainTracer, wait_for_all_tracers
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import ContextGCWarning, InputError
from langgraph_ctxgc.replay import replay
from tests.replay.logs.test_read import assert_valid, mutated
from tests.support.log_samples import as_lines, read_log
from tests.support.tokens import count_tokens
from tests.support.trace_samples import (
    ANSWER,
    ARGUMENTS,
    ASK,
    EXPORTS,
    FRAMEWORKS,
    MLFLOW,
    OBSERVATIONS,
    QUESTION,
    RESULT,
    RULES,
    RUNS,
    SCHEMA,
    SPANS,
    START,
    STOCK,
    generation,
    otlp_span,
    say,
)


@pytest.fixture
def save(tmp_path):
    def write(records, name="log.jsonl"):
        (tmp_path / name).write_text(records if isinstance(records, str) else as_lines(records), encoding="utf-8")
        return tmp_path / name

    return write


def calls(*sources):
    return [run.scores["collector"].calls for run in replay(*sources).runs]


def texts(conversation):
    return [message.text for message in conversation.messages]


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


class Runs(list):
    """Stands in for LangSmith's client, and keeps what the tracer gives it."""

    def __bool__(self):
        return True

    def create_run(self, **run):
        def plain(value):
            return value.model_dump() if hasattr(value, "model_dump") else str(value)

        kept = {key: value for key, value in run.items() if key not in ("serialized", "attachments")}
        self.append(json.loads(json.dumps(kept, default=plain)))

    def update_run(self, run_id, **run):
        self.create_run(id=run_id, **run)


def scripted(*replies):
    return Scripted(messages=iter(replies))


def use(name, id, **args):
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": id}])


@tool
def shelf(number: int) -> str:
    """Say what is on a shelf."""
    return f"Shelf {number} holds bolts."


def traced(agent, question, thread="t"):
    runs = Runs()
    config = {"callbacks": [LangChainTracer(client=runs)], "configurable": {"thread_id": thread}}
    agent.invoke({"messages": [("user", question)]}, config | {"metadata": {"thread_id": thread}})
    wait_for_all_tracers()
    return runs


def test_the_traces_of_a_thread_are_one_conversation_across_files(save, tmp_path):
    model = scripted(use("shelf", "a", number=1), "Bolts.", "Yes.", "Hello.")
    agent = create_agent(model, [shelf], system_prompt=RULES, checkpointer=InMemorySaver())
    save(traced(agent, "What is there?")[::-1], "b.jsonl")
    save(traced(agent, "Sure?"), "a.jsonl")
    save(traced(agent, "Hi.", thread="other"), "c.jsonl")
    result = replay(tmp_path)
    assert [(run.name.split("#")[1], run.scores["collector"].calls) for run in result.runs] == [
        ("thread t", 3),
        ("thread other", 1),
    ]
    assert calls(tmp_path / "a.jsonl") == [1]  # Its prompt holds two replies, which are not its calls.


def test_each_run_of_a_sub_agent_is_a_conversation_of_its_own(save):
    clerk = create_agent(scripted(use("shelf", "x", number=2), "Bolts.", "Nuts."), [shelf])

    @tool
    def ask_clerk(question: str) -> str:
        """Ask the clerk."""
        return clerk.invoke({"messages": [("user", question)]})["messages"][-1].text

    boss = scripted(use("ask_clerk", "a", question="Two?"), use("ask_clerk", "b", question="Three?"), "Both.")
    top, first, second = read_log(save(traced(create_agent(boss, [ask_clerk]), "Count.")))
    assert texts(top) == ["Count.", "", "Bolts.", "", "Nuts.", "Both."]
    assert (texts(first), texts(second)) == (["Two?", "", "Shelf 2 holds bolts.", "Bolts."], ["Three?", "Nuts."])
    assert first.name.endswith("in ask_clerk")


def test_a_history_that_was_summarised_is_replayed_whole(save):
    summariser = SummarizationMiddleware(scripted(*["A summary."] * 9), trigger=("messages", 5), keep=("messages", 2))
    model = scripted(*(use("shelf", f"c{n}", number=n) for n in range(5)), "Done.")
    whole, *summaries = read_log(save(traced(create_agent(model, [shelf], middleware=[summariser]), "Go.")))
    assert [text for text in texts(whole) if text] == ["Go.", *(f"Shelf {n} holds bolts." for n in range(5)), "Done."]
    assert summaries and all(texts(each)[-1] == "A summary." for each in summaries)


def assert_is_the_sample(conversation):
    system, question, ask, result, answer = conversation.messages
    assert (system.text, question.text, answer.text) == (RULES, QUESTION, ANSWER)
    assert [(call["name"], call["args"]) for call in ask.tool_calls] == [("stock", ARGUMENTS)]
    assert STOCK in result.text
    assert not conversation.inherited
    assert conversation.schema_tokens >= count_tokens(json.dumps(SCHEMA["parameters"]))


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_every_framework_gives_the_same_conversation(save, name):
    [conversation] = read_log(save([generation(n, *sent) for n, sent in enumerate(FRAMEWORKS[name])]))
    assert_is_the_sample(conversation)


@pytest.mark.parametrize("name", EXPORTS)
def test_every_export_gives_the_same_conversation_with_its_times_and_usage(save, name):
    [conversation] = read_log(save(EXPORTS[name]))
    assert_is_the_sample(conversation)
    assert conversation.format == name.split(":")[0]
    start = datetime.fromisoformat(START).timestamp()
    assert conversation.times[2::2] == (start, start + 1)
    usage = conversation.reported
    assert (usage.calls, usage.tokens, usage.cached_tokens) == (2, 200, 80)


def test_tool_schemas_count_in_every_policy_and_take_their_share_of_the_budget(save):
    history, bare, equipped = [say("user", QUESTION)], [], []
    for n in range(12):
        bare.append(generation(n, list(history), say("assistant", f"Reply {n}.")))
        tools = [SCHEMA | {"description": "word " * 1500}]
        equipped.append(generation(n, {"messages": list(history), "tools": tools}, say("assistant", f"Reply {n}.")))
        history += [say("assistant", f"Reply {n}."), say("user", f"More on {n}: " + "text " * 300)]
    without, given = (replay(save(log), budget=4_500).runs[0] for log in (bare, equipped))
    assert given.scores["no collection"].tokens == without.scores["no collection"].tokens + 12 * given.schema_tokens
    assert without.scores["no collection"].over_budget == 0 < given.scores["no collection"].over_budget
    assert [name for name, score in given.scores.items() if score.over_budget] == ["no collection", "clearing"]


def test_a_side_call_stands_alone_and_a_wrapper_or_a_failure_is_no_call(save):
    first, second = [say("user", QUESTION)], [say("user", QUESTION), ASK, RESULT]
    log = [
        generation(0, first, None, level="ERROR"),
        generation(1, first, ASK),
        generation(2, [*second, say("user", "Give this a title.")], "Stock check"),
        generation(3, {"prompt": QUESTION}, ANSWER),
        generation(4, second, ANSWER, parentObservationId="g3"),
        generation(5, [*second, say("assistant", ANSWER), say("user", "Thanks.")], "Welcome."),
    ]
    result = replay(save(log + log))
    assert [run.scores["collector"].calls for run in result.runs] == [3, 1]
    assert result.skipped == {"model calls that failed": 1}


def test_replies_that_repeat_are_each_a_call(save):
    turn = [say("user", "Again."), say("assistant", "OK")]
    assert calls(save([generation(n, (turn * (n + 1))[:-1], "OK") for n in range(5)])) == [5]


def test_an_example_in_the_prompt_is_not_taken_for_an_earlier_reply(save):
    example = [say("user", "Great!"), say("assistant", "positive")]
    assert calls(save([generation(n, [*example, say("user", f"Review {n}")], "positive") for n in range(3)])) == [1] * 3


def test_a_reply_that_the_framework_rewrote_still_links(save):
    first = [say("user", QUESTION)]
    log = [
        generation(0, first, "Action: stock"),
        generation(1, [*first, say("assistant", "Action: stock\nSeen: 4")], "4"),
    ]
    [conversation] = read_log(save(log))
    assert texts(conversation) == [QUESTION, "Action: stock\nSeen: 4", "4"]


def test_a_history_that_the_provider_holds_is_put_together(save):
    result = {"type": "function_call_output", "call_id": "c1", "output": STOCK}
    log = [
        generation(0, [say("user", QUESTION)], ASK),
        generation(1, [result], {"id": "resp_2", "output": [say("assistant", ANSWER)]}),
        generation(2, {"input": "Thanks.", "previous_response_id": "resp_2"}, "Welcome."),
    ]
    [conversation] = read_log(save(log))
    assert texts(conversation) == [QUESTION, "", STOCK, ANSWER, "Thanks.", "Welcome."]


def test_a_prompt_of_plain_text_that_grows_is_one_conversation_and_is_pointed_out(save):
    log = [generation(0, "Q: stock?\n", "Act: look"), generation(1, "Q: stock?\nAct: look\nSeen: 4", "4")]
    [conversation] = read_log(save(log))
    assert texts(conversation) == ["Q: stock?\n", "Act: look", "\nSeen: 4", "4"]
    assert "plain text (2)" in str(replay(save(log)))


def test_replay_begins_with_what_it_understood(save):
    path = save([*EXPORTS["Langfuse: observations"], generation(9, None, None)], "<b>.jsonl")
    result = replay(path)
    head, conversation, usage, skipped = str(result).splitlines()[:4]
    assert head == "Replayed 1 conversation (Langfuse), 2 model calls."
    assert conversation.startswith(f"  {path}#trace t1: 2 model calls, ")
    assert "200 input tokens for 2 calls, 80 of them cached" in usage
    assert skipped == "Skipped: model calls with no prompt recorded (1)."
    assert result.to_dict()["runs"][0]["reported"] == {"calls": 2, "tokens": 200, "cached_tokens": 80}
    assert "&lt;b&gt;" in result._repr_html_()


def test_a_span_needs_no_name(save):
    first, second = EXPORTS["OpenTelemetry: console"]
    assert calls(save([{key: value for key, value in first.items() if key != "name"}, second])) == [2]


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ([generation(0, None, None)], r"Langfuse export holds no model call with a prompt .* inputs and outputs"),
        ([generation(0, [say("user", QUESTION)], None)], "no model call with a reply"),
        ([generation(0, [say("user", QUESTION)], None, level="ERROR")], "only model calls that failed"),
        ([otlp_span(0, {"acme.prompt": QUESTION, "acme.reply": ANSWER})], r"marked as a model call .* such as 'chat'"),
        ([otlp_span(0, {key: str(value)[:40] for key, value in SPANS[0].items()})], "JSON is cut off"),
        ([{"turns": [say("caller", QUESTION), say("desk", ANSWER)]}], r"turns\[0\]: the role 'caller' is unknown"),
    ],
)
def test_what_cannot_be_replayed_is_refused_with_its_own_cause(save, log, cause):
    with pytest.raises(InputError, match=cause):
        read_log(save(log))


@pytest.mark.parametrize("key", ["langsmith.metadata.thread_id", "langsmith.metadata.session_id", "session.id"])
def test_spans_of_two_traces_join_by_their_thread(save, key):
    spans = [otlp_span(n, each | {key: "7"}) | {"traceId": f"t{n}"} for n, each in enumerate(SPANS)]
    assert calls(save(spans)) == [2]


def test_mlflow_traces_join_by_their_session(save):
    traces = [
        {
            "info": {"trace_id": f"tr-{n}", "trace_metadata": {"mlflow.trace.session": "7"}},
            "data": {"spans": [span | {"attributes": span["attributes"] | {"mlflow.traceRequestId": f'"tr-{n}"'}}]},
        }
        for n, span in enumerate(MLFLOW)
    ]
    assert [run.name.split("#")[1] for run in replay(save(traces)).runs] == ["thread 7"]


@pytest.mark.parametrize("name", EXPORTS)
def test_a_whole_export_has_no_caveat(save, name):
    assert replay(save(EXPORTS[name])).caveats == ()


FILLER = [{"run_id": f"n{n}", "trace_id": "t1", "run_type": "chain"} for n in range(998)]
AGAIN = ASK | {"tool_calls": [ASK["tool_calls"][0] | {"id": "c2"}]}


@pytest.mark.parametrize(
    ("log", "caveat"),
    [
        ([{"data": OBSERVATIONS, "meta": {"cursor": "abc"}}], "its last page points to another"),
        ([{"data": OBSERVATIONS, "meta": {"page": 1, "totalPages": 3}}], "its last page points to another"),
        ([{"runs": RUNS, "cursors": {"next": "abc"}}], "its last page points to another"),
        ([*RUNS, *FILLER], "exactly 1,000 runs"),
        ([each | {"metadata": {"tools": "[" * 200, "note": "x" * 200}} for each in OBSERVATIONS], "Metadata=tools."),
        (OBSERVATIONS[1:], "no model call in the export: 1"),
        ([OBSERVATIONS[0], OBSERVATIONS[1] | {"output": AGAIN}], "end at a tool call: 1"),
        ([run | {"inputs": run["inputs"]["messages"]} for run in RUNS], "schemas are not in the export: 1"),
        ([generation(0, [say("user", "Hi."), say("clerk", "Yes?"), say("user", QUESTION)], ANSWER)], "'clerk' is unk"),
    ],
)
def test_what_an_export_lacks_is_said_ahead_of_the_figures(save, log, caveat):
    result = replay(save(log))
    [said] = result.to_dict()["caveats"]
    assert caveat in said and said in str(result).partition("Budget")[0]


def test_pages_that_end_without_a_cursor_are_whole(save, tmp_path):
    save([{"data": OBSERVATIONS[:1], "meta": {"cursor": "abc"}}], "1.json")
    save([{"data": OBSERVATIONS[1:], "meta": {}}], "2.json")
    assert replay(tmp_path).caveats == ()


def test_a_prompt_that_was_cut_off_is_not_taken_for_plain_text(save):
    cut = SPANS[1] | {"gen_ai.input.messages": SPANS[1]["gen_ai.input.messages"][:90]}
    result = replay(save([otlp_span(0, SPANS[0]), otlp_span(1, cut)]))
    assert result.skipped == {"model calls whose JSON is cut off": 1}


def test_a_trace_that_a_tool_returned_is_only_a_result(save):
    quoted = RESULT | {"content": EXPORTS["Langfuse: observations"]}
    [conversation] = read_log(save([{"messages": [say("user", QUESTION), ASK, quoted]}]))
    assert conversation.format == "OpenAI"


HISTORY = [message for n in range(4) for message in (say("user", f"Question {n}"), say("assistant", f"Answer {n}"))]


@pytest.mark.parametrize("parts", [(HISTORY[:2], HISTORY), (HISTORY, HISTORY[2:6]), (HISTORY[:6], HISTORY[2:])])
def test_overlapping_histories_in_an_unknown_shape_are_refused(save, parts):
    with pytest.raises(InputError, match=r"line 2, at sent\[0\]: this history overlaps the one at .* line 1"):
        read_log(save([{"sent": part} for part in parts]))
    assert len(read_log(save([{"thread_id": n, "sent": part} for n, part in enumerate(parts)]))) == 2


def test_runs_that_only_begin_alike_are_separate_and_a_copy_counts_once(save):
    other = [*HISTORY[:3], say("assistant", "Something else")]
    result = replay(save([{"messages": part} for part in (HISTORY, other, HISTORY)]))
    assert (len(result.runs), result.skipped) == (2, {"copies of a conversation": 1})


@pytest.mark.parametrize("name", [*EXPORTS, *FRAMEWORKS])
def test_a_damaged_trace_is_read_validly_or_refused_by_name(save, name):
    log = EXPORTS.get(name) or [generation(n, *sent) for n, sent in enumerate(FRAMEWORKS[name])]
    rng = random.Random(name)
    for _ in range(30):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ContextGCWarning)
            try:
                for conversation in read_log(save(mutated(log, rng))):
                    assert_valid(conversation.messages)
            except InputError as error:
                assert "log" in str(error)
