"""Has the helper model read each step once for facts, and each finished task for rules."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from langgraph_ctxgc.core.heap import Heap
from langgraph_ctxgc.core.objects import HeapObject
from langgraph_ctxgc.core.plan import Plan
from langgraph_ctxgc.core.state import State
from langgraph_ctxgc.core.view import View
from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.facts.fact import Fact
from langgraph_ctxgc.helper.findings import Finding
from langgraph_ctxgc.runtime.assistance.jobs import MOST_STEPS, Jobs, Key, Owner, as_steps, job_key
from langgraph_ctxgc.runtime.call import Extension, Site, Turn
from langgraph_ctxgc.runtime.lessons import evidence_of
from langgraph_ctxgc.runtime.library import Library

HELPER = "helper model"
_SUBJECT = "helper: "  # keeps what it read in a tool's output from superseding a fact of the application
_EXTRACT_AT = 0.25  # of the budget
_LEAST_EPISODE = 2
_MOST_SUBJECTS = 30


class Extraction(Extension):
    def __init__(self, jobs: Jobs, library: Library) -> None:
        self._jobs, self._library = jobs, library

    def end(self, turn: Turn, view: View, plan: Plan | None) -> None:
        site, heap = turn.call.site, turn.heap
        if site.store is None:
            return
        # Behind a collector node or a hook no reply is seen, so a task's end shows only with the next request.
        *_, before, last, newest = [None, None, *heap.objects[-3:]]
        if before and last and newest and newest.kind == "user" and last.kind == "step" and not last.exchanges:
            turn.state = self._task_ended(site, heap.objects[: before.index + 1], turn.state)
        unread = self._since(site, "read", heap.objects, turn.state)
        if plan or sum(view.rendering(item).tokens for item in unread) >= _EXTRACT_AT * view.frame.budget:
            turn.state = self._extract(site, unread, turn.state)

    def finished(self, site: Site, heap: Heap, state: State) -> State:
        return self._task_ended(site, heap.objects, state) if site.store and heap.objects else state

    def _task_ended(self, site: Site, objects: Sequence[HeapObject], state: State) -> State:
        memory = self._library.memory
        if memory.namespace or memory.namespace_from:  # Other threads cannot wait for this one to fill up.
            state = self._extract(site, self._since(site, "read", objects, state), state)
        episode, owner = self._since(site, "distilled", objects, state), self._jobs.owner(site)
        if self._has_home(site) and sum(bool(item.exchanges) for item in episode) >= _LEAST_EPISODE:
            taken = self._jobs.helper.distil(owner, as_steps(episode), partial(self._keep, owner, episode))
            state = self._marked(site, "distilled", episode[-1], state) if taken else state
        return state

    def _extract(self, site: Site, unread: Sequence[HeapObject], state: State) -> State:
        owner = self._jobs.owner(site)
        if not unread or not self._has_home(site):
            return state
        keep, subjects = partial(self._keep, owner, unread), partial(self._subjects, site)
        taken = self._jobs.helper.extract(owner, as_steps(unread), keep, subjects)
        return self._marked(site, "read", unread[-1], state) if taken else state

    def _since(self, site: Site, mark: str, objects: Sequence[HeapObject], state: State) -> Sequence[HeapObject]:
        """A mark is kept in the state, and in memory too for graphs that keep no state."""
        start, address = len(objects), state.extras.get(HELPER, {}).get(mark)
        while start and len(objects) - start < MOST_STEPS:
            if objects[start - 1].address == address or self._jobs.was_given(self._key(site, mark, objects[start - 1])):
                break
            start -= 1
        return objects[start:]

    def _marked(self, site: Site, mark: str, item: HeapObject, state: State) -> State:
        self._jobs.remember(self._jobs.owner(site), self._key(site, mark, item), None)
        return replace(state, extras={**state.extras, HELPER: {**state.extras.get(HELPER, {}), mark: item.address}})

    def _key(self, site: Site, mark: str, item: HeapObject) -> Key:
        """Without a thread, only their namespaces tell two users who say the same apart."""
        return (*job_key(site, mark, item), self._library.namespace(site))

    def _has_home(self, site: Site) -> bool:
        return site.thread_id is not None or self._library.namespace(site) is not None

    def _subjects(self, site: Site) -> list[str]:
        with suppress(StoreError):
            if (reach := self._library.at(site)) and reach.home:
                subjects = reach.engine.table.latest_subjects(reach.home, _MOST_SUBJECTS)
                return [subject.removeprefix(_SUBJECT) for subject in subjects if subject.startswith(_SUBJECT)]
        return []

    def _keep(self, owner: Owner, read: Sequence[HeapObject], findings: Sequence[Finding]) -> None:
        reach, objects = self._library.at(owner.site), {item.address: item for item in read}
        for found in findings:
            if reach and not owner.deleted and (scope := reach.home_of(found.type)):
                fact = Fact(
                    found.text,
                    HELPER,
                    self._library.clock(),
                    found.type,
                    found.confidence,
                    subject=found.subject and _SUBJECT + found.subject,
                    mitigation=found.mitigation,
                    files=found.files,
                    symbols=found.symbols,
                    evidence=evidence_of(objects[found.address]),
                )
                reach.engine.add(scope, [fact])
