"""The figures in traces and in OpenTelemetry."""

import threading

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from opentelemetry import metrics
from opentelemetry.sdk.metrics import Counter, MeterProvider
from opentelemetry.sdk.metrics.export import AggregationTemporality, InMemoryMetricReader

from langgraph_ctxgc import ContextGC, Guards
from tests.support.agents import THREAD, WAYS_IN, Scripted, build, call, read_file, reads, say, shell
from tests.support.fact_graphs import build_with_facts
from tests.support.facts import WordEmbeddings
from tests.support.helper_model import HelperModel, notes

TAG = call("shell", command="git tag v1")
SCRIPT = [TAG, TAG, *reads(9), call("recall", query="part0"), *reads(1, 9)]
TOOLS = [read_file, shell({"git tag v1": "Tagged."})]
COUNTS = ("tokens_sent", "tokens_uncollected", "tokens_saved", "cache_read_tokens", "commits", "recalls", "refusals")


class Tracer(BaseCallbackHandler):
    """Keeps the figures that each span starts with."""

    def __init__(self):
        self.model_spans, self.own_spans = [], []

    def on_chat_model_start(self, _, prompts, *, metadata, **__):
        if not prompts[0][-1].text.startswith("<ctxgc-handoff"):  # A note is billed with the call that follows it.
            self.model_spans.append(metadata)

    def on_chain_start(self, *_, metadata, name=None, **__):
        if name == "ctxgc_usage":
            self.own_spans.append(metadata)


def collector(way="middleware", **settings):
    guards = Guards(side_effects=["shell"] if way in ("middleware", "attach") else [])
    return ContextGC(6_000, guards=guards, embeddings=WordEmbeddings(), **settings)


def assert_adds_up(spans, usage):
    assert len(spans) == usage.calls and usage.commits
    assert {name: sum(span[f"ctxgc_{name}"] for span in spans) for name in COUNTS} == {
        name: getattr(usage, name) for name in COUNTS
    }
    assert sum(span["ctxgc_bill_tokens"] for span in spans) == pytest.approx(usage.bill, abs=usage.calls)
    assert {type(value) for span in spans for key, value in span.items() if key.startswith("ctxgc")} == {int}


@pytest.mark.parametrize("way", WAYS_IN)
def test_the_spans_of_a_run_add_up_to_its_usage(way):
    gc, tracer = collector(way), Tracer()
    agent = build(way, gc, Scripted(script=SCRIPT), TOOLS, checkpointer=InMemorySaver())
    agent.invoke(say("Go."), {**THREAD, "callbacks": [tracer], "metadata": {"team": "billing"}})
    usage = gc.thread(THREAD).usage(price=1e6)
    assert usage.recalls == 1 and (usage.refusals == 1 or way not in ("middleware", "attach"))
    assert_adds_up(tracer.own_spans if way in ("nodes", "hook") else tracer.model_spans, usage)
    assert {span["team"] for span in tracer.model_spans} == {"billing"}
    assert not [key for state in agent.get_state_history(THREAD) for key in state.metadata if "ctxgc" in key]


@pytest.mark.parametrize("way", ["middleware", "wrap", "nodes"])
async def test_async_runs_and_retriever_nodes_too(way):
    gc, tracer = collector(way), Tracer()
    await build_with_facts(way, gc, Scripted(script=reads(9))).ainvoke(say("Go."), {**THREAD, "callbacks": [tracer]})
    assert_adds_up(tracer.own_spans or tracer.model_spans, gc.thread(THREAD).usage(price=1e6))


def test_a_node_that_hands_its_config_on_keeps_the_figures():
    gc, model, tracer = ContextGC(6_000, agent_tools=[]), Scripted(), Tracer()

    def answer(state: MessagesState, config):
        return {"messages": [model.invoke(state["messages"], config)]}

    graph = StateGraph(MessagesState).add_node("answer", gc.wrap(answer)).add_edge(START, "answer").compile()
    graph.invoke(say("Hello."), {"callbacks": [tracer]})
    assert tracer.model_spans[0]["ctxgc_tokens_sent"] == tracer.model_spans[0]["ctxgc_tokens_uncollected"] > 0


def test_a_handoff_calls_tokens_show_at_the_call_that_it_precedes():
    steps = iter(reads(9))

    def reply(request):
        return "Noted." if request[-1].text.startswith("<ctxgc-handoff") else next(steps, "Done.")

    gc, tracer = collector(handoff=True), Tracer()
    build("middleware", gc, Scripted(script=[reply] * 20)).invoke(say("Go."), {**THREAD, "callbacks": [tracer]})
    spans, usage = [span for span in tracer.model_spans if "ctxgc_commits" in span], gc.thread(THREAD).usage(price=1e6)
    assert_adds_up(spans, usage)
    assert sum(span["ctxgc_handoff_tokens"] for span in spans if span["ctxgc_commits"]) == usage.handoff_tokens > 0


def test_the_helpers_tokens_show_at_the_next_call():
    helper = HelperModel(
        answers=[notes(usage_metadata={"input_tokens": 500, "output_tokens": 20, "total_tokens": 520})]
    )
    with collector(model=helper) as gc:
        agent, tracer = build("middleware", gc, Scripted(script=reads(2)), checkpointer=InMemorySaver()), Tracer()
        agent.invoke(say("Go."), {**THREAD, "callbacks": [tracer]})
        for worker in threading.enumerate():
            if worker.name == "ctxgc-helper":
                worker.join(60)
        helper.running.clear()  # so that no later job ends before the next call
        spent = gc.thread(THREAD).usage().helper_tokens
        agent.invoke(say("Thanks."), {**THREAD, "callbacks": [tracer]})
        helper.running.set()
    assert sum(span["ctxgc_helper_tokens"] for span in tracer.model_spans) == spent > 0


@pytest.fixture(scope="module")
def reader():
    """A process can set its meter provider only once."""
    reader = InMemoryMetricReader({Counter: AggregationTemporality.DELTA})
    metrics.set_meter_provider(MeterProvider([reader]))
    return reader


def test_metrics_count_what_usage_counts_and_hold_no_text(reader):
    gc = collector()
    reader.get_metrics_data()
    build("middleware", gc, Scripted(script=SCRIPT), TOOLS).invoke(say("Go."), THREAD)
    scopes = reader.get_metrics_data().resource_metrics[0].scope_metrics
    points = {m.name: m.data.data_points for s in scopes if s.scope.name == "langgraph_ctxgc" for m in s.metrics}
    usage = gc.thread(THREAD).usage()
    names = ("calls", "commits", "recalls", "refusals", "tokens.sent", "tokens.uncollected")
    assert {name: sum(point.value for point in points[f"ctxgc.{name}"]) for name in names} == {
        name: getattr(usage, name.replace(".", "_")) for name in names
    }
    labels = {label for each in points.values() for point in each for label in point.attributes.items()}
    reasons = {event.reason for event in gc.thread(THREAD).events("commit", "refusal")}
    assert labels == {("reason", reason) for reason in reasons} and usage.refusals == 1
