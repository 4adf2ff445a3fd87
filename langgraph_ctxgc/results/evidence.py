"""What proves that a call failed: an exit code, an HTTP status, an error object, a traceback, or an error message."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping

from langgraph_ctxgc.formats.values import strings_in
from langgraph_ctxgc.results.actions import Action
from langgraph_ctxgc.results.error_lines import LABEL, likeness, plain

_EDGE, _BRIEF, _LARGEST_OBJECT = 400, 700, 200_000
_CODE = (
    r"(?:exit(?:ed)?[ _-]?(?:with )?(?:(?:exit|non-zero) ){0,2}(?:code|status|value)|exited with|return[ _]?code"
    r"|non-zero code|\brc(?==)|(?<=[\[(])exit|^exit(?=[:=])|退出码|退出代码|返回码|終了コード|종료 코드"
    r"|código de sa(?:li|í)da|code de (?:sortie|retour)|rückgabewert|код (?:выхода|возврата|завершения))"
    r"[\"'>:：= (]{0,4}(-?\d{1,10})\b"
)
_EXIT = re.compile(_CODE)
_EXIT_LINE = re.compile(
    rf"[\[(<]?(?:(?:the|command|process|completed|finished|failed|with|error:) ){{0,5}}{_CODE}(?:</\w+>|\W{{0,3}})"
)
_EXPECTATION = re.compile(r"expect|should|assert|\bif\b|\bok\b|pass|^\s")
_FRAME = re.compile(r"^</?(?:output|stdout|stderr|result|\w*error)>|</(?:output|stdout|stderr|result|\w*error)>$")
_HEADING = re.compile(r"(?i)(?:observation|output|stdout|stderr|result):|=+ std(?:out|err) =+|[(<\[]no output[)>\]]")
_HTTP = re.compile(
    r"(?i)\W{0,2}(?:http(?:/[\d.]+| error| status)?|status(?:.code)?)\W{1,3}([45]\d\d)\b"
    r"|([45]\d\d)\W{1,3}(?:bad |unauthorized|payment req|forbidden|not found|too many"
    r"|internal|service un|gateway|client er)"
)
_TRACEBACK = re.compile(
    r"^(?:Traceback \(most recent call last\)|Exception in thread |panic: |thread .* panicked)", re.M
)
_LABELLED = re.compile(
    rf"\W{{0,3}}(?:{LABEL}(?:\[\w+\]| [a-z]{{0,4}}-?\d+)?(?: ?\([^)]{{1,60}}\))?"
    r"|[\w.$]+(?:error|exception)) ?(?:[:：\]!]|\($)"
    r"|(?:an? (?:\w+ )?)?error (?:occurred|\w+ing\b|from server|response)|(?:mcp|tool|api) error\b"
)
_SAYS_IT_FAILED = re.compile(
    r"\W{0,3}(?:(?:failed|unable) to|could(?: not|n't)|cannot|can't|(?:permission|access) denied|no such file"
    r"|insufficient)\b"
    r"|\W{0,3}(?:无法|не удалось)"
)
_NAMES_WHAT_FAILED = re.compile(
    r"\W{0,3}(?:(?!(?:as|to|no|0) )[\w'#-]+ ){1,3}(?:failed|timed out|could not be|not found|not allowed"
    r"|fehlgeschlagen|échoué|falló|falhou)"
    r"(?:$|[.:,;!]| (?:to|with|for|after|because|due|\w+ed|sent)\b| \()|[^，。：:]{0,12}(?<![为没无])(?:失败|失敗|실패)"
)
_ERROR_FIELDS = ("error", "errors", "err", "errormessage", "errorcode", "errcode", "exception", "iserror")
_EXIT_FIELDS = ("exitcode", "returncode", "exitstatus", "rc")
_STATUS_FIELDS = ("status", "statuscode", "httpstatus", "code", "result", "outcome")
_CALL_IDS = {"request_id", "trace_id", "correlation_id", "error_id"}
_MESSAGES = ("message", "msg", "error", "errors", "detail", "details", "reason", "error_description", "stderr")


def content(text: str) -> list[str]:
    """The lines of a result without what the harness put around them."""
    rows = (plain(_FRAME.sub("", line) if line[:1] == "<" or line[-1:] == ">" else line) for line in text.split("\n"))
    return [r for r in rows if r and not (len(r) < 60 and (_EXIT_LINE.fullmatch(r.lower()) or _HEADING.fullmatch(r)))]


def exit_code(text: str, fields: Mapping[str, object] | None, *, framed: bool) -> int | None:
    """The code stated before or after a command's output.

    Text that is quoted from elsewhere may speak of exit codes, so there it must be `framed`: alone on its line.
    """
    if fields is not None:
        codes = (value for name, value in fields.items() if name.replace("_", "") in _EXIT_FIELDS)
        return next((code for code in codes if isinstance(code, int)), None)
    head, tail = text[:_EDGE].lower().strip().split("\n"), text[-_EDGE:].lower().strip().split("\n")
    for row in (*head[:2], *tail[:-4:-1]):
        if (match := _EXIT.search(row)) and (_EXIT_LINE.fullmatch(row) or not (framed or _EXPECTATION.search(row))):
            return int(match[1])
    return None


def http_status(text: str) -> int | None:
    """Of 400 or more, with which the text opens."""
    match = _HTTP.match(text.lstrip())
    return int(match[1] or match[2]) if match else None


def has_traceback(text: str) -> bool:
    return bool(_TRACEBACK.search(text[-20_000:]))


def is_error_message(action: Action, text: str) -> bool:
    """Whether the result is an error message, rather than a text that holds or quotes one."""
    if text.lstrip()[:20].startswith(("<error>", "<tool_use_error>", "<tool_error>")):
        return True
    rows = content(text[: 2 * _BRIEF])
    if not rows or (len(rows) > 8 and (action.quotes or action.kind == "run")):
        return False
    opening = rows[0][:_EDGE].lower()
    # A tool may repeat what it was given, such as the title of a ticket.
    for given in (value.lower() for value in strings_in(action.args) if action.kind != "run" and len(value) < _EDGE):
        opening = opening if opening.startswith(f"{given}:") and " " not in given else _without(given, opening)
    if _LABELLED.match(opening) and likeness(opening):
        return True
    if len(rows) > 3 or len(text) > _BRIEF:
        return False
    if action.kind == "run" or not action.verbs:
        by_a_program = bool(re.match(r"[a-z/][\w/-]{0,40}: (?!warn)", opening))
        return likeness(opening) + by_a_program - action.quotes * (not by_a_program) > 1 or _says_so(opening, action)
    return _says_so(opening, action)


def object_in(text: str) -> Mapping[str, object] | None:
    """The object that a result consists of, in JSON or as Python prints it."""
    if len(text) > _LARGEST_OBJECT or not ((text := text.strip()).startswith("{") and text.endswith("}")):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text) if text.startswith("{'") else json.loads(text, strict=False)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    return {str(name).lower(): item for name, item in value.items()} if isinstance(value, dict) else None


def is_error_object(action: Action, fields: Mapping[str, object]) -> bool:
    """What a look-up returns may be the record of something else that failed, such as a payment. A record has an id."""
    if action.quotes and any(name == "id" or name.endswith("_id") for name in fields.keys() - _CALL_IDS):
        return "jsonrpc" in fields and "error" in fields
    given = {value.lower() for value in strings_in(action.args)}
    for name, value in fields.items():
        name, said = name.replace("_", ""), str(value)[:20].lower()
        if name in _ERROR_FIELDS:
            failed = bool(value) and said not in ("none", "null", "ok", "0", "false")
        elif name in _STATUS_FIELDS:
            failed = bool(re.fullmatch(r"error|fail(?:ed|ure)?|[45]\d\d", said)) and said not in given
        elif name in _MESSAGES:
            failed = len(fields) <= 3 and isinstance(value, str) and is_error_message(action, value)
        else:
            failed = name in ("ok", "success", "succeeded") and value is False
        if failed:
            return True
    return False


def texts_in(value: object, depth: int = 0) -> Iterator[str]:
    """The strings in an object, those under the usual names for a message first."""
    if isinstance(value, str):
        yield value
    elif depth < 4 and isinstance(value, Mapping):
        for name in sorted(value, key=lambda name: str(name).lower() not in _MESSAGES):
            yield from texts_in(value[name], depth + 1)
    elif depth < 4 and isinstance(value, list):
        for item in value:
            yield from texts_in(item, depth + 1)


def _says_so(opening: str, action: Action) -> bool:
    """To a question, "The build failed" is an answer. To `deny_access`, "Access denied" is a confirmation."""
    if any(verb[:3] in ("den", "fai", "tim") for verb in action.verbs) or "ask" in action.verbs:
        return False
    asks = action.only_looks or action.inquires or (action.quotes and not action.changed) or "get" in action.verbs
    return bool(_SAYS_IT_FAILED.match(opening) or (not asks and _NAMES_WHAT_FAILED.match(opening)))


def _without(given: str, line: str) -> str:
    return line.replace(given.strip(), "x") if len(given.strip()) > 4 else line
