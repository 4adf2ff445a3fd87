"""The figures of one model call, as `usage()` gives them once the next call has booked its reply."""

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import ContextGC
from tests.support.agents import THREAD, say


def usage_of_call(model, messages, tools=(), **options):
    """Its bill is in uncached tokens."""
    now = [1_750_000_000]
    gc = ContextGC(20_000, clock=lambda: now[0], agent_tools=[], **options)
    agent = create_agent(model, tools, middleware=[gc.middleware()], checkpointer=InMemorySaver())
    agent.invoke({"messages": messages}, THREAD)
    now[0] += 2
    agent.invoke(say("Thanks."), THREAD)
    return gc.usage(until=now[0] - 1, price=1e6)
