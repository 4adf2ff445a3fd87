"""The log of work: what the agent said, and each call with its arguments and outcome, in order of time."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from langgraph_ctxgc.formats.values import strings_in
from langgraph_ctxgc.history.failures import open_error_lines
from langgraph_ctxgc.history.labels import call_with_arguments, count_line
from langgraph_ctxgc.history.objects import RECALL_TOOL, Exchange, HeapObject
from langgraph_ctxgc.history.stubs import outcome
from langgraph_ctxgc.results.shorten import clip
from langgraph_ctxgc.search.terms import holds
from langgraph_ctxgc.tokens import count_tokens

Part = HeapObject | Exchange
"""What was said in a step, or one of its calls."""

SHORT_RESULT = 120
_REPLY, _REMARK, _LATEST_REPLIES = 300, 150, 2
_MANY, _VERY_MANY, _MOST_WEIGHED = 4, 12, 600
_ENTRY_TOKENS, _REFUSALS_UNTIL_FULL, _BRIEF_ARGUMENTS = 5, 8, 100
_ENTRY_START = re.compile(r"^(?=@)", re.MULTILINE)


class Log:
    """Chooses the entries for `folded`, which is part of `objects`. Within each kind, the newest go first."""

    def __init__(self, objects: Sequence[HeapObject], folded: Sequence[HeapObject]) -> None:
        self.chosen: dict[Part, str] = {}
        self.tokens = 0
        self._objects, self._steps = objects, [item for item in folded if item.kind in ("step", "stray")]
        self._step_of = {x: item for item in self._steps for x in item.seen}

    def add_error_lines(self, tokens: int) -> None:
        self._add((x for x in open_error_lines(self._objects) if x in self._step_of), _call_entry, tokens)

    def add_work(self, tokens: int) -> None:
        """Deeds are the last to go. They and the agent's words may each take half before the other has had its turn."""
        calls = self._latest_calls()
        deeds = [x for x in calls if is_deed(x)]
        said = [item for item in reversed(self._steps) if item.text.strip()]
        replies = [item for item in said if not item.exchanges][:_MOST_WEIGHED]

        def said_entry(item: HeapObject) -> str:
            return _said_entry(item, tokens // 4 if item in replies[:_LATEST_REPLIES] else 0)

        end = self.tokens + tokens
        self._add(deeds, _call_entry, tokens // 2)
        self._add([*replies, *said[:_MOST_WEIGHED]], said_entry, (end - self.tokens) * 2 // 3)
        self._add(deeds, _call_entry, (end - self.tokens) // 2)
        self._add(_first_and_last(calls), _call_entry, end - self.tokens)
        self._add(deeds, _call_entry, end - self.tokens)
        self._add(said[:_MOST_WEIGHED], said_entry, end - self.tokens)

    def entries(self, excerpts: Mapping[Part, str]) -> list[str]:
        """`excerpts` stand in place of the entries of their calls, and may belong to steps that are still in view."""
        shown = self._without_outdated({**self.chosen, **excerpts})
        steps = {*self._steps, *(item for item in self._objects if any(x in excerpts for x in item.seen))}
        entries: list[str] = []
        passed: dict[HeapObject, list[Exchange]] = {}
        for item in sorted(steps, key=lambda item: item.index):
            for part in (item, *item.seen):
                if part in shown:
                    entries += [*_gap(passed), "@" + _ENTRY_START.sub(r"\\", shown[part])]
                    passed = {}
                elif part in self._step_of or (part is item and not item.exchanges):
                    passed.setdefault(item, []).extend([part] if isinstance(part, Exchange) else [])
        return [*entries, *_gap(passed)]

    def _add(self, parts: Iterable[Part], entry: Callable[..., str], tokens: int) -> None:
        refusals = 0
        for part in (part for part in parts if part not in self.chosen):
            if (cost := count_tokens(text := entry(part)) + _ENTRY_TOKENS) <= tokens:
                self.chosen[part] = text
                self.tokens, tokens = self.tokens + cost, tokens - cost
            elif (refusals := refusals + 1) == _REFUSALS_UNTIL_FULL:
                return

    def _latest_calls(self) -> list[Exchange]:
        """Newest first, without the looks and to-do lists that a later one has replaced."""
        calls, later = [], set()
        for exchange in (x for item in reversed(self._objects[-_MOST_WEIGHED:]) for x in reversed(item.seen)):
            is_list = exchange.action.kind == "plan" and any(isinstance(v, list) for v in exchange.args.values())
            is_replaced = exchange.action.key in later and (exchange.action.kind == "run" or not is_deed(exchange))
            if exchange in self._step_of and not (is_replaced or is_list or exchange.tool in (RECALL_TOOL, "compact")):
                calls.append(exchange)
            later.add(exchange.action.key)
        return calls

    def _without_outdated(self, shown: dict[Part, str]) -> dict[Part, str]:
        """Nothing speaks of a thing whose later change is left out. Changes to files have their own list."""
        changed: set[str] = set()
        kept: dict[Part, str] = {}
        for item in reversed(self._objects[-_MOST_WEIGHED:]):
            parts: list[Part] = [*reversed(item.seen), item]
            for part in parts:
                text = shown.get(part)
                stays = text and ((isinstance(part, Exchange) and part.error_line) or not _names_any(text, changed))
                if text and stays:
                    kept[part] = text
                elif isinstance(part, Exchange) and part in self._step_of and part.action.acts and part.succeeded:
                    changed.update(() if part.action.paths else filter(_is_an_id, strings_in(part.args)))
        older = {part for item in self._objects[:-_MOST_WEIGHED] for part in (item, *item.seen) if part in shown}
        return kept | {part: shown[part] for part in older if not _names_any(shown[part], changed)}


def is_deed(exchange: Exchange) -> bool:
    """Whether a call may have changed something. One that is not known to look, and answers briefly, is taken to."""
    action = exchange.action
    if not exchange.succeeded or action.only_looks or action.inquires:
        return False
    return bool(action.changed or action.acts) or (exchange.result.tokens <= SHORT_RESULT and action.kind != "run")


def whole_result(exchange: Exchange, text: str) -> str:
    return f"{call_with_arguments(exchange)} →" + (f"\n{text}" if "\n" in text else f" {text}")


def _call_entry(exchange: Exchange) -> str:
    text = exchange.result.text.strip()
    echoes = bool(exchange.action.changed) and exchange.action.kind != "run"
    if text and exchange.result.tokens <= SHORT_RESULT and exchange.succeeded and not echoes and not exchange.has_media:
        table = exchange.result.table
        return whole_result(
            exchange, table.whole if table and table.is_json and exchange.action.kind != "read" else text
        )
    return f"{call_with_arguments(exchange)} → {outcome(exchange)}"


def _said_entry(item: HeapObject, room: int) -> str:
    text = clip(item.text.strip(), max(room, _REMARK if item.exchanges else _REPLY))
    return f"{item.address} {'you' if item.kind == 'step' else 'a result without its call'}: {text}"


def _first_and_last(calls: Sequence[Exchange]) -> Iterator[Exchange]:
    for _, group in groupby(calls, lambda x: x.tool):
        run = list(group)
        # Commands and long requests differ as much as the calls of many tools, and short texts are in no table.
        is_bulk = len(run) > _VERY_MANY or all(x.result.tokens > SHORT_RESULT or x.result.table for x in run)
        are_alike = bool(run[0].action.verbs) and all(len(x.action.summary) <= _BRIEF_ARGUMENTS for x in run)
        yield from (run[0], run[-1]) if len(run) > _MANY and is_bulk and are_alike else run


def _gap(passed: Mapping[HeapObject, Sequence[Exchange]]) -> list[str]:
    calls = [x for own in passed.values() for x in own]
    if not passed:
        return []
    if len(passed) <= _MANY and len(calls) <= _MANY:
        return [f"@… {max(len(passed), len(calls))} more"]
    return [f"@{count_line(list(passed), calls)}"]


def _is_an_id(value: str) -> bool:
    return 2 < len(value) <= 80 and " " not in value and not value.isalpha()


def _names_any(text: str, ids: Iterable[str]) -> bool:
    return any(id in text and holds(text, id) for id in ids)
