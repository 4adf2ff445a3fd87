"""The actions of `ctxgc inspect` on one thread."""

import argparse
import time
from dataclasses import astuple

from langchain_core.messages import messages_to_dict

from langgraph_ctxgc.cli.inspect_facts import say_facts
from langgraph_ctxgc.cli.open_store import Opened
from langgraph_ctxgc.cli.terminal import say, say_json, say_table
from langgraph_ctxgc.display import moment
from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.facts.fact import Scope
from langgraph_ctxgc.facts.fact_table import FactTable
from langgraph_ctxgc.replay import save_report
from langgraph_ctxgc.replay.report.recorder import label_of, reason_of, role_of, text_with_calls
from langgraph_ctxgc.thread import Thread
from langgraph_ctxgc.usage.lowered_limit import budget_in_words
from langgraph_ctxgc.view.view import OUR_ID

_RULE = "Pinned rule: "


def run(database: Opened, args: argparse.Namespace) -> None:
    thread = database.gc.thread(args.thread)
    if args.within is not None:
        thread = thread.within(args.within)
    match args.action:
        case "show":
            _show(thread, database)
        case "steps":
            rows = [(item.address, fate, label_of(item)) for item, fate in thread._log.fates()]
            say_table(("address", "fate", "step"), rows, left=3)
        case "prompt":
            _prompt(thread, _index(thread, args.call), as_json=args.json)
        case "why":
            say(thread.explain(args.message, call=_index(thread, args.call)).told(first_call=1))
        case "recall":
            say(thread.recall(args.address, query=args.query, lines=args.lines))
        case "report":
            save_report(thread, args.file, cache=args.cache, price=args.price)
            say(f"Wrote {args.file}.")
        case "rollback":
            say(f"Commit {thread.rollback().detail['number']} will be undone at the thread's next model call.")


def _show(thread: Thread, database: Opened) -> None:
    calls, commits = [], []
    for event in thread.events("call", "commit"):
        if event.kind == "call":
            calls.append(event)
        else:
            sizes = f"{event.tokens_before:,} -> {event.tokens_after:,}"
            commits.append((event.detail["number"], len(calls) + 1, moment(event.time), sizes, reason_of(event)))
    say(f"Thread {thread.id}: {len(calls):,} model calls")
    if calls:
        layers = ", ".join(f"{layer} {tokens:,}" for layer, tokens in calls[-1].detail["layers"].items())
        say(f"Latest prompt: {calls[-1].tokens_after:,} tokens ({layers}). {budget_in_words(calls[-1].detail)}")
        usage = thread.usage()
        say("\n".join([usage.headline, *usage.remarks]))
    if others := [namespace for namespace in thread.namespaces() if namespace]:
        say(f"Sub-agent runs, for --within: {', '.join(others)}")
    say("\nPins")
    say_table(("set by", "name", "text"), _pins(thread) if calls else [], left=3)
    say("\nOpen failures")
    failures = [(f.address, f.attempts, f"{f.tool} {f.call}", f.cause) for f in thread.failures()]
    say_table(("address", "attempts", "call", "cause"), failures, left=4)
    say("\nMilestone")
    parts = vars(milestone) if (milestone := thread.milestone()) else {}
    say_table(("part", "item"), [(part, item) for part, items in parts.items() for item in items], left=2)
    say("\nFacts of this thread")
    say_facts(FactTable(database.store.database, time.time).all(Scope(thread_id=thread.id)))
    say("\nCommits")
    say_table(("commit", "call", "time", "tokens", "reason"), commits, left=5)


def _pins(thread: Thread) -> list[tuple[str, ...]]:
    """The thread's pins, and the rules of the collector that ran it, which only its prompts record."""
    ours = (message.text for message in thread.request() if str(message.id).startswith(OUR_ID))
    rules = [line.removeprefix(_RULE) for text in ours for line in text.splitlines() if line.startswith(_RULE)]
    return [*(("ContextGC", "", rule) for rule in rules), *map(astuple, thread.pins())]


def _index(thread: Thread, call: int | None) -> int | None:
    """The index of a call, which the command line counts from 1."""
    count = len(thread.events("call"))
    if call is not None and not 1 <= call <= count:
        raise InputError(f"There is no call {call}. Thread {thread.id!r} has calls 1 to {count}.")
    return None if call is None else call - 1


def _prompt(thread: Thread, index: int | None, *, as_json: bool) -> None:
    messages = thread.request(-1 if index is None else index)
    if as_json:
        say_json(messages_to_dict(messages))
    else:
        say("\n\n".join(f"--- {role_of(m)} {m.id or ''}".rstrip() + f"\n{text_with_calls(m)}" for m in messages))
