"""LangGraph may drop any of its private names. Each takes only its own feature with it."""

import ast
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.prebuilt import ToolNode

import langgraph_ctxgc
from langgraph_ctxgc import ContextGC, ContextGCWarning, SettingsError
from langgraph_ctxgc.errors import Alerts
from langgraph_ctxgc.graph import internals
from tests.support.agents import THREAD, Scripted, State, breaks, build, read_file, reads, say, size

PACKAGE = Path(langgraph_ctxgc.__file__).parent
BUDGET = 6_000


@pytest.fixture
def remove(monkeypatch):
    monkeypatch.setattr(internals, "_alerts", Alerts())
    return monkeypatch.delattr


def assert_collects(way):
    model = Scripted(script=reads(10))
    build(way, ContextGC(BUDGET), model, checkpointer=InMemorySaver()).invoke(say("Read."), THREAD)
    assert len(model.requests) == 11 and max(map(size, model.requests)) <= BUDGET
    assert 1 <= len(breaks(model.requests)) <= 3


@pytest.mark.parametrize("way", ["middleware", "attach"])
@pytest.mark.parametrize("name", ["CONFIG_KEY_CHECKPOINTER", "CONFIG_KEY_READ", "CONFIG_KEY_RUNTIME"])
def test_without_a_config_key_there_is_one_warning_and_collection_goes_on(remove, way, name):
    remove(f"langgraph._internal._constants.{name}")
    with pytest.warns(ContextGCWarning, match=f"lacks {name}, so") as warned:
        assert_collects(way)
    assert len(warned) == 1


def test_without_coercion_only_wrap_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "langgraph._internal._runnable", None)
    with pytest.raises(SettingsError, match=r"lacks coerce_to_runnable.*use gc\.attach"):
        assert_collects("wrap")
    assert_collects("attach")


def test_without_the_field_helpers_only_updates_that_are_objects_are_refused(monkeypatch):
    @dataclass
    class Typed:
        messages: Annotated[list, add_messages]

    monkeypatch.setitem(sys.modules, "langgraph._internal._fields", None)
    gc = ContextGC(BUDGET)
    builder = StateGraph(Typed).add_node("agent", lambda state: state).add_edge(START, "agent")
    gc.attach(builder, model_node="agent", tools=gc.tools)
    with pytest.raises(SettingsError, match="must return a dict or a Command"):
        builder.compile().invoke(say("Hello."))
    assert_collects("attach")


def test_without_add_schema_the_state_travels_in_replies(remove):
    gc, model = ContextGC(BUDGET), Scripted()
    builder = StateGraph(State).add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_edge(START, "agent")
    remove(StateGraph, "_add_schema")
    with pytest.warns(ContextGCWarning, match="lacks _add_schema"):
        gc.attach(builder, model_node="agent", tools=gc.tools)
    assert "_ctxgc" in builder.compile().invoke(say("Hello."))["messages"][-1].response_metadata


def test_without_a_method_of_tool_node_only_its_guarding_is_refused(remove):
    remove(ToolNode, "_arun_one")
    with pytest.raises(SettingsError, match=r"lacks ToolNode\._arun_one"):
        ContextGC(BUDGET).wrap(ToolNode([read_file]))
    assert_collects("wrap")


def test_the_saver_imports_and_works_without_the_types_of_newer_channels():
    program = """
from langgraph.checkpoint import base, sqlite
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde import types
from langgraph.graph import START, MessagesState, StateGraph

for module in (base, types):
    for name in [name for name in vars(module) if "Transcript" in name or "Delta" in name]:
        delattr(module, name)

from langgraph_ctxgc import ContextGC, GCSaver

saver, config = GCSaver(InMemorySaver()), {"configurable": {"thread_id": "1"}}
builder = StateGraph(MessagesState).add_node("agent", lambda _: {"messages": [("ai", "Hi.")]}).add_edge(START, "agent")
builder.compile(checkpointer=saver).invoke({"messages": [("user", "Hello.")]}, config)
print(*(message.text for message in saver.transcript(config)))
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.stdout.strip() == "Hello. Hi.", ran.stderr


def private_names(source):
    """Private imports from LangGraph and LangChain, its config keys, and the attributes that `internals` uses."""
    theirs = {"_add_schema", "_afunc", "_arun_one", "_cursor", "_extract_state", "_func", "_messages_key", "_run_one"}
    for node in ast.walk(ast.parse(source)):
        paths = []
        if isinstance(node, ast.Import | ast.ImportFrom):
            paths = [f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names]
        elif isinstance(node, ast.Attribute) and node.attr in theirs and ast.unparse(node.value) != "self":
            yield node.attr
        elif isinstance(node, ast.Constant) and str(node.value).startswith(("__pregel", "langgraph._")):
            yield node.value
        yield from (p for p in paths if p.partition(".")[0] in ("langgraph", "langchain") and "._" in p)


@pytest.mark.parametrize(
    "source",
    [
        "from langgraph._internal._constants import CONF",
        "import langgraph.pregel._read",
        "from langgraph.checkpoint.serde.types import _DeltaSnapshot",
        "builder._add_schema(schema)",
        "config['__pregel_read']",
    ],
)
def test_the_check_finds(source):
    assert list(private_names(source))


def test_no_other_module_uses_private_names():
    others = (path for path in PACKAGE.rglob("*.py") if path != Path(internals.__file__))
    assert [(path.name, name) for path in others for name in private_names(path.read_text("utf-8"))] == []
