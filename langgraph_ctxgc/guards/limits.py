"""How long a run may go on: for `max_steps` calls, or by default for as long as its calls bring something new."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal
from weakref import WeakKeyDictionary

from langgraph_ctxgc.formats.values import as_json
from langgraph_ctxgc.guards.loops import media_in
from langgraph_ctxgc.guards.pending import Objection
from langgraph_ctxgc.history.derived import calls_with, derived
from langgraph_ctxgc.history.objects import Exchange, HeapObject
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

_verdicts: WeakKeyDictionary[Exchange, bool] = WeakKeyDictionary()


def most_calls(max_steps: int | Literal["auto"]) -> int:
    """Of those that `counted_calls` counts."""
    return MOST_IDLE_CALLS if max_steps == "auto" else max_steps


def counted_calls(
    max_steps: int | Literal["auto"], turn: Sequence[HeapObject], latest: Iterable[Exchange], before: int = 0
) -> int:
    """The count towards the limit, from the `latest` calls of `turn`, newest first, and the count `before` them.

    Under "auto" it is the number of calls since the last one that was new, or had a new result.
    """
    count = 0
    for call in latest:
        if max_steps == "auto" and not _is_nothing_new(call, turn):
            return count
        count += 1
    return before + count


def _is_nothing_new(call: Exchange, turn: Sequence[HeapObject]) -> bool:
    if (known := _verdicts.get(call)) is None:  # What precedes a call never changes.
        alike = calls_with(_call, _call(call), turn)
        earlier = reversed(alike[: alike.index(call)])
        known = _verdicts[call] = any(call.failure or _result(other) == _result(call) for other in earlier)
    return known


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


@derived
def _call(exchange: Exchange) -> int:
    """Equal for the same call at another try, and for any two calls of a tool that fail alike."""
    if exchange.failure:
        cause = without_echo(exchange.failure.cause, exchange.args)
        text = _PASSING_TIME.sub("", essence(cause, failed=True))
    else:
        incidental = _PASSING_TIME if pauses(exchange.action, failed=False) else _TRY_COUNT
        timeless, found = incidental.subn("", as_json(dict(sorted(exchange.args.items()))))
        text = timeless if found else exchange.action.key
    return hash((exchange.tool, bool(exchange.failure), text))


@derived
def _result(exchange: Exchange) -> int:
    """Equal for results that differ only in how long the wait has been. Any other number may measure progress."""
    text = _PASSING_TIME.sub("", essence(exchange.result.text, failed=False))
    return hash((text, *media_in(exchange.message)))
