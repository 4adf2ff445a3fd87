"""Whether a tool result is a failure, and why."""

import re
from collections import Counter
from dataclasses import dataclass

from langgraph_ctxgc.signals import status, wording
from langgraph_ctxgc.signals.actions import Action
from langgraph_ctxgc.signals.lines import REPORT, VERDICT, Finding, error_lines, findings, judge, plain

__all__ = ["Diagnosis", "diagnose", "error_lines"]

_CAUSE_CHARS = 300
_BRIEF_CHARS = 600
_FRAME = re.compile(r"</?\w+>")
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True)
class Diagnosis:
    """Why a call failed."""

    cause: str
    """The most telling line or two of the result, verbatim."""
    lasting: bool = False
    """Whether a retry is futile until something outside the work changes, as with a permission or a quota."""
    rules_out: str = ""
    """What there is no point in trying. It is shown as the collector's own words, so it never quotes a tool."""
    kind: str = "error"


def diagnose(action: Action, text: str, *, flagged: bool) -> Diagnosis | None:
    """The failure that a result reports, if any. A result that is not `flagged` as an error may still be one."""
    fields = status.body(text) if flagged or action.kind != "read" else None
    if fields is not None and (flagged or status.reports_failure(fields)):
        return _explain(text if len(text) <= _CAUSE_CHARS else "\n".join(status.texts(fields)))
    if fields is not None:
        if action.kind != "run":
            return None
        text = "\n".join(status.texts(fields))
    code = status.exit_code(text)
    if action.kind == "search" and code == 1 and not _opens_badly(action, text):
        return None  # nothing matched
    if flagged or (code and not (action.kind == "read" and len(text) > _BRIEF_CHARS)) or _opens_badly(action, text):
        return _explain(text)
    if action.quotes:
        return None
    found = findings(text)
    if any(finding.level >= VERDICT or (finding.block and not code == 0) for finding in found):
        return _explain(text, found)
    return None


def _opens_badly(action: Action, text: str) -> bool:
    """Whether a result starts with an error message, or is no more than a complaint."""
    rows = _content(text[: 2 * _BRIEF_CHARS])
    first = judge(rows[0]) if rows else None
    if first is None:
        return False
    brief = len(text) <= _BRIEF_CHARS and len(rows) <= 3
    if action.kind in ("read", "search"):
        return (first.level == REPORT and len(rows) <= 8) or (brief and action.kind == "read" and len(rows) == 1)
    return first.level >= VERDICT or brief


def _explain(text: str, found: list[Finding] | None = None) -> Diagnosis:
    found = findings(text) if found is None else found
    rows = _content(text) if len(text) <= _BRIEF_CHARS or not found else []
    if rows and sum(len(row) + 1 for row in rows) <= _CAUSE_CHARS and len(rows) <= 3:
        cause = "\n".join(rows)
    elif found:
        cause = _clip(found[0].text)
    else:
        cause = _clip(_oddest(rows) if rows else plain(text[:_CAUSE_CHARS])) or "no output"
    block: wording.Block | None = found[0].block if found else None
    return Diagnosis(cause, True, block.rules_out, block.kind) if block else Diagnosis(cause)


def _content(text: str) -> list[str]:
    """The lines of a result without what the harness put around them."""
    rows = (plain(_FRAME.sub("", row)) for row in text.split("\n") if not _is_exit_line(row))
    return [row for row in rows if row]


def _is_exit_line(row: str) -> bool:
    return len(row) < 60 and bool(status.EXIT.search(row.lower()))


def _oddest(rows: list[str]) -> str:
    """The last of the lines least like the others: progress repeats itself, and the reason for stopping does not."""
    shapes = [_DIGITS.sub("", row[:40]).split(" ")[0] for row in rows]
    counts = Counter(shapes)
    return min(zip(reversed(rows), reversed(shapes), strict=True), key=lambda pair: counts[pair[1]])[0]


def _clip(line: str) -> str:
    return line if len(line) <= _CAUSE_CHARS else line[: _CAUSE_CHARS - 1] + "…"
