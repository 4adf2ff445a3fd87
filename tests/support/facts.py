"""A fact engine with its user-facing object, and an embedder that needs no download."""

import re
import threading
import zlib
from collections import namedtuple

from langchain_core.embeddings import Embeddings

from langgraph_ctxgc import Facts, Scope
from langgraph_ctxgc.facts.engine import FactEngine

SYNONYMS = {"automobile": "car", "physician": "doctor", "puppy": "dog"}


class WordEmbeddings(Embeddings):
    """A bag of words that knows three synonyms: finding "car" by "automobile" proves that vectors were used."""

    def __init__(self, salt="", size=256, bias=0.0):
        self.salt, self.size, self.bias = salt, size, bias
        self.embedded = []
        self.running = threading.Event()
        self.running.set()
        self.error = None

    def embed_documents(self, texts):
        self.embedded += texts
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        self.running.wait()
        if self.error:
            raise self.error
        vector = [0.0] * self.size + [self.bias + 1e-3]
        for word in re.findall(r"\w{3,}", text.lower()):
            vector[zlib.crc32(f"{SYNONYMS.get(word, word)}{self.salt}".encode()) % self.size] += word != "the"
        return vector


_Access = namedtuple("_Access", "engine visible home anonymous", defaults=[False])


class Shelf:
    def __init__(self, database, embeddings=None, chroma=None):
        self.now = 1_750_000_000.0
        self.database = database
        self.scopes = [Scope()]
        self.embeddings = embeddings or WordEmbeddings()
        self.engine = FactEngine(database, clock=lambda: self.now, embeddings=self.embeddings, chroma=chroma)
        self.facts = Facts(lambda: _Access(self._asked(), self.scopes, self.scopes[0]))

    def _asked(self):
        self.engine.search_by_meaning()
        return self.engine

    def add(self, *texts, **options):
        return [self.facts.add(text, **{"source": "test", **options}) for text in texts][-1]

    def search(self, query, **options):
        return [fact.fact for fact in self.facts.search(query, **options)]

    def relevant(self, query, **options):
        return [fact.fact for fact in self.engine.relevant(self.scopes, query, k=3, **options)]

    def about(self, **touched):
        return [fact.fact for fact in self.engine.about(self.scopes, **touched)]

    def all(self, **options):
        return [fact.fact for fact in self.facts.all(**options)]

    def close(self):
        self.engine.close()
