"""The `ctxgc` command. Each subcommand is the function `run` in the module of its name."""

import logging
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from langgraph_ctxgc.cli.arguments import build_parser
from langgraph_ctxgc.cli.terminal import complain
from langgraph_ctxgc.errors import ContextGCError, ContextGCWarning


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    args = parser.parse_args(argv)
    if args.command is None:
        parser.print_help()
        return 0
    # LangGraph would warn about each of the user's own classes in a checkpoint, which we leave unread.
    logging.getLogger("langgraph.checkpoint.serde").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("default", ContextGCWarning)
        warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
        try:
            status = import_module(f"{__name__}.{args.command}").run(args) or 0
            sys.stdout.flush()
        except BrokenPipeError:  # The reader, such as `head`, has seen enough; Python would flush again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except (ContextGCError, OSError) as error:
            complain(f"error: {error}")
            return 1
        except KeyboardInterrupt:
            return 130
    return status
