"""Vectors in Chroma: ids and numbers, never text.

A namespace has a collection of its own, because a query without a filter is many times faster. Threads are many and
small, so they share one.
"""

from __future__ import annotations

import json
import math
import os
import random
import shutil
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlsplit

from langchain_core.utils.iter import batch_iterate

from langgraph_ctxgc.facts.chunks import MOST_PASSAGES
from langgraph_ctxgc.facts.fact import Scope, short_hash
from langgraph_ctxgc.facts.index_files import blank_unused_slots
from langgraph_ctxgc.storage.database import Database
from langgraph_ctxgc.storage.process import ForkAware, inherited

if TYPE_CHECKING:
    from chromadb.api import ClientAPI
    from chromadb.api.models.Collection import Collection

Vector = list[float]
_FORMAT = 1
# Records in one write or one answer. The smaller number is Chroma Cloud's quota: docs.trychroma.com/cloud/quotas-limits
_EMBEDDED_PAGE, _SERVER_PAGE = 5000, 300
_SKETCH = 20  # numbers that stand for an embedder, so that they fit the 256 bytes of a value in Cloud's metadata
# At the default breadth of 100, the search misses a fact that is unlike all the others.
_INDEX: dict[str, Any] = {"hnsw:space": "cosine", "hnsw:search_ef": 200}
_opening = threading.RLock()  # Chroma's registry of clients is not safe across threads
# Once embedded Chroma has run, it hangs in a forked child, even with a new client, and holds the interpreter's lock.
_parent_embedded = False
_FORKED = "embedded Chroma was started before this process forked. Start it afterwards, or use Memory(chroma=URL)"


def embedded_folder(database: Database) -> Path | None:
    """Where embedded Chroma keeps its files. None for an encrypted store: vectors give away much of a text."""
    if database.path is None or database.codec.encrypted:
        return None
    return database.path.with_name(database.path.name + ".chroma")


