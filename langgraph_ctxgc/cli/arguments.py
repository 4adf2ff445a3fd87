"""The commands and options of `ctxgc`. Nothing heavy is imported here, so that `--help` is quick."""

import argparse
from importlib.metadata import version
from pathlib import Path
from typing import TypeAlias

from langgraph_ctxgc.cli.amounts import budgets, duration, tokens

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ctxgc", description="See what the context collector does.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('langgraph-ctxgc')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command")
    for add in (_add_demo, _add_replay, _add_quiz, _add_inspect, _add_erase_and_expire):
        add(commands)
    return parser


def _add_demo(commands: Commands) -> None:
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


def _add_replay(commands: Commands) -> None:
    parser = commands.add_parser(
        "replay",
        help="try the collector on your own logs",
        description="Run recorded conversations through the collector, beside the whole history, a summariser, "
        "clearing old results, a sliding window and bulk masking. No model is called. The format is recognised: "
        "LangSmith, Langfuse, MLflow or OpenTelemetry traces, LangChain messages, LangGraph thread state or checkpoint "
        "database, OpenAI, Anthropic, Gemini, Claude Code, SWE-agent, mini-swe-agent, OpenHands or ATIF.",
    )
    parser.add_argument("paths", nargs="+", metavar="FILE", help="a log, plain or gzipped, a database or a folder")
    parser.add_argument(
        "--budget",
        type=budgets,
        action="extend",
        metavar="TOKENS",
        help="input tokens for each request (default: 32k); several, as in 16k,32k,64k, make a sweep",
    )
    _add_pricing(parser)
    parser.add_argument("--html", metavar="FILE", help="write a report on the conversation that costs most")
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")


def _add_quiz(commands: Commands) -> None:
    parser = commands.add_parser(
        "quiz",
        help="test what your model still knows of your own logs",
        description="Your model writes questions from the full history of each log, answers them from the prompt "
        "that each policy would send, and marks the answers blind. The tokens that this takes are stated first.",
    )
    parser.add_argument("paths", nargs="+", metavar="LOG", help="anything that `ctxgc replay` reads")
    parser.add_argument("--model", required=True, metavar="PROVIDER:NAME", help="as for LangChain's init_chat_model")
    parser.add_argument("--budget", type=tokens, metavar="TOKENS", help="input tokens for each request (default: 32k)")
    parser.add_argument("--questions", type=int, default=12, metavar="N", help="for each conversation (default: 12)")
    parser.add_argument(
        "--policies",
        type=lambda text: text.split(","),
        metavar="NAMES",
        help="some of collector,handoff,summariser,sliding-window (default: all)",
    )
    _add_pricing(parser)
    parser.add_argument(
        "--journal",
        default="ctxgc-quiz.journal",
        metavar="FILE",
        help="keeps the model's replies, so that none is paid for twice (default: %(default)s)",
    )
    parser.add_argument("-y", "--yes", action="store_true", help="spend the tokens without asking")
    parser.add_argument("--json", action="store_true", help="print every question, answer and figure as JSON")


def _add_inspect(commands: Commands) -> None:
    parser = commands.add_parser(
        "inspect",
        help="look into a store: threads, prompts, commits and facts",
        description="Without an action, list the threads of the store, with their totals.",
    )
    parser.add_argument("db", metavar="DB", help="the SQLite path or PostgreSQL URL of a GCSaver or a store")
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
    _add_pricing(report)
    usage = actions.add_parser("usage", help="tokens and bill, with the collector and without")
    usage.add_argument("threads", metavar="THREAD", nargs="*", help="default: all")
    usage.add_argument("--since", metavar="WHEN", help="how long ago (12h, 7d, 2w), yesterday, a day or a time, in UTC")
    usage.add_argument("--until", metavar="WHEN", help="the same; a day counts whole")
    usage.add_argument("--window", type=tokens, metavar="TOKENS", help="the model's window, such as 200k")
    _add_price(usage)
    usage.add_argument("--json", action="store_true", help="print every figure as JSON")
    on_thread("rollback", "undo the latest commit at the thread's next model call")
    verify = actions.add_parser("verify", help="check the audit log and the stored messages")
    verify.add_argument("threads", metavar="THREAD", nargs="*", help="default: all")
    prune = actions.add_parser("prune", help="delete all checkpoints but the latest; messages and audit log stay")
    prune.add_argument("threads", metavar="THREAD", nargs="+")
    _add_facts(actions.add_parser("facts", help="list, search, import, export or roll back facts"))


def _add_facts(parser: argparse.ArgumentParser) -> None:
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


def _add_erase_and_expire(commands: Commands) -> None:
    def command(name: str, help: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=help, description=help)
        parser.add_argument("db", metavar="DB", help="the SQLite path or PostgreSQL URL of a GCSaver or a store")
        parser.add_argument("--dry-run", action="store_true", help="say what would be removed, and remove nothing")
        parser.add_argument("--chroma", metavar="URL", help="the Chroma server that Memory(chroma=...) names")
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
        return parser

    erase = command("erase", "forget a user: a namespace's facts, and the threads that ran under it")
    erase.add_argument("namespace", metavar="NAMESPACE")
    expire = command("expire", "delete the threads that have been idle for some time")
    expire.add_argument("--older-than", type=duration, required=True, metavar="AGE", help="such as 90m, 12h, 30d or 4w")


def _add_pricing(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cache",
        metavar="PRESET",
        help="whose cache prices to use: a provider, provider:model, anthropic-1h, openai-12h or none",
    )
    _add_price(parser)


def _add_price(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--price", type=float, default=3.0, metavar="DOLLARS", help="for a million uncached input tokens (default: 3)"
    )
