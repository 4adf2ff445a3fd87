"""The input bill of a scripted agent on Claude, through the real clients, against mocks that cache nothing unasked.

python -m benchmarks.caching [--steps N] [--budget N]
"""

import argparse
import warnings
from collections.abc import Sequence
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call

from langgraph_ctxgc import Cache, ContextGC
from tests.support.mock_anthropic import AnthropicServer, BedrockServer, ChatBedrockServer, InvokeServer
from tests.support.mock_providers import read, reading
from tests.support.mock_server import with_notes

MODEL = "claude-sonnet-4-5"
SYSTEM = "Review each file with care, and report what you find. " * 100
CLIENTS = {
    "ChatAnthropic": (AnthropicServer, MODEL),
    "ChatBedrockConverse": (BedrockServer, f"us.anthropic.{MODEL}"),
    "ChatAnthropicBedrock": (InvokeServer, f"us.anthropic.{MODEL}"),
    "ChatBedrock": (ChatBedrockServer, f"us.anthropic.{MODEL}"),
}


@wrap_model_call
def caching(request: Any, handler: Any) -> Any:
    return handler(request.override(model_settings={"cache_control": {"type": "ephemeral"}}))


def bill(kind: Any, model: str, steps: int, middleware: Sequence[Any]) -> float:
    with kind(with_notes(reading(steps)), reasoning=False) as server:
        agent = create_agent(server.model(model=model), [read], system_prompt=SYSTEM, middleware=middleware)
        agent.invoke({"messages": [("user", "Review the parts.")]}, {"recursion_limit": 4 * steps + 10})
    assert not server.rejections, server.rejections
    prices = Cache.preset(f"anthropic:{MODEL}")
    return float(server.bill(prices.read, prices.write))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--budget", type=int, default=32_000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Client | Plain agent | With caching | Collector, no markers | Collector |")
    for client, (kind, model) in CLIENTS.items():
        unmarked, collector = ContextGC(arguments.budget, cache=Cache.preset("none")), ContextGC(arguments.budget)
        setups: list[list[Any]] = [[], [caching], [unmarked.middleware()], [collector.middleware()]]
        bills = (f"{bill(kind, model, arguments.steps, middleware):,.0f}" for middleware in setups)
        print(f"| `{client}` | {' | '.join(bills)} |", flush=True)


if __name__ == "__main__":
    main()
