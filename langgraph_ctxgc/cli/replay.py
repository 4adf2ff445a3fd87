"""`ctxgc replay`: try the collector on recorded conversations."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from langgraph_ctxgc.cli.options import add_pricing, budgets
from langgraph_ctxgc.cli.terminal import complain, say, say_json

if TYPE_CHECKING:
    from langgraph_ctxgc.cli.options import Commands


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "replay",
        help="try the collector on your own logs",
        description="Run recorded conversations through the collector, beside the whole history, a summariser, "
        "clearing old results, a sliding window and bulk masking. No model is called. The format is recognised: "
        "LangSmith, Langfuse, MLflow or OpenTelemetry traces, LangChain messages, LangGraph thread state or checkpoint "
        "database, OpenAI, Anthropic, Gemini, Claude Code, SWE-agent, mini-swe-agent, OpenHands or ATIF.",
    )
    parser.add_argument("paths", nargs="+", metavar="FILE", help="a log, plain or gzipped, a database or a folder")
    parser.add_argument(
        "--budget",
        type=budgets,
        action="extend",
        metavar="TOKENS",
        help="input tokens for each request (default: 32k); several, as in 16k,32k,64k, make a sweep",
    )
    add_pricing(parser)
    parser.add_argument("--html", metavar="FILE", help="write a report on the conversation that costs most")
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from langgraph_ctxgc.replay import replay
    from langgraph_ctxgc.replay.policies import NONE

    result = replay(*args.paths, budget=args.budget, cache=args.cache, price=args.price, progress=sys.stderr.isatty())
    if args.html:
        costliest = max(result.runs, key=lambda each: (each.scores[NONE].bill, -each.budget))
        costliest.save_report(args.html)
        complain(f"wrote {args.html}: {costliest.name} at a budget of {costliest.budget:,}")
    if args.json:
        say_json(result.to_dict())
    else:
        say(result)
