"""Asks the helper model for edits once between commits, and makes a pass of its answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.helper.jobs import Jobs, as_steps, job_key, last_commit
from langgraph_ctxgc.helper.proposal_prompt import Proposal, propose
from langgraph_ctxgc.planning.passes import Draft, mask_bulk
from langgraph_ctxgc.settings import Pass
from langgraph_ctxgc.state import Edit
from langgraph_ctxgc.view.view import View

_PROPOSE_AT = 0.5  # of the budget


class Proposals:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def passes(self, context: CallContext) -> list[Pass]:
        key = job_key(context.call.origin, "edits", last_commit(context.heap, context.state.commit))
        return [_ProposedEdits(proposals)] if (proposals := self._jobs.result(key)) else []

    def start_if_due(self, origin: CallOrigin, view: View) -> None:
        key = job_key(origin, "edits", last_commit(view.heap, view.state.commit))
        if view.tokens < _PROPOSE_AT * view.inputs.budget or self._jobs.was_given(key):
            return
        owner, goal = self._jobs.owner(origin), view.heap.latest_user.text if view.heap.latest_user else ""
        steps = as_steps([item for item in view.shown if item.kind == "step"])
        call, done = partial(propose, steps=steps, goal=goal), partial(self._jobs.remember, owner, key)
        if steps and self._jobs.helper.submit(owner, "proposing edits", [call], done, queue_up=False):
            self._jobs.remember(owner, key, None)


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
