"""`ctxgc erase` and `ctxgc expire`: remove a user's data, or idle threads."""

import argparse
import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from langgraph_ctxgc.cli.terminal import complain, say, say_json
from langgraph_ctxgc.errors import InputError

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def register(commands: Any) -> None:
    def command(name: str, help: str) -> argparse.ArgumentParser:
        parser: argparse.ArgumentParser = commands.add_parser(name, help=help, description=help)
        parser.add_argument("db", metavar="DB", help="the SQLite path or PostgreSQL URL of a GCSaver or a store")
        parser.add_argument("--dry-run", action="store_true", help="say what would be removed, and remove nothing")
        parser.add_argument("--chroma", metavar="URL", help="the Chroma server that Memory(chroma=...) names")
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
        return parser

    erase = command("erase", "forget a user: a namespace's facts, and the threads that ran under it")
    erase.add_argument("namespace", metavar="NAMESPACE")
    erase.set_defaults(run=_erase)
    expire = command("expire", "delete the threads that have been idle for some time")
    expire.add_argument(
        "--older-than", type=_duration, required=True, metavar="AGE", help="such as 90m, 12h, 30d or 4w"
    )
    expire.set_defaults(run=_expire)


def _erase(args: argparse.Namespace) -> None:
    from langgraph_ctxgc import ContextGC, Memory
    from langgraph_ctxgc.cli.open_store import opened

    memory = Memory(chroma=args.chroma)
    with opened(args.db, migrates=not args.dry_run) as database, ContextGC(store=database, memory=memory) as gc:
        erased = gc.erase(args.namespace, dry_run=args.dry_run)
    _report(args, erased.threads, vars(erased), f" and {_counted(erased.facts, 'fact')}")
    for line in erased.remains:
        complain(f"note: {line}")


def _expire(args: argparse.Namespace) -> None:
    from langgraph_ctxgc import Memory
    from langgraph_ctxgc.cli.open_store import opened
    from langgraph_ctxgc.facts.keeper import FactKeeper

    with opened(args.db, migrates=not args.dry_run) as database:
        if database.saver is None:
            raise InputError("This store holds no checkpoints. If a GCSaver wraps another saver, call its expire().")
        FactKeeper(Memory(chroma=args.chroma).chroma).keep(database.store.database)
        threads = database.saver.expire(older_than=args.older_than, dry_run=args.dry_run)
    _report(args, threads, {"threads": threads})


def _report(args: argparse.Namespace, threads: Sequence[str], result: dict[str, Any], more: str = "") -> None:
    if args.json:
        say_json({**result, "dry_run": args.dry_run})
        return
    say(f"{'Would remove' if args.dry_run else 'Removed'} {_counted(len(threads), 'thread')}{more}.")
    for thread_id in threads:
        say(f"  {' '.join(thread_id.splitlines())}")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _duration(text: str) -> timedelta:
    """The unit is required, and a capital M is refused: taking months for minutes would delete live threads."""
    if not (found := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([mhdw])", text.strip())):
        raise argparse.ArgumentTypeError(f"{text!r} is no length of time. Write 90m (minutes), 12h, 30d or 4w.")
    return timedelta(**{_UNITS[found[2]]: float(found[1])})
