"""Kill processes that share one GCSaver at random moments, and check that nothing acknowledged is lost.

    python -m benchmarks.kills [--kills 200] [--workers 4] [--store PATH_OR_URL]

Each worker runs a graph on a thread of its own, now and then prunes another worker's thread, and reports each
checkpoint once `put` has returned. After a kill, that checkpoint or a later one must be there with all its messages,
and every reference in the thread must resolve. A kill is SIGKILL: this says nothing about power cuts.
"""

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_ctxgc import GCSaver, StoreError

KILLS_PER_THREAD = 5
PRUNE_CHANCE = 0.1


@dataclass
class Report:
    acknowledged: int = 0
    faults: list[str] = field(default_factory=list)


def text(position: int) -> str:
    return random.Random(position).randbytes(1000).hex()


def work(location: str, thread_id: str, neighbour: str, pipe: Connection) -> None:
    class Reporting(GCSaver):
        def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
            saved = super().put(config, checkpoint, metadata, new_versions)
            pipe.send((checkpoint["id"], len(checkpoint["channel_values"].get("messages", ()))))
            return saved

    def step(state: MessagesState) -> dict[str, Any]:
        if random.random() < PRUNE_CHANCE:
            saver.prune([neighbour])
        return {"messages": [AIMessage(text(len(state["messages"])))]}

    saver = Reporting(location)
    graph = StateGraph(MessagesState).add_node(step).add_edge(START, "step").compile(saver)
    while True:
        graph.invoke({"messages": []}, {"configurable": {"thread_id": thread_id}})


def check(saver: GCSaver, thread_id: str, checkpoint_id: str, length: int) -> list[str]:
    try:
        latest, *_ = saver.list({"configurable": {"thread_id": thread_id}})
    except (StoreError, ValueError) as error:
        return [f"{thread_id}: {error}"]
    found = [message.content for message in latest.checkpoint["channel_values"].get("messages", ())]
    if latest.checkpoint["id"] < checkpoint_id or len(found) < length:
        return [f"{thread_id}: checkpoint {checkpoint_id} is lost"]
    if found != [text(position) for position in range(len(found))]:
        return [f"{thread_id}: the messages are wrong"]
    return saver.store.verify(thread_id)


def run(location: str, *, kills: int, workers: int, seed: int) -> Report:
    chance, report = random.Random(seed), Report()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["langgraph.graph", "langgraph_ctxgc.saver"])
    for done in range(0, kills, workers):
        threads = [f"{seed}-{done // workers // KILLS_PER_THREAD}-{n}" for n in range(min(workers, kills - done))]
        crew = []
        for number, thread_id in enumerate(threads):
            receiver, sender = context.Pipe(duplex=False)
            process = context.Process(target=work, args=(location, thread_id, threads[number - 1], sender), daemon=True)
            process.start()
            sender.close()
            crew.append((thread_id, process, receiver))
        for _, _, receiver in crew:
            receiver.poll(120)
        for thread_id, process, _ in crew:
            time.sleep(chance.uniform(0, 0.2))
            if not process.is_alive():
                report.faults.append(f"{thread_id}: the worker failed")
            process.kill()
            process.join()
        with GCSaver(location) as saver:
            for thread_id, _, receiver in crew:
                acknowledged = drain(receiver)
                report.acknowledged += len(acknowledged)
                report.faults += check(saver, thread_id, *max(acknowledged, default=("", 0)))
    return report


def drain(pipe: Connection) -> list[tuple[str, int]]:
    received = []
    with pipe:
        try:
            while True:
                received.append(pipe.recv())
        except EOFError:
            return received


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--store", help="a SQLite path or a PostgreSQL URL; by default a temporary file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        location = options.store or f"{folder}/kills.db"
        report = run(location, kills=options.kills, workers=options.workers, seed=options.seed)
    print(f"{options.kills} kills, {report.acknowledged} acknowledged checkpoints, {len(report.faults)} faults")
    print(*report.faults, sep="\n", end="\n" if report.faults else "")
    return bool(report.faults)


if __name__ == "__main__":
    sys.exit(main())
