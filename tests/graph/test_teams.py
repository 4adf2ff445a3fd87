"""Agents that hand one conversation to each other: langgraph-supervisor, langgraph-swarm, and handoffs by hand."""

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm

from langgraph_ctxgc import ContextGC, GCSaver
from tests.support.agents import THREAD, Scripted, State, assert_valid, breaks, call, read_file, say, size, text, wire
from tests.support.databases import rows

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent")

BUDGET, TURNS, PIN = 6_000, 10, "Never push to main."


def essay(name, turn):
    return f"Report {turn} of the {name}: " + f"part {turn} of the survey is in order, " * 45


def worker_model(name="coder", *, reading=False):
    reads = [[call("read_file", path=f"{name}{turn}.py", lines=8)] if reading else [] for turn in range(TURNS)]
    return Scripted(script=[item for turn in range(TURNS) for item in (*reads[turn], essay(name, turn))])


def supervised(way, gc, *, at_once=1, reading=False, **options):
    """A supervisor that passes each question on, and then answers it. Several handoffs at once go by Send."""
    passing_on = [call("transfer_to_coder")] * at_once
    models = {"supervisor": Scripted(script=[x for turn in range(TURNS) for x in (passing_on, essay("boss", turn))])}
    models["coder"] = worker_model(reading=reading)
    inside = [gc.middleware()] if way == "inside" else []
    workers = [create_agent(models["coder"], [read_file], middleware=inside, name="coder")]
    if way == "inside":
        options["pre_model_hook"] = gc.pre_model_hook()
    builder = create_supervisor(workers, model=models["supervisor"], tools=gc.tools if gc else [], **options)
    if way == "attach":
        gc.attach(builder, model_node=list(models))
    return builder, models


def swarm(way, gc):
    """Two agents, each of which passes a question to the other, which answers it."""
    models, agents = {}, []
    for first, (name, other) in enumerate([("ada", "bo"), ("bo", "ada")]):
        script = [call(f"transfer_to_{other}") if n % 2 == first else essay(name, n) for n in range(2 * TURNS)]
        models[name] = Scripted(script=script)
        tools = [create_handoff_tool(agent_name=other), *(gc.tools if way == "attach" else ())]
        inside = [gc.middleware()] if way == "inside" else []
        agents.append(create_agent(models[name], tools, middleware=inside, name=name))
    builder = create_swarm(agents, default_active_agent="ada")
    if way == "attach":
        gc.attach(builder, model_node=list(models))
    return builder, models


def converse(builder, turns=range(TURNS), saver=None):
    graph = builder.compile(checkpointer=saver or InMemorySaver())
    return [graph.invoke(say(f"Question {turn}."), THREAD) for turn in turns][-1]["messages"]


def words(history):
    """Call ids differ between runs."""
    return [(m.type, m.text, [c["name"] for c in getattr(m, "tool_calls", ())]) for m in history]


def assert_stable(requests):
    for request in requests:
        assert_valid(request)
        assert size(request) <= BUDGET
        assert text(request).count(PIN) == 1
    assert 1 <= len(breaks(requests)) <= 4


@pytest.mark.parametrize("way", ["inside", "attach"])
@pytest.mark.parametrize("options", [{}, {"output_mode": "full_history"}, {"add_handoff_messages": False}], ids=str)
def test_a_supervisor_and_its_worker_each_have_a_stable_view(way, options):
    builder, models = supervised(way, ContextGC(BUDGET, pins=[PIN]), **options)
    assert words(converse(builder)) == words(converse(supervised(None, None, **options)[0]))
    for model in models.values():
        assert_stable(model.requests)


@pytest.mark.parametrize("way", ["inside", "attach"])
def test_parallel_handoffs_send_the_history_and_not_the_view(way):
    builder, models = supervised(way, ContextGC(BUDGET, pins=[PIN]), at_once=2)
    assert words(converse(builder)) == words(converse(supervised(None, None, at_once=2)[0]))
    assert_stable(models["supervisor"].requests)
    assert all(text(request).count(PIN) == 1 and size(request) <= BUDGET for request in models["coder"].requests)


def test_a_worker_whose_steps_are_not_kept_continues_from_the_start_of_its_last_run():
    builder, models = supervised("inside", ContextGC(BUDGET, pins=[PIN]), reading=True)
    converse(builder)
    assert_stable(models["coder"].requests[::2])


