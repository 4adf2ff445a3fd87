"""Clear errors for common mistakes, such as `middleware=[gc]`. LangChain's own would not name the cure."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from langgraph_ctxgc.errors import SettingsError

F = TypeVar("F", bound=Callable[..., Any])

USE_MIDDLEWARE = "For create_agent and create_deep_agent, write middleware=[gc.middleware()]."


class WrongPlace(SettingsError, AttributeError):
    """An AttributeError too, so that `hasattr` and `inspect` still work."""


class Lacks:
    """An attribute that LangChain reads only of another kind of object."""

    def __init__(self, message: str) -> None:
        self._message = message

    def __get__(self, *_: Any) -> NoReturn:
        raise WrongPlace(self._message)


class _NoTools:
    def __iter__(self) -> NoReturn:
        raise SettingsError(f"gc.middleware must be called. {USE_MIDDLEWARE}")


def must_be_called(method: F) -> F:
    """For `middleware=[gc.middleware]`. LangChain first reads each middleware's name and goes through its tools."""
    vars(method).update(name="gc.middleware", tools=_NoTools())
    return method


class NotAPart:
    """A ContextGC makes the parts that go into a graph, and is none itself."""

    name = wrap_tool_call = Lacks(f"A ContextGC is no middleware, but makes one. {USE_MIDDLEWARE}")
    raise_error = Lacks(f"A ContextGC is no callback. {USE_MIDDLEWARE} For a StateGraph, use gc.attach(...).")

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise SettingsError(
            f"A ContextGC is no node, hook or decorator. {USE_MIDDLEWARE} For a StateGraph, call gc.attach(builder, "
            "model_node=...). For create_react_agent, write pre_model_hook=gc.pre_model_hook()."
        )
