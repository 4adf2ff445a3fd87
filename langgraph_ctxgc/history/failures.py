"""What a history says of failed calls: which are still open, how often one call has failed, and runs of alike ones."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import SequenceMatcher
from itertools import takewhile

from langgraph_ctxgc.history.derived import derived
from langgraph_ctxgc.history.objects import Exchange, HeapObject
from langgraph_ctxgc.history.turns import newest_first
from langgraph_ctxgc.markers import inline, quote
from langgraph_ctxgc.results.outcome import ODD, RULES_OUT, Diagnosis, found_nothing
from langgraph_ctxgc.results.repeats import essence
from langgraph_ctxgc.state import EvictedSummary, Failure

# Part of ordinary work: a red test, a mistyped path, a time-out.
_ROUTINE = ("check", "slip", "transient")
_PROGRAM = re.compile(r"(?:cd \S+ ?(?:&&|;) ?)?(\S+(?: [a-z-]+(?!\S))?)?")
_SURVEY = 3
_ALIKE, _COMPARED_CHARS = 0.9, 400


@dataclass(frozen=True)
class EarlierFailures:
    """The times that one call has failed for one cause."""

    attempts: int
    first_address: str
    calls_ago: int
    """Zero if the first attempt is no longer in the history."""


@derived
def ran(exchange: Exchange) -> bool:
    """Whether the tool itself gave the result, and not a guard or a person in its place."""
    message = exchange.message
    if message is None or exchange.refused or message.additional_kwargs.get("lc_source") == "hitl_interrupt_decision":
        return False
    return exchange.failure is None or exchange.failure.kind != "refusal"


def open_failures(
    objects: Iterable[HeapObject], times: Mapping[str, int], earlier: Sequence[Failure] = ()
) -> list[Failure]:
    """A failed call opens a record, and a later success with the same aim closes it.

    Most important first: lasting blocks, unusual failures, those with no similar success since, the newest.
    """
    records = {record.subject: record for record in reversed(earlier)}
    failed_in: dict[str, tuple[int, str]] = {}
    succeeded_in: dict[str, int] = {}
    not_found: defaultdict[str, set[str]] = defaultdict(set)
    for item in objects:
        for exchange in item.exchanges:
            subject = exchange.action.subject
            if exchange.failure:
                records[subject] = _record(exchange, exchange.failure, records.pop(subject, None), times)
                failed_in[subject] = (item.index, _family(exchange))
                if not exchange.failure.lasting and found_nothing(exchange.action, exchange.failure.cause):
                    not_found[exchange.tool].add(exchange.address)
            elif exchange.succeeded:
                records.pop(subject, None)
                succeeded_in[_family(exchange)] = item.index

    def rank(record: Failure) -> tuple[bool, bool, bool]:
        index, family = failed_in.get(record.subject, (0, ""))
        return not record.lasting, is_routine(record), succeeded_in.get(family, -1) > index

    # A tool that says "not found" as an error has answered a survey, once it has said so of several things.
    empty = [record for record in records.values() if record.address in not_found[record.tool]]
    per_tool = Counter(record.tool for record in empty)
    surveyed = {record.subject for record in empty if per_tool[record.tool] >= _SURVEY}
    return sorted((record for record in reversed(records.values()) if record.subject not in surveyed), key=rank)


def open_error_lines(objects: Iterable[HeapObject]) -> list[Exchange]:
    """The latest calls of their aim whose output holds what looks like an error. Ranked as failures are."""
    latest = {x.action.subject: (item.index, x) for item in objects for x in item.exchanges if ran(x)}
    went_well = {_family(x): index for index, x in sorted(latest.values(), key=lambda pair: pair[0]) if not x.trouble}
    ranked = [
        (
            (
                line.kind not in RULES_OUT,
                line.kind in _ROUTINE,
                went_well.get(_family(x), -1) > index,
                line.kind == ODD,
                -index,
            ),
            x,
        )
        for index, x in latest.values()
        if (line := x.error_line)
    ]
    return [exchange for _, exchange in sorted(ranked, key=lambda pair: pair[0])]


def earlier_failures(
    objects: Sequence[HeapObject], call: Exchange, evicted: Sequence[Failure] = ()
) -> EarlierFailures | None:
    """The attempts before `call` that failed as it did, since the last change that bears on it."""
    attempts, first, calls_ago = 0, "", 0
    for back, earlier in enumerate(filter(ran, newest_first(objects)), 1):
        if earlier.action.key == call.action.key:
            if not _same_cause(earlier, call):
                break
            attempts, first, calls_ago = attempts + 1, earlier.address, back
        elif earlier.succeeded and _bears_on(earlier, call):
            break
    else:  # the first attempts may have been in messages that were deleted
        for record in evicted:
            if record.key == call.action.key:
                attempts, first, calls_ago = attempts + record.attempts, record.first_address, 0
    return EarlierFailures(attempts, first, calls_ago) if attempts else None


def failing_alike(recent: Iterable[Exchange], call: Exchange) -> list[Exchange]:
    """The unbroken run of calls at the head of `recent` that are like `call`, and failed as it did."""
    calls = (exchange for exchange in recent if exchange.action.kind != "plan" or exchange.tool == call.tool)
    return list(takewhile(lambda x: x.tool == call.tool and _same_cause(x, call) and _alike(x, call), calls))


def is_routine(record: Failure) -> bool:
    return not record.lasting and record.kind in _ROUTINE


def describe(record: Failure) -> str:
    """One line. The call and the cause are quoted, as both may hold text from outside."""
    label = "BLOCKED" if record.lasting else "failed"
    line = f"{record.address} {label}: {inline(record.tool, 60)} {quote(record.call, 240)} → {quote(record.cause, 320)}"
    span = " to ".join(dict.fromkeys(_clock(at) for at in (record.first_at, record.last_at) if at is not None))
    details = [f"{record.attempts} attempts" if record.attempts > 1 else "", span]
    details.append(record.rules_out and f"rules out: {inline(record.rules_out)}")
    return f"{line} ({'; '.join(filter(None, details))})" if any(details) else line


def _record(exchange: Exchange, diagnosis: Diagnosis, earlier: Failure | None, times: Mapping[str, int]) -> Failure:
    at = times.get(exchange.address)
    return Failure(
        address=exchange.address,
        tool=inline(exchange.tool, 60),
        call=inline(exchange.action.summary, 240),
        cause=inline(diagnosis.cause, 320),
        rules_out=diagnosis.rules_out,
        lasting=diagnosis.lasting,
        kind=diagnosis.kind,
        attempts=earlier.attempts + 1 if earlier else 1,
        first_at=earlier.first_at if earlier else at,
        last_at=at,
        first_address=earlier.first_address if earlier else exchange.address,
        key=exchange.action.key,
        subject=exchange.action.subject,
    )


def _same_cause(one: Exchange, other: Exchange) -> bool:
    if not (one.failure and other.failure):
        return False
    return essence(one.failure.cause, failed=True) == essence(other.failure.cause, failed=True)


def _bears_on(change: Exchange, call: Exchange) -> bool:
    """Any edit or command may mend a test. Only an edit of its own file mends an edit, and nothing lifts a block."""
    if call.action.kind in ("read", "write", "edit"):
        return not set(change.action.changed).isdisjoint(call.action.paths)
    acts = (
        bool(change.action.changed) or change.action.acts or (change.action.kind == "run" and not change.action.quotes)
    )
    return acts and not (call.failure and call.failure.lasting)


def _alike(one: Exchange, other: Exchange) -> bool:
    if one.action.key == other.action.key:
        return True
    if one.action.paths[:1] != other.action.paths[:1]:
        return False  # the same trouble with many files is a survey, not a retry
    ours, theirs = (exchange.arguments.text[:_COMPARED_CHARS] for exchange in (one, other))
    matcher = SequenceMatcher(None, ours, theirs, autojunk=False)
    return matcher.quick_ratio() >= _ALIKE and matcher.ratio() >= _ALIKE


@derived
def _family(exchange: Exchange) -> str:
    """Calls of one family mostly stand or fall together: the same program, or the same tool in the same folder."""
    action = exchange.action
    if action.kind == "run":
        program = _PROGRAM.match(action.summary)
        return f"{exchange.tool} {program and program[1]}"
    return f"{exchange.tool} {posixpath.dirname(action.paths[0]) if action.paths else ''}"


def _clock(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%b %d %H:%MZ")


def unlisted_failures(evicted: EvictedSummary, later: Sequence[HeapObject]) -> list[str]:
    """The subjects that no later call has tried again."""
    tried = (
        {x.action.subject for item in later for x in item.exchanges if x.failure or x.succeeded}
        if evicted.unlisted
        else set()
    )
    return [subject for subject in evicted.unlisted if subject not in tried]
