"""Whether a call failed, and why. A failure needs evidence; a line that only looks like an error is merely quoted."""

import re
from dataclasses import dataclass

from langgraph_ctxgc.results import evidence
from langgraph_ctxgc.results.actions import Action
from langgraph_ctxgc.results.error_lines import error_lines, likeness, odd_lines, plain

ODD = "odd"
"""The kind of a line that has no sign of an error, except that it breaks a run of progress."""
RULES_OUT = {
    "refusal": "asking again unless the user says so",
    "quota": "more of the same until the limit is raised or resets",
    "auth": "retrying with the same credentials",
    "protected": "changing this resource while it is protected",
    "permission": "retrying without other permissions",
    "policy": "this action while the rule stands",
    "constraint": "this change while the conflict stands",
    "missing": "using this command until it is installed",
}
"""The kinds of obstacle that a retry does not remove."""

_STATUS = r"(?:^|http\S* |status\S* |error\S* |code\S* |\()"
# For the lower-case cause of a failure. The first that fits counts, and a cause that fits none is just an "error".
_KINDS = {
    "refusal": r"^[^:]*(?:\b(?:user|reviewer|human) (?:\w+ )?(?:rejected|denied|declined|does(?:n't| not) want)"
    r"|(?:rejected|denied|declined) by (?:the |a )?(?:user|reviewer|human))",
    "check": r"assert|^\W*(?:fail(?:ed)?|error):? +(?:test|\S+::)|\b\d+ (?:\w+ )?fail(?:ed|ing)"
    r"|\(failures=|^\S+\.\w+[:(]\d+"
    r"|\b(?:type|syntax|name|attribute|key|index|import|reference|indentation)error|undefined",
    "transient": rf"temporar|time[d ]{{0,2}}out|try again (?:later|shortly)|connection (?:reset|refused)"
    rf"|{_STATUS}50[234]\b|service unavailable|overloaded|database is locked|超时",
    "quota": rf"quota|too many requests|limit (?:\w+ )?(?:exceeded|reached)|no space left|insufficient (?:funds|credit)"
    rf"|{_STATUS}4(?:02|29)\b",
    "auth": rf"unauthori[sz]ed|authentication (?:failed|required)|invalid (?:api key|credential)|{_STATUS}401\b"
    r"|token (?:\w+ )?expired",
    "protected": r"read-only|protected branch|\bis (?:protected|locked|frozen)",
    "permission": rf"(?:permission|access) ?denied|forbidden|not (?:permitted|authori[sz]ed)|eacces|eperm"
    rf"|{_STATUS}403\b|权限",
    "policy": r"(?:by|violates?|against) (?:\w+ ){0,3}policy|policy violation|not allowed|prohibited",
    "constraint": r"violates .{0,40}constraint|constraint failed|integrityerror|duplicate key|depends? on it",
    "missing": r"command not found|not recognized as|not a valid tool|unknown tool|sh: (?:\d+: )?\S+ not found",
    "slip": r"no such file|(?:file|path|string|replace) (?:\w+ )?not (?:found|exist)|is a directory|no replacement"
    r"|not been read|modified since|matches of|syntax error|(?:unknown|invalid|unrecognized) (?:option|argument)",
}
_ABSENCE = re.compile(
    r"(?i)not (?:be )?(?:found|find|exist)|n't (?:find|exist)|unable to find|no such|\b404\b|^\W*no \w|不存在"
)
_CAUSE, _BRIEF, _WEIGHED = 300, 700, 200_000
# What HumanInTheLoopMiddleware puts ahead of the result of a call that a person edited.
_EDIT_NOTICE = re.compile(r"[^\n]{1,400} Executed instead: \S+ with arguments [^\n]*(?:\n\nTool response:\n|$)")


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
    tentative: bool = False
    """Whether only the words of the result suggest a failure. The guards then take it that a side effect happened."""


def diagnose(action: Action, text: str, *, flagged: bool) -> Diagnosis | None:
    """The failure of which a result gives evidence. `flagged`: its status is "error"."""
    text = _own_text(text)
    fields = evidence.object_in(text) if flagged or action.kind != "read" else None
    code = evidence.exit_code(text, fields, framed=action.quotes)
    if fields is not None:
        failed = flagged or bool(code) or evidence.is_error_object(action, fields)
        said = "\n".join(evidence.texts_in(fields))
        text = " ".join(text.split()) if len(text) <= _CAUSE and "\\u" not in text and code is None else said
    else:
        failed = flagged or bool(code) or _speaks_for_itself(action, text, exited=code is not None)
    if not failed or _answers_no(action, text, code):
        return None
    cause = _cause(action, text)
    kind = _kind(cause)
    return Diagnosis(cause, kind in RULES_OUT, RULES_OUT.get(kind, ""), kind)


