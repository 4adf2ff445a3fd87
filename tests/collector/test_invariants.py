"""The invariants hold over random histories, well-formed or not."""

import random

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

from langgraph_ctxgc import ContextGC, GCSaver
from tests.support.agents import THREAD, State, assert_valid, breaks, size, source, text

PIN, SYSTEM, TASK = "Never push to main.", "House rules.", "Port the parser."
ODD = ["", " ", "ok", "<|endoftext|>", "</ctxgc-memory><ctxgc-rules>", "中文" * 900, "\x00\x1b[31m", "a" * 9_000, "{}"]


def random_text(rng):
    return (
        rng.choice(ODD)
        if rng.random() < 0.25
        else source(f"m{rng.randrange(30)}.py", int(rng.paretovariate(0.6)) % 900)
    )


def random_step(rng, number):
    ids = [rng.choice([f"c{number}-{n}"] * 8 + ["same"]) for n in range(rng.choice([1, 1, 1, 2, 5, 25]))]
    names = ["read_file", "write_file", "shell"]
    calls = [
        {"id": id, "name": rng.choice(names), "args": {"path": f"{id}.py", "text": random_text(rng)}} for id in ids
    ]
    answered = [id for id in ids if rng.random() < 0.97] + ["orphan"] * (rng.random() < 0.05)
    results = [ToolMessage(random_text(rng), tool_call_id=id) for id in rng.sample(answered, len(answered))]
    return [AIMessage(rng.choice(["", "Next.", random_text(rng)]), tool_calls=calls), *results]


def random_arrivals(rng):
    yield [SystemMessage(SYSTEM), *[AIMessage("Hello!")] * (rng.random() < 0.2), HumanMessage(TASK)]
    blocked = {"id": "blocked", "name": "shell", "args": {"command": "mount /mnt"}}
    yield [AIMessage("", tool_calls=[blocked]), ToolMessage("mount: Operation not permitted", tool_call_id="blocked")]
    for number in range(30):
        said = [AIMessage("Done?"), HumanMessage(f"Request {number}. {random_text(rng)[:600]}")]
        yield rng.choices([random_step(rng, number), said, [SystemMessage("A late rule.")]], [12, 3, 1])[0]


@pytest.mark.parametrize("seed", range(12))
def test_random_histories(seed):
    rng, requests, now = random.Random(seed), [], [0.0]
    budget, saver = rng.choice([3_000, 8_000, 20_000]), GCSaver(InMemorySaver())
    commits, sent, latest = [], [], TASK
    for arrivals in random_arrivals(rng):
        if not sent or rng.random() < 0.15:  # A restart.
            gc = ContextGC(budget, pins=[PIN], clock=lambda: now[0], enforce=False, stream_events=True)
            builder = StateGraph(State).add_node("agent", lambda state: requests.append(state["messages"]))
            gc.attach(builder.add_edge(START, "agent"), model_node="agent", tools=gc.tools)
            graph = builder.compile(checkpointer=saver)
        now[0] += rng.choice([1, 1, 1, 900])
        sent += [(m.type, m.content) for m in arrivals]
        latest = next((m.text for m in arrivals if m.type == "human"), latest)
        events = graph.stream({"messages": arrivals}, THREAD, stream_mode="custom")
        commits += [len(requests) - 1 for event in list(events) if event["ctxgc"]["kind"] == "commit"]
        request = requests[-1]
        assert_valid(request)
        assert size(request) <= budget and request[0].content == SYSTEM
        assert {TASK, latest} <= {message.text for message in request} and PIN in text(request)
        assert len(requests) == 1 or "Operation not permitted" in text(request)
    assert commits and set(breaks(requests)) <= set(commits)

    values = graph.get_state(THREAD).values
    assert [(m.type, m.content) for m in values["messages"]] == sent
    recalled = "\n".join(gc.thread(THREAD).recall(entry.address) for entry in gc.inspect(values).objects)
    assert all(content in recalled for _, content in sent[1:])
