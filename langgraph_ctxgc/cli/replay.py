"""`ctxgc replay`: try the collector on recorded conversations."""

import argparse
import sys

from langgraph_ctxgc.cli.terminal import complain, say, say_json
from langgraph_ctxgc.replay import replay
from langgraph_ctxgc.replay.policies import NONE


def run(args: argparse.Namespace) -> None:
    result = replay(*args.paths, budget=args.budget, cache=args.cache, price=args.price, progress=sys.stderr.isatty())
    if args.html:
        costliest = max(result.runs, key=lambda each: (each.scores[NONE].bill, -each.budget))
        costliest.save_report(args.html)
        complain(f"wrote {args.html}: {costliest.name} at a budget of {costliest.budget:,}")
    if args.json:
        say_json(result.to_dict())
    else:
        say(result)
