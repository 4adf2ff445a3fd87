"""Call the user's model for the quiz, never paying twice for a request, or only estimate what the calls would cost."""

import json
from collections.abc import Callable
from itertools import count
from typing import Any, TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage

from langgraph_ctxgc.errors import ContextGCError, SettingsError
from langgraph_ctxgc.formats.unicode import encodable, sha256
from langgraph_ctxgc.replay.quiz.grades import QuizEstimate
from langgraph_ctxgc.replay.quiz.journal import Journal
from langgraph_ctxgc.tokens import count_tokens

T = TypeVar("T")
Schema = dict[str, Any] | None
"""The JSON schema of a reply."""

_PAID_ATTEMPTS = 3
_REMINDER = "\n\nAn earlier reply to this could not be used. Follow the format exactly, and write nothing else."


class UnusableReply(Exception):
    """The model answered, but not in the form that was asked for."""


def chat_model(model: object) -> BaseChatModel:
    if isinstance(model, BaseChatModel):
        return model
    if not isinstance(model, str) or not model.strip():
        raise SettingsError(f'model is {model!r}. Give a chat model, or its name as "provider:name".')
    from langchain.chat_models import init_chat_model

    try:
        return init_chat_model(model)
    except Exception as error:  # Each provider's package has errors of its own, for a missing key above all.
        raise SettingsError(f'The model {model!r} cannot be used. Name it as "provider:name". {error}') from error


def name_of(model: BaseChatModel) -> str:
    known = model._get_ls_params()
    return ":".join(filter(None, [known.get("ls_provider"), known.get("ls_model_name")])) or model._llm_type


class Asker:
    """Asks the model, unless the journal has the reply. `on_call` is given the purpose of each paid call."""

    def __init__(self, model: BaseChatModel, journal: Journal, on_call: Callable[[str], object] | None = None) -> None:
        self._model, self._journal, self._on_call = model, journal, on_call
        self.name = name_of(model)
        self._calls = self._input = self._output = 0
        self._reused: set[str] = set()
        self._earlier = set(journal.replies)

    @property
    def spent(self) -> QuizEstimate:
        return QuizEstimate(self._calls, self._input, self._output, len(self._reused))

    def ask(
        self, purpose: str, prompt: str, read: Callable[[str], T], *, likely: T, tokens: int, schema: Schema = None
    ) -> T:
        """The reply as `read` parses it. If that raises UnusableReply, ask again, up to three paid times in a run.

        A Rehearsal returns `likely` instead, and counts `tokens` for the reply.
        """
        paid = 0
        for attempt in count():
            text = encodable(prompt + _REMINDER * bool(attempt))
            key = sha256(json.dumps([self.name, attempt, text]))
            if key in self._earlier:
                self._reused.add(key)
            if key not in self._journal.replies:
                # Plain text works with every provider, so the schema is only enforced on every other attempt.
                if not self._pay(purpose, key, text, tokens, schema if attempt % 2 else None):
                    return likely
                paid += 1
            try:
                return read(self._journal.replies[key])
            except UnusableReply as error:
                if paid == _PAID_ATTEMPTS:
                    raise UnusableReply(f"the model's {purpose} could not be used: {error}") from error
        raise AssertionError("count() does not end")

    def _pay(self, purpose: str, key: str, text: str, expected: int, schema: Schema) -> bool:
        """Make the call and add its reply to the journal. Returns whether there is a reply now."""
        try:
            reply = self._structured(text, schema) if schema else self._model.invoke([HumanMessage(text)])
        except Exception as error:
            kept = f"What was paid for is in {self._journal.path}: run the same quiz again to go on."
            raise ContextGCError(
                f"The model failed at the {purpose}: {type(error).__name__}: {error}\n"
                + (kept if self._journal.path else "Give a journal to be able to go on after a failure.")
            ) from error
        self._journal.add(key, str(reply.text))
        usage: Any = reply.usage_metadata or {}
        self._count(
            usage.get("input_tokens") or count_tokens(text), usage.get("output_tokens") or count_tokens(reply.text)
        )
        if self._on_call:
            self._on_call(purpose)
        return True

    def _structured(self, text: str, schema: dict[str, Any]) -> AIMessage:
        try:
            model = self._model.with_structured_output({"title": "reply", **schema}, include_raw=True)
            given: Any = model.invoke([HumanMessage(text)])
        except Exception:  # Not every model has it. If the model is down, the next attempt will say so.
            return AIMessage("")
        content = json.dumps(given["parsed"]) if given["parsed"] else given["raw"].content
        return AIMessage(content, usage_metadata=given["raw"].usage_metadata)

    def _count(self, input_tokens: int, output_tokens: int) -> None:
        self._calls += 1
        self._input += input_tokens
        self._output += output_tokens


class Rehearsal(Asker):
    """Counts what an Asker would spend, and calls no model."""

    def __init__(self, model: BaseChatModel, journal: Journal) -> None:
        super().__init__(model, journal)
        self._counted: set[str] = set()

    def _pay(self, purpose: str, key: str, text: str, expected: int, schema: Schema) -> bool:
        if key not in self._counted:
            self._counted.add(key)
            self._count(count_tokens(text), expected)
        return False
