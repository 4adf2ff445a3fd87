import shutil
import socket
import subprocess
import sys
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import chromadb
import pytest
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from langgraph_ctxgc import ContextGCWarning
from tests.support.databases import sql
from tests.support.facts import WordEmbeddings

CAR, DOG = "The car is red.", "The dog barks."


def python(code, *arguments):
    root = Path(__file__).parents[2]
    code = f"import sys; sys.path.insert(0, {str(root)!r})\n{code}"
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def vectors_on_disk(store):
    with chromadb.PersistentClient(f"{store}.chroma/index", chromadb.Settings(anonymized_telemetry=False)) as client:
        return sum(collection.count() for collection in client.list_collections())


@contextmanager
def chroma_server(folder, port):
    command = [Path(sys.executable).with_name("chroma"), "run", "--path", folder, "--host", "127.0.0.1", "--port", port]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield
        finally:
            server.kill()


@pytest.fixture
def port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@pytest.fixture
def store(tmp_path):
    return tmp_path / "facts.db"


def test_a_removed_fact_takes_all_its_passages_along(open_shelf, store):
    shelf = open_shelf(store)
    long = shelf.add(DOG, "".join(f"Car {n} is red. " for n in range(100)))
    assert shelf.search("automobile", k=1) == [long.fact]
    shelf.facts.remove(long)
    assert shelf.search("automobile") == [DOG]
    shelf.close()
    assert vectors_on_disk(store) == 1


def test_a_restart_embeds_only_what_is_new(open_shelf, store):
    first = open_shelf(store)
    first.add(CAR)
    first.search("car")
    first.close()
    second = open_shelf(store)
    second.add(DOG)
    assert second.search("automobile", k=1) == [CAR]
    assert DOG in second.embeddings.embedded
    assert CAR not in second.embeddings.embedded


@pytest.mark.parametrize("mishap", ["lost", "damaged", "another embedder", "another size"])
def test_an_index_that_is_of_no_use_is_rebuilt(open_shelf, store, mishap):
    first = open_shelf(store)
    first.add(CAR, DOG)
    first.search("car")
    first.close()
    if mishap == "lost":
        shutil.rmtree(f"{store}.chroma")
    if mishap == "damaged":
        Path(f"{store}.chroma/index/chroma.sqlite3").write_bytes(b"junk" * 2000)
    embeddings = WordEmbeddings("salt" * (mishap == "another embedder"), 99 if mishap == "another size" else 256)
    assert open_shelf(store, embeddings=embeddings).search("automobile", k=1) == [CAR]
    assert CAR in embeddings.embedded


def test_two_processes_on_one_embedded_store_see_each_other(open_shelf, store):
    shelf = open_shelf(store)
    shelf.add(CAR, "It rains.")
    shelf.search("car")
    code = """
from tests.support.facts import Shelf
shelf = Shelf(sys.argv[1])
shelf.add(sys.argv[2], "It snows.")
print(*shelf.search("automobile", k=1))
shelf.add("Python ends while this is being indexed.")
"""
    assert python(code, store, DOG) == CAR
    assert shelf.search("puppy", k=1) == [DOG]


def test_a_server_that_goes_away_and_comes_back_empty(open_shelf, store, tmp_path, port):
    shelf = open_shelf(store, chroma=f"http://127.0.0.1:{port}")
    with chroma_server(tmp_path / "one", port):
        shelf.add(CAR, "It rains.")
        assert shelf.search("automobile", k=1) == [CAR]
    shelf.add(DOG)
    with pytest.warns(ContextGCWarning, match="full text alone") as caught:
        assert [shelf.search("dog") for _ in range(3)] == [[DOG]] * 3
    assert len([w for w in caught if w.category is ContextGCWarning]) == 1
    with chroma_server(tmp_path / "two", port):
        assert shelf.search("puppy", k=1) == [DOG]
        client = chromadb.HttpClient("127.0.0.1", port, settings=chromadb.Settings(anonymized_telemetry=False))
        [collection] = client.list_collections()
        collection.delete(collection.get()["ids"])
        assert shelf.search("automobile", k=1) == [CAR]
        client.delete_collection(collection.name)
        assert shelf.search("automobile", k=1) == [CAR]

        other_store = open_shelf(chroma=client)
        other_store.add("The doctor is in.")
        assert other_store.search("physician automobile") == ["The doctor is in."]
        assert shelf.search("automobile", k=1) == [CAR]
    assert not Path(f"{store}.chroma").exists()