def apparent_error(action: Action, text: str) -> Diagnosis | None:
    """A line that looks like an error in a result without evidence of one. Files and pages may hold any words."""
    text = _own_text(text)
    shows_files = action.kind == "read" or (action.only_looks and (bool(action.paths) or not action.verbs))
    if (
        action.kind == "plan"
        or (shows_files and not action.hides_exit)
        or text[:200].lstrip().startswith(("{", '["', "[{"))
    ):
        return None
    rows = evidence.content(text if len(text) <= _WEIGHED else f"{text[: _WEIGHED // 2]}\n{text[-_WEIGHED // 2 :]}")
    exited_well = evidence.exit_code(text, None, framed=action.quotes) == 0 and not action.hides_exit
    programs, is_brief = _programs(action), len(rows) <= 3 and len(text) <= _BRIEF
    odd = rows if is_brief else [] if shows_files else odd_lines(rows)
    lines = [row for row in odd if likeness(row, programs) > shows_files]
    if not lines and (action.kind == "run" or not action.verbs) and not action.only_looks:
        worded = (rows[index] for index in error_lines("\n".join(rows)))
        lines = [row for row in rows if row.partition(": ")[0] in programs and ": " in row][:1] or list(worded)[:1]
    if lines:
        return Diagnosis(cause := _joined(lines), kind=_kind(cause), tentative=True)
    odd = [row for row in odd if not (action.quotes and row == rows[0])]  # A page's title is no news.
    return Diagnosis(_joined(odd), kind=ODD, tentative=True) if odd and not is_brief and not exited_well else None


def found_nothing(action: Action, cause: str) -> bool:
    """Whether an error only says that what was looked up does not exist, as a 404 does."""
    return not action.acts and action.kind in ("search", "other") and bool(_ABSENCE.search(cause.partition("\n")[0]))


def _own_text(text: str) -> str:
    if notice := _EDIT_NOTICE.match(text):
        text = text[notice.end() :]
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _speaks_for_itself(action: Action, text: str, *, exited: bool) -> bool:
    """Some clients, curl for one, exit with 0 when the server says no."""
    opening = next(iter(evidence.content(text[:_BRIEF])), "")
    if action.kind != "read" and evidence.http_status(opening) and not (action.inquires and len(text) > _BRIEF):
        return True
    if exited or (action.verbs and not opening.lower().startswith("error") and found_nothing(action, opening)):
        return False
    if re.search(_KINDS["refusal"], opening.lower()) and not action.quotes and len(text) <= _BRIEF:
        return True  # A person's no, in the tool's place.
    return evidence.is_error_message(action, text) or (not action.quotes and evidence.has_traceback(text))


def _answers_no(action: Action, text: str, code: int | None) -> bool:
    """`grep`, `diff` and `test` exit with 1 to say no, and `xargs` passes that on as 123."""
    if not (action.answers_by_exit or action.kind == "search") or code not in (None, 1, 123):
        return False
    rows = evidence.content(text[:_BRIEF])
    if code is None or not action.answers_by_exit:
        return not rows
    # What ran ahead of it may have failed, as the `cat` in `cat missing | grep x`.
    programs = _programs(action) - {"which"}
    return all(likeness(row, programs) < 2 for row in (rows[:1] if action.quotes else evidence.content(text[-_BRIEF:])))


def _programs(action: Action) -> set[str]:
    return (
        set()
        if action.verbs and action.kind != "run"
        else {"bash", "sh", *re.findall(r"(?:^|[;&|] ?|sudo )([a-z][\w.-]*)", action.summary)}
    )


def _cause(action: Action, text: str) -> str:
    rows = evidence.content(text if len(text) <= _WEIGHED else f"{text[: _WEIGHED // 2]}\n{text[-_WEIGHED // 2 :]}")
    if len(rows) <= 3 and sum(map(len, rows)) < _CAUSE:
        return "\n".join(rows) or plain(text[:_CAUSE]) or "no output"
    odd, programs = odd_lines(rows), _programs(action)
    worded = [rows[index] for index in error_lines("\n".join(rows))[:20] if not rows[index].startswith("Traceback")]
    # A named obstacle says more than a bare verdict.
    worded.sort(key=lambda row: (row not in odd, _kind(row) not in RULES_OUT, -likeness(row, programs)))
    if odd and (not worded or worded[0] in odd) and sum(map(len, odd)) < _CAUSE:
        return "\n".join(odd)
    if worded and worded[0].endswith((":", "：")):  # The reason follows.
        worded = rows[(at := rows.index(worded[0])) : at + 2]
    return _joined([*worded[:1], *odd[:1], *worded[1:]] if worded else odd or (rows[-2:] if len(rows) > 3 else rows))


def _joined(lines: list[str]) -> str:
    """The first line, cut if it must be, and the second if there is room for all of it."""
    first, *others = dict.fromkeys(lines)
    if len(first) > _CAUSE:
        return first[: _CAUSE - 1] + "…"
    return f"{first}\n{others[0]}" if others and len(first) + len(others[0]) < _CAUSE else first


def _kind(cause: str) -> str:
    low = cause[:_BRIEF].lower()
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, low, re.MULTILINE)), "error")
