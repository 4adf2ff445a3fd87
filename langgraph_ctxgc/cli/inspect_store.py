"""The actions of `ctxgc inspect` on several threads."""

import argparse

from langgraph_ctxgc.cli.stores import Opened
from langgraph_ctxgc.cli.terminal import moment, say, say_table
from langgraph_ctxgc.errors import InputError


def run(database: Opened, args: argparse.Namespace) -> int:
    if args.action == "verify":
        return _verify(database, args.threads or database.store.threads())
    if args.action == "prune":
        _prune(database, args.threads)
    else:
        _list(database)
    return 0


def _list(database: Opened) -> None:
    rows = []
    for thread_id in database.store.threads():
        events = database.gc.thread(thread_id).events("call", "commit")
        calls = [event for event in events if event.kind == "call"]
        latest = (moment(calls[-1].time), f"{calls[-1].tokens_after:,}") if calls else ("-", "-")
        rows.append((thread_id, *latest, f"{len(calls):,}", f"{len(events) - len(calls):,}"))
    say_table(("thread", "latest call", "tokens", "calls", "commits"), rows, left=2)


def _verify(database: Opened, thread_ids: list[str]) -> int:
    faults = [f"{thread_id}: {fault}" for thread_id in thread_ids for fault in database.gc.thread(thread_id).verify()]
    say("\n".join(faults) or f"Nothing is altered or missing. Threads checked: {len(thread_ids):,}.")
    return 1 if faults else 0


def _prune(database: Opened, thread_ids: list[str]) -> None:
    if database.saver is None:
        raise InputError("This store holds no checkpoints. Call prune() on the GCSaver that wraps your checkpointer.")
    if unknown := set(thread_ids) - set(database.store.threads()):
        raise InputError(f"There is no thread {min(unknown)!r}. Run `ctxgc inspect DB` to list them.")
    database.saver.prune(thread_ids)
    say(f"Only the latest checkpoints remain. Threads pruned: {len(set(thread_ids)):,}.")
