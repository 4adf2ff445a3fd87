"""The collector with a model for its notes, and the prompt and bill that a policy ends a conversation with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_ctxgc.calls.model_call import Errand
from langgraph_ctxgc.context_gc import ContextGC
from langgraph_ctxgc.handoff.handoff import PRICE, Handoff
from langgraph_ctxgc.handoff.instruction import flaw_of
from langgraph_ctxgc.providers.catalog import Cache, Provider
from langgraph_ctxgc.replay.policies import CollectorPolicy, Prompt, Strategy, filler, filler_tokens
from langgraph_ctxgc.replay.quiz.asking import Asker, UnusableReply
from langgraph_ctxgc.replay.quiz.reading import transcript, with_record
from langgraph_ctxgc.replay.recording import Recording
from langgraph_ctxgc.replay.score import play


@dataclass(frozen=True)
class Ending:
    """Where a policy stands at the last model call."""

    prompt: Sequence[BaseMessage]
    tokens: int
    bill: float
    """Dollars, for all calls up to it."""


def ending(recording: Recording, policy: Strategy, budget: int, cache: Cache, price: float) -> Ending:
    watched = _Watched(policy)
    outcome = play(recording, watched, budget=budget, cache=cache, price=price)
    return Ending(watched.last, outcome.calls[-1].tokens, outcome.score.bill)


class _Watched:
    def __init__(self, policy: Strategy) -> None:
        self._policy = policy
        self.last: list[BaseMessage] = []

    def prompt(self, new: Sequence[BaseMessage], time: float) -> Prompt:
        prompt = self._policy.prompt(new, time)
        self.last = prompt.messages
        return prompt


class CollectorWithNotes(CollectorPolicy):
    """The collector with the user's settings, but with handoff notes exactly if there is an asker to write them."""

    def __init__(self, gc: ContextGC, budget: int, provider: Provider, schema_tokens: int, asker: Asker | None) -> None:
        super().__init__(gc, budget, provider, schema_tokens)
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
    """`room` bounds the size that a rehearsal assumes."""

    def read(reply: str) -> str:
        if not reply.strip():
            raise UnusableReply("it is empty")
        return reply

    return asker.ask(purpose, request, read, likely=filler(request, room), tokens=filler_tokens(room))
