"""Many statements in one round trip to PostgreSQL, through libpq's pipeline mode.

psycopg's own pipeline follows each Sync with a Flush, in a packet of its own. A pooler takes that for the start of
another request. Nothing is prepared either, since behind a pooler the next transaction may meet another server.
"""

import selectors
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, DiagnosticField, ExecStatus, Format
from psycopg.pq.abc import PGconn, PGresult

from langgraph_ctxgc.storage.database import Row

Connection = psycopg.Connection[Row]


@dataclass
class SqlStatement:
    """SQL with placeholders `$1`, `$2` and so on. It has its rows and their column names once it has run."""

    sql: str
    params: Sequence[Any] = ()
    lock: str = ""
    """The name that it locks. Empty for all that wait only for tables and rows."""
    patient: bool = False
    rows: list[Row] | None = None
    columns: Sequence[str] = ()


class Silence(psycopg.OperationalError):
    """The server has stopped answering."""


def run_batch(connection: Connection, batch: Sequence[SqlStatement], most_silence: float) -> None:
    """Send statements together and give each its rows, or raise the first error.

    Silence, or any exception that is not the server's, leaves the connection unusable: close it.
    """
    wire, adapter, encoding = connection.pgconn, Transformer(connection), connection.info.encoding
    wire.enter_pipeline_mode()
    for statement in batch:
        values = adapter.dump_sequence(statement.params, [PyFormat.AUTO] * len(statement.params))
        wire.send_query_params(statement.sql.encode(encoding), values, adapter.types, adapter.formats, Format.BINARY)
    wire.pipeline_sync()
    results = _results(wire, most_silence)
    wire.exit_pipeline_mode()
    for statement, result in zip(batch, results, strict=True):
        if result.status == ExecStatus.FATAL_ERROR:
            raise _error(result, encoding)
        adapter.set_pgresult(result)
        statement.columns = [(result.fname(n) or b"").decode(encoding) for n in range(result.nfields)]
        statement.rows = adapter.load_rows(0, result.ntuples, tuple)


def _results(wire: PGconn, most_silence: float) -> list[PGresult]:
    """Send a batch and gather its results. It reads while it writes, or a large batch would deadlock."""
    results: list[PGresult] = []
    heard = time.monotonic()
    with selectors.DefaultSelector() as selector:
        selector.register(socket := wire.socket, selectors.EVENT_READ)
        while True:
            selector.modify(socket, selectors.EVENT_READ | (selectors.EVENT_WRITE if wire.flush() else 0))
            while not wire.is_busy():
                if wire.status == ConnStatus.BAD:
                    raise psycopg.OperationalError("the connection is lost")
                if (result := wire.get_result()) is None:  # Ends the results of one statement.
                    continue
                if result.status == ExecStatus.PIPELINE_SYNC:
                    return results
                results.append(result)
            if selector.select(min(most_silence, 1)):  # On Windows, Ctrl-C is noticed only between waits.
                heard = time.monotonic()
            elif time.monotonic() - heard > most_silence:
                raise Silence(f"the server has not answered for {most_silence:g} seconds")
            wire.consume_input()


def _error(result: PGresult, encoding: str) -> psycopg.Error:
    """The exception for a failed statement, without the server's detail, which may quote a row."""
    state = (result.error_field(DiagnosticField.SQLSTATE) or b"").decode()
    message = (result.error_field(DiagnosticField.MESSAGE_PRIMARY) or result.error_message).decode(encoding, "replace")
    try:
        return psycopg.errors.lookup(state)(message)
    except KeyError:
        return psycopg.OperationalError(message)
