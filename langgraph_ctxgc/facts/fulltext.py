"""Which facts hold which terms: FTS5 in SQLite, a GIN index in PostgreSQL.

Both get terms that are already split and stemmed, as a hash under the scope's prefix. So the two databases agree,
term frequencies belong to one scope, and no user text ever reaches a query parser.
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from langgraph_ctxgc.facts.fact import Fact, Scope
from langgraph_ctxgc.search.terms import terms
from langgraph_ctxgc.storage.database import Database, Transaction

_MOST_ROWS = 1000
_SCHEMA = {
    "sqlite": ["CREATE VIRTUAL TABLE ctxgc_fact_terms USING fts5(terms, detail=none, columnsize=0)"],
    "postgres": [
        "CREATE TABLE ctxgc_fact_terms "
        "(rowid INTEGER PRIMARY KEY REFERENCES ctxgc_facts ON DELETE CASCADE, terms tsvector NOT NULL)",
        "CREATE INDEX ctxgc_fact_terms_gin ON ctxgc_fact_terms USING gin (terms) WITH (fastupdate = off)",
    ],
}
# Materialised, or the planner walks the whole table backwards in search of a rare term.
_POSTGRES_HITS = (
    "WITH hit AS MATERIALIZED (SELECT rowid FROM ctxgc_fact_terms WHERE terms @@ ?::tsquery) "
    f"SELECT rowid, (SELECT count(*) FROM hit) FROM hit ORDER BY rowid DESC LIMIT {_MOST_ROWS}"
)
_SQLITE_CASCADE = (
    "CREATE TRIGGER ctxgc_fact_deleted AFTER DELETE ON ctxgc_facts "
    "BEGIN DELETE FROM ctxgc_fact_terms WHERE rowid = old.seq; END"
)


@dataclass(frozen=True)
class Postings:
    rows: list[int]
    """The newest matches."""
    count: int
    """The number of all matches."""


class FullText:
    def __init__(self, database: Database, *, beside_facts: bool) -> None:
        self._database = database
        self._sqlite = database.dialect == "sqlite"
        cascade = [_SQLITE_CASCADE] if beside_facts and self._sqlite else []
        database.migrate("fact terms", [_SCHEMA[database.dialect] + cascade])

    def add(self, scope: Scope, facts: Mapping[int, Fact]) -> None:
        value = "?" if self._sqlite else "?::tsvector"
        rows = [(seq, " ".join(_tokens(scope, set(terms(fact.searchable))))) for seq, fact in facts.items()]
        with self._database.write() as tx:
            tx.executemany(f"INSERT INTO ctxgc_fact_terms (rowid, terms) VALUES (?, {value})", rows)

    def remove(self, rows: Iterable[int]) -> None:
        with self._database.write() as tx:
            tx.executemany("DELETE FROM ctxgc_fact_terms WHERE rowid = ?", [(row,) for row in rows])

    def find(self, scope: Scope, groups: Sequence[Sequence[str]]) -> list[Postings]:
        """For each group of terms, which must not be empty, the facts that hold all of them."""
        with self._database.read() as tx:
            if self._sqlite:
                return [_sqlite_postings(tx, " AND ".join(_tokens(scope, group))) for group in groups]
            asked = [tx.queue(_POSTGRES_HITS, [" & ".join(_tokens(scope, group))]) for group in groups]
        return [Postings([row for row, _ in hits()], hits()[0][1] if hits() else 0) for hits in asked]


def _sqlite_postings(tx: Transaction, query: str) -> Postings:
    matches = "FROM ctxgc_fact_terms WHERE ctxgc_fact_terms MATCH ?"
    rows = tx.execute(f"SELECT rowid {matches} ORDER BY rowid DESC LIMIT {_MOST_ROWS}", [query])
    count = tx.execute(f"SELECT count(*) {matches}", [query])[0][0] if len(rows) == _MOST_ROWS else len(rows)
    return Postings([row for (row,) in rows], count)


def _tokens(scope: Scope, terms: Iterable[str]) -> list[str]:
    prefix = scope.key[:8]
    return [f"{prefix}{zlib.crc32(term.encode()):x}" for term in terms]
