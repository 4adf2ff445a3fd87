"""Which names and lines the agent is likely to use again, judged by decayed use."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from langgraph_ctxgc.core.objects import Exchange, HeapObject, Passage

P = {
    "name_hl": 24.0,
    "line_hl": 16.0,
    "call": 4.0,
    "said": 2.0,
    "line": 0.5,
    "lcall": 2.0,
    "lread": 1.0,
    "lother": 0.2,
    "minlen": 24,
}


@dataclass(frozen=True)
class Sighting:
    """The latest place where a name or a line was seen."""

    item: HeapObject
    exchange: Exchange | None
    in_call: bool
    line: int = 0


@dataclass(frozen=True)
class Forecast:
    names: dict[str, float]
    lines: dict[str, float]
    name_seen: dict[str, Sighting]
    line_seen: dict[str, Sighting]


def forecast(objects: Sequence[HeapObject]) -> Forecast:
    result = Forecast(defaultdict(float), defaultdict(float), {}, {})
    now = objects[-1].index
    for item in objects:
        age = now - item.index
        for exchange, passage, in_call in _passages(item):
            seen = Sighting(item, exchange, in_call)
            weight = (P["call"] if in_call else 1.0 if exchange else P["said"]) * 0.5 ** (age / P["name_hl"])
            for name in passage.names:
                result.names[name] += weight
                result.name_seen[name] = seen
            kind = P["lcall"] if in_call else P["lread"] if exchange and exchange.action.kind == "read" else P["lother"]
            weight = P["line"] * kind * 0.5 ** (age / P["line_hl"])
            for number, line in enumerate(passage.lines):
                if P["minlen"] <= len(key := line.strip()) <= 400:
                    result.lines[key] += weight
                    result.line_seen[key] = Sighting(item, exchange, in_call, number)
    return result


def _passages(item: HeapObject) -> Iterator[tuple[Exchange | None, Passage, bool]]:
    yield None, item.said, False
    for exchange in item.exchanges:
        yield exchange, exchange.arguments, True
        yield exchange, exchange.result, False
