"""`ctxgc demo`: watch plain trimming forget, and the collector remember."""

from __future__ import annotations

import argparse
import textwrap
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from langgraph_ctxgc.cli.terminal import say
from langgraph_ctxgc.errors import ContextGCError, SettingsError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from langgraph_ctxgc.cli.options import Commands
    from langgraph_ctxgc.demo.task import Outcome


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "demo",
        help="run one task with plain trimming and with the collector",
        description="Run a coding task in a temporary folder, with plain trimming and with the collector. "
        "By default the model is scripted, and no key is needed.",
    )
    parser.add_argument(
        "--model", metavar="PROVIDER:NAME", help="use a real model, at your expense: about 150 calls of 8,000 tokens"
    )
    parser.add_argument("--save", type=Path, metavar="DB", help="keep the collected thread for `ctxgc inspect`")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from langgraph_ctxgc import ContextGC, GCSaver
    from langgraph_ctxgc.demo.scripted import ScriptedModel
    from langgraph_ctxgc.demo.task import BUDGET, RULE, THREAD_ID, Trimming, run_task

    if args.save and args.save.exists():
        raise SettingsError(f"{args.save} exists. Give --save the name of a new file.")
    model = _real_model(args.model) if args.model else ScriptedModel()
    driver = f"{args.model}, live" if args.model else "scripted, and acts only on what its prompt shows"
    _paragraph(
        f"An agent renames a function across a small project, with a budget of {BUDGET:,} tokens a prompt. "
        f'Early on, a write to a read-only folder fails and the user says "{RULE}" '
        "Plain trimming keeps the first request and the newest messages. "
        f"The graph, the tools and the files are real. The model is {driver}."
    )
    with GCSaver(args.save) if args.save else nullcontext() as saver:
        try:
            outcomes = {} if args.model else {"full history": run_task(model, None)}
            outcomes["plain trimming"] = run_task(model, Trimming())
            outcomes["collector"] = run_task(model, ContextGC(BUDGET).middleware(), saver)
        except Exception as error:  # Each provider's client raises classes of its own.
            if not args.model or isinstance(error, ContextGCError):
                raise
            raise SettingsError(f"The run with {args.model} failed: {error}. Check the name and the key.") from error
    _compare(outcomes)
    if args.save:
        say(f"Look inside:  ctxgc inspect {args.save} show {THREAD_ID}")
    say("Try your own logs:  ctxgc replay FILE --html report.html")


def _real_model(name: str) -> BaseChatModel:
    from langchain.chat_models import init_chat_model

    try:
        return init_chat_model(name)
    except Exception as error:  # a missing package, key or provider
        raise SettingsError(f"The model {name!r} cannot be used: {error}") from error


def _compare(outcomes: dict[str, Outcome]) -> None:
    from langgraph_ctxgc.providers.catalog import GENERIC
    from langgraph_ctxgc.replay.score import DEFAULT_PRICE
    from langgraph_ctxgc.replay.table import aligned, dollars, pricing

    columns = [
        {
            "": name,
            "modules renamed": "{} of {}".format(*outcome.renamed),
            "the user's rule": "kept" if outcome.kept_rule else "BROKEN",
            "the failed write": "REPEATED" if outcome.repeated_failures else "not repeated",
            "model calls": f"{len(outcome.usage):,}",
            "largest prompt": f"{max(usage.tokens for usage in outcome.usage):,}",
            "tokens sent": f"{sum(usage.tokens for usage in outcome.usage):,}",
            "cache breaks": f"{sum(not usage.extends for usage in outcome.usage):,}",
            "cost": dollars(sum(usage.priced(GENERIC.cache) for usage in outcome.usage) * DEFAULT_PRICE / 1e6),
        }
        for name, outcome in outcomes.items()
    ]
    say(aligned([[label, *(f"  {column[label]}" for column in columns)] for label in columns[0]]) + "\n")
    _paragraph(pricing(GENERIC.cache, DEFAULT_PRICE))


def _paragraph(text: str) -> None:
    say(textwrap.fill(text, 80) + "\n")
