"""Whether a tool result is a failure, and why."""

import re
from dataclasses import dataclass

from langgraph_ctxgc.signals import status, wording
from langgraph_ctxgc.signals.actions import Action
from langgraph_ctxgc.signals.lines import Finding, Level, error_lines, findings, judge, plain
from langgraph_ctxgc.signals.noise import is_log, odd_line

__all__ = ["Diagnosis", "diagnose", "error_lines"]

_CAUSE_CHARS = 300
_BRIEF_CHARS = 700
_FRAME = re.compile(r"^</?(?:output|stdout|stderr|result|\w*error)>|</(?:output|stdout|stderr|result|\w*error)>$")
_HEADING = re.compile(r"(?:observation|output|stdout|stderr|result):|\(no output\)", re.IGNORECASE)
_SUCCESS = re.compile(
    r"(?<!un)(?<!not )success|succeeded|\b\d+ pass(?:ed|ing)|tests? passed|^ok\b|^pass$|^done\b"
    r"|^(?:created|updated|deleted|added|saved|sent|wrote|recorded|marked|closed)\b"
    r"|has been (?:updated|edited|created|saved|sent)"
    r"|(?<!未)成功|(?<!未)完成|完了しました|성공|완료|con éxito|com sucesso|avec succès|erfolgreich|успешно"
)
_FILE_TROUBLE = re.compile(
    r"file|path|director|文件|ファイル|파일|archivo|arquivo|fichier|datei|файл|denied", re.IGNORECASE
)
_LOCATED = re.compile(r"\W?\d|\S+\.\w+:")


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
    """Lasting: `refusal`, `quota`, `auth`, `protected`, `permission`, `policy`, `constraint` or `missing`.
    Passing: `check` (a red test or build), `slip` (a wrong path or argument) or `transient`. Not known: `error`."""