class Chroma(ForkAware):
    def __init__(self, store_id: str, server: str | ClientAPI | None, folder: Path | None) -> None:
        """Connect to a server, or embed Chroma. The first to lock the folder uses it, and others use memory."""
        import chromadb.config
        from filelock import FileLock, Timeout

        if _parent_embedded and _is_embedded(server):
            raise RuntimeError(_FORKED)
        self._prefix = f"ctxgc{_FORMAT}-{store_id}"
        self._collections: dict[str, Collection] = {}
        self._own_client = server is None or isinstance(server, str)
        self._page = _EMBEDDED_PAGE if server is None else _SERVER_PAGE
        self._lock, self._folder, self._writing = None, folder, threading.Lock()
        if server is None and folder is not None:
            folder.mkdir(exist_ok=True)
            lock = FileLock(folder / "lock", thread_local=False)
            try:
                lock.acquire(timeout=0)
                self._lock = lock
            except Timeout:
                pass
        settings = chromadb.config.Settings(anonymized_telemetry=False)
        if isinstance(server, str):
            url = urlsplit(server)
            port = url.port or (443 if url.scheme == "https" else 80)
            self._client = chromadb.HttpClient(server, port, ssl=url.scheme == "https", settings=settings)
        elif server is not None:
            self._client = server
        else:
            with _opening:
                self._client = _on_disk(folder / "index", settings) if folder and self._lock else _in_memory(settings)
        self.volatile = server is None and self._lock is None
        """Whether the vectors are in this process's memory alone."""
        self.place: object = folder if self._lock else server
        if self.volatile:  # all clients in memory see the same collections
            self._prefix += f"-{id(self):x}"
        self.watch_forks()

    def after_fork_in_child(self) -> None:
        """Leave the client and the folder's lock to the parent. This object fails from now on."""
        inherited.append(vars(self).copy())
        self._client, self._collections, self._lock = cast("ClientAPI", None), {}, None
        self._writing = threading.Lock()

    def prepare(self, scope: Scope, fingerprint: Vector) -> None:
        """Open a scope's collection, and empty it if its vectors come from another embedder."""
        name = self._name(scope)
        collection = self._create(name, fingerprint)
        if not _made_by(collection.metadata, fingerprint):
            self._client.delete_collection(name)
            collection = self._create(name, fingerprint)
        self._collections[name] = collection

    def ids(self, scope: Scope, among: Sequence[str] | None = None) -> set[str]:
        collection = self._collections[self._name(scope)]
        if among is None:
            return set(map(_fact_id, self._all_ids(collection, _filter(scope))))
        asked = batch_iterate(self._page, _entries(scope, among))
        pages = (collection.get(ids, include=[], limit=self._page) for ids in asked)
        return {_fact_id(entry) for page in pages for entry in page["ids"]}

    def add(self, scope: Scope, facts: Mapping[str, Sequence[Vector]]) -> None:
        """Store facts, given as ids with a vector for each of their passages."""
        # A fact counts as indexed once its first passage is, so that one is written last and removed last.
        entries = [entry for fact_id, own in facts.items() for entry in _entries(scope, [fact_id], len(own))][::-1]
        vectors: Any = [vector for own in facts.values() for vector in own][::-1]
        owner = {"scope": scope.key, "thread": short_hash(scope.thread_id)}
        for ids, own in zip(batch_iterate(self._page, entries), batch_iterate(self._page, vectors), strict=True):
            owners: Any = None if scope.thread_id is None else [owner] * len(ids)
            with self._writing:
                self._collections[self._name(scope)].upsert(ids, own, owners)

    def remove(self, scope: Scope, ids: Sequence[str]) -> None:
        for page in batch_iterate(self._page, _entries(scope, ids, MOST_PASSAGES)[::-1]):
            with self._writing:
                self._collections[self._name(scope)].delete(page)

    def nearest(self, scope: Scope, vector: Any, count: int) -> dict[str, float]:
        """At least `count` fact ids, if one answer holds as many, each with the cosine of its closest passage."""
        collection, wanted = self._collections[self._name(scope)], min(count, self._page)
        while True:
            found: Any = collection.query([vector], n_results=wanted, where=_filter(scope), include=["distances"])
            farthest_first = list(zip(found["ids"][0], found["distances"][0], strict=True))[::-1]
            cosines = {_fact_id(entry): 1 - gap for entry, gap in farthest_first}
            if len(cosines) >= count or len(farthest_first) < wanted or wanted == self._page:
                return cosines
            wanted = min(4 * wanted, self._page)

    def surely_found(self, count: int) -> int:
        """How many facts `nearest` gives at the least, if it is asked for `count` and there are as many."""
        return min(count, self._page // MOST_PASSAGES)

    def purge_thread(self, thread_id: str) -> None:
        if threads := self._threads():
            threads.delete(where={"thread": short_hash(thread_id)})

    def purge_namespace(self, scope: Scope) -> None:
        from chromadb.errors import NotFoundError

        self._collections.pop(self._name(scope), None)
        with suppress(NotFoundError):
            self._client.delete_collection(self._name(scope))

    def scrub(self) -> None:
        if self._lock and self._folder:
            with self._writing:
                blank_unused_slots(self._folder / "index")

    def sweep(self, exists: Callable[[str], bool]) -> None:
        """Drop the vectors of what was deleted while this index was out of reach."""
        if threads := self._threads():
            for key in {entry.partition("-")[0] for entry in self._all_ids(threads, None)}:
                if not exists(key):
                    threads.delete(where={"scope": key})
        if self._lock:  # A server is never out of reach of an erasure, but a folder that another process has may be.
            for collection in self._client.list_collections():
                prefix, _, key = collection.name.rpartition("-")
                if prefix == self._prefix and key != "threads" and not exists(key):
                    self._client.delete_collection(collection.name)

    def close(self) -> None:
        with suppress(Exception):  # An index that cannot be closed is rebuilt.
            while self.volatile and self._collections:
                self._client.delete_collection(self._collections.popitem()[0])
            if self._own_client:
                with _opening:
                    self._client.close()  # type: ignore[attr-defined]
        if self._lock:
            self._lock.release()

    def _threads(self) -> Collection | None:
        from chromadb.errors import NotFoundError

        try:
            return self._client.get_collection(f"{self._prefix}-threads", embedding_function=None)
        except NotFoundError:
            return None

    def _name(self, scope: Scope) -> str:
        return f"{self._prefix}-{scope.key if scope.thread_id is None else 'threads'}"

    def _create(self, name: str, fingerprint: Vector) -> Collection:
        metadata = {**_INDEX, "sketch": " ".join(f"{x:.3g}" for x in _sketch(fingerprint)), "size": len(fingerprint)}
        return self._client.get_or_create_collection(name, metadata=metadata, embedding_function=None)

    def _all_ids(self, collection: Collection, where: Any) -> list[str]:
        ids: list[str] = []
        while page := collection.get(where=where, include=[], limit=self._page, offset=len(ids))["ids"]:
            ids += page
        return ids


def _is_embedded(server: str | ClientAPI | None) -> bool:
    return server is None or (not isinstance(server, str) and "rust" in server.get_settings().chroma_api_impl)


def _on_disk(folder: Path, settings: Any) -> ClientAPI:
    import chromadb
    from chromadb.api.shared_system_client import SharedSystemClient

    try:
        return chromadb.PersistentClient(folder, settings)
    except BaseException as error:  # A damaged file can make Chroma panic, which is no Exception.
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise
        SharedSystemClient._identifier_to_system.pop(str(folder), None)  # or the half-started system is used again
        shutil.rmtree(folder)
        return chromadb.PersistentClient(folder, settings)


def _in_memory(settings: Any) -> ClientAPI:
    import chromadb

    try:
        return chromadb.EphemeralClient(settings)
    except ValueError:  # The application has one with the default settings, and a process can have only one.
        return chromadb.EphemeralClient()


def _entries(scope: Scope, ids: Sequence[str], passages: int = 1) -> list[str]:
    return [f"{scope.key}-{fact_id}-{n}" for fact_id in ids for n in range(passages)]


def _fact_id(entry: str) -> str:
    return entry.split("-")[1]


def _filter(scope: Scope) -> Any:
    return None if scope.thread_id is None else {"scope": scope.key}


def _made_by(metadata: Mapping[str, Any], fingerprint: Vector) -> bool:
    if "fingerprint" in metadata:  # Release 0.1.0 kept it whole.
        return _alike(json.loads(metadata["fingerprint"]), fingerprint)
    sketch = list(map(float, metadata["sketch"].split()))
    return metadata["size"] == len(fingerprint) and _alike(sketch, _sketch(fingerprint))


def _sketch(vector: Vector) -> Vector:
    """A fixed random projection, which keeps distances well enough to tell one embedder from another."""
    chance = random.Random(_FORMAT)
    return [sum(float(x) * (chance.random() - 0.5) for x in vector) for _ in range(_SKETCH)]


def _alike(one: Vector, other: Vector) -> bool:
    """Whether two vectors are nearly equal. Hosted embedders never give quite the same one twice."""
    return len(one) == len(other) and math.dist(one, other) <= 0.1 * math.hypot(*one)


def _after_fork_in_child() -> None:
    global _opening, _parent_embedded
    _opening, _parent_embedded = threading.RLock(), "chromadb.api.rust" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
