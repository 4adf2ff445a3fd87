"""`ctxgc replay`: try the collector on recorded conversations."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from langgraph_ctxgc.cli.options import budgets
from langgraph_ctxgc.cli.terminal import say, say_json

if TYPE_CHECKING:
    from langgraph_ctxgc.cli.options import Commands


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "replay",
        help="try the collector on your own logs",
        description="Run recorded conversations through the collector, beside no collection, a sliding window and "
        "bulk masking. No model is called. The format is recognised: LangChain messages, LangGraph thread state or "
        "checkpoint database, OpenAI, Anthropic, Claude Code, SWE-agent, mini-swe-agent, OpenHands or ATIF.",
    )
    parser.add_argument("paths", nargs="+", metavar="FILE", help="a log, plain or gzipped, a database or a folder")
    parser.add_argument(
        "--budget",
        type=budgets,
        action="extend",
        metavar="TOKENS",
        help="input tokens for each request (default: 32k); several, as in 16k,32k,64k, make a sweep",
    )
    parser.add_argument(
        "--cache",
        default="generic",
        metavar="PRESET",
        help="whose cache prices to use: a provider, provider:model, anthropic-1h, openai-12h or none",
    )
    parser.add_argument(
        "--price", type=float, default=3.0, metavar="DOLLARS", help="for a million uncached input tokens (default: 3)"
    )
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from langgraph_ctxgc.replay import replay

    result = replay(
        *args.paths, budget=args.budget or 32_000, cache=args.cache, price=args.price, progress=sys.stderr.isatty()
    )
    if args.json:
        say_json(result.to_dict())
    else:
        say(result)
