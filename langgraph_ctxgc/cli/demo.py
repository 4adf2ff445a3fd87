"""`ctxgc demo`: watch plain trimming forget, and the collector remember."""

import argparse
import textwrap
from contextlib import nullcontext

from langchain_core.messages import BaseMessage

from langgraph_ctxgc import ContextGC, GCSaver
from langgraph_ctxgc.cli.terminal import say
from langgraph_ctxgc.demo.orders import ask_about_orders
from langgraph_ctxgc.demo.scripted import ScriptedModel
from langgraph_ctxgc.demo.task import BUDGET, RULE, THREAD_ID, DemoRun, Trimming, run_task
from langgraph_ctxgc.display import dollars, text_table
from langgraph_ctxgc.errors import ContextGCError, SettingsError
from langgraph_ctxgc.providers.catalog import GENERIC, OUTPUT_PRICE
from langgraph_ctxgc.replay.quiz.asking import chat_model
from langgraph_ctxgc.replay.scoreboard import pricing
from langgraph_ctxgc.usage.totals import DEFAULT_PRICE

_QUOTED_LINES = 6
_SPEAKERS = {"human": "user", "ai": "agent", "tool": "result"}


def run(args: argparse.Namespace) -> None:
    if args.save and args.save.exists():
        raise SettingsError(f"{args.save} exists. Give --save the name of a new file.")
    model = chat_model(args.model) if args.model else ScriptedModel()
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
            request = ask_about_orders(model, BUDGET)
        except Exception as error:  # Each provider's client raises classes of its own.
            if not args.model or isinstance(error, ContextGCError):
                raise
            raise SettingsError(f"The run with {args.model} failed: {error}. Check the name and the key.") from error
    _compare(outcomes)
    _paragraph("A list that is too large for the prompt arrives as a preview, and the agent queries it:")
    _quote(request)
    if args.save:
        say(f"Look inside:  ctxgc inspect {args.save} show {THREAD_ID}")
    say("Try your own logs:  ctxgc replay FILE --html report.html")


def _compare(outcomes: dict[str, DemoRun]) -> None:
    def cost(outcome: DemoRun) -> str:
        tokens = sum(usage.priced(GENERIC.cache) for usage in outcome.usage) + OUTPUT_PRICE * sum(outcome.notes)
        return dollars(tokens * DEFAULT_PRICE / 1e6)

    columns = [
        {
            "": name,
            "modules renamed": "{} of {}".format(*outcome.renamed),
            "the user's rule": "kept" if outcome.kept_rule else "BROKEN",
            "the failed write": "REPEATED" if outcome.repeated_failures else "not repeated",
            "model calls": f"{len(outcome.usage):,}",
            "of them for a note": f"{len(outcome.notes):,}",
            "largest prompt": f"{max(usage.tokens for usage in outcome.usage):,}",
            "tokens sent": f"{sum(usage.tokens for usage in outcome.usage):,}",
            "cache breaks": f"{sum(not usage.extends for usage in outcome.usage):,}",
            "cost": cost(outcome),
        }
        for name, outcome in outcomes.items()
    ]
    say(text_table([[label, *(f"  {column[label]}" for column in columns)] for label in columns[0]]) + "\n")
    _paragraph(
        f"{pricing(GENERIC.cache, DEFAULT_PRICE)} A note's own tokens cost {OUTPUT_PRICE} times as much as input."
    )


def _quote(request: list[BaseMessage]) -> None:
    for message in request:
        calls = [f"{c['name']}({', '.join(map(str, c['args'].values()))})" for c in getattr(message, "tool_calls", ())]
        lines = [*message.text.splitlines(), *calls]
        if len(lines) > _QUOTED_LINES:
            lines[_QUOTED_LINES - 2 : -1] = ["..."]
        rows = [row for line in lines for row in textwrap.wrap(line, 72)]
        for number, row in enumerate(rows):
            say(f"{'' if number else _SPEAKERS.get(message.type, ''):8}{row}")
    say("")


def _paragraph(text: str) -> None:
    say(textwrap.fill(text, 80) + "\n")
