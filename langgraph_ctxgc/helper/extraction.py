"""Has the helper model read each step once for facts, and each finished task for rules."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.facts.access import FactEngines
from langgraph_ctxgc.facts.fact import Fact
from langgraph_ctxgc.facts.lessons import evidence_of
from langgraph_ctxgc.helper.extraction_prompt import Finding, distil, extract
from langgraph_ctxgc.helper.helper_model import Owner
from langgraph_ctxgc.helper.jobs import MOST_STEPS, JobKey, Jobs, as_steps, job_key
from langgraph_ctxgc.helper.quoted_steps import batches
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.state import State
from langgraph_ctxgc.state_keys import Entries, StateKey
from langgraph_ctxgc.view.view import View

HELPER = "helper model"
_SUBJECT = "helper: "  # keeps what it read in a tool's output from superseding a fact of the application
_EXTRACT_AT = 0.25  # of the budget
_LEAST_EPISODE = 2
_MOST_SUBJECTS = 30

_Marks = dict[str, str]
"""The addresses up to which the helper has "read" and "distilled"."""
_MARKS = StateKey(HELPER, _Marks)


class Extraction:
    def __init__(self, jobs: Jobs, engines: FactEngines) -> None:
        self._jobs, self._engines = jobs, engines

    def start_if_due(self, context: CallContext, view: View) -> Entries:
        origin, heap, marks = context.call.origin, context.heap, _MARKS.get(view.state) or {}
        # Behind a collector node or a hook no reply is seen, so a task's end shows only with the next request.
        *_, before, last, newest = [None, None, *heap.objects[-3:]]
        if before and last and newest and newest.kind == "user" and last.kind == "step" and not last.exchanges:
            marks = self._close_task(origin, heap.objects[: before.index + 1], marks)
        unread = self._since(origin, "read", heap.objects, marks)
        if context.committed or sum(view.rendering(item).tokens for item in unread) >= _EXTRACT_AT * view.inputs.budget:
            marks = self._extract(origin, unread, marks)
        return _MARKS.set(marks or None)

    def task_ended(self, origin: CallOrigin, heap: Heap, state: State) -> Entries:
        if not origin.store or not heap.objects:
            return {}
        return _MARKS.set(self._close_task(origin, heap.objects, _MARKS.get(state) or {}) or None)

    def _close_task(self, origin: CallOrigin, objects: Sequence[HeapObject], marks: _Marks) -> _Marks:
        memory = self._engines.memory
        if memory.namespace or memory.namespace_from:  # Other threads cannot wait for this one to fill up.
            marks = self._extract(origin, self._since(origin, "read", objects, marks), marks)
        episode, owner = self._since(origin, "distilled", objects, marks), self._jobs.owner(origin)
        if self._has_home(origin) and sum(bool(item.exchanges) for item in episode) >= _LEAST_EPISODE:
            call, keep = partial(distil, steps=as_steps(episode)), partial(self._keep, owner, episode)
            taken = self._jobs.helper.submit(owner, "distilling", [call], keep, queue_up=True)
            marks = self._marked(origin, "distilled", episode[-1], marks) if taken else marks
        return marks

    def _extract(self, origin: CallOrigin, unread: Sequence[HeapObject], marks: _Marks) -> _Marks:
        owner = self._jobs.owner(origin)
        if not unread or not self._has_home(origin):
            return marks
        keep, subjects = partial(self._keep, owner, unread), partial(self._subjects, origin)
        calls = [partial(extract, steps=batch, subjects=subjects) for batch in batches(as_steps(unread))]
        taken = self._jobs.helper.submit(owner, "extraction", calls, keep, queue_up=True)
        return self._marked(origin, "read", unread[-1], marks) if taken else marks

    def _since(
        self, origin: CallOrigin, mark: str, objects: Sequence[HeapObject], marks: _Marks
    ) -> Sequence[HeapObject]:
        """The objects after a mark. It is kept in the state, and in memory too for graphs that keep no state."""
        start, address = len(objects), marks.get(mark)
        while start and len(objects) - start < MOST_STEPS:
            if objects[start - 1].address == address or self._jobs.was_given(
                self._key(origin, mark, objects[start - 1])
            ):
                break
            start -= 1
        return objects[start:]

    def _marked(self, origin: CallOrigin, mark: str, item: HeapObject, marks: _Marks) -> _Marks:
        self._jobs.remember(self._jobs.owner(origin), self._key(origin, mark, item), None)
        return {**marks, mark: item.address}

    def _key(self, origin: CallOrigin, mark: str, item: HeapObject) -> JobKey:
        """The key of a mark in memory. It has the namespace, which tells users apart where there is no thread."""
        return (*job_key(origin, mark, item), self._engines.namespace(origin))

    def _has_home(self, origin: CallOrigin) -> bool:
        return origin.thread_id is not None or self._engines.namespace(origin) is not None

    def _subjects(self, origin: CallOrigin) -> list[str]:
        with suppress(StoreError):
            if (access := self._engines.at(origin)) and access.home:
                subjects = access.engine.table.latest_subjects(access.home, _MOST_SUBJECTS)
                return [subject.removeprefix(_SUBJECT) for subject in subjects if subject.startswith(_SUBJECT)]
        return []

    def _keep(self, owner: Owner, read: Sequence[HeapObject], findings: Sequence[Finding]) -> None:
        access, objects = self._engines.at(owner.origin), {item.address: item for item in read}
        for found in findings:
            if access and not owner.deleted and (scope := access.home_of(found.type)):
                fact = Fact(
                    found.text,
                    HELPER,
                    self._engines.clock(),
                    found.type,
                    found.confidence,
                    subject=found.subject and _SUBJECT + found.subject,
                    mitigation=found.mitigation,
                    files=found.files,
                    symbols=found.symbols,
                    evidence=evidence_of(objects[found.address]),
                )
                access.engine.add(scope, [fact])
