"""One thread, as the application sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, Literal

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig, ensure_config

from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.calls.options import DEFAULT_BUDGET
from langgraph_ctxgc.collector.commit_request import ask_to_commit
from langgraph_ctxgc.display import Rows
from langgraph_ctxgc.errors import BudgetError, InputError, PinError, SettingsError
from langgraph_ctxgc.explain.explainer import Explainer
from langgraph_ctxgc.explain.explanation import Explanation
from langgraph_ctxgc.explain.logged_calls import Fate, LoggedCall, branch_of
from langgraph_ctxgc.explain.occurrences import Phrase, address_of
from langgraph_ctxgc.graph.host import Host
from langgraph_ctxgc.guards import milestones
from langgraph_ctxgc.guards.milestones import Milestone
from langgraph_ctxgc.guards.operations import Operation
from langgraph_ctxgc.handoff.handoff import ask_to_dwell_on
from langgraph_ctxgc.history.failures import open_failures
from langgraph_ctxgc.history.heap import LONG_ADDRESS, Heap
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.pins import PINS_DIRECTIVE
from langgraph_ctxgc.pins.slots import with_agent_pins
from langgraph_ctxgc.recall.answers import FAILURES, Wanted, recall_text
from langgraph_ctxgc.recall.archived import ArchivedHistory
from langgraph_ctxgc.recall.branch import latest_branch
from langgraph_ctxgc.recall.query import on_branch, rows_for_application
from langgraph_ctxgc.rollback.restore import ask_to_restore
from langgraph_ctxgc.rollback.undo import ask_to_undo
from langgraph_ctxgc.state import Failure, State
from langgraph_ctxgc.storage.audit import AuditScope, Event, Record, in_order
from langgraph_ctxgc.storage.store import Store
from langgraph_ctxgc.storage.stores import erase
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
        noted = with_agent_pins({}, (exchange for item in self._heap().objects for exchange in item.exchanges))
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
        calls = self._calls()
        return ask_to_undo(self._store, calls[-1][0], self._budget(calls))

    def restore(self, address: str) -> None:
        """Show the model one object, result or argument again, whole, until the next commit."""
        tokens, budget = count_tokens(self.recall(address)), self._budget(self._calls())
        if tokens > budget // 2:
            raise BudgetError(
                f"{address} has {tokens} tokens, more than half the budget of {budget}. "
                "Restore one of its results, or let the agent recall it in pages."
            )
        origin = self._origin()
        ask_to_restore(self._store, origin, address, self.within(origin.namespace)._calls()[-1][1].event.addresses[0])

    def delete(self) -> None:
        """Erase the thread's transcript, audit log, pins, operations and own facts, beside another kind of saver."""
        if self._store.has_saver:
            raise SettingsError("The store holds this thread's checkpoints too. Use the GCSaver's delete_thread.")
        erase(self._store, self.id)

    def namespaces(self) -> list[str]:
        """Those with model calls. The top graph's is empty; each run of a subgraph or sub-agent has its own."""
        return list(dict.fromkeys(scope.namespace for scope in self._store.audit.scopes(self.id)))

    def within(self, namespace: str) -> "Thread":
        """The same thread, read in one namespace only."""
        _require_text(namespace=namespace)
        return replace(self, namespace=namespace)

    def events(self, *kinds: str) -> Rows[Event]:
        """The audit log, oldest first; with `kinds`, only those. There is one "call" for each request."""
        for kind in kinds:
            _require_text(kind=kind)
        return Rows(record.event for _, record in self._records(kinds))

    def usage(
        self,
        *,
        since: When | None = None,
        until: When | None = None,
        price: float = DEFAULT_PRICE,
        window: int | None = None,
    ) -> Usage:
        """Tokens and bill, with the collector and without. The arguments are those of `ContextGC.usage`."""
        store = self._store
        scopes = [scope for scope in store.audit.scopes(self.id) if self.namespace in (None, scope.namespace)]
        if not scopes and (self.namespace is not None or not store.knows(self.id)):
            raise self._unknown()
        return stored_usage(store, scopes, self._host.collector.options, price, since, until, window)

    def request(self, call: int = -1) -> list[BaseMessage]:
        """Exactly the messages of one request. `call` is an index into `events("call")`."""
        scope, record = self._call(call)
        return self._store.audit.request(scope, record.number)

    def explain(self, text: str, *, call: int | None = None) -> Explanation:
        """Whether a request held a phrase, or a message by its id or address; and if not, when and why it left.

        `call` is an index into `events("call")`. By default it is the latest.
        """
        _require_text(text=text)
        if not text.strip():
            raise InputError("There is nothing to explain. Give a phrase, a message's id or an address.")
        here, calls = self._calls_up_to(call)
        if drops := [event for event in here.events("drop") if text in event.detail["ids"]]:
            return Explanation("", "dropped", "It carried the id of another session, so it was not sent.", tuple(drops))
        heap, phrase = here._archived(), Phrase(text)
        if address := address_of(heap, text):
            return Explainer(heap, calls).explain_address(address)
        if found := Explainer(heap, calls).explain_phrase(phrase):
            return found
        for other in self.namespaces():
            if other != here.namespace and phrase.sources(self.within(other)._heap()):
                who = f"the sub-agent or subgraph {other!r}" if other else "the top graph"
                raise InputError(f"Only {who} had this text. Ask with thread.within({other!r}), or --within.")
        late = "" if self._store.has_saver else " Without a GCSaver, a message is stored at the next model call."
        raise InputError(
            f"Thread {self.id!r} has no message with the text, id or address {text!r:.200}. Try fewer words, or search "
            f"with recall(query=...).{late}"
        )

    def recall(self, address: str = "", *, query: str = "", lines: str = "") -> str:
        """What the agent's recall tool gives, unpaged, also for messages that were deleted from the state."""
        _require_text(address=address, query=query, lines=lines)
        past = ArchivedHistory(self._store, self._origin())
        if past.is_empty():
            raise self._unknown()
        heap = self._archived() if address.strip() == FAILURES else Heap()
        return recall_text(heap, State(), Wanted(address, lines, query, self._digits(), unpaged=True), past)

    def query(self, sql: str) -> list[dict[str, Any]]:
        """The rows of a SQLite SELECT over the tool results of the thread's latest branch, as `query_results` has them.

        In one of the thread's own tools, it reads the branch that is running. Raises InputError for a wrong query.
        """
        from langgraph_ctxgc.graph.agent_tools import conversation, is_tool_run_of

        config = ensure_config()
        if self.namespace is None and is_tool_run_of(self.id, self._host, config):
            with conversation(self._host, config) as running:
                return rows_for_application(running.heap, on_branch(running), sql)
        origin = self._origin()
        archived, audit = ArchivedHistory(self._store, origin), self._store.audit
        if archived.is_empty():
            raise self._unknown()
        scopes = (scope for scope in audit.scopes(self.id) if scope.namespace == origin.namespace)
        calls = [record.event for _, record in in_order({s: audit.records(s, kinds=["call"]) for s in scopes})]
        if calls and len(calls[-1].addresses[0]) - 1 != self._host.collector.options.address_digits:
            past = self._heap()  # The thread ran with other settings, and so with addresses of another length.
            return rows_for_application(past, latest_branch(calls, past, archived), sql)
        # A heap of its own keeps the tables between queries, and goes when the thread is deleted.
        with self._host.collector.heaps.open(
            replace(origin, namespace=f"{origin.namespace} archive"), archived.history()
        ) as past:
            return rows_for_application(past, latest_branch(calls, past, archived), sql)

    def failures(self) -> Rows[Failure]:
        """The calls that failed and have not succeeded since, most important first, even if deleted from the state."""
        objects = self._archived().objects
        arrived = {event.addresses[0]: int(event.time) for event in reversed(self.events("call"))}
        times = {
            x.address: arrived[item.address] for item in objects if item.address in arrived for x in item.exchanges
        }
        return Rows(open_failures(objects, times))

    def verify(self) -> list[str]:
        """What is altered or missing in the thread's audit log and stored messages. Empty if all is well."""
        problems = self._store.verify(self.id)
        if not problems and not self._store.knows(self.id):
            raise self._unknown()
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

    def _origin(self) -> CallOrigin:
        namespace = self.namespace
        if namespace is None:
            found = self.namespaces()
            namespace = "" if not found or "" in found else self._records(())[-1][0].namespace
        return CallOrigin(self.id, namespace, store=self._store, channel=self._channel(namespace))

    def _channel(self, namespace: str) -> str:
        """The list that the latest model call read. A GCSaver alone has no calls."""
        channels = self._store.archive.channels(self.id, namespace)
        if len(channels) > 1 and (calls := self.within(namespace).events("call")):
            return str(calls[-1].detail.get("messages_key", "messages"))
        return "messages" if "messages" in channels or not channels else channels[0]

    def _records(self, kinds: Sequence[str]) -> list[tuple[AuditScope, Record]]:
        audit = self._store.audit
        scopes = [scope for scope in audit.scopes(self.id) if self.namespace in (None, scope.namespace)]
        return in_order({scope: _without_amended(audit.records(scope, kinds=kinds)) for scope in scopes})

    def _calls(self) -> list[tuple[AuditScope, Record]]:
        if not (calls := self._records(["call"])):
            raise self._unknown()
        return calls

    def _call(self, index: int) -> tuple[AuditScope, Record]:
        calls = self._calls()
        if not isinstance(index, int) or not -len(calls) <= index < len(calls):
            raise InputError(f"There is no call {index!r}. Thread {self.id!r} has calls 0 to {len(calls) - 1}.")
        return calls[index]

    def _calls_up_to(self, index: int | None) -> tuple["Thread", list[LoggedCall]]:
        """The namespace of a call, and the calls that its model node had made on its branch by then."""
        scope, last = self.within(self._origin().namespace)._call(-1) if index is None else self._call(index)
        calls: list[LoggedCall] = []
        before: list[Event] = []
        number = -1
        for its_scope, record in self._records(()):
            number += record.event.kind == "call"
            if its_scope == scope and record.number <= last.number:
                if record.event.kind == "call":
                    load = partial(self._store.audit.request, scope, record.number)
                    calls.append(LoggedCall(number, record.event, before, load))
                    before = []
                else:
                    before.append(record.event)
        return self.within(scope.namespace), branch_of(calls)

    def _budget(self, calls: Sequence[tuple[AuditScope, Record]]) -> int:
        return self._host.collector.options.budget or calls[-1][1].event.detail.get("budget", DEFAULT_BUDGET)

    def _digits(self) -> int:
        """The length of the addresses that the model saw."""
        calls = self.events("call")
        return len(calls[-1].addresses[0]) - 1 if calls else LONG_ADDRESS

    def _heap(self) -> Heap:
        heap = Heap(self._host.collector.options.policy.collection.detector, self._digits())
        heap.sync(ArchivedHistory(self._store, self._origin()).history())
        return heap

    def _archived(self) -> Heap:
        """The whole archive, which must not be empty."""
        if not (heap := self._heap()).objects:
            raise self._unknown()
        return heap

    def _unknown(self) -> InputError:
        if self.namespace is not None and (known := self.namespaces()) and self.namespace not in known:
            return InputError(f"Thread {self.id!r} has no namespace {self.namespace!r}. namespaces() lists them.")
        cure = (
            "Check the id, and that the run used this store."
            if self._store.database.durable
            else "Check the id. To read a thread in another process, run and read it with the same "
            "ContextGC(store=...): a path, a URL or a GCSaver."
        )
        return InputError(f"{self._store.database} has no such record of thread {self.id!r}. {cure}")

    def _set_pin(self, name: str, text: str | None) -> None:
        with self._host.conversations.setting(store := self._store, self.id, PINS_DIRECTIVE, name):
            self._host.collector.pins.set_by_application(store, self.id, name, text)


def fates(thread: Thread) -> list[tuple[HeapObject, Fate]]:
    """What became of every step and user message, with one reading of the store."""
    here, calls = thread._calls_up_to(None)
    heap = here._archived()
    return [(item, Explainer(heap, calls).fate_of(item, item.address)) for item in heap.objects]


def _require_text(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, str):
            raise InputError(f"{name} is of type {type(value).__name__}. Give a string.")


def _without_amended(records: Sequence[Record]) -> list[Record]:
    """A retriever node logs again the request that the collector node has just logged, with its own additions."""
    calls = [record for record in records if record.event.kind == "call"]
    amended = {earlier.number for earlier, later in pairwise(calls) if later.event.detail.get("amends")}
    return [record for record in records if record.number not in amended]
