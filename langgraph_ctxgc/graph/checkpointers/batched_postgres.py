"""The official PostgresSaver, with its statements sent in the batches of the store's transaction."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.base import SerializerProtocol

from langgraph_ctxgc.storage.postgres import PostgresTransaction


class PostgresInTransaction(PostgresSaver):
    # Indexes cannot be built concurrently inside a transaction.
    MIGRATIONS = [step.replace(" CONCURRENTLY", "") for step in PostgresSaver.MIGRATIONS]  # noqa: RUF012

    def __init__(self, tx: Any, serde: SerializerProtocol | None) -> None:
        super().__init__(tx, serde=serde)
        self._tx = tx

    def _cursor(self, *, pipeline: bool = False) -> AbstractContextManager["_Cursor"]:  # type: ignore[override]
        return nullcontext(_Cursor(self._tx))


class _Cursor:
    """As much of psycopg's cursor as the saver uses. Nothing is sent until rows are fetched."""

    def __init__(self, tx: PostgresTransaction) -> None:
        self._tx = tx

    def execute(self, sql: str, params: Sequence[Any] = (), **options: object) -> Self:
        self._statement = self._tx.add(sql, params, "%s")
        return self

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self.execute(sql, row)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        rows, columns = self._tx.rows_of(self._statement), self._statement.columns
        return (dict(zip(columns, row, strict=True)) for row in rows)

    def fetchall(self) -> list[dict[str, Any]]:
        return list(self)

    def fetchone(self) -> dict[str, Any] | None:
        return next(iter(self), None)
