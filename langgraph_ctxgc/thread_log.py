"""Reads what the store holds of one thread: its events, its model calls and its archived messages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.calls.options import Options
from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.explain.explainer import Explainer
from langgraph_ctxgc.explain.explanation import Explanation
from langgraph_ctxgc.explain.logged_calls import Fate, LoggedCall, branch_of
from langgraph_ctxgc.explain.occurrences import Phrase, address_of
from langgraph_ctxgc.history.failures import open_failures
from langgraph_ctxgc.history.heap import LONG_ADDRESS, Heap
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.recall.archived import ArchivedHistory
from langgraph_ctxgc.state import Failure
from langgraph_ctxgc.storage.audit import AuditScope, Event, Record, in_order
from langgraph_ctxgc.storage.store import Store


@dataclass(frozen=True)
class ThreadLog:
    store: Store
    thread_id: str
    namespace: str | None
    """As in `Thread`."""
    options: Options

    def namespaces(self) -> list[str]:
        return list(dict.fromkeys(scope.namespace for scope in self.store.audit.scopes(self.thread_id)))

    def within(self, namespace: str) -> "ThreadLog":
        return replace(self, namespace=namespace)

    def scopes(self) -> list[AuditScope]:
        return [s for s in self.store.audit.scopes(self.thread_id) if self.namespace in (None, s.namespace)]

    def records(self, *kinds: str) -> list[tuple[AuditScope, Record]]:
        """The events of all model nodes as they were written; with `kinds`, only those."""
        read = partial(self.store.audit.records, kinds=kinds)
        return in_order({scope: _without_amended(read(scope)) for scope in self.scopes()})

    def events(self, *kinds: str) -> list[Event]:
        return [record.event for _, record in self.records(*kinds)]

    def calls(self) -> list[tuple[AuditScope, Record]]:
        """The model calls. Raises InputError if there are none."""
        if not (calls := self.records("call")):
            raise self.not_found()
        return calls

    def call(self, index: int) -> tuple[AuditScope, Record]:
        calls = self.calls()
        if not isinstance(index, int) or not -len(calls) <= index < len(calls):
            raise InputError(f"There is no call {index!r}. Thread {self.thread_id!r} has calls 0 to {len(calls) - 1}.")
        return calls[index]

    def request(self, index: int) -> list[BaseMessage]:
        scope, record = self.call(index)
        return self.store.audit.request(scope, record.number)

    def origin(self) -> CallOrigin:
        """Which list of messages is meant: by default the top graph's, or else that of the latest event."""
        namespace = self.namespace
        if namespace is None:
            found = self.namespaces()
            namespace = "" if not found or "" in found else self.records()[-1][0].namespace
        return CallOrigin(self.thread_id, namespace, store=self.store, channel=self._channel(namespace))

    def address_digits(self) -> int:
        """The length of the addresses that the model saw."""
        calls = self.events("call")
        return len(calls[-1].addresses[0]) - 1 if calls else LONG_ADDRESS

    def archive(self) -> ArchivedHistory:
        """The archived messages. Raises InputError if there are none."""
        if (archive := ArchivedHistory(self.store, self.origin())).is_empty():
            raise self.not_found()
        return archive

    def heap(self, *, may_be_empty: bool = False) -> Heap:
        """The archived messages, parsed and with the addresses that the model saw."""
        heap = Heap(self.options.policy.collection.detector, self.address_digits())
        heap.sync(ArchivedHistory(self.store, self.origin()).history())
        if not (heap.objects or may_be_empty):
            raise self.not_found()
        return heap

    def failures(self) -> Sequence[Failure]:
        objects = self.heap().objects
        arrived = {event.addresses[0]: int(event.time) for event in reversed(self.events("call"))}
        times = {
            x.address: arrived[item.address] for item in objects if item.address in arrived for x in item.exchanges
        }
        return open_failures(objects, times)

    def explain(self, text: str, call: int | None) -> Explanation:
        here, calls = self._calls_up_to(call)
        if drops := [event for event in here.events("drop") if text in event.detail["ids"]]:
            return Explanation("", "dropped", "It carried the id of another session, so it was not sent.", tuple(drops))
        heap, phrase = here.heap(), Phrase(text)
        if address := address_of(heap, text):
            return Explainer(heap, calls).explain_address(address)
        if found := Explainer(heap, calls).explain_phrase(phrase):
            return found
        for other in self.namespaces():
            if other != here.namespace and phrase.sources(self.within(other).heap(may_be_empty=True)):
                who = f"the sub-agent or subgraph {other!r}" if other else "the top graph"
                raise InputError(f"Only {who} had this text. Ask with thread.within({other!r}), or --within.")
        late = "" if self.store.has_saver else " Without a GCSaver, a message is stored at the next model call."
        raise InputError(
            f"Thread {self.thread_id!r} has no message with the text, id or address {text!r:.200}. Try fewer words, "
            f"or search with recall(query=...).{late}"
        )

    def fates(self) -> list[tuple[HeapObject, Fate]]:
        """What became of every step and user message, with one reading of the store."""
        here, calls = self._calls_up_to(None)
        heap = here.heap()
        return [(item, Explainer(heap, calls).fate_of(item, item.address)) for item in heap.objects]

    def not_found(self) -> InputError:
        if self.namespace is not None and (known := self.namespaces()) and self.namespace not in known:
            return InputError(
                f"Thread {self.thread_id!r} has no namespace {self.namespace!r}. namespaces() lists them."
            )
        cure = (
            "Check the id, and that the run used this store."
            if self.store.database.durable
            else "Check the id. To read a thread in another process, run and read it with the same "
            "ContextGC(store=...): a path, a URL or a GCSaver."
        )
        return InputError(f"{self.store.database} has no such record of thread {self.thread_id!r}. {cure}")

    def _channel(self, namespace: str) -> str:
        """The list that the latest model call read. A GCSaver alone has no calls."""
        channels = self.store.archive.channels(self.thread_id, namespace)
        if len(channels) > 1 and (calls := self.within(namespace).events("call")):
            return str(calls[-1].detail.get("messages_key", "messages"))
        return "messages" if "messages" in channels or not channels else channels[0]

    def _calls_up_to(self, index: int | None) -> tuple["ThreadLog", list[LoggedCall]]:
        """The namespace of a call, and the calls that its model node had made on its branch by then."""
        scope, last = self.within(self.origin().namespace).call(-1) if index is None else self.call(index)
        calls: list[LoggedCall] = []
        before: list[Event] = []
        number = -1
        for its_scope, record in self.records():
            number += record.event.kind == "call"
            if its_scope == scope and record.number <= last.number:
                if record.event.kind == "call":
                    load = partial(self.store.audit.request, scope, record.number)
                    calls.append(LoggedCall(number, record.event, before, load))
                    before = []
                else:
                    before.append(record.event)
        return self.within(scope.namespace), branch_of(calls)


def _without_amended(records: Sequence[Record]) -> list[Record]:
    """Leaves out a collector node's call that a retriever node logged again, with its own additions."""
    calls = [record for record in records if record.event.kind == "call"]
    amended = {earlier.number for earlier, later in pairwise(calls) if later.event.detail.get("amends")}
    return [record for record in records if record.number not in amended]
