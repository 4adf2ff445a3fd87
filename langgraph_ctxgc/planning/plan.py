"""A plan is data: proposed edits, checked and priced. Making one changes nothing."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langgraph_ctxgc.display import Tabular
from langgraph_ctxgc.errors import ContextGCWarning
from langgraph_ctxgc.history.failures import open_failures
from langgraph_ctxgc.history.objects import HeapObject, owner_of
from langgraph_ctxgc.history.worth import standing_of
from langgraph_ctxgc.planning.passes import Draft, Fold, Mask, Prune
from langgraph_ctxgc.planning.unseen_media import hides_unseen_media
from langgraph_ctxgc.providers.blocks import text_of
from langgraph_ctxgc.settings import Pass
from langgraph_ctxgc.state import Commit, Edit, State, Summary
from langgraph_ctxgc.view.fixed import fixed_tokens, free_room
from langgraph_ctxgc.view.held import Held, held_results, starts_of_instructions
from langgraph_ctxgc.view.open_turn import allowed, parted
from langgraph_ctxgc.view.view import CONTAINER_ID, View, removes_object

DEFAULT_PASSES: tuple[Pass, ...] = (Prune(), Mask(), Fold())
_FRESH_RESULTS = 3
_FRESH_SHARE = 1 / 16
_TIMED_FAILURES = 40
# What a masked or trimmed part, and a folded object, are taken to lose of their worth. Pruning loses nothing.
_LOSS = {"prune": 0.0, "trim": 0.5, "mask": 0.5, "fold": 0.8}


@dataclass(frozen=True)
class Plan(Tabular):
    """What a commit would do: its edits, what they free and what they cost."""

    edits: tuple[Edit, ...]
    deferred: tuple[Edit, ...]
    """Proposed for objects in active use, which wait for a later plan."""
    tokens_before: int
    tokens_after: int
    expected_loss: float
    """The share of the view's worth that would leave it, from 0 to 1."""
    cache_cost: float
    """What writing the new prefix costs more than reading it would, in uncached input tokens."""
    violations: tuple[str, ...]
    """Invariants that it would break. A plan with any is never committed."""
    state: State = field(repr=False, compare=False)

    @property
    def tokens_freed(self) -> int:
        return self.tokens_before - self.tokens_after

    def _table(self) -> tuple[str, Iterable[Edit]]:
        summary = (
            f"From {self.tokens_before:,} to {self.tokens_after:,} tokens, with an expected loss of "
            f"{self.expected_loss:.0%}. Rewriting the cache costs {self.cache_cost:,.0f} tokens. "
            f"Edits that wait: {len(self.deferred)}."
        )
        return " ".join([summary, *self.violations]), self.edits


