"""`gc.thread(...)`: what an application can ask of one thread. `thread_log.py` does the reading."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig, ensure_config

from langgraph_ctxgc.calls.options import DEFAULT_BUDGET
from langgraph_ctxgc.collector.commit_request import ask_to_commit
from langgraph_ctxgc.display import Rows
from langgraph_ctxgc.errors import BudgetError, InputError, PinError, SettingsError
from langgraph_ctxgc.explain.explanation import Explanation
from langgraph_ctxgc.graph.host import Host
from langgraph_ctxgc.guards import milestones
from langgraph_ctxgc.guards.milestones import Milestone
from langgraph_ctxgc.guards.operations import Operation
from langgraph_ctxgc.handoff.handoff import ask_to_dwell_on
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.pins.pinning import PINS_DIRECTIVE
from langgraph_ctxgc.pins.slots import with_agent_pins
from langgraph_ctxgc.recall.answers import FAILURES, Wanted, recall_text
from langgraph_ctxgc.recall.branch import latest_branch
from langgraph_ctxgc.recall.query import on_branch, rows_for_application
from langgraph_ctxgc.rollback.restore import ask_to_restore
from langgraph_ctxgc.rollback.undo import ask_to_undo
from langgraph_ctxgc.state import Failure, State
from langgraph_ctxgc.storage.audit import Event, in_order
from langgraph_ctxgc.storage.store import Store
from langgraph_ctxgc.storage.stores import erase_thread
from langgraph_ctxgc.thread_log import ThreadLog
from langgraph_ctxgc.tokens import count_tokens
from langgraph_ctxgc.usage.period import When
from langgraph_ctxgc.usage.stored import stored_usage
from langgraph_ctxgc.usage.totals import DEFAULT_PRICE, Usage


@dataclass(frozen=True)
class Pin:
    """A text that every request of a thread holds."""

    owner: Literal["rule", "application", "agent"]
    """A "rule" is one of `ContextGC(pins=...)`, and has no name."""
    name: str
    text: str


@dataclass(frozen=True)
class Thread:
    """Get one from `gc.thread(...)`. Changes take effect at the thread's next model call."""

    id: str
    _host: Host = field(repr=False, hash=False)
    namespace: str | None = None
    """Without one, the audit log is that of all namespaces, and messages are the top graph's, if it calls a model."""

    def pin(self, name: str, text: str) -> None:
        """Put `text` in every request of this thread, in place of any earlier pin with that name."""
        if not isinstance(text, str) or not text.strip():
            raise PinError("A pin needs some text. To remove one, use unpin(name).")
        self._set_pin(name, text)

    def unpin(self, name: str) -> None:
        """Remove a pin that `pin` has set, if there is one."""
        self._set_pin(name, None)

    def pins(self) -> Rows[Pin]:
        """This collector's rules, the pins set with `pin`, and the agent's own notes."""
        named = self._store.directives.of(self.id).get(PINS_DIRECTIVE, {})
        objects = self._log.heap(may_be_empty=True).objects
        noted = with_agent_pins({}, (exchange for item in objects for exchange in item.exchanges))
        return Rows(
            [Pin("rule", "", text) for text in self._host.collector.pins.rules.values()]
            + [Pin("application", name, text) for name, text in named.items() if text]
            + [Pin("agent", slot.partition(":")[2], text) for slot, text in noted.items()]
        )

    def commit(self, *, focus: str = "") -> None:
        """Collect at the next model call, whatever the cache and the threshold say.

        `focus` tells the next handoff note what to dwell on.
        """
        if focus:
            if self._host.collector.options.policy.handoff is None:
                raise SettingsError("A focus is for the handoff note, and handoff=False has turned that off.")
            ask_to_dwell_on(self._store, self.id, focus)
        ask_to_commit(self._store, self.id)

    def rollback(self) -> Event:
        """Undo the latest commit that still stands, and return it. Raises BudgetError if the result would not fit."""
        scope, latest = self._log.call(-1)
        return ask_to_undo(self._store, scope, self._budget(latest.event))

    def restore(self, address: str) -> None:
        """Show the model one object, result or argument again, whole, until the next commit."""
        log = self._log
        tokens, budget = count_tokens(self.recall(address)), self._budget(log.call(-1)[1].event)
        if tokens > budget // 2:
            raise BudgetError(
                f"{address} has {tokens} tokens, more than half the budget of {budget}. "
                "Restore one of its results, or let the agent recall it in pages."
            )
        origin = log.origin()
        _, latest = log.within(origin.namespace).call(-1)
        ask_to_restore(log.store, origin, address, latest.event.addresses[0])

    def delete(self) -> None:
        """Erase the thread's transcript, audit log, pins, operations and own facts, beside another kind of saver."""
        if self._store.has_saver:
            raise SettingsError("The store holds this thread's checkpoints too. Use the GCSaver's delete_thread.")
        erase_thread(self._store, self.id)

    def namespaces(self) -> list[str]:
        """Those with model calls. The top graph's is empty; each run of a subgraph or sub-agent has its own."""
        return self._log.namespaces()

    def within(self, namespace: str) -> "Thread":
        """The same thread, read in one namespace only."""
        _require_text(namespace=namespace)
        return replace(self, namespace=namespace)

    def events(self, *kinds: str) -> Rows[Event]:
        """The audit log, oldest first; with `kinds`, only those. There is one "call" for each request."""
        for kind in kinds:
            _require_text(kind=kind)
        return Rows(self._log.events(*kinds))

    def usage(
        self,
        *,
        since: When | None = None,
        until: When | None = None,
        price: float = DEFAULT_PRICE,
        window: int | None = None,
    ) -> Usage:
        """Tokens and bill, with the collector and without. The arguments are those of `ContextGC.usage`."""
        log = self._log
        if not (scopes := log.scopes()) and (self.namespace is not None or not log.store.knows(self.id)):
            raise log.not_found()
        return stored_usage(log.store, scopes, log.options, price, since, until, window)

    def request(self, call: int = -1) -> list[BaseMessage]:
        """Exactly the messages of one request. `call` is an index into `events("call")`."""
        return self._log.request(call)

    def explain(self, text: str, *, call: int | None = None) -> Explanation:
        """Whether a request held a phrase, or a message by its id or address; and if not, when and why it left.

        `call` is an index into `events("call")`. By default it is the latest.
        """
        _require_text(text=text)
        if not text.strip():
            raise InputError("There is nothing to explain. Give a phrase, a message's id or an address.")
        return self._log.explain(text, call)

    def recall(self, address: str = "", *, query: str = "", lines: str = "") -> str:
        """What the agent's recall tool gives, unpaged, also for messages that were deleted from the state."""
        _require_text(address=address, query=query, lines=lines)
        log = self._log
        archive = log.archive()
        heap = log.heap() if address.strip() == FAILURES else Heap()
        return recall_text(heap, State(), Wanted(address, lines, query, log.address_digits(), unpaged=True), archive)

    def query(self, sql: str) -> list[dict[str, Any]]:
        """The rows of a SQLite SELECT over the tool results of the thread's latest branch, as `query_results` has them.

        In one of the thread's own tools, it reads the branch that is running. Raises InputError for a wrong query.
        """
        from langgraph_ctxgc.graph.agent_tools import conversation, is_tool_run_of

        config = ensure_config()
        if self.namespace is None and is_tool_run_of(self.id, self._host, config):
            with conversation(self._host, config) as running:
                return rows_for_application(running.heap, on_branch(running), sql)
        log = self._log
        origin, archive, audit = log.origin(), log.archive(), log.store.audit
        chains = {scope: audit.records(scope, kinds=["call"]) for scope in log.within(origin.namespace).scopes()}
        calls = [record.event for _, record in in_order(chains)]
        if calls and len(calls[-1].addresses[0]) - 1 != log.options.address_digits:
            past = log.heap(may_be_empty=True)  # It ran with other settings, and so with addresses of another length.
            return rows_for_application(past, latest_branch(calls, past, archive), sql)
        # A heap of its own keeps the tables between queries, and goes when the thread is deleted.
        apart = replace(origin, namespace=f"{origin.namespace} archive")
        with self._host.collector.heaps.open(apart, archive.history()) as past:
            return rows_for_application(past, latest_branch(calls, past, archive), sql)

    def failures(self) -> Rows[Failure]:
        """The calls that failed and have not succeeded since, most important first, even if deleted from the state."""
        return Rows(self._log.failures())

    def verify(self) -> list[str]:
        """What is altered or missing in the thread's audit log and stored messages. Empty if all is well."""
        problems = self._store.verify(self.id)
        if not problems and not self._store.knows(self.id):
            raise self._log.not_found()
        return problems

    def operations(self, tool: str | None = None, args: Mapping[str, Any] | None = None) -> list[Operation]:
        """The tool calls with their outcomes, oldest first: all, one tool's, or the attempts at one operation."""
        _require_text(tool="" if tool is None else tool)
        return self._host.collector.guards.operations(self._store, self.id, tool, args)

    def set_milestone(self, milestone: Milestone) -> None:
        """Record a task boundary. It stays in every request until the next one."""
        with self._host.conversations.setting(store := self._store, self.id, "milestone"):
            milestones.set_milestone(store, self.id, milestone)

    def milestone(self) -> Milestone | None:
        """The latest one, whether the agent or the application wrote it."""
        return milestones.last_milestone(self._store, self.id)

    def config_at_milestone(self) -> RunnableConfig:
        """Invoke the graph with this config to go on from the latest milestone, without what came after it."""
        return milestones.config_at_milestone(self._store, self.id)

    @property
    def _store(self) -> Store:
        return self._host.stores.of_thread(self.id)

    @property
    def _log(self) -> ThreadLog:
        return ThreadLog(self._store, self.id, self.namespace, self._host.collector.options)

    def _budget(self, latest_call: Event) -> int:
        return self._host.collector.options.budget or latest_call.detail.get("budget", DEFAULT_BUDGET)

    def _set_pin(self, name: str, text: str | None) -> None:
        with self._host.conversations.setting(store := self._store, self.id, PINS_DIRECTIVE, name):
            self._host.collector.pins.set_by_application(store, self.id, name, text)


def _require_text(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, str):
            raise InputError(f"{name} is of type {type(value).__name__}. Give a string.")
