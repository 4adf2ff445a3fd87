"""Storage for LangGraph's TranscriptChannel, whatever saver keeps the checkpoints.

Each write is a segment: the hashes of the entries that follow position `base`. The first segment of a fork names
the transcript whose first `base` entries it shares.
"""

from collections import defaultdict
from collections.abc import Sequence

from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.graph.checkpointers.backends import Backend
from langgraph_ctxgc.graph.checkpointers.place import Place
from langgraph_ctxgc.graph.internals import (
    Transcript,
    TranscriptConflictError,
    TranscriptEntry,
    TranscriptRef,
    TranscriptWrite,
)
from langgraph_ctxgc.storage.content import Node, split_hashes
from langgraph_ctxgc.storage.database import Transaction, copy_rows
from langgraph_ctxgc.storage.store import Store

_SCHEMA = [
    [
        """CREATE TABLE ctxgc_segments (
            thread_id TEXT NOT NULL, namespace TEXT NOT NULL, transcript TEXT NOT NULL, base INTEGER NOT NULL,
            head INTEGER NOT NULL, parent TEXT, checkpoint_id TEXT NOT NULL, hashes BLOB NOT NULL,
            PRIMARY KEY (thread_id, namespace, transcript, head))"""
    ]
]
_ONE_NAMESPACE = "thread_id = ? AND namespace = ?"
# No checkpoint has this name, so pruning keeps the entries that later checkpoints build on.
_OWNER = "transcripts"


class Transcripts:
    def __init__(self, store: Store, backend: Backend) -> None:
        self._store, self._backend = store, backend
        store.database.migrate("transcripts", _SCHEMA, thread_tables=["ctxgc_segments"])

    def adopt(self, place: Place, write: TranscriptWrite) -> TranscriptWrite:
        """The write, with the earlier entries added if only the wrapped saver has them."""
        if not write.base or (not write.entries and write.parent_transcript_id is None):
            return write
        source = write.parent_transcript_id or write.transcript_id
        with self._store.database.read() as tx:
            if self._head(tx, place, source) is not None:
                return write
        earlier = self.get(place, TranscriptRef(source, write.base)).entries
        return TranscriptWrite(write.transcript_id, 0, write.head, [*earlier, *write.entries])

    def append(self, tx: Transaction, place: Place, write: TranscriptWrite, entries: Sequence[Node]) -> None:
        if [entry.seq for entry in write.entries] != list(range(write.base + 1, write.head + 1)):
            raise ValueError(f"Transcript {write.transcript_id} needs entries {write.base + 1} to {write.head}.")
        if not entries and write.parent_transcript_id is None and write.base:
            return
        self._store.content.save(tx, place.thread_id, entries)
        key = (place.thread_id, place.namespace, write.transcript_id)
        hashes = b"".join(node.hash for node in entries)
        head = self._head(tx, place, write.transcript_id)
        if head is not None and (head != write.base or not entries):
            earlier = tx.execute(
                f"SELECT checkpoint_id FROM ctxgc_segments WHERE {_ONE_NAMESPACE} AND transcript = ? AND head = ?",
                (*key, write.head),
            )
            if not entries or earlier == [(place.checkpoint_id,)]:  # Nothing new, or the same put again.
                return
            raise TranscriptConflictError(f"Transcript {write.transcript_id} ends at {head}, not at {write.base}.")
        tx.execute(
            "INSERT INTO ctxgc_segments VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (*key, write.base, write.head, write.parent_transcript_id, place.checkpoint_id, hashes),
        )
        self._store.content.hold(tx, place.thread_id, _OWNER, split_hashes(hashes))

    def _head(self, tx: Transaction, place: Place, transcript: str) -> int | None:
        sql = f"SELECT max(head) FROM ctxgc_segments WHERE {_ONE_NAMESPACE} AND transcript = ?"
        head: int | None = tx.execute(sql, (place.thread_id, place.namespace, transcript))[0][0]
        return head

    def get(self, place: Place, ref: TranscriptRef) -> Transcript:
        with self._store.database.read() as tx:
            rows = tx.execute(
                f"SELECT transcript, base, head, parent, hashes FROM ctxgc_segments WHERE {_ONE_NAMESPACE} "
                "ORDER BY head",
                place[:2],
            )
        segments = defaultdict(list)
        for transcript, *segment in rows:
            segments[transcript].append(segment)
        if ref.transcript_id not in segments:
            return self._of_backend(place, ref)
        hashes: list[bytes] = []
        current, wanted = ref
        while own := segments.pop(current, None):
            base, _, parent, _ = own[0]
            hashes[:0] = split_hashes(b"".join(joined for *_, joined in own))[: max(wanted - base, 0)]
            current, wanted = parent, min(wanted, base)
        if len(hashes) != ref.head:
            raise self._incomplete(place, ref)
        loaded = self._store.content.load(place.thread_id, hashes)
        messages = [self._store.packer.unpack(hash_, loaded) for hash_ in hashes]
        entries = [TranscriptEntry(seq, message.id, message) for seq, message in enumerate(messages, 1)]
        later = any(name == ref.transcript_id and head > ref.head for name, _, head, *_ in rows)
        return Transcript(ref.transcript_id, entries, later)

    def _of_backend(self, place: Place, ref: TranscriptRef) -> Transcript:
        try:
            transcript: Transcript = self._backend.call("get_transcript", config=place.config, ref=ref)
        except (NotImplementedError, ValueError, StoreError) as error:
            raise self._incomplete(place, ref) from error
        return transcript

    def _incomplete(self, place: Place, ref: TranscriptRef) -> StoreError:
        return StoreError(
            f"{self._store.database} lacks entries of transcript {ref.transcript_id} in thread {place.thread_id!r}. "
            "Check that this is the store the thread was written with, or restore it from a backup."
        )

    def copy(self, tx: Transaction, source: str, target: str) -> None:
        copy_rows(
            tx, "ctxgc_segments", "namespace, transcript, base, head, parent, checkpoint_id, hashes", source, target
        )
