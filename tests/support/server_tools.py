"""An agent on a mock server whose script may hold the provider's own blocks."""

import json

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from tests.support import mock_anthropic_tools as claude
from tests.support.mock_server import Raw


def prose(seed, sentences):
    return " ".join(f"Depot {seed} shipped {n * 37} crates on day {n}." for n in range(sentences))


@tool
def report(page: int) -> str:
    """Read a report."""
    return prose(page, 70)


@tool
def handbook(page: int) -> list:
    """Search the handbook."""
    found = {"source": f"handbook/{page}", "title": f"Page {page}", "content": [claude.text(prose(page, 30))]}
    return [{"type": "search_result", **found, "citations": {"enabled": True}}]


def read_report(page):
    return claude.call(f"toolu_{page}", "report", page=page)


def reports(count, start=100):
    """Claude's replies, for steps of about 900 tokens."""
    return [Raw(read_report(page)) for page in range(start, start + count)]


def agent_on(model, gc, *tools, before=()):
    middleware = [*before, gc.middleware()]
    return create_agent(model, [report, handbook, *tools], middleware=middleware, checkpointer=InMemorySaver())


def sent(server):
    """The agent's own requests, as JSON text."""
    return [json.dumps(request.body) for request in server.calls]
