"""Gather the data of a report from the collector's prompts and events, replayed or live."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_ctxgc.display import one_line
from langgraph_ctxgc.explain.logged_calls import FATE_OF_EDIT, Fate, edits_in
from langgraph_ctxgc.formats.values import as_json, strings_in
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import HeapObject, owner_of
from langgraph_ctxgc.replay.baselines import play_all
from langgraph_ctxgc.replay.conditions import Conditions
from langgraph_ctxgc.replay.policies import COLLECTOR, NONE, Prompt, PromptPolicy
from langgraph_ctxgc.replay.recording import Recording
from langgraph_ctxgc.replay.report.model import Call, ChangeShown, CommitShown, Event, Item, Line, Part, Report
from langgraph_ctxgc.replay.scoreboard import COLUMNS, KEY, cells, pricing
from langgraph_ctxgc.replay.sizes import Sizes
from langgraph_ctxgc.storage import audit

_MISSES_LISTED = 5
_ROLES = {"human": "user", "ai": "assistant"}


def record_report(
    recording: Recording,
    collector: PromptPolicy,
    conditions: Conditions,
    heap: Heap,
    title: str,
    basis: str,
    events: Sequence[Event],
) -> Report:
    """Play the recording, whose messages `heap` holds, under every policy. `events` are pointed out on the page."""
    recorder = _Recorder(collector, recording.sizes)
    played = play_all(recording, recorder, conditions)
    missed = defaultdict(list)
    for miss in played[COLLECTOR].misses:
        missed[miss.call, f"{miss.kind} out of sight"].append(miss.text[:200])
    misses = [Event(*key, "\n".join(texts[:_MISSES_LISTED])) for key, texts in missed.items()]
    return Report(
        title=title,
        basis=f"{basis} {pricing(conditions.cache, conditions.price)}",
        budget=conditions.budget,
        calls=tuple(Call(each, call.uncollected) for each, call in zip(recorder.layers, recording.calls, strict=True)),
        columns=COLUMNS,
        key=KEY,
        lines=tuple(
            Line(name, cells(each.score, played[NONE].score), tuple(call.cost for call in each.calls))
            for name, each in played.items()
        ),
        commits=tuple(recorder.commits),
        items=tuple(recorder.items(heap)),
        events=tuple(sorted([*events, *misses], key=lambda event: event.call)),
    )


class _Recorder:
    """A policy that passes on the collector's prompts, and notes their layers, commits and edits."""

    def __init__(self, policy: PromptPolicy, sizes: Sizes) -> None:
        self._policy, self._sizes = policy, sizes
        self.layers: list[tuple[int, ...]] = []
        self.commits: list[CommitShown] = []
        self._arrivals: list[int] = []  # for each message, the first call that could see it
        self._changes: defaultdict[str, dict[int, ChangeShown]] = defaultdict(dict)
        self._undoable: list[dict[str, Fate]] = []  # for each commit that stands, the fates before it
        self._previous: list[BaseMessage] = []

    def prompt(self, new: Sequence[BaseMessage], time: float) -> Prompt:
        prompt, call = self._policy.prompt(new, time), len(self.layers)
        self._arrivals += [call] * len(new)
        for event in prompt.events:
            if event.kind == "commit":
                self._undoable.append({owner: self._latest(owner) for owner in map(owner_of, event.addresses)})
            elif event.kind == "rollback" and self._undoable:
                for owner, fate in self._undoable.pop().items():
                    self._changes[owner][call] = ChangeShown(call, fate, "the commit was undone")
            for address, fate, reason in edits_in(event):
                if fate != "restored":  # The page lists those among its events.
                    self._changes[owner_of(address)][call] = ChangeShown(call, fate, reason)
            if event.kind == "commit":
                before, after = self._parts([*self._previous, *new]), self._parts(prompt.messages)
                self.commits.append(CommitShown(call, reason_of(event), before, after))
        layers = [event.detail["layers"] for event in prompt.events if event.kind == "call"][-1]
        self.layers.append(tuple(layers[f"L{n}"] for n in range(4)))
        self._previous = prompt.messages
        return prompt

    def items(self, heap: Heap) -> Iterator[Item]:
        for item in heap.objects:
            if item.start < len(self._arrivals):
                call, messages = self._arrivals[item.start], heap.messages_of(item)
                changes = {call: ChangeShown(call, "shown"), **self._changes[item.address]}
                text = "\n\n".join(map(text_with_calls, messages))
                yield Item(item.address, label_of(item), self._sizes.total(messages), text, tuple(changes.values()))

    def _latest(self, address: str) -> Fate:
        return next((change.fate for change in reversed(self._changes[address].values())), "shown")

    def _parts(self, messages: Sequence[BaseMessage]) -> tuple[Part, ...]:
        return tuple(Part(role_of(m), text_with_calls(m), self._sizes.of(m).tokens) for m in messages)


def role_of(message: BaseMessage) -> str:
    return _ROLES.get(message.type, message.type)


def text_with_calls(message: BaseMessage) -> str:
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    return "\n".join(filter(None, [message.text, *(f"{call['name']} {as_json(call['args'])}" for call in calls)]))


def label_of(item: HeapObject) -> str:
    calls = [
        f"{exchange.tool} {' '.join(text[:80] for text in strings_in(exchange.args))}" for exchange in item.exchanges
    ]
    label = "; ".join(calls) or f"{'reply' if item.kind == 'step' else item.kind}: {item.text}"
    return one_line(label[:200])[:100]


def reason_of(commit: audit.Event) -> str:
    kinds = [kind for kind, _ in commit.detail["edits"]]
    tally = ", ".join(f"{kinds.count(kind)} {fate}" for kind, fate in FATE_OF_EDIT.items() if kind in kinds)
    emergency = "; something in active use had to be cut" if commit.detail["emergency"] else ""
    return f"{commit.reason}: {tally or 'no edits'}{emergency}"
