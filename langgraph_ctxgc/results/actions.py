"""What a tool call does, judged from the conventions of tool and argument names."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

from langgraph_ctxgc.results import shell
from langgraph_ctxgc.search.terms import identifier_words

Kind = Literal["read", "search", "write", "edit", "run", "plan", "other"]

_SUMMARY_CHARS = 200
_MAX_DEPTH = 24
_MAX_PATHS = 20
_SORTED_JSON = json.JSONEncoder(sort_keys=True)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Argument names are compared in lower case without separators.
_TIMING = _names("timeout timeoutms timeoutsec timeoutsecs timeoutseconds maxtimeout")
_INJECTED = _names("toolcallid")
_COMMENTARY = _names("description explanation justification reason reasoning thought securityrisk taskprogress")
_COMMANDS = ("command", "cmd", "commands", "commandline", "keystrokes", "script", "input")
_FILES = _names(
    "path paths file files filepath filepaths filename targetfile absolutepath relativepath notebookpath "
    "sourcepath destinationpath oldpath newpath outputpath outputfile dir directory dirpath targetdirectory folder"
)
_PLACES = _names(
    "host hostname server machine container cluster env environment region account project repo repository branch "
    "bucket database namespace"
)
_ENDPOINTS = _names("source src destination dest dst target")
_CONTENT = _names(
    "content contents text filetext newstr oldstr newstring oldstring newtext oldtext inserttext newsource "
    "patch diff edits codeedit replacement"
)

_PLAN = _names("todo todos think thinking thought plan reflect scratchpad tracker taskcreate taskupdate tasklist")
_SHELL = _names("bash shell sh zsh terminal powershell cmd command commands console ssh")
_RUN = _names("run exec execute python ipython repl interpreter test tests pytest build compile lint")
_EDIT = _names("edit editor multiedit replace patch insert append modify update delete remove move rename copy undo")
_WRITE = _names("write create save overwrite")
_READ = _names("read view cat open show get load")
_SEARCH = _names("grep glob ls find search rg ripgrep tree")
_LOOK = _names("read view show get fetch list lookup retrieve describe inspect logs")
_RELAY = _names("open load browse browser scrape crawl extract recall ask task agent skill")
_INQUIRE = _names(
    "search find query lookup check verify status availability research researcher answer ask kb faq wiki docs surfer"
)
_QUESTIONS = _names("query q question instruction")
_DEEDS = _names(
    "add apply approve assign attach book cancel change charge click close connect copy create delete deploy disable "
    "download edit enable export grant import install invite merge modify move pay place post provision publish push "
    "put refund register remove rename renew reserve reset restart restore revoke save scale schedule send set start "
    "stop submit sync transfer update upload write"
)
_FILE_WORDS = _names("file files editor notebook")
_PATCH_TARGET = re.compile(r"^(?:\*\*\* (?:Add|Update|Delete) File: |\+\+\+ b/)(\S[^\t\n]{0,300})", re.MULTILINE)


@dataclass(frozen=True)
class Action:
    """A tool call, reduced to what the collector and the guards need to know of it."""

    kind: Kind
    paths: tuple[str, ...]
    """The files that the call names, the main one first."""
    changed: tuple[str, ...]
    """The files that it writes, moves or removes."""
    summary: str
    """One line of what identifies the call, verbatim."""
    key: str
    """Equal for an identical retry."""
    subject: str
    """Equal for calls with the same aim, so that a later success closes an earlier failure."""
    quotes: bool = False
    """Whether a good result is existing text, such as a file or a diff, which may well speak of errors."""
    hides_exit: bool = False
    """Whether the call can fail and still exit with 0, as `make | tail` can."""
    only_looks: bool = False
    """Whether, going by its name or its command, it looks at the world and changes nothing."""
    verbs: frozenset[str] = frozenset()
    """The words of the tool's name. None for a shell command."""
    acts: bool = False
    """Whether it was told to do something, so that "not found" is a failure and no finding."""
    inquires: bool = False
    """Whether it asks a question, to which any statement is an answer."""
    answers_by_exit: bool = False
    """Whether exit code 1 is its way to say no, as with `grep`, `diff` and `test`."""
    args: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)


