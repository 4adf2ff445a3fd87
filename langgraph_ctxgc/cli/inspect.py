"""`ctxgc inspect`: look into a store, and look after it."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from langgraph_ctxgc.cli.options import add_price, add_pricing, tokens

if TYPE_CHECKING:
    from langgraph_ctxgc.cli.options import Commands


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "inspect",
        help="look into a store: threads, prompts, commits and facts",
        description="Without an action, list the threads of the store, with their totals.",
    )
    parser.add_argument("db", metavar="DB", help="the SQLite path or PostgreSQL URL of a GCSaver or a store")
    parser.set_defaults(run=run)
    actions = parser.add_subparsers(title="actions", metavar="ACTION", dest="action")

    def on_thread(name: str, help: str) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=help, description=help)
        action.add_argument("thread", metavar="THREAD")
        action.add_argument("--within", metavar="NAMESPACE", help="one run of a subgraph or sub-agent")
        return action

    on_thread("show", "pins, open failures, the milestone, facts and commits")
    on_thread("steps", "every step and user message, with its address and its fate")
    prompt = on_thread("prompt", "the exact prompt of a model call")
    prompt.add_argument("call", metavar="CALL", type=int, nargs="?", help="counted from 1 (default: the latest)")
    prompt.add_argument("--json", action="store_true", help="print LangChain's message dump")
    why = on_thread("why", "whether a prompt held some text, and if not, when and why it left")
    why.add_argument("message", metavar="TEXT", help="a phrase in quotes, a message's id or an address")
    why.add_argument("--call", type=int, metavar="CALL", help="counted from 1 (default: the latest)")
    recall = on_thread("recall", "the whole text at an address, or a search of the history")
    recall.add_argument("address", metavar="ADDRESS", nargs="?", default="")
    recall.add_argument("--query", default="", metavar="WORDS")
    recall.add_argument("--lines", default="", metavar="FROM-TO")
    report = on_thread("report", "write the HTML report")
    report.add_argument("file", metavar="FILE")
    add_pricing(report)
    usage = actions.add_parser("usage", help="tokens and bill, with the collector and without")
    usage.add_argument("threads", metavar="THREAD", nargs="*", help="default: all")
    usage.add_argument("--since", metavar="WHEN", help="how long ago (12h, 7d, 2w), yesterday, a day or a time, in UTC")
    usage.add_argument("--until", metavar="WHEN", help="the same; a day counts whole")
    usage.add_argument("--window", type=tokens, metavar="TOKENS", help="the model's window, such as 200k")
    add_price(usage)
    usage.add_argument("--json", action="store_true", help="print every figure as JSON")
    on_thread("rollback", "undo the latest commit at the thread's next model call")
    verify = actions.add_parser("verify", help="check the audit log and the stored messages")
    verify.add_argument("threads", metavar="THREAD", nargs="*", help="default: all")
    prune = actions.add_parser("prune", help="delete all checkpoints but the latest; messages and audit log stay")
    prune.add_argument("threads", metavar="THREAD", nargs="+")
    _register_facts(actions.add_parser("facts", help="list, search, import, export or roll back facts"))


def _register_facts(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(namespace=None)
    verbs = parser.add_subparsers(title="verbs", metavar="VERB", dest="verb")

    def verb(name: str, help: str) -> argparse.ArgumentParser:
        command = verbs.add_parser(name, help=help, description=help)
        command.add_argument("--namespace", help="default: the facts that every thread sees")
        return command

    verb("list", "the facts that hold now")
    search = verb("search", "the best matches")
    search.add_argument("query", metavar="QUERY")
    search.add_argument("-k", type=int, default=5, help="how many (default: 5)")
    verb("import", "add the facts of a YAML or JSON Lines file").add_argument("file", metavar="FILE")
    verb("export", "write the facts to a .yaml or .jsonl file").add_argument("file", metavar="FILE")
    verb("versions", "every change so far")
    verb("rollback", "return to an earlier version").add_argument("version", metavar="VERSION", type=int)


def run(args: argparse.Namespace) -> int | None:
    from langgraph_ctxgc.cli import inspect_facts, inspect_store, inspect_thread
    from langgraph_ctxgc.cli.open_store import opened

    verb = args.verb if args.action == "facts" else args.action
    with opened(args.db, writes=verb in ("import", "rollback", "prune"), create=verb == "import") as database:
        if args.action == "facts":
            inspect_facts.run(database.gc.facts, args)
        elif "thread" in args:
            inspect_thread.run(database, args)
        else:
            return inspect_store.run(database, args)
    return None
