"""Keeps the collector's state between the runs of a subgraph, since LangGraph starts each run without one."""

import json
from typing import Any, Literal, NamedTuple

from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.storage.database import Database

_SCHEMA = [
    [
        """CREATE TABLE ctxgc_subgraph_states (
            thread_id TEXT NOT NULL, agent TEXT NOT NULL, moment TEXT NOT NULL, run TEXT NOT NULL,
            state BLOB NOT NULL, PRIMARY KEY (thread_id, agent, moment))"""
    ]
]

Moment = Literal["first", "later"]
"""Which model call of its run left a state."""


class LeftState(NamedTuple):
    run: str
    """The namespace of the run."""
    state: dict[str, Any]


class SubgraphStates:
    """The saved states: two rows for each agent of a thread, which every run overwrites."""

    def __init__(self, database: Database) -> None:
        self._database, self._migrated = database, False

    def put(self, thread_id: str, agent: str, moment: Moment, left: LeftState) -> None:
        database = self._ready()
        with database.write(flush=False) as tx:  # Losing a row costs one cache miss.
            tx.execute(
                "INSERT INTO ctxgc_subgraph_states VALUES (?, ?, ?, ?, ?) "
                "ON CONFLICT (thread_id, agent, moment) DO UPDATE SET run = excluded.run, state = excluded.state",
                (thread_id, agent, moment, left.run, database.codec.seal(json.dumps(left.state).encode())),
            )

    def of(self, thread_id: str, agent: str) -> dict[Moment, LeftState]:
        database = self._ready()
        with database.read() as tx:
            sql = "SELECT moment, run, state FROM ctxgc_subgraph_states WHERE thread_id = ? AND agent = ?"
            rows = tx.execute(sql, (thread_id, agent))
        try:
            return {moment: LeftState(run, json.loads(database.codec.unseal(state))) for moment, run, state in rows}
        except ValueError as error:
            raise StoreError(f"{database} has a damaged state of the agent {agent!r}.") from error

    def _ready(self) -> Database:
        """The database, with the table made on first use: most agents are no subgraph."""
        if not self._migrated:
            self._database.migrate("subgraph states", _SCHEMA, thread_tables=["ctxgc_subgraph_states"])
            self._migrated = True
        return self._database
