"""Finds the chat models inside bindings, fallbacks and chains."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

_PASSED_THROUGH = ("model_kwargs", "extra_body", "additional_model_request_fields")


@dataclass(frozen=True)
class BoundModel:
    """A chat model with the call arguments that were bound to it."""

    model: "BaseChatModel"
    arguments: Mapping[str, Any]

    def option(self, *names: str) -> Any:
        """The first of these options that is set, as a call argument or on the model."""
        for source in (self.arguments, vars(self.model)):
            for options in (source, *(source.get(name) for name in _PASSED_THROUGH)):
                if isinstance(options, Mapping):
                    for name in names:
                        if options.get(name):
                            return options[name]
        return None


def models_in(runnable: object, arguments: Mapping[str, Any] | None = None) -> Iterator[BoundModel]:
    """Every chat model that may answer a call of `runnable`, the first choice first."""
    from langchain_core.language_models import BaseChatModel
    from langchain_core.runnables import RunnableSequence, RunnableWithFallbacks
    from langchain_core.runnables.base import RunnableBindingBase
    from langchain_core.runnables.configurable import DynamicRunnable

    if isinstance(runnable, BaseChatModel):
        yield BoundModel(runnable, arguments or {})
    elif isinstance(runnable, RunnableBindingBase):
        yield from models_in(runnable.bound, {**runnable.kwargs, **(arguments or {})})
    elif isinstance(runnable, DynamicRunnable):
        yield from models_in(runnable.default, arguments)
    elif isinstance(runnable, RunnableWithFallbacks):
        for choice in runnable.runnables:
            yield from models_in(choice, arguments)
    elif isinstance(runnable, RunnableSequence):
        for step in runnable.steps:
            yield from models_in(step, arguments)
