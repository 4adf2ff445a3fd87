"""A scripted helper model."""

import threading

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field

from tests.support.agents import Scripted


def note(text, address, quote, type="failure", **more):
    return {"text": text, "address": address, "quote": quote, "type": type, **more}


def notes(*arguments, **fields):
    calls = [{"name": "Note", "args": args, "id": f"note{n}"} for n, args in enumerate(arguments)]
    return AIMessage("", tool_calls=calls, **fields)


class HelperModel(BaseChatModel):
    """Gives its answers in turn, the last one for ever. Each is a text, a message, an error or a function."""

    answers: list
    requests: list = Field(default_factory=list)
    running: threading.Event = Field(default_factory=threading.Event)

    def model_post_init(self, context):
        self.running.set()

    @property
    def _llm_type(self):
        return "scripted-helper"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        request = "\n".join(message.text for message in messages)
        answer = self.answers[min(len(self.requests), len(self.answers) - 1)]
        self.requests.append(request)
        self.running.wait()
        answer = answer(request) if callable(answer) else answer
        if isinstance(answer, Exception):
            raise answer
        message = AIMessage(answer) if isinstance(answer, str) else answer.model_copy(deep=True)
        return ChatResult(generations=[ChatGeneration(message=message)])


def let_the_helper_finish():
    for thread in threading.enumerate():
        if thread.name == "ctxgc-helper":
            thread.join(30)


def unhurried(script):
    """A scripted agent is faster than any helper, so this one lets it finish before each reply."""
    return Scripted(script=[lambda _, item=item: let_the_helper_finish() or item for item in script])
