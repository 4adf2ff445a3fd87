"""Turns a store's encryption on, also for what it holds already."""

import logging

from langchain_core.utils.iter import batch_iterate

from langgraph_ctxgc.errors import SettingsError
from langgraph_ctxgc.storage.codec import ENCRYPTED, Codec, MissingKey
from langgraph_ctxgc.storage.database import ENCRYPTION, Database, Transaction, patiently

_SEALED = [
    ("ctxgc_archive", "terms"),
    ("ctxgc_content", "body"),
    ("ctxgc_directives", "value"),
    ("ctxgc_events", "body"),
    ("ctxgc_facts", "body"),
    ("ctxgc_operations", "call"),
    ("ctxgc_operations", "result"),
    ("ctxgc_subgraph_states", "state"),
]
_BATCH = 100


def encrypt_with(database: Database, codec: Codec) -> None:
    """Encrypt the store from now on, if `codec` encrypts. Whoever opens it without the key cannot write."""
    if not codec.encrypted:
        return
    if not database.codec.encrypted or isinstance(database.codec.cipher, MissingKey):
        database.codec = codec  # Whatever fails below, nothing more is written in plain text.
    elif codec != database.codec and not codec.opens(database.codec):
        raise SettingsError(
            f"{database} is encrypted with one key, and this checkpointer's serializer has another. "
            "Give each key a ContextGC with a store of its own."
        )
    if database.took_plain_text:
        database.has_component(ENCRYPTION)  # An outage shows here, within the usual deadline.
        with patiently():
            with database.write() as tx:
                tx.lock("schema")
                database.migrate(ENCRYPTION, [[]])
                changed = _reseal(database, tx)
            database.took_plain_text = False
            if changed and (left := database.scrub(thorough=True)):
                logging.getLogger("langgraph_ctxgc").warning("%s is now encrypted. %s", database, left.cause)


def _reseal(database: Database, tx: Transaction) -> bool:
    """Encrypt every row that is in plain text. Returns whether there was one."""
    tables = database.tables()
    if "ctxgc_fact_terms" in tables:  # The facts of an encrypted store are indexed in memory.
        tx.execute("DELETE FROM ctxgc_fact_terms")
        if database.dialect == "sqlite":
            tx.execute("INSERT INTO ctxgc_fact_terms (ctxgc_fact_terms) VALUES ('optimize')")
    return sum(_reseal_column(database, tx, table, column) for table, column in _SEALED if table in tables) > 0


def _reseal_column(database: Database, tx: Transaction, table: str, column: str) -> int:
    codec, sqlite = database.codec, database.dialect == "sqlite"
    row, this_row, held = ("rowid", "rowid = ?", "") if sqlite else ("ctid::text", "ctid = ?::tid", "FOR UPDATE")
    plain = tx.execute(f"SELECT {row} FROM {table} WHERE substr({column}, 1, 1) <> ? {held}", [ENCRYPTED])
    for batch in batch_iterate(_BATCH, plain):
        asked = [tx.queue(f"SELECT {column} FROM {table} WHERE {this_row}", one) for one in batch]
        sealed = [(codec.encrypt(rows()[0][0]), *one) for rows, one in zip(asked, batch, strict=True)]
        tx.executemany(f"UPDATE {table} SET {column} = ? WHERE {this_row}", sealed)
    return len(plain)
