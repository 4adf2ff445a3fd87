"""Outcomes that a result states in a form made for machines: exit codes and JSON bodies."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping

_EDGE_CHARS = 400
_MAX_BODY_CHARS = 200_000

EXIT = re.compile(
    r"(?:exit(?:ed)?[ _-]?(?:with )?(?:(?:exit|non-zero) )*(?:code|status)|exited with|return[ _]?code|\brc(?==)|^\[?exit"
    r"|退出码|退出代码|返回码|終了コード|종료 코드|código de sa[lí]i?da|code de (?:sortie|retour)|код (?:выхода|возврата))"
    r"[\"'>:：= (]{0,4}(-?\d{1,10})\b",
    re.MULTILINE,
)
"""An exit code, in lower-case text."""

_BAD_STATES = {"error", "failed", "failure", "fail", "denied", "rejected", "forbidden", "blocked", "refused"}
_MESSAGES = ("message", "msg", "error", "errors", "detail", "details", "reason", "error_description", "stderr")


def exit_code(text: str) -> int | None:
    """The exit code that a harness put before or after a command's output."""
    for edge, at_start in ((text[:_EDGE_CHARS], True), (text[-_EDGE_CHARS:], False)):
        rows = edge.strip().lower().split("\n")
        for row in rows[:3] if at_start else rows[:-4:-1]:
            if (match := EXIT.search(row)) and match.start() < 40 and not row.startswith((" ", "\t", "+")):
                return int(match[1])
    return None


def body(text: str) -> Mapping[str, object] | None:
    """The object that a result consists of, in JSON or as Python prints it."""
    text = text.strip()
    if not (text.startswith("{") and text.endswith("}")) or len(text) > _MAX_BODY_CHARS:
        return None
    try:
        if text.startswith("{'"):
            with warnings.catch_warnings(action="ignore"):
                value = ast.literal_eval(text)
        else:
            value = json.loads(text, strict=False)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    return {str(name).lower(): item for name, item in value.items()} if isinstance(value, dict) else None


def reports_failure(fields: Mapping[str, object]) -> bool:
    """Whether an object says of itself that the call failed."""
    for name, value in fields.items():
        name = name.replace("_", "")
        if name in ("error", "errors", "err", "errormessage", "errorcode", "errcode", "exception", "iserror"):
            failed = bool(value) and str(value)[:9].lower() not in ("none", "null", "ok", "0", "false")
        elif name in ("ok", "success", "succeeded", "allowed"):
            failed = value is False
        elif name in ("status", "statuscode", "httpstatus", "code", "result", "outcome"):
            failed = isinstance(value, int | str) and (
                str(value).lower() in _BAD_STATES or bool(re.fullmatch(r"[45]\d\d", str(value)))
            )
        else:
            failed = name in ("exitcode", "returncode", "exitstatus", "rc") and isinstance(value, int) and value != 0
        if failed:
            return True
    return False


def texts(value: object, depth: int = 0) -> Iterator[str]:
    """The strings in an object, those under the usual names for a message first."""
    if isinstance(value, str):
        yield value
    elif depth < 4 and isinstance(value, Mapping):
        for name in sorted(value, key=lambda name: str(name).lower() not in _MESSAGES):
            yield from texts(value[name], depth + 1)
    elif depth < 4 and isinstance(value, list):
        for item in value:
            yield from texts(item, depth + 1)