def classify(tool: str, args: Mapping[str, Any]) -> Action:
    """Reads a call. Any tool name and any arguments are accepted."""
    words = _words(tool)
    named = {_plain(name): value for name, value in args.items()}
    command = _command(words, named)
    place = {name: value for name, value in named.items() if name in _PLACES}
    if command is not None:
        script = shell.parse(command)
        key = fingerprint(tool, _significant(args, _INJECTED | _TIMING | (_COMMENTARY if words & _SHELL else set())))
        patched = _patched(command) if "patch" in command or "apply" in command else ()
        changed = (script.changed + patched)[:_MAX_PATHS]
        paths = tuple(dict.fromkeys(patched + script.paths))[:_MAX_PATHS]
        if script.kind in ("read", "write", "edit") and paths:
            subject = fingerprint(tool, [script.kind == "read", paths[0], place])
        else:
            # What a here-document feeds to a program is part of the aim.
            subject = key if "<<" in command or not script.main else fingerprint(tool, [script.essence, place])
        shows, summary = script.only_shows, _one_line(command)
        action = Action(script.kind, paths, changed, summary, key, subject, shows, script.hides_exit, args=args)
        return replace(action, only_looks=shows and not changed, answers_by_exit=script.answers_by_exit)

    paths = tuple(dict.fromkeys(_paths(named, 0)))[:_MAX_PATHS]
    if not paths and words & {"patch", "diff"}:
        paths = _patched("\n".join(value for value in args.values() if isinstance(value, str)))
    kind = _kind(words, named, paths)
    looks = kind in ("read", "search") or (kind == "other" and bool(words & _LOOK) and not words & (_WRITE | _EDIT))
    # For a tool that may act on more than a file, a description or a timeout may be the very thing that it stores.
    plain = kind in ("read", "search") or (kind in ("write", "edit") and bool(words & _FILE_WORDS))
    ignored = _INJECTED | (_COMMENTARY if plain else set())
    shown = _significant(args, ignored | (_TIMING if plain or looks or kind == "run" else set()))
    key = fingerprint(tool, shown)
    on_file = kind in ("read", "write", "edit") and bool(paths)
    changed = paths if kind in ("write", "edit") else ()
    if on_file:
        subject = fingerprint(tool, [kind == "read", paths[0], place])
    else:
        aim = _significant(args, ignored | _TIMING)
        subject = key if aim.keys() == shown.keys() else fingerprint(tool, aim)
    quotes = looks or bool(words & _RELAY) if kind == "other" else kind != "run"
    summary = _summary(shown, paths if on_file else ())
    acts = not looks and bool(words & _DEEDS) and not words & {"check", "status"}
    inquires = not acts and bool(words & _INQUIRE or (named.keys() & _QUESTIONS and "sql" not in words))
    return Action(kind, paths, changed, summary, key, subject, quotes, False, looks, words, acts, inquires, False, args)


def fingerprint(tool: str, value: object) -> str:
    """A short hash of a tool's name and a value, whatever the order of its keys."""
    text = _SORTED_JSON.encode([tool, _canonical(value, 0)])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _canonical(value: object, depth: int) -> object:
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if depth > _MAX_DEPTH:
        return list(_leaves(value))
    if isinstance(value, Mapping):
        return {str(name): _canonical(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(item, depth + 1) for item in value]
    return str(value)


def _leaves(value: object) -> Iterator[str]:
    """Walks without recursion what is nested too deeply for the JSON encoder."""
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, Mapping):
            stack.extend(sorted(item.items(), key=lambda pair: str(pair[0])))
        elif isinstance(item, list | tuple):
            yield f"[{len(item)}"
            stack.extend(item)
        else:
            yield repr(item)


@lru_cache(maxsize=1_024)
def _words(name: str) -> frozenset[str]:
    own_name = name.rpartition("__")[2]  # MCP clients put the server's name first
    return frozenset(map(_plain, [own_name, *identifier_words(own_name)]))


def _plain(name: object) -> str:
    return str(name).lower().replace("_", "").replace("-", "")


def _significant(args: Mapping[str, Any], cosmetic: frozenset[str]) -> dict[str, Any]:
    given = {name: value for name, value in args.items() if value is not None}
    return {name: value for name, value in given.items() if _plain(name) not in cosmetic} or given


