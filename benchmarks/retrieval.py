"""How often fact search finds the right fact, beside each of its halves and plain rank fusion.

    python benchmarks/retrieval.py CORPUS

CORPUS holds runs/*.json.gz (agent runs) and memory/*.json.gz (LongMemEval questions).
"""

import argparse
import gzip
import json
import random
import re
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path
from statistics import mean

import numpy as np
import yaml

from langgraph_ctxgc import Fact, OnnxEmbeddings, Scope
from langgraph_ctxgc.facts.chunks import passages
from langgraph_ctxgc.facts.engine import FactEngine
from langgraph_ctxgc.storage.opening import open_database

SCOPES = [Scope("benchmark")]
METHODS = ("hybrid", "full text", "vectors", "rank fusion")
IDENTIFIER = re.compile(r"[\w/.-]*(?:[a-z]_[a-z]|[a-z][A-Z]|\w\.(?:py|go|ts|md|json)\b)[\w/.-]*", re.ASCII)


class RememberedEmbeddings(OnnxEmbeddings):
    """Every method gets the same vectors, worked out once."""

    def __init__(self):
        super().__init__()
        self.known = {}

    def embed_documents(self, texts):
        new = [text for text in dict.fromkeys(texts) if text not in self.known]
        self.known.update(zip(new, super().embed_documents(new), strict=True))
        return [self.known[text] for text in texts]


class Haystack:
    def __init__(self, texts, embeddings):
        database = open_database(None)
        self.full_text = FactEngine(database)
        self.full_text.add(SCOPES[0], [Fact(text, "benchmark", 0) for text in texts])
        self.texts = [fact.fact for fact in self.full_text.table.all(SCOPES[0])]
        self.embeddings = embeddings
        parts = [passages(text) for text in self.texts]
        self.vectors = np.array(embeddings.embed_documents([passage for own in parts for passage in own]))
        self.starts = np.cumsum([0, *map(len, parts[:-1])])
        self.hybrid = FactEngine(database, embeddings=embeddings)
        self.hybrid.search_by_meaning()
        self.plain = sqlite3.connect(":memory:")
        self.plain.execute("CREATE VIRTUAL TABLE plain USING fts5(text)")
        self.plain.executemany("INSERT INTO plain VALUES (?)", [(text,) for text in self.texts])

    def top_ten(self, query):
        cosines = np.maximum.reduceat(self.vectors @ self.embeddings.embed_query(query), self.starts)
        near = [self.texts[i] for i in np.argsort(-cosines)[:50]]
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
        plain = self.plain.execute("SELECT text FROM plain WHERE plain MATCH ? ORDER BY rank LIMIT 50", [words])
        fused = Counter()
        for ranking in (near, [text for (text,) in plain]):
            fused.update({text: 1 / (60 + rank) for rank, text in enumerate(ranking, 1)})
        return {
            "hybrid": [fact.fact for fact in self.hybrid.search(SCOPES, query, k=10)],
            "full text": [fact.fact for fact in self.full_text.search(SCOPES, query, k=10)],
            "vectors": near[:10],
            "rank fusion": [text for text, _ in fused.most_common(10)],
        }

    def close(self):
        self.hybrid.close()


