"""Turn the collector's prompts and events, replayed or live, into the data of a report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import cast

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_ctxgc.formats.values import as_json, strings_in
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import HeapObject, owner_of
from langgraph_ctxgc.replay.policies import Prompt, Strategy
from langgraph_ctxgc.replay.report.model import ChangeShown, CommitShown, Fate, Item, Part
from langgraph_ctxgc.replay.sizes import Sizes
from langgraph_ctxgc.storage.audit import Event

_FATES: dict[str, Fate] = {"trim": "trimmed", "prune": "pruned", "mask": "masked", "fold": "folded"}
_ROLES = {"human": "user", "ai": "assistant"}


class ReportRecorder:
    """Gathers the data of a report while it passes on the prompts of another policy."""

    def __init__(self, policy: Strategy, sizes: Sizes) -> None:
        self._policy, self._sizes = policy, sizes
        self.layers: list[tuple[int, int, int, int]] = []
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
            for address, fate, reason in _changes_in(event):
                self._changes[owner_of(address)][call] = ChangeShown(call, fate, reason)
            if event.kind == "commit":
                before, after = self._parts([*self._previous, *new]), self._parts(prompt.messages)
                self.commits.append(CommitShown(call, reason_of(event), before, after))
        layers = [event.detail["layers"] for event in prompt.events if event.kind == "call"][-1]
        self.layers.append(cast(tuple[int, int, int, int], tuple(layers[f"L{n}"] for n in range(4))))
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
    return " ".join(label[:200].split())[:100]


def _changes_in(event: Event) -> list[tuple[str, Fate, str]]:
    if event.kind == "trim":
        return [(address, "trimmed", event.reason) for address in event.addresses]
    if event.kind == "commit":
        edits = zip(event.addresses, event.detail["edits"], strict=True)
        return [(address, _FATES[kind], reason) for address, (kind, reason) in edits]
    return []


def reason_of(commit: Event) -> str:
    kinds = [kind for kind, _ in commit.detail["edits"]]
    tally = ", ".join(f"{kinds.count(kind)} {fate}" for kind, fate in _FATES.items() if kind in kinds)
    emergency = "; something in active use had to be cut" if commit.detail["emergency"] else ""
    return f"{commit.reason}: {tally or 'no edits'}{emergency}"
