"""`ctxgc expire`: remove idle threads."""

import argparse

from langgraph_ctxgc import Memory
from langgraph_ctxgc.cli.open_store import opened
from langgraph_ctxgc.cli.terminal import say_json, say_removed
from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.facts.keeper import FactKeeper


def run(args: argparse.Namespace) -> None:
    with opened(args.db, migrates=not args.dry_run) as database:
        if database.saver is None:
            raise InputError("This store holds no checkpoints. If a GCSaver wraps another saver, call its expire().")
        FactKeeper(Memory(chroma=args.chroma).chroma).keep(database.store.database)
        threads = database.saver.expire(older_than=args.older_than, dry_run=args.dry_run)
    if args.json:
        say_json({"threads": threads, "dry_run": args.dry_run})
    else:
        say_removed(threads, dry_run=args.dry_run)