def load(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def sentences(text):
    return re.split(r"(?<=[.!?])\s+|(?<=。)|\n", text)


def agent_sentences(corpus, count):
    """What agents wrote in the recorded runs: the facts to find by identifier, and the noise around the others."""
    runs = [load(path)["messages"] for path in sorted(corpus.glob("runs/*.json.gz"))]
    replies = [message["content"] or "" for run in runs for message in run if message["role"] == "assistant"]
    found = sorted({s.strip() for reply in replies for s in sentences(reply) if 30 <= len(s.strip()) <= 300})
    return random.Random(0).sample(found, min(count, len(found)))


def identifier_queries(texts):
    """Identifiers that stand in just one fact, whatever their case."""
    everything = "\n".join(texts).lower()
    pairs = [(name.strip("./-"), text) for text in texts for name in IDENTIFIER.findall(text)]
    unique = [(name, text) for name, text in pairs if everything.count(name.lower()) == 1]
    return random.Random(0).sample(unique, min(150, len(unique)))


def keyword_queries(texts):
    """Three words of a fact, in any order."""
    rng, words = random.Random(0), [re.findall(r"[A-Za-z]{4,}", text) for text in texts]
    return [(" ".join(rng.sample(own, 3)), [text]) for own, text in zip(words, texts, strict=True) if len(own) >= 6]


def conversation_cases(question, labelled):
    """One long history, as its facts and each kind of queries with their evidence."""
    sessions = question["haystack_sessions"]
    turns = [turn for session in sessions for turn in session if turn["content"].strip()]
    evidence = [turn["content"] for turn in turns if turn.get("has_answer")]
    by_id = dict(zip(question["haystack_session_ids"], sessions, strict=True))
    kinds = {"LongMemEval questions": [(question["question"], evidence)] if evidence else []}
    for kind, remarks in (("remarks", labelled["remarks"]), ("remarks, held out", labelled["held out"]["remarks"])):
        kinds[kind] = [(query, [by_id[at][turn]["content"]]) for query, at, turn in remarks if at in by_id]
    yield [turn["content"] for turn in turns], kinds
    # The sample has few questions, so the history's own serve too. The turn that asks one is not stored.
    facts, queries = [], []
    for session in sessions:
        asked = [(i, s) for i, t in enumerate(session) if t["role"] == "user" for s in sentences(t["content"])]
        asked = [(i, s) for i, s in asked if s.endswith("?") and 30 <= len(s) <= 200 and i + 1 < len(session)]
        held_out = dict(asked[::3])
        facts += [t["content"] for i, t in enumerate(session) if i not in held_out and t["content"].strip()]
        queries += [(s, [session[i + 1]["content"]]) for i, s in held_out.items()]
    yield facts, {"questions within conversations": queries}
    # As in a chat between two people: short turns, each under a name, and questions that name one of them.
    remarks = [remark for remark in labelled["remarks"] + labelled["held out"]["remarks"] if remark[1] in by_id]
    own = [(third_person(query), by_id[at][turn]) for query, at, turn in remarks if by_id[at][turn]["role"] == "user"]
    yield list(map(chat_line, turns)), {"remarks in short turns": [(query, [chat_line(turn)]) for query, turn in own]}


def chat_line(turn):
    kept = [sentence for sentence in sentences(turn["content"]) if sentence.strip()]
    return f"Maya: {' '.join(kept[:8])}" if turn["role"] == "user" else f"Tom: {' '.join(kept[:2])}"


def third_person(query):
    for ours, hers in {"am I": "is I", "do I": "does I", "have I": "has I", "my": "I's", "I|me|we": "Maya"}.items():
        query = re.sub(rf"\b(?:{ours})\b", hers, query)
    return query


def grade(found, evidence):
    return len(evidence.intersection(found[:1])), len(evidence.intersection(found)) / len(evidence)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    corpus = parser.parse_args().corpus
    labelled = yaml.safe_load(Path(__file__).with_name("retrieval_queries.yaml").read_text(encoding="utf-8"))
    embeddings, results = RememberedEmbeddings(), defaultdict(list)

    def score(kind, haystack, queries):
        for query, evidence in queries:
            found = haystack.top_ten(query)
            results[kind].append({method: grade(found[method], set(evidence)) for method in METHODS})

    noise = agent_sentences(corpus, 2000)
    written = [fact for _, fact in labelled["paraphrase"] + labelled["chinese"]]
    with closing(Haystack(noise + written, embeddings)) as haystack:
        identifiers = identifier_queries(haystack.texts)
        score("identifier alone", haystack, [(name, [text]) for name, text in identifiers])
        score("identifier in a question", haystack, [(f"What went wrong with {n}?", [t]) for n, t in identifiers])
        for kind in ("paraphrase", "chinese"):
            score(kind, haystack, [(query, [fact]) for query, fact in labelled[kind]])
        score("keywords, held out", haystack, keyword_queries(noise[1200:1500]))
    unseen = labelled["held out"]["paraphrase"]
    with closing(Haystack(noise + [fact for _, fact in unseen], embeddings)) as haystack:
        score("paraphrase, held out", haystack, [(query, [fact]) for query, fact in unseen])
    for question in (q for path in sorted(corpus.glob("memory/*.json.gz")) for q in load(path)):
        for facts, kinds in conversation_cases(question, labelled):
            with closing(Haystack(facts, embeddings)) as haystack:
                for kind, queries in kinds.items():
                    score(kind, haystack, queries)

    print("Right at the first place / evidence in the top ten\n")
    print(f"| queries | n | {' | '.join(METHODS)} |\n|{' --- |' * (2 + len(METHODS))}")
    for kind, rows in results.items():
        cells = [" / ".join(f"{mean(row[m][i] for row in rows):.2f}" for i in (0, 1)) for m in METHODS]
        print(f"| {kind} | {len(rows)} | {' | '.join(cells)} |")
    report_injection(labelled, written, noise[:600])


def report_injection(labelled, written, remarks):
    with closing(FactEngine(open_database(None))) as engine:
        engine.search_by_meaning()
        engine.add(SCOPES[0], [Fact(text, "benchmark", 0) for text in written])
        engine.search(SCOPES, "wait for the index", k=1)
        print()
        for kind in ("requests", "paraphrase", "chinese"):
            found = [(start, engine.relevant(SCOPES, query, k=3)) for query, start in labelled[kind]]
            hits = sum(any(fact.fact.startswith(start) for fact in facts) for start, facts in found)
            print(f"Right fact injected, {kind}: {hits} of {len(labelled[kind])}")
        others = {"remarks of agents in other projects": remarks[:300], "such remarks, held out": remarks[300:]}
        for kind, queries in {"unrelated": labelled["unrelated"], **others}.items():
            noisy = sum(bool(engine.relevant(SCOPES, query, k=3)) for query in queries)
            print(f"Anything injected, {kind}: {noisy} of {len(queries)}")


if __name__ == "__main__":
    main()