@pytest.mark.parametrize("way", ["inside", "attach"])
def test_each_agent_of_a_swarm_has_a_stable_view(way):
    builder, models = swarm(way, ContextGC(BUDGET, pins=[PIN]))
    turns = range(2 * TURNS)
    assert words(converse(builder, turns)) == words(converse(swarm(None, None)[0], turns))
    for model in models.values():
        assert_stable(model.requests)


@pytest.mark.parametrize("way", ["inside", "attach"])
async def test_handoffs_in_an_async_run(way):
    builder, models = supervised(way, ContextGC(BUDGET, pins=[PIN]))
    graph = builder.compile(checkpointer=InMemorySaver())
    for turn in range(TURNS):
        state = await graph.ainvoke(say(f"Question {turn}."), THREAD)
    assert "ctxgc" not in str(state)
    assert_stable(models["supervisor"].requests)


def test_views_survive_a_restart_and_go_with_their_thread(tmp_path):
    requests = []
    for turn in range(TURNS):
        with GCSaver(tmp_path / "team.db") as saver:
            builder, models = supervised("inside", ContextGC(BUDGET, pins=[PIN]))
            models["supervisor"].played, models["coder"].played = 2 * turn, turn
            converse(builder, [turn], saver)
            requests += models["supervisor"].requests
    assert_stable(requests)
    with GCSaver(tmp_path / "team.db") as saver:
        assert "coder|model" in repr(rows(tmp_path / "team.db"))
        saver.delete_thread("one")
        assert "coder|model" not in repr(rows(tmp_path / "team.db"))


def test_views_are_stable_without_a_checkpointer():
    builder, models = supervised("inside", ContextGC(BUDGET, pins=[PIN]))
    graph, history = builder.compile(), []
    for turn in range(TURNS):
        history = graph.invoke({"messages": [*history, ("user", f"Question {turn}.")]})["messages"]
    assert_stable(models["supervisor"].requests)


def test_a_fork_takes_up_nothing_from_the_future():
    builder, models = supervised("inside", ContextGC(BUDGET, pins=[PIN]))
    graph = builder.compile(checkpointer=InMemorySaver())
    graph.invoke(say("Question 0."), THREAD)
    early = graph.get_state(THREAD).config
    for turn in range(1, TURNS):
        graph.invoke(say(f"Question {turn}."), THREAD)
    graph.invoke(say("Another question."), early)
    request = models["supervisor"].requests[-1]
    assert PIN in text(request) and essay("boss", 0) in text(request) and "Question 1." not in text(request)


@pytest.mark.parametrize("route", ["update", "send"])
def test_a_handoff_written_by_hand_passes_on_the_history(route):
    model, received = worker_model(), []

    def agent(state):
        passed = {"messages": [*state["messages"], model.invoke(state["messages"])]}
        if route == "send":
            return Command(graph=Command.PARENT, goto=Send("next", passed))
        return Command(graph=Command.PARENT, goto="next", update=list(passed.items()))

    def following(state):
        received[:] = state["messages"]
        return {"messages": [*state["messages"], AIMessage(essay("other", len(received)))]}

    builder = StateGraph(State).add_node("inner", StateGraph(State).add_node(agent).add_edge(START, "agent").compile())
    builder.add_node("next", following).add_edge(START, "inner")
    ContextGC(BUDGET, pins=[PIN], agent_tools=[]).attach(builder, model_node="inner")
    history = converse(builder)
    assert wire(received) == wire(history[:-1]) and len(history) == 3 * TURNS and "ctxgc" not in text(history)
    assert_stable(model.requests)


def test_an_agent_that_overflows_after_a_tool_call_is_not_run_again():
    paid = []

    @tool
    def pay() -> str:
        """Pay the invoice."""
        paid.append(1)
        return "Paid."

    def overflow(_):
        raise ValueError("prompt is too long: 210000 tokens > 200000 maximum")

    agent = create_agent(Scripted(script=[call("pay"), overflow]), [pay])
    builder = StateGraph(State).add_node("clerk", agent).add_edge(START, "clerk")
    ContextGC(BUDGET, agent_tools=[]).attach(builder, model_node="clerk")
    with pytest.raises(ValueError, match="too long"):
        builder.compile().invoke(say("Pay. " * 1_000))
    assert paid == [1]