def test_a_failing_embedder_warns_once_and_recovers(shelf):
    shelf.embeddings.error = OSError("offline")
    shelf.add(CAR, DOG)
    with pytest.warns(ContextGCWarning, match="offline"):
        assert shelf.search("red car") == [CAR]
    assert shelf.search("red car") == shelf.sent_for("red car") == [CAR]
    shelf.embeddings.error = None
    with warnings.catch_warnings(action="error", category=ContextGCWarning):
        assert shelf.search("automobile", k=1) == [CAR]


@pytest.mark.parametrize("loaded", [False, True])
def test_injection_does_not_wait_for_a_stuck_embedder(shelf, loaded):
    if loaded:
        shelf.add(DOG)
        shelf.search("dog")
    shelf.embeddings.running.clear()
    shelf.add(CAR)
    assert shelf.sent_for("is the car red?") == [CAR]
    shelf.embeddings.running.set()


@pytest.mark.parametrize("when", ["running", "closed", "open in another process"])
def test_a_deleted_thread_leaves_the_index(open_shelf, store, when):
    shelf = open_shelf(store)
    for thread in ("kept", "deleted"):
        shelf.within(thread, lambda: shelf.add(CAR) and shelf.search("car"))
    if when == "running":
        shelf.gc.thread("deleted").delete()
    elif when == "closed":
        shelf.close()
        open_shelf(store).gc.thread("deleted").delete()
    else:
        python("from langgraph_ctxgc import ContextGC; ContextGC(store=sys.argv[1]).thread('deleted').delete()", store)
        shelf.close()
        assert vectors_on_disk(store) == 2
        shelf = open_shelf(store)
        shelf.within("kept", lambda: shelf.search("car"))
    shelf.close()
    assert vectors_on_disk(store) == 1


class Reversing:
    def encrypt(self, plaintext):
        return "reversed", plaintext[::-1]

    def decrypt(self, ciphername, ciphertext):
        return ciphertext[::-1]


def test_an_encrypted_store_keeps_text_and_indexes_off_the_disk(open_shelf, store, tmp_path):
    serde = EncryptedSerializer(Reversing())
    first, second = open_shelf(store, serde=serde), open_shelf(store, serde=serde, namespace="zanzibar")
    first.add("zanzibar car one", subject="zanzibar", namespace="zanzibar", files=["zanzibar.py"])
    assert second.sent_after(path="zanzibar.py") == ["zanzibar car one"]
    first.add("zanzibar car two", subject="zanzibar", namespace="zanzibar")
    assert second.search("automobile") == second.sent_for("zanzibar") == ["zanzibar car two"]
    assert all(path.is_file() and b"zanzibar" not in path.read_bytes() for path in tmp_path.iterdir())
    assert sql(store, "SELECT count(*) FROM ctxgc_fact_terms") == [(0,)]


def test_a_server_is_asked_within_the_quotas_of_chroma_cloud(open_shelf, tmp_path, monkeypatch):
    sizes = {}

    def watch(name):
        real = getattr(chromadb.Collection, name)

        def watched(collection, ids=None, *args, **options):
            sizes.setdefault(name, []).extend([len(ids or ()), options.get("limit", 0), options.get("n_results", 0)])
            return real(collection, ids, *args, **options)

        monkeypatch.setattr(chromadb.Collection, name, watched)

    for name in ("upsert", "get", "delete", "query"):
        watch(name)
    with chromadb.PersistentClient(tmp_path, chromadb.Settings(anonymized_telemetry=False)) as client:
        shelf = open_shelf(chroma=client)
        long = ("".join(f"Item {n} has a car in bay {bay}. " for bay in range(160)) for n in range(45))
        shelf.load(long)
        assert len(shelf.search("automobile", k=100)) >= 18
        shelf.load(f"Van {n} is parked." for n in range(300))
        assert shelf.search("automobile", k=400)  # More facts than one answer may hold.
        assert shelf.sent_for("automobile")  # That short answer was not taken for a loss of vectors.
        shelf.facts.rollback(0)
        shelf.add(DOG)
        assert shelf.search("puppy") == [DOG]
        [collection] = client.list_collections()
        assert collection.count() == 1
        assert max(len(str(value)) for value in collection.metadata.values()) <= 256
    assert {name: max(asked) for name, asked in sizes.items()} == dict.fromkeys(sizes, 300) and len(sizes) == 4
