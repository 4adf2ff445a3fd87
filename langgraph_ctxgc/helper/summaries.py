"""Has the helper model summarise the old steps ahead of a commit, and offers that summary to the commit."""

from collections.abc import Sequence
from functools import partial

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.helper.jobs import MOST_STEPS, Jobs, as_steps, job_key, last_commit
from langgraph_ctxgc.helper.summary_prompt import summarise
from langgraph_ctxgc.history.failures import open_failures
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.planning.passes import Draft
from langgraph_ctxgc.state import Commit, Summary
from langgraph_ctxgc.view.fixed import free_room
from langgraph_ctxgc.view.gate import threshold
from langgraph_ctxgc.view.view import View

_SUMMARISE_AT = 0.8  # of the size at which planning starts
_LEAST_GAIN = 4  # how many times larger than a summary its new steps must be
_SUMMARY_SHARE, _SHORTEST_SUMMARY = 0.35, 60  # of the digest; tokens
_MOST_NAMES, _MOST_FAILURES = 12, 3


class Summaries:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def start_if_due(self, origin: CallOrigin, view: View) -> None:
        # A run that ends sooner has no use for one, and neither has an agent that writes its own notes.
        if view.tokens >= _SUMMARISE_AT * threshold(view.inputs) and not view.inputs.policy.handoff:
            self._prepare_summary(origin, view)

    def prepared(self, context: CallContext) -> Summary | None:
        """The latest summary, if it was made from this very history and reaches further than the digest's."""
        heap, commit = context.heap, context.state.commit
        summary, chain = self._jobs.result(job_key(context.call.origin, "summary", heap.objects[0])) or (None, None)
        through = heap.get(summary.through) if summary else None
        return summary if through and through.chain == chain and through.index >= _uncovered(heap, commit) else None

    def _prepare_summary(self, origin: CallOrigin, view: View) -> None:
        """Ask for a summary of what the next commit will fold: once between commits, and not while one is ready."""
        heap, commit, waiting = view.heap, view.state.commit, view.inputs.summary
        earlier = commit.summary if commit else None
        given = job_key(origin, "summarising", last_commit(heap, commit))
        if self._jobs.was_given(given) or (waiting and not (earlier and earlier.through == waiting.through)):
            return
        draft = Draft(view, room := free_room(view))
        old = [item for item in draft.older_than(draft.recent_tokens + draft.masked_tokens) if item.kind == "step"]
        through = old[-1] if old else heap.get(commit.folded_through if commit else None)
        most = int(room * view.inputs.policy.layers.digest * _SUMMARY_SHARE)
        if through is None or most < _SHORTEST_SUMMARY:
            return
        covered = heap.objects[_uncovered(heap, commit) : through.index + 1][-MOST_STEPS:]
        if sum(passage.tokens for item in covered for passage in item.passages) < _LEAST_GAIN * most:
            return
        steps = [*([("earlier summary", earlier.text)] if earlier else []), *as_steps(covered)]
        owner, key, chain = self._jobs.owner(origin), job_key(origin, "summary", heap.objects[0]), through.chain

        def done(text: str) -> None:
            self._jobs.remember(owner, key, (Summary(through.address, text), chain))

        call = partial(summarise, steps=steps, keep=_must_keep(view, covered), max_tokens=most)
        if self._jobs.helper.submit(owner, "summarising", [call], done, queue_up=False):
            self._jobs.remember(owner, given, None)


def _uncovered(heap: Heap, commit: Commit | None) -> int:
    """The index of the first object that the digest's summary does not cover."""
    through = heap.get(commit.summary.through) if commit and commit.summary else None
    return through.index + 1 if through else 0


def _must_keep(view: View, folded: Sequence[HeapObject]) -> list[str]:
    """What a summary must mention: the addresses of lasting failures, and the names that recent calls use."""
    known = {name for item in folded for passage in item.passages for name in passage.names}
    recent = [item for item in view.shown if item.index > folded[-1].index]
    used = (name for item in reversed(recent) for x in item.exchanges for name in x.arguments.names)
    blocks = [record.address for record in open_failures(folded, {}) if record.lasting]
    return blocks[:_MOST_FAILURES] + [name for name in dict.fromkeys(used) if name in known][:_MOST_NAMES]