class Planner:
    """Accumulates edits on a view. If it is `holding`, the results that the task depends on take none."""

    def __init__(self, before: View, room: int | None = None, *, holding: bool = False) -> None:
        self.before, self.inputs, self.heap = before, before.inputs, before.heap
        spare = max(before.inputs.limit - fixed_tokens(before), 1)
        starts = starts_of_instructions(self.inputs, before.shown) if holding else []
        edits = (*before.state.edits, *starts)
        self.held = held_results(self.inputs, before.shown, spare, edits) if holding else Held([], 0)
        self.room = (free_room(before) if room is None else room) * (spare - self.held.tokens) // spare
        self.accepted: dict[str, Edit] = {}
        self.deferred: dict[str, Edit] = {}
        self.invalid: list[str] = []
        self._standing = {edit.address: edit for edit in before.state.edits}
        self.view = before
        self._compacting = False
        self.apply(edit for edit in starts if self.heap.exchange(edit.address) in self.held.exchanges)
        self._anchored = {owner_of(x.address) for x in self.held.exchanges}
        self._anchored.update(self.heap.objects[index].address for index in self.heap.links.lasting())

    def run(self, passes: Iterable[Pass], *, fresh_results: int = _FRESH_RESULTS) -> None:
        in_use = self._in_use(fresh_results)
        for step in passes:
            try:
                proposed = list(step.propose(Draft(self.view, self.room)))
            except Exception as error:
                if step in DEFAULT_PASSES:
                    raise
                warnings.warn(f"The pass {step!r} raised {error!r} and was skipped.", ContextGCWarning, stacklevel=2)
                continue
            self.invalid += [
                f"{step!r} proposed {edit!r}, which edits nothing" for edit in proposed if self._void(edit)
            ]
            usable = [edit for edit in proposed if not self._void(edit)]
            waiting = {edit for edit in usable if edit.address in in_use or f"{owner_of(edit.address)}*" in in_use}
            recent = [item for item in self.view.shown if item.address not in self._anchored]
            waiting |= parted(self.heap, set(usable) - waiting, recent)
            self.deferred.update({edit.address: edit for edit in usable if edit in waiting})
            self.apply(edit for edit in usable if edit not in waiting)

    def apply(self, edits: Iterable[Edit]) -> None:
        for edit in allowed(self.heap, edits):
            known = self.accepted.get(edit.address) or self._standing.get(edit.address)
            if known is None or _strength(edit) > _strength(known):
                self.accepted[edit.address] = edit
        merged = {**self._standing, **self.accepted}
        self.view = View(self.inputs, replace(self.before.state, edits=tuple(merged.values())))

    def finish(self, *, emergency: bool = False) -> Plan:
        after = View(self.inputs, self._committed(emergency))
        assert after.digest and after.state.commit
        state = replace(after.state, commit=replace(after.state.commit, checksum=after.digest.checksum))
        staying = {item.address for item in after.shown}
        edits = [e for e in self.accepted.values() if removes_object(e) or owner_of(e.address) in staying]
        cache = self.inputs.provider.cache
        return Plan(
            edits=tuple(sorted(edits, key=lambda e: (self.heap.get(e.address) or self.heap.objects[0]).index)),
            deferred=tuple(e for e in self.deferred.values() if e.address not in self.accepted),
            tokens_before=self.before.tokens,
            tokens_after=after.tokens,
            expected_loss=self._loss(edits),
            cache_cost=(cache.write - cache.read) * (after.tokens - self.inputs.overhead),
            violations=(*self.invalid, *violations(after)),
            state=state,
        )

    def compacted(self, light: Plan) -> Plan:
        """The plan in which a summary stands for all but the recent steps, if it is valid and smaller than `light`."""
        summary = light.state.commit and light.state.commit.summary
        through = self.heap.get(summary.through) if summary and summary.own else None
        if through and through is not self.heap.objects[-1] and self.heap.links.open_turn(through.index + 1):
            return light  # The note ends where a turn opened, so the later steps need the log.
        self._compacting = True
        self.run([Fold()])
        full = self.finish()
        summarised = full.state.commit and full.state.commit.summary
        return full if summarised and not full.violations and full.tokens_after < light.tokens_after else light

    def _summary(self, boundary: HeapObject | None) -> Summary | None:
        """A helper's new one waits until what it covers is folded."""
        summary, commit = self.inputs.summary, self.before.state.commit
        through = self.heap.get(summary.through) if summary else None
        if summary is None or (through and not summary.own and (boundary is None or through.index > boundary.index)):
            summary = commit.summary if commit else None
        through = self.heap.get(summary.through) if summary else None
        return summary and replace(summary, alone=self._compacting, chain=through.chain if through else None)

    def _in_use(self, fresh_results: int) -> set[str]:
        """Addresses that no edit may name. A trailing star covers all parts of an object."""
        whole = [self.heap.task, self.heap.latest_user, self.heap.objects[-1], *self._unread()]
        whole += (self.heap.objects[index] for index in self.heap.links.open_turn())
        used = {f"{item.address}*" for item in whole if item}
        for exchange in self.held.exchanges:
            used.update(
                [
                    exchange.address,
                    owner_of(exchange.address),
                    *(f"{exchange.address}.{name}" for name in exchange.args),
                ]
            )
        newest = [x for item in self.before.shown[-20:] for x in item.exchanges][::-1][:fresh_results]
        for exchange in newest:
            if exchange.result.tokens <= self.inputs.room * _FRESH_SHARE:
                used.update((exchange.address, owner_of(exchange.address)))
        return used

    def _unread(self) -> Iterator[HeapObject]:
        """The last step, whose results the model has yet to read, and what the user has said since."""
        for item in reversed(self.before.shown[-8:]):
            yield item
            if item.kind == "step":
                return

    def _void(self, edit: object) -> bool:
        if not isinstance(edit, Edit) or not isinstance(edit.address, str) or not self.heap.get(edit.address):
            return True
        depth, exchange = min(edit.address.count("."), 2), self.heap.exchange(edit.address)
        if depth and (exchange is None or (depth == 2 and edit.address.split(".", 2)[2] not in exchange.args)):
            return True
        allowed = (("trim", "prune", "fold"), ("trim", "prune", "mask"), ("mask",))[depth]
        return edit.kind not in allowed or (edit.kind == "trim" and edit.tokens <= 0)

    def _committed(self, emergency: bool) -> State:
        state, heap = self.view.state, self.heap
        shown = self.view.shown
        boundary = _fold_boundary(heap.objects, shown, self._anchored)
        commit = Commit(
            number=state.commit.number + 1 if state.commit else 1,
            at=heap.objects[-1].address,
            room=self.room,
            spare=spare if (spare := _room_beside_newest(self.view, self.held.tokens)) < self.room else None,
            folded_through=boundary.address if boundary else None,
            kept=tuple(item.address for item in shown if boundary and item.index <= boundary.index),
            standing=self.inputs.standing,
            summary=self._summary(boundary),
            emergency=emergency,
        )
        staying = {item.address for item in shown}
        edits = []
        for edit in state.edits:
            item = heap.get(edit.address)
            beyond = item is not None and (boundary is None or item.index > boundary.index)
            if beyond if removes_object(edit) else owner_of(edit.address) in staying:
                # Only a pruned result shows its reason; the audit log keeps the others.
                edits.append(edit if edit.kind == "prune" else replace(edit, reason=""))
        failures = open_failures(heap.objects, {}, state.evicted.failures)[:_TIMED_FAILURES]
        timed = {address for record in failures for address in (record.address, record.first_address)}
        return replace(
            state,
            commit=commit,
            edits=tuple(edits),
            attachments=(),
            unsigned_through=commit.at,
            failed_at={address: at for address, at in state.failed_at.items() if address in timed},
        )

    def _loss(self, edits: Sequence[Edit]) -> float:
        losses: dict[str, float] = {}
        for edit in edits:
            losses[owner_of(edit.address)] = max(losses.get(owner_of(edit.address), 0), _LOSS[edit.kind])
        worth = {item.address: standing_of(self.heap, item).worth for item in self.before.shown}
        return sum(worth.get(address, 0) * loss for address, loss in losses.items()) / (sum(worth.values()) or 1)


