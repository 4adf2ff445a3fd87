"""A service that answers with lists of records, and a way to play steps against it."""

import json
import re

from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import ContextGC
from tests.support.agents import THREAD, Scripted, build, call, read_file, say, text

WARDS = ("north", "south", "east")


def visit(n):
    return {
        "id": n,
        "patient": {"code": f"{n * 37 % 500:05}", "ward": WARDS[n % 3]},
        "fee": f"{n * 7 % 120}.50",
        "tests": [{"kind": "blood", "vials": n % 4}],
        "insured_by": "the municipal health fund",
        "follow_up_required": False,
    }


@tool
def list_visits(page: int, size: int = 50) -> str:
    """List visits."""
    visits = [visit(n) for n in range((page - 1) * size, page * size)]
    return json.dumps({"visits": visits, "next": f"cursor-{page}"}, indent=2)


def answering(name, *answers):
    """A tool that returns the answer with the given number."""

    @tool(name)
    def answer(n: int = 0) -> str:
        """Answer."""
        return answers[n]

    return answer


def query(sql):
    return call("query_results", sql=sql)


def address_in(request):
    return re.findall(r"s\d{6,}\.\d+", text(request))[-1]


def play(steps, *tools, budget=16_000, way="middleware", **options):
    """Returns the collector and the requests."""
    gc, model = ContextGC(budget, **options), Scripted(script=steps)
    agent = build(way, gc, model, [list_visits, read_file, *tools], checkpointer=InMemorySaver())
    agent.invoke(say("Look into the clinic's books."), THREAD)
    return gc, model.requests
