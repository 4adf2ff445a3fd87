"""Record what this release stores, for every later one to open: python -m tests.releases.record"""

import gzip
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from langgraph_ctxgc import ContextGC, GCSaver, Guards, Memory, Milestone
from tests.support.agents import THREAD, Scripted, build, call, read_file, reads, say, shell
from tests.support.facts import WordEmbeddings

FOLDER = Path(__file__).parent
PUSH, TAG = call("shell", command="git push"), call("shell", command="git tag v1")
TOOLS = [read_file, shell({"git push": "fatal: Permission denied", "git tag v1": "Tagged."})]


NOTED, NOTE = {"configurable": {"thread_id": "noted"}}, "The ledger closes on the ninth."


def open_agent(saver, model, **settings):
    gc = ContextGC(
        6_000,
        store=saver,
        clock=lambda: 1.8e9,
        embeddings=WordEmbeddings(),
        memory=Memory(namespace="repo"),
        guards=Guards(side_effects=["shell"]),
        **settings,
    )
    return gc, build("middleware", gc, model, TOOLS, checkpointer=saver)


def record(path):
    with GCSaver(path) as saver:
        gc, agent = open_agent(
            saver, Scripted(script=[PUSH, TAG, call("pin", name="plan", text="Parts first."), *reads(9)])
        )
        with gc:
            gc.facts.add("The port is 5432.", source="ops", subject="port")
            gc.facts.add("The port is 6432.", source="ops", subject="port")
            gc.thread(THREAD).pin("region", "Deploy to eu-west.")
            gc.thread(THREAD).set_milestone(Milestone(done=["Schema migrated"]))
            agent.invoke(say("Release it."), THREAD)
            saver.search(THREAD, "part0")  # builds the archive's index
        gc, agent = open_agent(saver, Scripted(script=reads(9), note=NOTE))
        with gc:
            agent.invoke(say("Read the parts."), NOTED)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(path := Path(folder, "agent.db"))
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("VACUUM")
        (FOLDER / f"{version('langgraph-ctxgc')}.db.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
