"""Joins facts and the helper model to one collector."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import ensure_config

from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.facts.fact import Fact
from langgraph_ctxgc.graph.host import Host
from langgraph_ctxgc.runtime.lessons import Lessons
from langgraph_ctxgc.runtime.library import Library, Memory, Reach
from langgraph_ctxgc.runtime.retrieval import Retrieval
from langgraph_ctxgc.settings import require_type

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel
    from langchain_core.tools import BaseTool

    from langgraph_ctxgc.facts.api import Facts

REMEMBER_TOOL = "remember"
_AGENT_CONFIDENCE = 0.7
_LONGEST_FACT = 800


class Knowledge:
    def __init__(
        self, host: Host, memory: Memory | None, model: BaseChatModel | None, embeddings: Embeddings | None
    ) -> None:
        require_type("memory", memory, Memory, optional=True)
        self.wanted = any(option is not None for option in (memory, model, embeddings))
        """Whether the agent should pay for the schema of `remember` without the user naming that tool."""
        self._host = host
        clock, asked = host.collector.options.clock, self.wanted or host.stores.chosen
        self._library = Library(memory or Memory(), embeddings, clock, asked=asked)
        self._closers: list[Callable[[], None]] = [self._library.close]
        host.collector.extensions += [Lessons(self._library), Retrieval(self._library)]
        if model is not None:
            self._employ(model)

    def facts(self) -> Facts:
        from langgraph_ctxgc.facts.api import Facts

        return Facts(lambda: self._reach().engine, lambda: self._reach().visible)

    def remember_tool(self) -> BaseTool:
        from langgraph_ctxgc.graph.tools import agent_tool

        def remember(fact: Any = "", subject: Any = "") -> str:
            reach = self._reach()
            if reach.home is None:
                raise InputError("Facts cannot be stored: this run has no thread.")
            if not isinstance(fact, str) or not 0 < len(fact.strip()) <= _LONGEST_FACT:
                raise InputError(f"Give the fact as text of at most {_LONGEST_FACT} characters.")
            # The agent may revise its own facts, but never those of the application.
            topic = f"agent: {subject}" if subject else None
            now = self._library.clock()
            reach.engine.add(reach.home, [Fact(fact, "agent", now, confidence=_AGENT_CONFIDENCE, subject=topic)])
            return "Remembered."

        parameters = {"properties": {"fact": {"type": "string"}, "subject": {"type": "string"}}, "required": ["fact"]}
        return agent_tool(
            REMEMBER_TOOL, "Store a lasting fact. It replaces any on the same subject.", parameters, remember
        )

    def close(self) -> None:
        for close in self._closers:
            close()

    def _employ(self, model: BaseChatModel) -> None:
        from langgraph_ctxgc.runtime.assistance import extraction, jobs, proposals, summaries

        given, extensions = jobs.Jobs(model, self._library), self._host.collector.extensions
        extensions += [given, extraction.Extraction(given, self._library), summaries.Summaries(given)]
        if self._library.memory.helper_edits:
            extensions.append(proposals.Proposals(given))
        self._host.stores.on_first_use.append(lambda used: used.database.on_thread_deleted.append(given.forget))
        self._closers.insert(0, given.close)

    def _reach(self) -> Reach:
        return self._library.ask(self._host.site(ensure_config()))