def diagnose(action: Action, text: str, *, flagged: bool) -> Diagnosis | None:
    """The failure that a result reports, if any. A result that is not `flagged` as an error may still be one."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    fields = status.body(text) if flagged or action.kind != "read" else None
    if fields is not None:
        flagged = flagged or status.reports_failure(fields, about_the_call=not action.quotes)
        if not flagged and action.kind != "run":
            return None
        if not flagged or len(text) > _CAUSE_CHARS or "\\u" in text:
            text = "\n".join(status.texts(fields))
        elif flagged:
            return _named(" ".join(text.split("\n")), findings("\n".join(status.texts(fields))))
    code = status.exit_code(text, framed=action.quotes)
    if action.kind == "search" and (code == 1 or flagged) and not _content(text[:_BRIEF_CHARS]):
        return None  # nothing matched
    if flagged or code or (code is None and _opens_badly(action, text)):
        return _explain(text, findings(text))
    if action.quotes and not _reports_progress(action, text):
        return _explain(text, findings(text)) if action.hides_exit and _opens_badly(action, text) else None
    found = findings(text)
    return _explain(text, found) if found and _failed(text, found, code == 0 and not action.hides_exit) else None


def _opens_badly(action: Action, text: str) -> bool:
    """Whether a result starts with an error message, or is no more than a complaint."""
    head = text[: 2 * _BRIEF_CHARS]
    if head.lstrip().startswith(("<error>", "<tool_use_error>", "<tool_error>")):
        return True
    rows = _content(head, limit=9)
    first = judge(rows[0]) if rows else None
    if first is None or _reassures(rows[0]):
        return False
    brief = len(text) <= _BRIEF_CHARS and len(rows) <= 3
    if action.kind in ("read", "search"):
        # A log file may start with an error, and so may a matched line.
        if len(rows) > 8 or _LOCATED.match(rows[0]):
            return False
        complains = first.level >= Level.COMPLAINT and (first.lasting or bool(_FILE_TROUBLE.search(rows[0])))
        reports = first.level == Level.REPORT and not rows[0].startswith("{")
        return reports or rows[0].endswith(("ERROR:", "Error:")) or (brief and complains)
    if not action.quotes and not brief:
        return False  # the whole output decides
    return first.level >= Level.VERDICT or (
        first.level == Level.COMPLAINT and (brief or first.kind in ("refusal", "slip"))
    )


def _reports_progress(action: Action, text: str) -> bool:
    """Whether a tool that usually returns a page, a record or a snippet has returned an account of its own work."""
    return (
        action.kind not in ("read", "run", "plan") and not (action.kind == "search" and action.paths) and is_log(text)
    )


def _failed(text: str, found: list[Finding], exited_well: bool) -> bool:
    """Whether a command failed, judged by all that it printed."""
    if exited_well:  # some clients, curl for one, exit with 0 when the server says no
        return any(finding.lasting and finding.level >= Level.VERDICT for finding in found[:1])
    ending = _content(text[-_BRIEF_CHARS:])[-3:]
    if any(finding.level == Level.VERDICT for finding in found):
        return True
    # A "done" that ends every line of progress says nothing of the whole.
    if any(_reassures(row) and not _is_progress(row, text) for row in ending[-2:]):
        return False
    return any(
        finding.level == Level.REPORT
        or (finding.level == Level.COMPLAINT and not finding.routine and (finding.lasting or finding.text in ending))
        for finding in found
    )


def _is_progress(row: str, text: str) -> bool:
    success = _SUCCESS.search(row.lower())
    return success is not None and text[-5_000:].lower().count(success[0]) > 3


def _reassures(row: str) -> bool:
    """Whether a line reports success before it speaks of any trouble, as "Created ticket: login failed" does."""
    success = _SUCCESS.search(row[:200].lower())
    if success is None or re.search(r"\bbut\b|但", row):
        return False
    finding = judge(row)
    return finding is None or (finding.level < Level.VERDICT and not judge(row[: success.end()]))


def _explain(text: str, found: list[Finding]) -> Diagnosis:
    if len(text) <= _BRIEF_CHARS:
        rows = _content(text)
        if len(rows) <= 3 and len(whole := "\n".join(rows)) <= _CAUSE_CHARS:
            return _named(whole or plain(text) or "no output", found)
    lines = [found[0].text] if found else []
    if found and found[0].text.endswith((":", "：")):  # the reason follows
        after = text.find(found[0].text) + len(found[0].text)
        lines += _content(text[after : after + _BRIEF_CHARS], limit=1)
    elif not found or found[0].kind == "error" or found[0].routine or found[0].level == Level.MENTION:
        rows = _content(text)
        if odd := odd_line(rows):
            lines.insert(int(bool(found) and found[0].level == Level.REPORT and not found[0].routine), odd)
        elif not found:
            lines = rows[-2:] if len(rows) > 3 else rows
    lines += [finding.text for finding in found[1:2] if _adds_to(finding, found[0])]
    return _named(_fit(lines) or plain(text[:_CAUSE_CHARS]) or "no output", found)


def _adds_to(second: Finding, first: Finding) -> bool:
    bare = second.text in first.text or second.text.startswith("Traceback") or " " not in second.text.strip("=- ")
    return second.level >= Level.COMPLAINT and not second.routine and (second.lasting or not bare)


def _named(cause: str, found: list[Finding]) -> Diagnosis:
    kinds = (
        finding.kind for finding in found[:3] if not finding.lasting or finding.text[:40] in cause or len(found) < 3
    )
    kind = next((kind for kind in kinds if kind != "error"), "error")
    return Diagnosis(cause, kind in wording.RULES_OUT, wording.RULES_OUT.get(kind, ""), kind)


def _content(text: str, limit: int | None = None) -> list[str]:
    """The lines of a result without what the harness put around them."""
    rows: list[str] = []
    for line in text.split("\n"):
        row = plain(_FRAME.sub("", line) if "<" in line else line)
        if row and not (len(row) < 60 and (status.is_exit_line(row) or _HEADING.fullmatch(row))):
            rows.append(row)
            if len(rows) == limit:
                break
    return rows


def _fit(lines: list[str]) -> str:
    """The first line, cut if it must be, and the second if there is room for all of it."""
    first, *others = dict.fromkeys(lines or [""])
    if len(first) > _CAUSE_CHARS:
        return first[: _CAUSE_CHARS - 1] + "…"
    if others and (len(first) + len(others[0]) < _CAUSE_CHARS or len(first) < 40):
        return _fit([f"{first}\n{others[0]}"])
    return first
