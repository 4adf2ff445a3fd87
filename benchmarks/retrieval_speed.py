"""How long a fact search takes, embedding included, beside a plain filtered Chroma query.

    python benchmarks/retrieval_speed.py CORPUS [--sizes 10000 100000]

The facts are pairs of sentences from CORPUS/runs. So that setting up takes minutes and not an hour, each sentence is
embedded once and a fact gets the sum of its two vectors. Queries are embedded for real.
"""

import argparse
import random
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles

import chromadb
import numpy as np
from retrieval import agent_sentences

from langgraph_ctxgc import Fact, OnnxEmbeddings, Scope
from langgraph_ctxgc.facts.engine import FactEngine
from langgraph_ctxgc.storage.opening import open_database

SCOPES = [Scope(thread_id="new"), Scope("benchmark"), Scope()]


class SummedEmbeddings(OnnxEmbeddings):
    def __init__(self, sentences):
        super().__init__()
        self.parts = dict(zip(sentences, np.float32(super().embed_documents(sentences)), strict=True))

    def embed_documents(self, texts):
        return [sum(map(self._vector, text.split("\n"))) for text in texts]

    def _vector(self, sentence):
        return self.parts[sentence] if sentence in self.parts else np.float32(self.embed_query(sentence))


def timed(search, queries):
    times = []
    for query in queries:
        started = time.perf_counter()
        search(query)
        times.append(1000 * (time.perf_counter() - started))
    return f"{median(times):.1f} / {quantiles(times, n=20)[-1]:.1f}"


def measure(folder, texts, embeddings, queries):
    with closing(FactEngine(open_database(folder / "facts.db"), embeddings=embeddings)) as engine:
        engine.add(SCOPES[1], [Fact(text, "benchmark", time.time()) for text in texts])
        full_text = timed(lambda query: engine.search(SCOPES, query, k=10), queries)
        engine.search_by_meaning()
        engine.search(SCOPES, "wait for the index", k=1)
        hybrid = timed(lambda query: engine.search(SCOPES, query, k=10), queries)

    with chromadb.PersistentClient(folder / "plain", chromadb.Settings(anonymized_telemetry=False)) as client:
        plain = client.create_collection("plain", metadata={"hnsw:space": "cosine"}, embedding_function=None)
        for start in range(0, len(texts), 5000):
            batch = texts[start : start + 5000]
            ids = [str(start + i) for i in range(len(batch))]
            plain.add(ids, embeddings.embed_documents(batch), [{"namespace": "benchmark", "current": True}] * len(ids))
        where = {"$and": [{"namespace": "benchmark"}, {"current": True}]}
        filtered = timed(lambda query: plain.query([embeddings.embed_query(query)], where=where), queries)
    print(f"| {len(texts):,} | {hybrid} | {full_text} | {filtered} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    arguments = parser.parse_args()
    sentences = agent_sentences(arguments.corpus, 2100)
    queries, sentences = [" ".join(s.split()[:12]) for s in sentences[:100]], sentences[100:]
    embeddings, rng = SummedEmbeddings(sentences), random.Random(0)
    print("Milliseconds, median / 95th percentile\n")
    print("| facts | hybrid | full text alone | filtered Chroma query |\n| --- | --- | --- | --- |")
    for size in arguments.sizes:
        pairs = [divmod(n, len(sentences)) for n in rng.sample(range(len(sentences) ** 2), size)]
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), [f"{sentences[a]}\n{sentences[b]}" for a, b in pairs], embeddings, queries)


if __name__ == "__main__":
    main()
