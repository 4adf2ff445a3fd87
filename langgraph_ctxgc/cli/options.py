"""Options that several commands take."""

import argparse
import re
from contextlib import suppress
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]

_GROUPED = re.compile(r"\d{1,3}([,_]\d{3})+")
_AMOUNT = re.compile(r"(\d{1,9}(?:\.\d{1,3}(?=[km]))?)([km]?)")


def add_pricing(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cache",
        metavar="PRESET",
        help="whose cache prices to use: a provider, provider:model, anthropic-1h, openai-12h or none",
    )
    add_price(parser)


def add_price(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--price", type=float, default=3.0, metavar="DOLLARS", help="for a million uncached input tokens (default: 3)"
    )


def tokens(text: str) -> int:
    with suppress(argparse.ArgumentTypeError, ValueError):
        [size] = budgets(text)
        return size
    raise argparse.ArgumentTypeError(f"{text!r} is no number of tokens. Write it as 200000 or 200k")


def budgets(text: str) -> list[int]:
    """`32000`, `32,000`, `32k`, or a list such as `16k,32k,64k`."""
    if _GROUPED.fullmatch(text):
        return [int(re.sub("[,_]", "", text))]
    found = [_AMOUNT.fullmatch(part.strip().lower()) for part in text.split(",")]
    sizes = [round(float(match[1]) * {"": 1, "k": 1e3, "m": 1e6}[match[2]]) if match else 0 for match in found]
    if not all(sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is no budget. Write tokens as 32000 or 32k, or several as 16k,32k")
    return sizes
