"""The demo's second task: a question about a list that is many times larger than the budget."""

import json
import random

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool

from langgraph_ctxgc import ContextGC

QUESTION = "What do the paid orders come to in each country?"


@tool
def list_orders() -> str:
    """List all orders of the shop."""
    rng = random.Random(0)
    orders = [
        {
            "id": f"W{number:04}",
            "country": rng.choice(["DE", "FR", "IT"]),
            "status": rng.choice(["paid", "paid", "open", "refunded"]),
            "total": rng.randrange(900, 30_000) / 100,
        }
        for number in range(1, 2_001)
    ]
    return json.dumps(orders)


def ask_about_orders(model: BaseChatModel, budget: int) -> list[BaseMessage]:
    """Run the task, and return the last request that the model got."""
    config: RunnableConfig = {"configurable": {"thread_id": "orders"}}
    with ContextGC(budget) as gc:
        agent = create_agent(model, [list_orders], middleware=[gc.middleware()])
        agent.invoke({"messages": [HumanMessage(QUESTION)]}, config)
        return gc.thread(config).request()
