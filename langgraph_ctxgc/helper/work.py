"""The helper model's part in a model call: what it has ready, and what it is given next."""

from langchain_core.language_models import BaseChatModel

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.facts.access import FactEngines
from langgraph_ctxgc.helper.extraction import Extraction
from langgraph_ctxgc.helper.jobs import Jobs
from langgraph_ctxgc.helper.proposals import Proposals
from langgraph_ctxgc.helper.summaries import Summaries
from langgraph_ctxgc.settings import Pass
from langgraph_ctxgc.state import Summary
from langgraph_ctxgc.state_keys import Entries
from langgraph_ctxgc.usage.metering import HelperBills
from langgraph_ctxgc.view.view import View


class HelperWork:
    def __init__(self, model: BaseChatModel, engines: FactEngines, bills: HelperBills, *, summarises: bool) -> None:
        self.jobs = Jobs(model, engines, bills)
        self.extraction = Extraction(self.jobs, engines)
        self._summaries = Summaries(self.jobs) if summarises else None
        self._proposals = Proposals(self.jobs) if engines.memory.helper_edits else None

    def summary(self, context: CallContext) -> Summary | None:
        return self._summaries.prepared(context) if self._summaries else None

    def passes(self, context: CallContext) -> list[Pass]:
        return self._proposals.passes(context) if self._proposals else []

    def start_jobs(self, context: CallContext, view: View) -> Entries:
        origin = context.call.origin
        if origin.store is None:
            return {}
        marks = self.extraction.start_if_due(context, view)
        if self._summaries:
            self._summaries.start_if_due(origin, view)
        if self._proposals:
            self._proposals.start_if_due(origin, view)
        return marks
