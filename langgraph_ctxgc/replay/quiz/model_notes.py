"""Have the quiz's model write the collector's handoff notes and the summariser's summaries."""

from dataclasses import replace

from langchain_core.messages import AIMessage

from langgraph_ctxgc.calls.model_call import Errand
from langgraph_ctxgc.context_gc import ContextGC
from langgraph_ctxgc.handoff.handoff import PRICE, Handoff
from langgraph_ctxgc.handoff.instruction import flaw_of
from langgraph_ctxgc.replay.conditions import Conditions
from langgraph_ctxgc.replay.policies import CollectorPolicy, filler, filler_tokens
from langgraph_ctxgc.replay.quiz.asking import Asker, UnusableReply
from langgraph_ctxgc.replay.quiz.reading import transcript, with_record


class CollectorWithNotes(CollectorPolicy):
    """The collector with notes that `asker` writes, or with none if it is None, whatever `gc` says about handoff."""

    def __init__(self, gc: ContextGC, conditions: Conditions, schema_tokens: int, asker: Asker | None) -> None:
        super().__init__(gc, conditions, schema_tokens)
        options, alerts = self._collector.options, self._collector.alerts
        options = replace(options, policy=replace(options.policy, handoff=PRICE if asker else None))
        self._collector = replace(
            self._collector, options=options, handoff=Handoff(options.clock, alerts) if asker else None
        )
        self._call = replace(self._call, runs_errands=asker is not None)
        self._asker = asker
        self.flaws: list[str] = []
        """Why the collector threw notes away."""

    def _note(self, errand: Errand) -> str:
        assert self._asker
        *conversation, instruction = errand.messages
        text = with_record(transcript(conversation), instruction.text)
        note = write_note(self._asker, "handoff note", text, errand.most_tokens)
        self.flaws += filter(None, [flaw_of(AIMessage(note), errand.most_tokens)])
        return note


def write_note(asker: Asker, purpose: str, request: str, room: int) -> str:
    """Ask the model for a note or a summary. The estimate assumes that it stays within `room` tokens."""

    def read(reply: str) -> str:
        if not reply.strip():
            raise UnusableReply("it is empty")
        return reply

    return asker.ask(purpose, request, read, likely=filler(request, room), tokens=filler_tokens(room))