def _room_beside_newest(view: View, held: int) -> int:
    newest = view.heap.objects[-1]
    unread = view.rendering(newest).tokens if newest.kind == "step" else 0
    return max(view.inputs.limit - fixed_tokens(view) - held - unread, 0)


def _fold_boundary(objects: Sequence[HeapObject], shown: Sequence[HeapObject], held: set[str]) -> HeapObject | None:
    """The end of the oldest run of folded objects, which only user messages and `held` steps may interrupt."""
    first_step = next((item.index for item in shown if item.kind != "user" and item.address not in held), len(objects))
    staying = {item.index for item in shown}
    return next((objects[i] for i in range(first_step - 1, -1, -1) if i not in staying), None)


def _strength(edit: Edit) -> tuple[int, int]:
    return ("trim", "mask", "prune", "fold").index(edit.kind), -edit.tokens


def violations(view: View) -> list[str]:
    messages = [message for message in view.messages()[view.heap.head :] if message.id != CONTAINER_ID]
    found = list(_pairing(messages))
    if view.tokens > view.inputs.limit:
        found.append(f"the request would have {view.tokens} tokens, and {view.inputs.limit} fit")
    for name, item in (("task", view.heap.task), ("latest user message", view.heap.latest_user)):
        if item and item not in view.shown:
            found.append(f"the {name} would be missing")
    if hides_unseen_media(view):
        found.append("an attachment that the model has not seen would be missing")
    ours = [text_of(message) for message in messages if message.type == "human"]
    found += [f"{n.slot} would be missing" for n in view.inputs.standing if not any(n.text in text for text in ours)]
    return found


def _pairing(messages: Sequence[BaseMessage]) -> Iterator[str]:
    if messages and isinstance(messages[0], AIMessage | ToolMessage):
        yield "the request would not open with a user message"
    waiting: set[str | None] = set()
    for message in messages:
        if isinstance(message, ToolMessage):
            waiting.discard(message.tool_call_id)
            continue
        if waiting:
            break
        waiting = {call["id"] for call in message.tool_calls} if isinstance(message, AIMessage) else set()
    if waiting:
        yield "a call would have no result"
