"""Decide one request: trim what arrived, commit if the gate says so, attach what is new."""

from collections.abc import Sequence
from dataclasses import replace

from langgraph_ctxgc.core import gate
from langgraph_ctxgc.core.emergency import plan_that_fits
from langgraph_ctxgc.core.frame import Frame
from langgraph_ctxgc.core.ledgers.relics import readdressed, trimmed_away, with_relics_of
from langgraph_ctxgc.core.notes import FOLD_COMING, attach, reminder, unseen
from langgraph_ctxgc.core.objects import HeapObject
from langgraph_ctxgc.core.passes.trim import trim_arrivals
from langgraph_ctxgc.core.plan import DEFAULT_PASSES, Plan, Planner
from langgraph_ctxgc.core.state import Note, State
from langgraph_ctxgc.core.view import View
from langgraph_ctxgc.runtime import events
from langgraph_ctxgc.runtime.call import Extension, Turn
from langgraph_ctxgc.store.audit import Event

# A commit reads all that has arrived since the last one. In a view this large, the calls before it share that work.
_READ_AHEAD_ABOVE = 32_000


class Decision:
    def __init__(self, turn: Turn, frame: Frame, extensions: Sequence[Extension]) -> None:
        self._turn, self._frame, self._extensions = turn, frame, extensions
        self._collection = frame.policy.collection
        self.plan: Plan | None = None
        """The one that was committed."""
        self._salvaged = False
        self.rewritten = self._follow_rewrite() or turn.rewritten
        """Someone else changed messages that were already sent."""
        self.view = self._with_arrivals()

    def make_plan(self) -> Plan:
        planner = Planner(self.view)
        passes = self._collection.passes
        planner.run([*self._turn.passes, *(DEFAULT_PASSES if passes is None else passes)])
        plan, commit = planner.finish(), self.view.state.commit
        summary = self._frame.summary or (commit and commit.summary)
        return planner.compacted(plan) if summary and plan.tokens_after >= gate.threshold(self._frame) else plan

    def settle(self) -> View:
        reason = self._reason()
        if reason:
            self._consider(reason)
        elif self.view.tokens > _READ_AHEAD_ABOVE:
            for item in self._turn.arrivals:
                item.read_ahead()
        notes = self._notes()
        noted = self._attach(notes)
        if noted.tokens > self._frame.limit and not self.plan:
            self._consider("budget full")
            notes = self._notes()
            noted = self._attach(notes)
        while noted.tokens > self._frame.limit and notes:  # The digest holds the standing ones by now.
            notes = notes[: len(notes) // 2]
            noted = self._attach(notes)
        if noted is not self.view:
            self._turn.events.append(events.injection_event(self.view, noted, notes))
        return noted

    def _follow_rewrite(self) -> bool:
        turn, heap = self._turn, self._frame.heap
        state = turn.state
        last = heap.get(state.sent.newest)
        if state.sent.newest is None or (last and last.chain == state.sent.chain):
            return False
        if leaving := trimmed_away(heap, state.sent):
            state = self._with_relics(state, leaving)
        commit = state.commit
        if commit and not (heap.get(commit.at) or heap.get(commit.folded_through)):
            commit = None
        boundary = heap.get(commit.folded_through) if commit else None
        if boundary and not any(item.kind == "step" for item in heap.objects[boundary.index + 1 :]):
            commit = None  # The address has passed to a later copy of its object, and would fold what is unread.
        edits = tuple(edit for edit in state.edits if heap.get(edit.address))
        # Whatever was signed after the change was signed over the old text, and we cannot tell where that was.
        turn.state = replace(state, commit=commit, edits=edits, unsigned_through=heap.objects[-1].address)
        self._salvaged = bool(leaving)
        return True

    def _with_arrivals(self) -> View:
        turn, state = self._turn, self._turn.state
        edited = {edit.address for edit in state.edits}
        trims = [edit for edit in trim_arrivals(self._frame, turn.arrivals) if edit.address not in edited]
        failed = {x.address: int(turn.now) for item in turn.just_happened for x in item.exchanges if x.failure}
        if trims or failed:
            state = replace(state, edits=(*state.edits, *trims), failed_at={**failed, **state.failed_at})
        view = View(self._frame, state)
        turn.events += events.trim_events(view, trims)
        return view

    def _reason(self) -> gate.Reason | None:
        view, commit = self.view, self.view.state.commit
        lost_digest = commit is None and any(vars(view.state.relics).values())
        if self._salvaged or lost_digest or (commit and view.digest and view.digest.checksum != commit.checksum):
            return "history changed"
        if self._turn.force:
            return "requested"
        reason = gate.reason_to_commit(view)
        if reason == "budget full":
            return reason
        unannounced = self._collection.announce and FOLD_COMING.slot not in view.notes
        if reason is None and gate.planning_started(view) and view.state.sent.tokens < gate.threshold(self._frame):
            self._turn.events.append(Event(self._turn.now, "deferral", "the cache is warm", (), (), view.tokens))
        return None if unannounced or self._turn.call.stage == "retrieve" else reason

    def _consider(self, reason: gate.Reason) -> None:
        plan, turn = self.make_plan(), self._turn
        least = int(self._frame.budget * self._collection.min_commit)
        optional = reason in ("cache cold", "saving beats rewrite")
        pointless = reason == "requested" and not plan.edits and not turn.summary
        if pointless or (optional and (plan.violations or plan.tokens_freed < least)):
            turn.events += events.plan_events(self.view, plan, reason, committed=False)
            sent = replace(self.view.state.sent, replan_above=self.view.tokens + least // 2)
            self.view = View(self._frame, replace(self.view.state, sent=sent))
            return
        if plan.violations:
            turn.events += events.plan_events(self.view, plan, reason, committed=False)
            plan = plan_that_fits(self.view)
        turn.events += events.plan_events(self.view, plan, reason, committed=True)
        self.plan, self.view = plan, View(self._frame, plan.state)
        if leaving := [item for extension in self._extensions for item in extension.evictions(turn, self.view)]:
            self._evict(leaving)

    def _evict(self, leaving: Sequence[HeapObject]) -> None:
        """Write the same commit again without `leaving`, so that their deletion breaks the cache no second time."""
        heap, state = self._frame.heap, self.view.state
        assert state.commit
        state = replace(self._with_relics(state, leaving), commit=replace(state.commit, number=state.commit.number - 1))
        gone = {place for item in leaving for place in range(item.start, item.end)}
        self._turn.removals += [id for place in sorted(gone) if (id := heap.history[place].id)]
        staying = [item.address for item in heap.objects if item.start not in gone]
        heap.sync([message for place, message in enumerate(heap.history) if place not in gone])
        heap.former = []
        state = readdressed(state, {old: item.address for old, item in zip(staying, heap.objects, strict=False)})
        self.plan = plan_that_fits(View(self._frame, state))
        self.view = View(self._frame, self.plan.state)

    def _with_relics(self, state: State, leaving: Sequence[HeapObject]) -> State:
        room = int(self._frame.budget * self._frame.policy.layers.user_words)
        return replace(state, relics=with_relics_of(state, leaving, room))

    def _notes(self) -> list[Note]:
        view = self.view
        notes = [*self._frame.standing, *(n for e in self._extensions for n in e.notes(self._turn, view))]
        if self.plan:
            notes += reminder(view)
        elif self._collection.announce and gate.planning_started(view):
            notes.append(FOLD_COMING)
        return unseen(view, notes)

    def _attach(self, notes: list[Note]) -> View:
        unsent = bool(self._turn.arrivals or self.plan) or self._turn.call.stage == "retrieve"
        return attach(self.view, notes, unsent=unsent)
