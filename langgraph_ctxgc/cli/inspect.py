"""`ctxgc inspect`: look into a store. The actions on several threads are here, the others in `inspect_*`."""

import argparse
from dataclasses import asdict

from langgraph_ctxgc.cli import inspect_facts, inspect_thread
from langgraph_ctxgc.cli.open_store import Opened, opened
from langgraph_ctxgc.cli.terminal import say, say_json, say_table
from langgraph_ctxgc.display import moment
from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.usage.stored import stored_usage


def run(args: argparse.Namespace) -> int:
    verb = args.verb if args.action == "facts" else args.action
    with opened(args.db, writes=verb in ("import", "rollback", "prune"), create=verb == "import") as database:
        match args.action:
            case None:
                _list(database)
            case "usage":
                _usage(database, args)
            case "verify":
                return _verify(database, args.threads or database.store.threads())
            case "prune":
                _prune(database, args.threads)
            case "facts":
                inspect_facts.run(database.gc.facts, args)
            case _:
                _require_known(database, [args.thread])
                inspect_thread.run(database, args)
    return 0


def _list(database: Opened) -> None:
    if (total := database.gc.usage()).calls:
        say(f"{total.headline} The action `usage` has the details, and takes a period.\n")
    rows = []
    for thread_id in database.store.threads():
        events = database.gc.thread(thread_id).events("call", "commit")
        calls = [event for event in events if event.kind == "call"]
        latest = (moment(calls[-1].time), f"{calls[-1].tokens_after:,}") if calls else ("-", "-")
        rows.append((thread_id, *latest, f"{len(calls):,}", f"{len(events) - len(calls):,}"))
    say_table(("thread", "latest call", "tokens", "calls", "commits"), rows, left=2)


def _usage(database: Opened, args: argparse.Namespace) -> None:
    _require_known(database, args.threads)
    audit = database.store.audit
    scopes = [scope for id in dict.fromkeys(args.threads) for scope in audit.scopes(id)]
    options = database.gc._host.collector.options
    chosen = scopes if args.threads else None
    usage = stored_usage(database.store, chosen, options, args.price, args.since, args.until, args.window)
    if args.json:
        say_json({**asdict(usage), "tokens_saved": usage.tokens_saved, "bill_saved": usage.bill_saved})
    else:
        say(f"{usage}\nInput is priced at ${args.price:g} a million tokens; --price changes that.")


def _require_known(database: Opened, thread_ids: list[str]) -> None:
    if unknown := set(thread_ids) - set(database.store.threads()):
        raise InputError(f"There is no thread {min(unknown)!r}. Run `ctxgc inspect DB` to list them.")


def _verify(database: Opened, thread_ids: list[str]) -> int:
    faults = [f"{thread_id}: {fault}" for thread_id in thread_ids for fault in database.gc.thread(thread_id).verify()]
    say("\n".join(faults) or f"Nothing is altered or missing. Threads checked: {len(thread_ids):,}.")
    return 1 if faults else 0


def _prune(database: Opened, thread_ids: list[str]) -> None:
    if database.saver is None:
        raise InputError("This store holds no checkpoints. Call prune() on the GCSaver that wraps your checkpointer.")
    _require_known(database, thread_ids)
    database.saver.prune(thread_ids)
    say(f"Only the latest checkpoints remain. Threads pruned: {len(set(thread_ids)):,}.")
