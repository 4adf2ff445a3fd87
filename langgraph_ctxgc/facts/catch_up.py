"""Makes Chroma hold exactly the facts that SQL holds for a scope."""

from collections.abc import Iterator

from langchain_core.utils.iter import batch_iterate

from langgraph_ctxgc.facts.chroma import Chroma
from langgraph_ctxgc.facts.encoder import Encoder
from langgraph_ctxgc.facts.fact import Scope
from langgraph_ctxgc.facts.fact_table import FactTable, Version

_BATCH = 64
_MOST_CHANGES = 20 * _BATCH


def catch_up(chroma: Chroma, table: FactTable, encoder: Encoder, scope: Scope, since: Version | None) -> Iterator[None]:
    """Embed and remove what differs, given the version that Chroma holds. It is safe to stop at each yield."""
    changes = table.changes(scope, since) if since else None
    # Chroma is read before SQL, so that what another process has just indexed is never taken for a leftover.
    if changes is None or len(changes) > _MOST_CHANGES:
        chroma.prepare(scope, encoder.fingerprint)
        present, current = chroma.ids(scope), table.current_ids(scope)
    else:
        ids = list(set(changes.values()))
        present, current = chroma.ids(scope, ids), {f.id: seq for seq, f in table.by_id(scope, ids).items()}
    chroma.remove(scope, list(present - current.keys()))
    missing = sorted(seq for fact_id, seq in current.items() if fact_id not in present)
    for batch in batch_iterate(_BATCH, missing):
        if facts := table.by_row(scope, batch).values():
            chroma.add(scope, encoder.facts(facts))
        yield
