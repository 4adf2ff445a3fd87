"""The budget covers everything, and what cannot fit is an error that says so."""

import subprocess
import sys

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import BudgetError, Cache, Collection, ContextGC, Layers, SettingsError, Trim
from tests.support.agents import THREAD, WAYS_IN, Scripted, breaks, build, read_file, reads, say, size, source, text

WORDY = StructuredTool.from_function(lambda: "", name="wordy", description="Does a great many things. " * 400)


@pytest.mark.parametrize("way", WAYS_IN)
def test_system_prompt_and_tool_schemas_count_from_the_first_call(way):
    with pytest.raises(BudgetError, match=r"System text and tool schemas take 4\d\d\d.*Raise the budget"):
        build(way, ContextGC(4_000), Scripted(), [WORDY], system="Be brief. " * 600).invoke(say("Hi."))


@pytest.mark.filterwarnings("ignore:The budget is too small")
def test_a_tight_budget_does_not_commit_at_every_call():
    script = [{**c, "args": {**c["args"], "lines": 6}} for c in reads(60)]
    model = Scripted(script=script)
    build("middleware", ContextGC(8_000), model, [read_file, WORDY], system="Be brief. " * 1_000).invoke(say("Go."))
    assert max(map(size, model.requests)) <= 8_000 - 2_400 and 0 < len(breaks(model.requests)) <= 15


def test_a_system_message_in_state_stays_first_and_identical_after_ten_collections():
    model, system = Scripted(script=reads(50)), SystemMessage("House rules.", id="system")
    build("attach", ContextGC(6_000), model).invoke(
        {"messages": [system, HumanMessage("Go.")]}, {"recursion_limit": 200}
    )
    assert len(breaks(model.requests)) >= 10 and all(request[0] == system for request in model.requests)


def test_the_latest_request_is_verbatim_if_it_fits_and_cut_if_not():
    model = Scripted(script=[*reads(10), "Done.", *reads(3, 10)])
    agent = build("middleware", ContextGC(8_000), model, checkpointer=InMemorySaver())
    agent.invoke(say("Go."), THREAD)
    large, giant = source("spec.md", 240), f"Start here.\n{source('dump.md', 3_000)}\nNow fix it."
    agent.invoke(say(large), THREAD)
    assert all(large in [m.text for m in request] for request in model.requests[11:])
    agent.invoke(say(giant), THREAD)
    last = model.requests[-1][-1].text
    assert last.startswith("Start here.") and "Now fix it." in last and 'recall("u' in last
    assert max(map(size, model.requests)) <= 8_000


def test_media_costs_about_the_same_in_every_format_and_never_its_base64():
    data = "iVBORw0KGgo" + "A" * 400_001
    blocks = [
        {"type": "image", "base64": data, "mime_type": "image/png"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
    ]
    sizes = [ContextGC(32_000).inspect([HumanMessage([block])]).tokens for block in blocks]
    assert 85 <= min(sizes) == max(sizes) < 5_000


def test_stale_usage_does_not_collect_a_tiny_history():
    stale = AIMessage("Earlier.", usage_metadata={"input_tokens": 900_000, "output_tokens": 1, "total_tokens": 900_001})
    model = Scripted(script=[stale.model_copy(), "Again."])
    agent = build("middleware", ContextGC(8_000), model, checkpointer=InMemorySaver())
    agent.invoke({"messages": [HumanMessage("Hi."), stale, HumanMessage("More.")]}, THREAD)
    agent.invoke(say("And more."), THREAD)
    assert not breaks(model.requests) and "ctxgc" not in text(model.requests[-1])


def test_the_default_budget_comes_from_the_models_profile():
    model = Scripted(script=reads(12), profile={"max_input_tokens": 10_000, "max_output_tokens": 2_000})
    build("middleware", ContextGC(), model).invoke(say("Go."))
    assert 5_000 < max(map(size, model.requests)) <= 8_000
    for way in ("middleware", "attach"):
        with pytest.raises(SettingsError, match="budget=32_000"):
            build(way, ContextGC(), Scripted()).invoke(say("Go."))


@pytest.mark.parametrize(
    "construct",
    [
        lambda: ContextGC(0),
        lambda: ContextGC("32k"),
        lambda: ContextGC(0.8),
        lambda: ContextGC(pins="Never push."),
        lambda: ContextGC(pins=[""]),
        lambda: ContextGC(clock=5),
        lambda: ContextGC(enforce="no"),
        lambda: ContextGC(provider="antropic"),
        lambda: ContextGC(agent_tools=["recal"]),
        lambda: ContextGC(trim={"above": 0.1}),
        lambda: ContextGC(collection=Collection(threshold=0.11)),
        lambda: Collection(threshold=75),
        lambda: Collection(min_commit=0.8),
        lambda: Collection(passes=[len]),
        lambda: Layers(digest=0.5, recent=0.5),
        lambda: Trim(exempt="shell"),
        lambda: Cache(read=2, write=1, ttl=300),
    ],
)
def test_bad_settings_raise_at_construction(construct):
    with pytest.raises(SettingsError):
        construct()


def test_a_misspelt_option_raises():
    with pytest.raises(TypeError, match="budgte"):
        ContextGC(budgte=8_000)


@pytest.mark.parametrize("loader", ["time.sleep(600)", "1 / 0"])
def test_without_the_encoding_it_warns_once_and_its_estimates_err_on_the_high_side(loader, tmp_path, monkeypatch):
    samples = [source("a.py"), "Plain English prose. " * 50, "9f86d081884c7d65" * 99, "中文句子。" * 99]
    exact = [ContextGC(9_000).inspect([("user", sample)]).tokens for sample in samples]
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    program = (
        f"import time, tiktoken; tiktoken.get_encoding = lambda _: {loader}\n"
        "from langgraph_ctxgc import ContextGC\n"
        f"print(*(ContextGC(9_000).inspect([('user', sample)]).tokens for sample in {samples!a}))"
    )
    run = subprocess.run([sys.executable, "-Walways", "-c", program], capture_output=True, text=True, timeout=120)
    assert run.stderr.count("TIKTOKEN_CACHE_DIR") == 1
    assert [int(count) > real for count, real in zip(run.stdout.split(), exact, strict=True)] == [True] * 4