def _command(words: frozenset[str], named: Mapping[str, Any]) -> str | None:
    """The shell command line of a call, if it has one."""
    if words & _SHELL:
        candidates = [named.get(name) for name in _COMMANDS] + (list(named.values()) if len(named) == 1 else [])
    elif words & _RUN or not (words & (_EDIT | _PLAN) or named.keys() & _FILES):
        candidates = [named.get("command"), named.get("cmd")]
    else:
        return None
    for value in candidates:
        if isinstance(value, str):
            return value
        if isinstance(value, list):
            parts = [part.get("keystrokes", part.get("command")) if isinstance(part, dict) else part for part in value]
            texts = [part for part in parts if isinstance(part, str)]
            if len(texts) == 3 and texts[1] in ("-c", "-lc"):
                return texts[2]
            return (" " if "commands" not in named else "\n").join(texts)
    return None


def _paths(named: Mapping[str, Any], depth: int) -> Iterator[str]:
    for name, value in named.items():
        for item in value[:_MAX_PATHS] if isinstance(value, list) else [value]:
            if isinstance(item, Mapping) and depth < 2:
                yield from _paths({_plain(inner): part for inner, part in item.items()}, depth + 1)
            elif not isinstance(item, str) or not 0 < len(item) <= 500 or "\n" in item:
                continue
            elif name in _FILES or (name in _ENDPOINTS and shell.looks_like_path(item)):
                yield item


def _patched(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(path.strip() for path in _PATCH_TARGET.findall(text)))[:_MAX_PATHS]


def _kind(words: frozenset[str], named: Mapping[str, Any], paths: tuple[str, ...]) -> Kind:
    if words & _PLAN and not paths and (not words & {"plan", "tracker"} or _is_outline(named)):
        return "plan"
    if paths or words & _FILE_WORDS:
        # An editor with several modes names the mode in an argument.
        mode = next((named[name] for name in ("command", "action", "operation", "mode") if name in named), None)
        for verbs in (_words(mode[:40]) if isinstance(mode, str) else frozenset(), words):
            if verbs & _SEARCH and not verbs & _EDIT:
                return "search"
            if verbs & {"list", "directory", "dir"} and not verbs & (_WRITE | _EDIT):
                return "search"
            if verbs & _WRITE:
                return "write"
            if verbs & _EDIT:
                return "edit"
            if verbs & _READ and not verbs & _RUN:
                return "read"
    if words & _SEARCH:
        return "search"
    if words & (_RUN | _SHELL):
        return "run"
    return "edit" if words & {"edit", "insert", "replace"} and named.keys() & _CONTENT else "other"


def _is_outline(named: Mapping[str, Any]) -> bool:
    """Tells an agent's plan from a subscription plan or a bug tracker."""
    return not named or any(isinstance(value, list) or "\n" in str(value) for value in named.values())


def _summary(args: Mapping[str, Any], paths: tuple[str, ...]) -> str:
    if paths:
        args = {name: value for name, value in args.items() if _plain(name) not in _CONTENT and value != paths[0]}
    texts = {name: _text(value) for name, value in args.items()}
    if len(texts) == 1 and not paths:
        return _one_line(*texts.values())
    # Short values first: they are the identifiers, and a long one would push them off the line.
    ordered = sorted(texts.items(), key=lambda pair: len(pair[1]) > 100)
    return _one_line(" ".join([*paths[:1], *(f"{name}={text}" for name, text in ordered)]))


def summary_shows(summary: str, name: str, value: object) -> bool:
    """Whether the summary of a call shows this argument. A sole argument and a file's path stand without their name."""
    shown = re.escape(_one_line(_text(value)))
    unnamed = "|^" if _plain(name) in _FILES else ""
    return bool(re.search(rf"^{shown}$|(?:(?:^| ){re.escape(name)}={unnamed}){shown}(?:$| [\w-]+=| \w*…$)", summary))


def argument_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(_canonical(value, 0), ensure_ascii=False, sort_keys=True)


def _text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(_canonical(value, 0), ensure_ascii=False)
    return text[: 4 * _SUMMARY_CHARS]


def _one_line(text: str) -> str:
    line = " ".join(part.strip() for part in text.strip()[: 20 * _SUMMARY_CHARS].splitlines())
    return line if len(line) <= _SUMMARY_CHARS else line[: _SUMMARY_CHARS - 1] + "…"
