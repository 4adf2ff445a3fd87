"""A collector for the tests of facts, and an embedder that needs no download."""

import json
import re
import tempfile
import threading
import zlib
from pathlib import Path

from langchain_core.embeddings import Embeddings
from langchain_core.messages import AIMessage
from langchain_core.tools import tool

from langgraph_ctxgc import ContextGC, Memory
from tests.support.agents import Scripted, build, call, say, text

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


@tool
def touch(why: str = "", path: str = "", symbol: str = "") -> str:
    """Work on a file or a symbol."""
    return "ok"


class Shelf:
    """A collector whose clock stands still. Lookups give the facts' texts."""

    def __init__(self, location=None, *, embeddings=None, serde=None, **memory):
        self.now = 1_750_000_000.0
        self.embeddings = embeddings or WordEmbeddings()
        options = {"embeddings": self.embeddings, "memory": Memory(**memory), "clock": lambda: self.now}
        self.gc = ContextGC(100_000, store=location, serde=serde, **options)
        self.facts, self.close = self.gc.facts, self.gc.close

    def add(self, *texts, **options):
        return [self.facts.add(text, **{"source": "test", **options}) for text in texts][-1]

    def load(self, texts, **fields):
        """Add many facts in one version, by way of a file."""
        records = [{"fact": text, "source": "test", "ts": self.now, **fields} for text in texts]
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "facts.json")).write_text(json.dumps(records))
            self.facts.import_file(path)

    def search(self, query, **options):
        return [fact.fact for fact in self.facts.search(query, **options)]

    def all(self, **options):
        return [fact.fact for fact in self.facts.all(**options)]

    def run(self, script=(), request="Carry onward.", thread="one"):
        """The text of a run's last request."""
        model = Scripted(script=script)
        build("middleware", self.gc, model, [touch]).invoke(say(request), {"configurable": {"thread_id": thread}})
        return text(model.requests[-1])

    def within(self, thread, work):
        """What `work` returns when it is called inside a run."""
        results = []
        self.run([lambda _: results.append(work()) or "Done."], thread=thread)
        return results[0]

    def sent_for(self, request, **options):
        """The facts that come with a user's request."""
        return facts_in(self.run(request=request, **options))

    def sent_after(self, said="", thread="one", **touched):
        """The facts that come after a step which says something, or touches a `path` or a `symbol`."""
        why = "la " * 200  # The search by words reads only the start of a call, and must not find these facts.
        step = AIMessage(said, tool_calls=[{"id": "touch", **call("touch", why=why, **touched)}])
        return facts_in(self.run([step], thread=thread))


def facts_in(request):
    return re.findall(r"Stored fact \(.*?\): «(.*?)»", request)
