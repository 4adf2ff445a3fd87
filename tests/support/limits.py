"""The package's fixed limits and deadlines, which no setting changes and no test could wait for or fill."""

CONSTANTS = {
    "seconds to close the index": "facts.access._CLOSE_SECONDS",
    "seconds for the embedder in a call": "facts.vectors._MOMENT",
    "seconds for a note": "graph.errands._TIME_OUT",
    "idle calls": "guards.limits.MOST_IDLE_CALLS",
    "seconds to close the helper": "helper.jobs._CLOSE_SECONDS",
    "seconds for a query": "recall.sql.SECONDS",
    "characters to query": "recall.tables.LARGEST",
    "seconds for a lock": "storage.deadlines.LOCK_SECONDS",
    "seconds of silence": "storage.deadlines.SILENCE_SECONDS",
    "seconds for SQLite's lock": "storage.sqlite._BUSY_SECONDS",
    "size to rewrite at once": "storage.sqlite._QUICKLY_REWRITTEN",
    "seconds to scrub": "storage.sqlite._SCRUB_SECONDS",
    "bytes in memory": "storage.store.MAX_BYTES_IN_MEMORY",
    "threads in memory": "storage.store.MAX_THREADS_IN_MEMORY",
}


def set_limit(monkeypatch, name, value):
    monkeypatch.setattr(f"langgraph_ctxgc.{CONSTANTS[name]}", value)
