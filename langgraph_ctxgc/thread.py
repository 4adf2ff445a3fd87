"""One thread, as the application sees it."""

import uuid
from dataclasses import dataclass

from langgraph_ctxgc.core.ledgers.pins import with_pin
from langgraph_ctxgc.errors import PinError
from langgraph_ctxgc.graph.host import Host
from langgraph_ctxgc.runtime.collector import COMMIT_DIRECTIVE
from langgraph_ctxgc.runtime.pins import PINS_DIRECTIVE
from langgraph_ctxgc.store.audit import Event
from langgraph_ctxgc.store.database import lock_thread


@dataclass(frozen=True)
class Thread:
    """Get one from `gc.thread(...)`. Changes take effect at the thread's next model call."""

    id: str
    _host: Host

    def pin(self, name: str, text: str) -> None:
        """Put `text` in every request of this thread, in place of any earlier pin with that name."""
        if not isinstance(text, str) or not text.strip():
            raise PinError("A pin needs some text. To remove one, use unpin(name).")
        self._set_pin(name, text)

    def unpin(self, name: str) -> None:
        self._set_pin(name, None)

    def commit(self) -> None:
        """Collect at the next model call, whatever the cache and the threshold say."""
        self._host.stores.use().directives.put(self.id, COMMIT_DIRECTIVE, uuid.uuid4().hex[:12])

    def events(self, *kinds: str) -> list[Event]:
        """The audit log, oldest first: call, trim, plan, deferral, commit, injection. Calls list their layers."""
        audit = self._host.stores.use().audit
        records = [record for scope in audit.scopes(self.id) for record in audit.records(scope, kinds=kinds)]
        return sorted((record.event for record in records), key=lambda event: event.time)

    def _set_pin(self, name: str, text: str | None) -> None:
        store, pins = self._host.stores.use(), self._host.pins
        with store.database.write() as tx:
            lock_thread(tx, self.id)
            directives = store.directives.of(self.id)
            checked = with_pin(pins.with_application(pins.rules, directives), "app", name, text, pins.room)
            named = {**directives.get(PINS_DIRECTIVE, {}), name: checked.get(f"app:{name}")}
            store.directives.put(self.id, PINS_DIRECTIVE, named)
