"""`ctxgc erase`: remove a user's facts and threads."""

import argparse

from langgraph_ctxgc import ContextGC, Memory
from langgraph_ctxgc.cli.open_store import opened
from langgraph_ctxgc.cli.terminal import complain, say_json, say_removed
from langgraph_ctxgc.display import counted


def run(args: argparse.Namespace) -> None:
    memory = Memory(chroma=args.chroma)
    with opened(args.db, migrates=not args.dry_run) as database, ContextGC(store=database, memory=memory) as gc:
        erased = gc.erase(args.namespace, dry_run=args.dry_run)
    if args.json:
        say_json({**vars(erased), "dry_run": args.dry_run})
    else:
        say_removed(erased.threads, dry_run=args.dry_run, more=f" and {counted(erased.facts, 'fact')}")
    for line in erased.remains:
        complain(f"note: {line}")
