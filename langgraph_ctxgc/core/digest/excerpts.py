"""Lines and names worth keeping in sight, under the file or step they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from langgraph_ctxgc.core.digest.forecast import Sighting, forecast
from langgraph_ctxgc.core.digest.steps import call_label
from langgraph_ctxgc.core.markers import data, inline
from langgraph_ctxgc.core.objects import HeapObject, Passage
from langgraph_ctxgc.core.terms import names_in
from langgraph_ctxgc.tokens import count_tokens

_HEADING_TOKENS = 16


@dataclass
class _Group:
    latest: Sighting
    lines: list[Sighting] = field(default_factory=list)
    names: list[str] = field(default_factory=list)


def excerpts(objects: Sequence[HeapObject], in_sight: Sequence[Passage], tokens: int) -> str:
    expected = forecast(objects)
    names = {name for passage in in_sight for name in passage.names}
    lines = {line.strip() for passage in in_sight for line in passage.lines}
    ranked = [(score / (len(n) + 6), n, False) for n, score in expected.names.items() if n not in names]
    ranked += [(score / (len(n) + 6), n, True) for n, score in expected.lines.items() if n not in lines]
    ranked.sort(reverse=True)
    groups: dict[str, _Group] = {}
    for _, text, is_line in ranked:
        if tokens < 4:
            break
        if not is_line and text in names:
            continue
        seen = (expected.line_seen if is_line else expected.name_seen)[text]
        source = _source(seen)
        cost = count_tokens(_line(seen) if is_line else f" {text}") + is_line + (source not in groups) * _HEADING_TOKENS
        tokens -= cost
        group = groups.setdefault(source, _Group(seen))
        if seen.item.index > group.latest.item.index:
            group.latest = seen
        if is_line:
            group.lines.append(seen)
            names.update(names_in(text))
        else:
            group.names.append(text)
    quoted = {name for group in groups.values() for seen in group.lines for name in names_in(_line(seen))}
    ordered = sorted(groups.values(), key=lambda group: group.latest.item.index)
    body = "\n".join(line for group in ordered for line in _group_lines(group, quoted))
    return data(body) if body else ""


def _source(seen: Sighting) -> str:
    if seen.exchange is None:
        return seen.item.address
    action = seen.exchange.action
    return action.paths[0] if action.paths and action.kind in ("read", "write", "edit") else seen.exchange.address


def _line(seen: Sighting) -> str:
    passage = seen.item.said if not seen.exchange else seen.exchange.arguments if seen.in_call else seen.exchange.result
    return passage.lines[seen.line]


def _group_lines(group: _Group, quoted: set[str]) -> list[str]:
    latest = group.latest
    if latest.exchange is None:
        heading = f"@ {latest.item.address} {'your reply' if latest.item.kind == 'step' else 'message'}"
    else:
        heading = f"@ {latest.exchange.address} {call_label(latest.exchange, 40)}"
    names = [name for name in group.names if name not in quoted]
    lines = [_line(seen) for seen in sorted(group.lines, key=lambda s: (s.item.index, not s.in_call, s.line))]
    return [f"{heading}: {inline(' '.join(names), 100_000)}" if names else heading, *lines] if names or lines else []
