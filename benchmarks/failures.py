"""Precision and recall of the failure detector on recorded runs, with their error flags hidden.

python benchmarks/failures.py CORPUS [--show missed|extra|unflagged|found]
"""

import argparse
import gzip
import json
import re
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langgraph_ctxgc.results.actions import classify
from langgraph_ctxgc.results.outcome import diagnose

EXIT_TEXT = re.compile(
    r"<returncode>-?\d+</returncode>\n?|^.{0,40}exit(?:ed with)? code:? -?\d+.{0,3}$\n?", re.IGNORECASE | re.MULTILINE
)


@dataclass(frozen=True)
class Result:
    """A recorded call and its result. `reply` numbers the model's replies and `turn` the user's messages."""

    run: str
    turn: int
    reply: int
    tool: str
    args: dict[str, Any]
    text: str
    flag: bool | None


def results(corpus: Path) -> Iterator[Result]:
    for path in sorted((corpus / "runs").glob("*.json.gz")):
        run = json.loads(gzip.decompress(path.read_bytes()))
        turn = reply = 0
        calls = {}
        for message in run["messages"]:
            if message["role"] == "user":
                turn += 1
            elif message["role"] == "assistant":  # call ids are unique only within one reply
                reply += 1
                calls = {call["id"]: call["function"] for call in message.get("tool_calls", [])}
            elif message["role"] == "tool":
                call = calls[message["tool_call_id"]]
                args = json.loads(call["arguments"])
                yield Result(run["id"], turn, reply, call["name"], args, message["content"], message.get("is_error"))


def score(label: str, pairs: list[tuple[bool, bool]]) -> None:
    hits = sum(flag and found for flag, found in pairs)
    found, flagged = sum(found for _, found in pairs), sum(flag for flag, _ in pairs)
    print(f"{label}: precision {hits / found:.3f} ({hits}/{found}), recall {hits / flagged:.3f} ({hits}/{flagged})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--show", choices=["missed", "extra", "unflagged", "found"], help="list these results")
    options = parser.parse_args()

    whole, bare, seconds, unflagged = [], [], [], []
    for result in results(options.corpus):
        started = time.perf_counter()
        action = classify(result.tool, result.args)
        diagnosis = diagnose(action, result.text, flagged=False)
        seconds.append(time.perf_counter() - started)
        if result.flag is None:
            unflagged.append(bool(diagnosis))
        else:
            whole.append((result.flag, bool(diagnosis)))
            bare.append((result.flag, bool(diagnose(action, EXIT_TEXT.sub("", result.text), flagged=False))))
        outcome = {(True, False): "missed", (False, True): "extra", (None, True): "unflagged", (True, True): "found"}
        if options.show and options.show == outcome.get((result.flag, bool(diagnosis))):
            said = f"[{diagnosis.kind}] {diagnosis.cause!r}" if diagnosis else repr(result.text[:200])
            print(f"{result.tool}: {action.summary[-60:]} -> {said}")

    score("flags hidden", whole)
    score("flags and exit codes hidden", bare)
    print(f"results with no flag: {len(unflagged)}, of which {sum(unflagged)} are diagnosed as failures")
    print(f"ms for one call: median {statistics.median(seconds) * 1e3:.2f}, mean {statistics.mean(seconds) * 1e3:.2f}")


if __name__ == "__main__":
    main()
