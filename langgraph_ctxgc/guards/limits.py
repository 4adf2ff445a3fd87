"""How long a run may go on: for `max_steps` calls, or by default for as long as its calls bring something new."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal
from weakref import WeakKeyDictionary

from langgraph_ctxgc.formats.values import as_json
from langgraph_ctxgc.guards.loops import media_in
from langgraph_ctxgc.guards.pending import Objection
from langgraph_ctxgc.history.objects import Exchange
from langgraph_ctxgc.results.repeats import essence, pauses, without_echo

MaxSteps = int | Literal["auto"] | None
MOST_IDLE_CALLS = 500

_NUMBER = r"\d++(?:\.\d++)?"
_TRIES = rf"(?<![a-z])(?:attempts?|tr(?:y|ies)|retr(?:y|ies)|polls?|heartbeat|tick)(?:_?count)?\W{{1,4}}{_NUMBER}"
_TRY_COUNT = re.compile(_TRIES, re.IGNORECASE)
_PASSING_TIME = re.compile(
    rf"""(?ix) {_TRIES} | \bchecks?\W{{1,4}}\d++ | (?<!\d)\d++\ (?:times|tries|attempts|polls|checks)\b
    | (?<!\d)(?:\d{{4}}-\d\d-\d\d[T ])?\d++:\d\d(?::{_NUMBER})?
    | (?<!\d){_NUMBER}\ ?(?:ms|[smh]|(?:sec(?:ond)?|min(?:ute)?|hour|day|sekunde|stunde|segundo|minuto)[ens]{{0,2}}
        |秒|分钟?|小时)(?![a-z])
    | (?<![a-z])(?:sleep|wait(?:ed)?|delay|elapsed|duration|age|eta|(?:up|run)?time(?:stamp|out)?|ts|now
        |seconds|secs|minutes|ms|(?<=_)(?:at|s))\W{{1,4}}{_NUMBER}
    | (?:request|trace|correlation)[ _-]?id\W{{1,4}}[\w-]++"""
)

_calls: WeakKeyDictionary[Exchange, int] = WeakKeyDictionary()
_results: WeakKeyDictionary[Exchange, int] = WeakKeyDictionary()


def most_calls(max_steps: int | Literal["auto"]) -> int:
    """Of those that `counted_calls` counts."""
    return MOST_IDLE_CALLS if max_steps == "auto" else max_steps


def counted_calls(max_steps: int | Literal["auto"], turn: Sequence[Exchange], known: int = 0, count: int = 0) -> int:
    """The calls of `turn` that count towards the limit, given the `count` for its first `known` ones.

    Under "auto" those are the calls since the last one that was new, or had a new result.
    """
    if max_steps != "auto":
        return count + len(turn) - known
    calls = list(map(_call, turn))
    made, seen = Counter(calls), set[tuple[int, int]]()
    for place, (exchange, call) in enumerate(zip(turn, calls, strict=True)):
        state = call, _result(exchange) if made[call] > 1 and not exchange.failure else 0
        if place >= known:
            count = count + 1 if state in seen else 0
        seen.add(state)
    return count


def over_limit(max_steps: MaxSteps) -> Objection:
    if max_steps == "auto":
        return Objection(
            "limit",
            f"The last {MOST_IDLE_CALLS} tool calls of this run have brought nothing new.",
            for_user="I stopped before finishing, because I had only been waiting or repeating myself for a long time.",
        )
    return Objection(
        "limit",
        f"This run has reached its limit of {max_steps} tool calls.",
        for_user=f"I stopped before finishing, because I reached my limit of {max_steps} tool calls for one run.",
    )


def _call(exchange: Exchange) -> int:
    """Equal for the same call at another try, and for any two calls of a tool that fail alike."""
    if (known := _calls.get(exchange)) is None:
        action = exchange.action
        if exchange.failure:
            cause = without_echo(exchange.failure.cause, exchange.args)
            text = _PASSING_TIME.sub("", essence(cause, failed=True))
        else:
            incidental = _PASSING_TIME if pauses(action, failed=False) else _TRY_COUNT
            timeless, found = incidental.subn("", as_json(dict(sorted(exchange.args.items()))))
            text = timeless if found else action.key
        known = _calls[exchange] = hash((exchange.tool, bool(exchange.failure), text))
    return known


def _result(exchange: Exchange) -> int:
    """Equal for results that differ only in how long the wait has been. Any other number may measure progress."""
    if (known := _results.get(exchange)) is None:
        text = _PASSING_TIME.sub("", essence(exchange.result.text, failed=False))
        known = _results[exchange] = hash((text, *media_in(exchange.message)))
    return known
