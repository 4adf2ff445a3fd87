"""When the helper model is given work, and how its results join later calls. No call ever waits for it."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel

from langgraph_ctxgc.core.gate import threshold
from langgraph_ctxgc.core.heap import Heap
from langgraph_ctxgc.core.ledgers.failures import open_failures
from langgraph_ctxgc.core.objects import HeapObject
from langgraph_ctxgc.core.passes import Draft
from langgraph_ctxgc.core.passes.mask import mask_bulk
from langgraph_ctxgc.core.plan import Plan, free_room
from langgraph_ctxgc.core.recall import whole_text
from langgraph_ctxgc.core.state import Commit, Edit, State, Summary
from langgraph_ctxgc.core.view import View
from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.facts.fact import Fact
from langgraph_ctxgc.helper.edits import Proposal
from langgraph_ctxgc.helper.findings import Finding
from langgraph_ctxgc.helper.meter import Usage
from langgraph_ctxgc.helper.model import Helper
from langgraph_ctxgc.helper.steps import Step
from langgraph_ctxgc.runtime.call import Extension, Site, Turn
from langgraph_ctxgc.runtime.lessons import evidence_of
from langgraph_ctxgc.runtime.library import Library
from langgraph_ctxgc.store.audit import Entry, Event
from langgraph_ctxgc.tokens import count_tokens

HELPER = "helper model"
_SUBJECT = "helper: "  # keeps what it read in a tool's output from superseding a fact of the application
_EXTRACT_AT, _PROPOSE_AT = 0.25, 0.5  # shares of the budget
_SUMMARISE_AT = 0.8  # of the size at which planning starts
_LEAST_GAIN = 4  # how many times larger than a summary its new steps must be
_SUMMARY_SHARE, _SHORTEST_SUMMARY = 0.35, 60  # of the digest; tokens
_LEAST_EPISODE = 2
_MOST_STEPS, _MOST_SUBJECTS, _MOST_NAMES, _MOST_FAILURES = 300, 30, 12, 3
_MOST_REMEMBERED = 4000


@dataclass(eq=False)
class _Owner:
    """The conversation that a job is for."""

    site: Site
    deleted: bool = False


@dataclass(frozen=True)
class _ProposedEdits:
    proposals: Sequence[Proposal]

    def propose(self, draft: Draft) -> Iterator[Edit]:
        reason = "the helper model proposed it"  # Its own words would reach the prompt unquoted, in a stub.
        actions = {proposal.address: proposal.action for proposal in self.proposals}
        for item in draft.objects:
            if (action := actions.get(item.address)) == "mask":
                yield from mask_bulk(item, reason)
            elif action == "prune":
                yield from (Edit("prune", x.address, reason) for x in item.exchanges if x.succeeded)
            elif action == "fold":
                yield Edit("fold", item.address, reason)


class Assistance(Extension):
    def __init__(self, model: BaseChatModel, library: Library) -> None:
        self._library = library
        self._helper = Helper(
            model, clock=library.clock, count=count_tokens, on_usage=self._bill, timeout=library.memory.helper_timeout
        )
        self._owners: weakref.WeakValueDictionary[Hashable, _Owner] = weakref.WeakValueDictionary()
        # Jobs given and their results, by thread and by a hash of the history they were made from. Only a cache.
        self._jobs: OrderedDict[tuple[Hashable, ...], Any] = OrderedDict()
        self._lock = threading.Lock()

    def begin(self, turn: Turn) -> None:
        site, commit = turn.call.site, turn.state.commit
        self._helper.warn_of_trouble()
        turn.summary = self._prepared_summary(turn)
        if proposals := self._jobs.get(_key(site, "edits", _round(turn.heap, commit))):
            turn.passes.append(_ProposedEdits(proposals))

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
        if view.tokens >= _SUMMARISE_AT * threshold(view.frame):  # A run that ends sooner has no use for one.
            self._prepare_summary(site, view)
        if self._library.memory.helper_edits and view.tokens >= _PROPOSE_AT * view.frame.budget:
            self._ask_for_edits(site, view)

    def finished(self, site: Site, heap: Heap, state: State) -> State:
        return self._task_ended(site, heap.objects, state) if site.store and heap.objects else state

    def forget(self, thread_id: str) -> None:
        """Work in flight must not bring a deleted thread back."""
        with self._lock:
            for key, owner in list(self._owners.items()):
                if owner.site.thread_id == thread_id:
                    owner.deleted = True
                    del self._owners[key]
            for job in [job for job in self._jobs if job[0] == thread_id]:
                del self._jobs[job]

    def close(self) -> None:
        self._helper.wait()

    def _task_ended(self, site: Site, objects: Sequence[HeapObject], state: State) -> State:
        memory = self._library.memory
        if memory.namespace or memory.namespace_from:  # Other threads cannot wait for this one to fill up.
            state = self._extract(site, self._since(site, "read", objects, state), state)
        episode, owner = self._since(site, "distilled", objects, state), self._owner(site)
        if self._has_home(site) and sum(bool(item.exchanges) for item in episode) >= _LEAST_EPISODE:
            taken = self._helper.distil(owner, _steps(episode), partial(self._keep, owner, episode))
            state = self._marked(site, "distilled", episode[-1], state) if taken else state
        return state

    def _extract(self, site: Site, unread: Sequence[HeapObject], state: State) -> State:
        owner = self._owner(site)
        if not unread or not self._has_home(site):
            return state
        keep, subjects = partial(self._keep, owner, unread), partial(self._subjects, site)
        taken = self._helper.extract(owner, _steps(unread), keep, subjects)
        return self._marked(site, "read", unread[-1], state) if taken else state

    def _prepared_summary(self, turn: Turn) -> Summary | None:
        """The latest, if it was made from this very history and reaches further than the one in the digest."""
        heap, commit = turn.heap, turn.state.commit
        summary, chain = self._jobs.get(_key(turn.call.site, "summary", heap.objects[0])) or (None, None)
        through = heap.get(summary.through) if summary else None
        return summary if through and through.chain == chain and through.index >= _uncovered(heap, commit) else None

    def _prepare_summary(self, site: Site, view: View) -> None:
        """Of what the coming commit will have folded. Once between commits, and never while one waits to be shown."""
        heap, commit, waiting = view.heap, view.state.commit, view.frame.summary
        earlier = commit.summary if commit else None
        given = _key(site, "summarising", _round(heap, commit))
        if given in self._jobs or (waiting and not (earlier and earlier.through == waiting.through)):
            return
        draft = Draft(view, room := free_room(view))
        old = [item for item in draft.older_than(draft.recent_tokens + draft.masked_tokens) if item.kind == "step"]
        through = old[-1] if old else heap.get(commit.folded_through if commit else None)
        most = int(room * view.frame.policy.layers.digest * _SUMMARY_SHARE)
        if through is None or most < _SHORTEST_SUMMARY:
            return
        covered = heap.objects[_uncovered(heap, commit) : through.index + 1][-_MOST_STEPS:]
        if sum(passage.tokens for item in covered for passage in item.passages) < _LEAST_GAIN * most:
            return
        steps = [*([("earlier summary", earlier.text)] if earlier else []), *_steps(covered)]
        owner, key, chain = self._owner(site), _key(site, "summary", heap.objects[0]), through.chain

        def done(text: str) -> None:
            self._remember(owner, key, (Summary(through.address, text), chain))

        if self._helper.summarise(owner, steps, done, keep=_must_keep(view, covered), max_tokens=most):
            self._remember(owner, given, None)

    def _ask_for_edits(self, site: Site, view: View) -> None:
        if (key := _key(site, "edits", _round(view.heap, view.state.commit))) in self._jobs:
            return
        owner, goal = self._owner(site), view.heap.latest_user.text if view.heap.latest_user else ""
        steps = _steps([item for item in view.shown if item.kind == "step"])
        if steps and self._helper.propose(owner, steps, partial(self._remember, owner, key), goal=goal):
            self._remember(owner, key, None)

    def _since(self, site: Site, mark: str, objects: Sequence[HeapObject], state: State) -> Sequence[HeapObject]:
        """A mark is kept in the state, and in memory too for graphs that keep no state."""
        start, address = len(objects), state.extras.get(HELPER, {}).get(mark)
        while start and len(objects) - start < _MOST_STEPS:
            if objects[start - 1].address == address or _key(site, mark, objects[start - 1]) in self._jobs:
                break
            start -= 1
        return objects[start:]

    def _marked(self, site: Site, mark: str, item: HeapObject, state: State) -> State:
        self._remember(self._owner(site), _key(site, mark, item), None)
        return replace(state, extras={**state.extras, HELPER: {**state.extras.get(HELPER, {}), mark: item.address}})

    def _remember(self, owner: _Owner, key: tuple[Hashable, ...], result: object) -> None:
        """None notes that the job was given. Its result may have come first."""
        with self._lock:
            if not owner.deleted:
                self._jobs[key] = result or self._jobs.get(key)
            if len(self._jobs) > _MOST_REMEMBERED:
                self._jobs.popitem(last=False)

    def _owner(self, site: Site) -> _Owner:
        if site.scope is None:
            return _Owner(site)
        with self._lock:
            return self._owners.setdefault((site.scope, id(site.store), self._library.namespace(site)), _Owner(site))

    def _has_home(self, site: Site) -> bool:
        return site.thread_id is not None or self._library.namespace(site) is not None

    def _subjects(self, site: Site) -> list[str]:
        with suppress(StoreError):
            if (reach := self._library.at(site)) and reach.home:
                subjects = reach.engine.table.latest_subjects(reach.home, _MOST_SUBJECTS)
                return [subject.removeprefix(_SUBJECT) for subject in subjects if subject.startswith(_SUBJECT)]
        return []

    def _keep(self, owner: _Owner, read: Sequence[HeapObject], findings: Sequence[Finding]) -> None:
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

    def _bill(self, owner: _Owner, usage: Usage) -> None:
        site = owner.site
        if site.store and site.scope and not owner.deleted:
            with suppress(StoreError):  # The next model call warns of it.
                site.store.audit.append(
                    site.scope, [Entry(Event(self._library.clock(), "helper", detail=asdict(usage)))]
                )


def _key(site: Site, job: str, item: HeapObject) -> tuple[Hashable, ...]:
    return (site.thread_id, site.namespace, job, item.address, item.chain)


def _round(heap: Heap, commit: Commit | None) -> HeapObject:
    """Where the stretch since the last commit began."""
    return (heap.get(commit.at) if commit else None) or heap.objects[0]


def _uncovered(heap: Heap, commit: Commit | None) -> int:
    """The index of the first object that the digest's summary does not cover."""
    through = heap.get(commit.summary.through) if commit and commit.summary else None
    return through.index + 1 if through else 0


def _steps(objects: Sequence[HeapObject]) -> list[Step]:
    return [(o.address, f"[the user said]\n{o.text}" if o.kind == "user" else whole_text(o)) for o in objects]


def _must_keep(view: View, folded: Sequence[HeapObject]) -> list[str]:
    """Blocks, and the names that recent calls use. Pins and failure records also stand beside any summary."""
    known = {name for item in folded for passage in item.passages for name in passage.names}
    recent = [item for item in view.shown if item.index > folded[-1].index]
    used = (name for item in reversed(recent) for x in item.exchanges for name in x.arguments.names)
    blocks = [record.address for record in open_failures(folded, {}) if record.lasting]
    return blocks[:_MOST_FAILURES] + [name for name in dict.fromkeys(used) if name in known][:_MOST_NAMES]
