"""Where each guard would have fired on recorded runs.

python benchmarks/guards.py CORPUS [--calls] [--no-times]

The runs are replayed as they were: a refusal changes nothing that follows it.
"""

import argparse
import gzip
import json
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages

from langgraph_ctxgc.guards.notices import survey
from langgraph_ctxgc.history.heap import Heap


def history(recorded: list[dict[str, Any]]) -> list[BaseMessage]:
    messages = convert_to_messages(recorded)
    for message, source in zip(messages, recorded, strict=True):
        if isinstance(message, ToolMessage) and source.get("is_error"):
            message.status = "error"
    return messages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--calls", action="store_true", help="list every call, with what it really returned")
    parser.add_argument("--no-times", action="store_true", help="as if no time had passed between calls")
    options = parser.parse_args()

    calls = 0
    total: Counter[str] = Counter()
    for path in sorted((options.corpus / "runs").glob("*.json.gz")):
        recorded, heap = json.loads(gzip.decompress(path.read_bytes()))["messages"], Heap()
        heap.sync(history(recorded))
        stamps = {item.address: recorded[item.start].get("ts") for item in heap.objects if not options.no_times}
        times = {address: datetime.fromisoformat(stamp).timestamp() for address, stamp in stamps.items() if stamp}
        calls += sum(len(item.exchanges) for item in heap.objects)
        found = list(survey(heap.objects, times=times))
        counts = Counter(objection.guard for _, objection in found)
        total += counts
        if found:
            print(f"{path.name.removesuffix('.json.gz')}: {dict(counts)}")
        for call, objection in found if options.calls else ():
            result = call.failure.cause if call.failure else call.result.text.strip()[-80:]
            print(f"  {call.address} {objection.guard}: {call.tool} {call.action.summary[:70]!r} -> {result[:80]!r}")
    print(f"{calls} calls: {dict(total)}")


if __name__ == "__main__":
    main()
