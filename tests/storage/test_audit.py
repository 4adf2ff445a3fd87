import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage

from langgraph_ctxgc import Event, GCSaver, InputError
from langgraph_ctxgc.storage import store as store_module
from langgraph_ctxgc.storage.audit import AuditEntry, AuditScope
from langgraph_ctxgc.storage.opening import open_database
from langgraph_ctxgc.storage.store import Store

SCOPE = AuditScope("t", "", "model")
HISTORY = [SystemMessage("rules"), *(HumanMessage(f"message {n} \ud800") for n in range(40))]
COMMIT = Event(5.0, "commit", "over budget \x00", ("s000001",), ("ab12",), 900, 300, {"passes": ["mask"]})


def call(store, request, scope=SCOPE):
    return store.audit.append(scope, [AuditEntry(Event(1.0, "call"), request)])


def test_events_requests_and_snapshots_come_back(store):
    state = {"edits": {"s000001": "mask"}}
    store.audit.append(SCOPE, [AuditEntry(COMMIT, state=state), AuditEntry(Event(5.0, "call"), HISTORY)])

    (commit,) = store.audit.records(SCOPE, kinds=["commit"])
    assert (commit.number, commit.event) == (1, COMMIT)
    assert (store.audit.state(SCOPE, 1), store.audit.request(SCOPE, 2)) == (state, HISTORY)
    assert (store.audit.scopes(), store.threads(), store.verify("t")) == ([SCOPE], ["t"], [])
    for number in (1, 3):
        with pytest.raises(InputError, match="no request"):
            store.audit.request(SCOPE, number)


def test_requests_of_forks_survive_a_sweep_and_a_copy(store):
    requests = [HISTORY[:30], HISTORY, [*HISTORY[:9], HumanMessage("fork")], HISTORY[:1] + HISTORY[20:], []]
    numbers = [call(store, request) for request in requests]
    store.sweep("t")
    store.copy_thread("t", "copy")
    store.database.delete_thread("t")

    assert [store.audit.request(AuditScope("copy", "", "model"), number) for number in numbers] == requests
    assert (store.threads(), store.verify("copy")) == (["copy"], [])


def test_an_artifact_that_cannot_be_serialized_does_not_stop_the_log(store):
    call(store, [HISTORY[0], ToolMessage("ok", tool_call_id="c", artifact={"handle": threading.Lock()})])

    assert store.audit.request(SCOPE, 1)[1] == ToolMessage("ok", tool_call_id="c", artifact={"handle": "<lock>"})


@pytest.mark.parametrize(
    ("tampering", "finding"),
    [
        ("UPDATE ctxgc_events SET kind = 'trim' WHERE number = 2", "event 2 was altered"),
        ("UPDATE ctxgc_events SET request = state WHERE number = 2", "event 2 was altered"),
        ("UPDATE ctxgc_events SET body = substr(body, 1, 9) WHERE number = 3", "event 3"),
        ("DELETE FROM ctxgc_events WHERE number = 1", "event 1 is missing"),
        ("DELETE FROM ctxgc_events WHERE number = 3", "ends at event 2"),
        ("DELETE FROM ctxgc_events", "ends at event 0"),
        ("DELETE FROM ctxgc_content WHERE length(children) = 0", "is missing"),
        ("UPDATE ctxgc_content SET children = hash", "was altered"),
    ],
)
def test_verification_finds_any_change(store, tampering, finding):
    for length in (2, 3, 4):
        call(store, HISTORY[:length])
    with store.database.write() as tx:
        tx.execute(tampering)

    assert finding in store.verify("t")[0]


def test_concurrent_calls_keep_their_chains_whole_and_apart(store):
    scopes = [SCOPE, AuditScope("t", "child:1", "model"), AuditScope("t", "", "critic"), AuditScope("u", "", "model")]
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(lambda scope: call(store, [HumanMessage(repr(scope))], scope), scopes * 10))

    assert store.verify("t") == store.verify("u") == []
    for scope in scopes:
        assert [store.audit.request(scope, r.number)[0].content for r in store.audit.records(scope)] == [
            repr(scope)
        ] * 10


def test_the_memory_store_writes_no_file_and_forgets_idle_threads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(store_module, "MAX_THREADS_IN_MEMORY", 20)
    store, sizes = Store(open_database(None)), []
    for number in range(400):
        call(store, HISTORY[:3], AuditScope(f"{number:03}"))
        if number % 10 == 0:
            call(store, HISTORY[:3], AuditScope("busy"))
        with store.database.read() as tx:
            sizes += tx.execute("PRAGMA page_count")[0]

    assert store.threads() == [*map(str, range(381, 400)), "busy"]
    assert sizes[-1] < 1.3 * sizes[100]
    assert list(tmp_path.iterdir()) == []


def test_the_memory_store_is_bounded_in_bytes_too(monkeypatch):
    monkeypatch.setattr(store_module, "MAX_BYTES_IN_MEMORY", 1)
    bounded, keeping = Store(open_database(None)), GCSaver(":memory:").store
    for name in "abc":
        call(bounded, HISTORY, AuditScope(name))
        call(keeping, HISTORY, AuditScope(name))

    assert (bounded.threads(), keeping.threads()) == (["c"], ["a", "b", "c"])
