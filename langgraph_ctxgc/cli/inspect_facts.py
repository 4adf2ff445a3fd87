"""The actions of `ctxgc inspect` on facts."""

import argparse
from collections.abc import Iterable

from langgraph_ctxgc.cli.terminal import say, say_table
from langgraph_ctxgc.display import moment
from langgraph_ctxgc.facts.api import Facts
from langgraph_ctxgc.facts.fact import Fact


def run(facts: Facts, args: argparse.Namespace) -> None:
    namespace = args.namespace
    match args.verb:
        case "search":
            say_facts(facts.search(args.query, k=args.k, namespace=namespace))
        case "import":
            say(f"Facts imported: {facts.import_file(args.file, namespace=namespace):,}.")
        case "export":
            say(f"Facts exported: {facts.export_file(args.file, namespace=namespace):,}.")
        case "versions":
            rows = [(v.number, moment(v.ts), v.change, v.facts) for v in facts.versions(namespace=namespace)]
            say_table(("version", "time", "change", "facts"), rows, left=3)
        case "rollback":
            facts.rollback(args.version, namespace=namespace)
            say(f"The facts are those of version {args.version} again.")
        case _:
            say_facts(facts.all(namespace=namespace))


def say_facts(facts: Iterable[Fact]) -> None:
    say_table(("time", "type", "source", "fact"), [(moment(f.ts), f.type, f.source, f.fact) for f in facts], left=4)
