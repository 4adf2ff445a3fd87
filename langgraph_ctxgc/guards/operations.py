"""The operation log: the intent of each call before it runs, and its outcome after."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from langchain_core.messages import ToolCall

from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.results.actions import Action, argument_text, classify, fingerprint, summary_shows
from langgraph_ctxgc.storage.audit import AuditScope
from langgraph_ctxgc.storage.database import Database, Row

Status = Literal["started", "succeeded", "failed", "unknown"]

_SCHEMA = [
    [
        """CREATE TABLE ctxgc_operations (
            id INTEGER PRIMARY KEY AUTOINCREMENT, thread_id TEXT NOT NULL, namespace TEXT NOT NULL, key TEXT NOT NULL,
            attempt TEXT NOT NULL, step TEXT NOT NULL, acts INTEGER NOT NULL, status TEXT NOT NULL,
            doubted INTEGER NOT NULL, started_at REAL NOT NULL, ended_at REAL, call BLOB NOT NULL, result BLOB)""",
        "CREATE INDEX ctxgc_operations_by_key ON ctxgc_operations (thread_id, key)",
        "CREATE INDEX ctxgc_operations_in_doubt ON ctxgc_operations (thread_id, namespace) WHERE doubted = 1",
    ]
]
_COLUMNS = "id, status, started_at, ended_at, acts, key, attempt, step, call, result"


@dataclass(frozen=True)
class Operation:
    """One attempt at a call."""

    id: int
    tool: str
    call: str
    """What identifies the call, on one line."""
    status: Status
    """`started` is a call that is still running, or whose process died. `unknown` raised or timed out."""
    started_at: float
    ended_at: float | None
    side_effect: bool
    result: Any
    """The cause of a failure, or the content that a tool with side effects returned. Else None."""
    key: str = field(repr=False)
    attempt: str = field(repr=False)
    """Equal when the very same call is run again, as it is after a crash."""
    step: str = field(repr=False)
    """The address of the message that came before the call."""


@dataclass(frozen=True)
class Identity:
    """What makes calls the same operation: the tool with all its arguments, or with those that the user has named."""

    tool: str
    action: Action
    named: Sequence[str] = ()

    @cached_property
    def names(self) -> Sequence[str]:
        """No names, so that all arguments count, if the call gives none of them."""
        return self.named if any(self.action.args.get(name) is not None for name in self.named) else ()

    @cached_property
    def key(self) -> str:
        return fingerprint(self.tool, ["operation", self._values(self.action.args)]) if self.names else self.action.key

    def is_that_of(self, call: ToolCall, action: Action | None = None) -> bool:
        if call["name"] != self.tool:
            return False
        if self.names:
            return self._values(call["args"]) == self._values(self.action.args)
        return (action or classify(self.tool, call["args"])).key == self.key

    def covers(self, operation: Operation) -> bool:
        """A call that was logged before the arguments were named has another key, and is known by its summary."""
        if operation.key in (self.key, self.action.key):
            return True
        given = {name: self.action.args[name] for name in self.names if self.action.args.get(name) is not None}
        absent = (name for name in self.names if name not in given)
        return (
            bool(given)
            and operation.tool == self.tool
            and all(summary_shows(operation.call, name, value) for name, value in given.items())
            and not any(f" {name}=" in f" {operation.call}" for name in absent)
        )

    def _values(self, args: Mapping[str, Any]) -> dict[str, str]:
        """A model may write 7 in one call and "7" in the next, and the tool gets the same."""
        values = {name: args[name] for name in self.names if args.get(name) is not None}
        return {name: argument_text(value).strip() for name, value in values.items()}


@dataclass(frozen=True)
class Intent:
    scope: AuditScope
    identity: Identity
    attempt: str
    step: str
    acts: bool


class OperationLog:
    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database, self._clock = database, clock
        self._migrated = False

    def _ready(self) -> Database:
        """The table is made on first use, so that an outage at that moment is an outage like any other."""
        if not self._migrated:
            self._database.migrate("operations", _SCHEMA, thread_tables=["ctxgc_operations"])
            self._migrated = True
        return self._database

    def of_thread(self, thread_id: str) -> list[Operation]:
        """Oldest first, as all lists here are."""
        return self._select("thread_id = ?", thread_id)

    def find(self, thread_id: str, identity: Identity, namespace: str | None = None) -> list[Operation]:
        """The attempts at one operation, by any agent of the thread or by one."""
        where = {"thread_id = ?": thread_id} | ({} if namespace is None else {"namespace = ?": namespace})
        if not identity.names:
            return self._select(" AND ".join([*where, "key = ?"]), *where.values(), identity.key)
        return list(filter(identity.covers, self._select(" AND ".join([*where, "acts = 1"]), *where.values())))

    def within(self, scope: AuditScope) -> list[Operation]:
        """The calls of one agent."""
        return self._select("thread_id = ? AND namespace = ?", *scope[:2])

    def effects(self, scope: AuditScope) -> list[Operation]:
        """The side effects that one agent has had."""
        return self._select("thread_id = ? AND namespace = ? AND acts = 1 AND status = 'succeeded'", *scope[:2])

    def attempts(self, intent: Intent) -> list[Operation]:
        """The earlier attempts at the same operation by the same agent."""
        thread_id, namespace, _ = intent.scope
        return self.find(thread_id, intent.identity, namespace)

    def begin(self, intent: Intent, *, after: list[Operation] | None = None) -> int | None:
        """Record an intent and return its id, or None if the attempts are no longer those given: another worker won."""
        (thread_id, namespace, _), identity = intent.scope, intent.identity
        # An intent that a power cut loses would let a side effect run twice.
        with self._ready().write(flush=intent.acts) as tx:
            if after is not None:
                tx.lock(f"operation {thread_id} {namespace} {identity.key}")
                if self.attempts(intent) != after:
                    return None
            row = (thread_id, namespace, identity.key, intent.attempt, intent.step, int(intent.acts), int(intent.acts))
            rows = tx.queue(
                "INSERT INTO ctxgc_operations (thread_id, namespace, key, attempt, step, acts, doubted, status, "
                "started_at, call) VALUES (?, ?, ?, ?, ?, ?, ?, 'started', ?, ?) RETURNING id",
                (*row, self._clock(), self._seal([identity.tool, identity.action.summary])),
            )
        return int(rows()[0][0])

    def end(self, id: int, status: Status, result: object, *, acts: bool) -> None:
        with self._ready().write(flush=acts) as tx:
            tx.execute(
                "UPDATE ctxgc_operations SET status = ?, doubted = ?, ended_at = ?, result = ? WHERE id = ?",
                (status, int(acts and status == "unknown"), self._clock(), self._seal(result), id),
            )

    def withdraw(self, id: int) -> None:
        """Forget the intent of a call that paused for a person, and will be run again from its start."""
        with self._ready().write() as tx:
            tx.execute("DELETE FROM ctxgc_operations WHERE id = ?", (id,))

    def in_doubt(self, scope: AuditScope) -> list[Operation]:
        """The side effects that have no known outcome, and that nobody has checked on."""
        return self._select("thread_id = ? AND namespace = ? AND doubted = 1", *scope[:2])

    def settle(self, operations: Sequence[Operation]) -> None:
        """Someone has checked on these. Their outcome stays unknown, but no longer holds up other calls."""
        if not operations:
            return
        with self._ready().write() as tx:
            tx.executemany("UPDATE ctxgc_operations SET doubted = 0 WHERE id = ?", [(o.id,) for o in operations])

    def _select(self, where: str, *params: str) -> list[Operation]:
        with self._ready().read() as tx:
            rows = tx.execute(f"SELECT {_COLUMNS} FROM ctxgc_operations WHERE {where} ORDER BY id", params)
        return [self._operation(row) for row in rows]

    def _operation(self, row: Row) -> Operation:
        id, status, started_at, ended_at, acts, key, attempt, step, call, result = row
        try:
            tool, summary = json.loads(self._database.codec.unseal(call))
            content = None if result is None else json.loads(self._database.codec.unseal(result))
        except (ValueError, TypeError) as error:
            raise StoreError(f"Entry {id} of the operation log is damaged. Restore the store from a backup.") from error
        return Operation(id, tool, summary, status, started_at, ended_at, bool(acts), content, key, attempt, step)

    def _seal(self, value: object) -> bytes:
        return self._database.codec.seal(json.dumps(value, default=str).encode())
