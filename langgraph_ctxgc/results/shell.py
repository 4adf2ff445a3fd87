"""Reads a shell command line well enough to tell what it looks at and what it changes. Nothing is run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

_MAX_CHARS = 20_000
_HEREDOC = re.compile(r"(?<!<)<<-?[ \t]*+['\"\\]?([A-Za-z_]\w*+)")
_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*+)
      | (?P<join>&&|\|\||\|&?|[;\n()]|&(?!>))
      | (?P<redirect>\d?>&[\d-]|[\d&]?>>?|<+-?)
      | (?P<word>(?:[^\s'"\\;&|<>()]++|\\.|'[^']*+'?|"(?:[^"\\]++|\\.)*+"?)++)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""'([^']*+)'|"([^"]*+)\"""")
_ASSIGNMENT = re.compile(r"\w+=")
_PATH = re.compile(r"[\w.~/\\@+:\[\] -]{1,300}")
_EXTENSION = re.compile(r"\w\.[A-Za-z]\w{0,7}$")

_WRAPPERS = {"sudo", "time", "env", "nohup", "timeout", "command", "exec", "xargs", "do", "then", "else", "{"}
_NEUTRAL = {"cd", "pushd", "popd", "export", "source", ".", "set", "echo", "printf", "true", ":", "clear", "sleep"}
_READERS = {"cat", "head", "tail", "nl", "sed", "less", "more", "bat", "tac", "get-content"}
_MATCHERS = {"grep", "egrep", "fgrep", "rg", "ag", "ack", "findstr", "select-string"}
_SEARCHERS = _MATCHERS | {"find", "fd", "ls", "dir", "tree", "locate", "wc", "pwd", "which", "get-childitem"}
_FILTERS = _READERS | _MATCHERS | {"tee", "wc", "sort", "uniq", "cut", "awk", "tr", "jq", "column"}
_CHANGE_ALL = {"rm", "mv", "touch", "tee", "truncate", "unlink"}
_TAKES_A_SCRIPT = _MATCHERS | {"sed", "perl", "awk", "jq"}
_PREDICATES = _MATCHERS | {
    *("diff", "cmp", "test", "[", "[[", "which", "type", "pgrep", "pidof", "lsof", "zgrep", "zdiff", "locate", "expr")
}
_GIT_PREDICATES = {"grep", "diff", "diff-index", "diff-files", "check-ignore", "merge-base", "show-ref"}
_GIT_VIEWS = {"diff", "log", "show", "blame", "grep", "status", "ls-files", "reflog"}


@dataclass(frozen=True)
class Command:
    """One program of a command line, with its arguments and the files its output is sent to."""

    words: tuple[str, ...]
    outputs: tuple[str, ...]
    piped: bool
    appends: bool = False

    @cached_property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2].lower() if self.words else ":"

    @property
    def operands(self) -> list[str]:
        plain = [word for word in self.words[1:] if word and not word.startswith("-") and not word.isdigit()]
        return plain[1:] if self.program in _TAKES_A_SCRIPT else plain

    @property
    def edits_in_place(self) -> bool:
        return self.program in ("sed", "perl") and any(re.match(r"-[Enprw]*i|--in-place", w) for w in self.words)

    @property
    def is_predicate(self) -> bool:
        """Whether it exits with 1 to say no."""
        return self.program in _PREDICATES or (
            self.program == "git" and not _GIT_PREDICATES.isdisjoint(self.operands[:2])
        )

    @cached_property
    def changed(self) -> list[str]:
        files = list(self.outputs)
        if self.program in _CHANGE_ALL:
            files += self.operands
        elif self.edits_in_place:
            files += filter(looks_like_path, self.operands)
        elif self.program == "cp":
            files += self.operands[-1:]
        elif self.program == "git" and self.words[1:2] in (("rm",), ("mv",), ("restore",), ("checkout",)):
            files += [word for word in self.operands[1:] if _EXTENSION.search(word)]
        return [file for file in files if _PATH.fullmatch(file) and not file.startswith("/dev/")]

    @cached_property
    def kind(self) -> Literal["read", "search", "write", "edit", "run"]:
        if self.edits_in_place or self.program in ("patch", "apply_patch"):
            return "edit"
        if self.program in ("cat", "echo", "printf", "tee") and self.changed:
            return "write"
        if self.program in _READERS:
            return "read"
        return "search" if self.program in _SEARCHERS or self.words[:2] == ("git", "grep") else "run"


@dataclass(frozen=True)
class Script:
    """The commands of a command line that do its work: no `cd`, `echo` or `| tail`."""

    main: tuple[Command, ...]
    paths: tuple[str, ...]
    changed: tuple[str, ...]
    hides_exit: bool
    answers_by_exit: bool
    """Whether the last command that counts is a predicate."""

    @cached_property
    def kind(self) -> Literal["read", "search", "write", "edit", "run"]:
        kinds = {command.kind for command in self.main}
        for kind in ("run", "edit", "write", "search", "read"):
            if kind in kinds:
                return kind
        return "run"

    @property
    def rewrites(self) -> bool:
        """Whether it writes a file from its start, with text of its own."""
        writers = (c for c in self.main if c.program in ("echo", "printf") or (c.program == "cat" and not c.operands))
        return any(command.outputs and not command.appends for command in writers)

    @property
    def essence(self) -> str:
        return " ; ".join(" ".join(command.words + command.outputs) for command in self.main)

    @property
    def only_shows(self) -> bool:
        """Whether the output quotes existing text, in which an error message is no failure of this command."""
        return bool(self.main) and all(
            command.kind != "run"
            or command.program in ("diff", "man", "history", "journalctl", "dmesg", "awk", "jq")
            or (command.program == "git" and not _GIT_VIEWS.isdisjoint(command.operands[:2]))
            or not {"logs", "--help", "--log", "--log-failed"}.isdisjoint(command.words)
            for command in self.main
        )


def looks_like_path(word: str) -> bool:
    if "://" in word or " " in word or not _PATH.fullmatch(word):
        return False
    return bool(_EXTENSION.search(word)) or ("/" in word and not word.endswith("...") and not word.startswith("s/"))


@lru_cache(maxsize=16)  # a call is read before it runs, after, and again by the collector
def parse(line: str) -> Script:
    main: list[Command] = []
    paths: list[str] = []
    changed: list[str] = []
    line, answers = _without_heredocs(line)[:_MAX_CHARS].replace("command -v ", "which "), False
    for command in _commands(line):
        changed += command.changed
        if command.program not in (*_NEUTRAL, "done", "fi", "}") and not (command.piped and answers):
            answers = command.is_predicate
        is_filter = command.piped and command.program in _FILTERS and (bool(main) or not command.changed)
        if is_filter or (command.program in _NEUTRAL and not command.changed):
            continue
        main.append(command)
        if command.kind == "read":
            paths += filter(_PATH.fullmatch, command.operands)
        else:
            named = (word.partition("::")[0] for word in (*command.operands, *command.words[:1]))
            paths += filter(looks_like_path, named)
    hides_exit = any(token[0] in ("|", "||", "|&", ";", "\n") for token in _TOKEN.finditer(line.strip()))
    return Script(
        tuple(main), tuple(dict.fromkeys(changed + paths)), tuple(dict.fromkeys(changed)), hides_exit, answers
    )


def _without_heredocs(line: str) -> str:
    if "<<" not in line:
        return line
    kept: list[str] = []
    closing = None
    for row in line.split("\n"):
        if closing is None:
            kept.append(row)
            closing = opened[1] if (opened := _HEREDOC.search(row)) else None
        elif row.strip() == closing:
            closing = None
    return "\n".join(kept)


def _commands(line: str) -> Iterator[Command]:
    words: list[str] = []
    outputs: list[str] = []
    piped, appends, redirect = False, False, ""
    for token in _TOKEN.finditer(line.replace("\\\n", " ") + "\n"):
        text = token[0]
        if token.lastgroup == "join":
            if words or outputs:
                yield Command(tuple(words), tuple(outputs), piped, appends)
            words, outputs, piped, appends, redirect = [], [], text in ("|", "|&"), False, ""
        elif token.lastgroup == "redirect":
            redirect = "" if ">&" in text else text
        elif token.lastgroup == "word":
            word = (
                _QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", text) if "'" in text or '"' in text else text
            )
            if ">" in redirect and not word.startswith("/dev/"):
                outputs.append(word)
                appends = ">>" in redirect
            elif not redirect and (words or not _is_preamble(word)):
                words.append(word)
            redirect = ""
    if words:  # an unclosed quote took the last newline
        yield Command(tuple(words), tuple(outputs), piped)


def _is_preamble(word: str) -> bool:
    return word in _WRAPPERS or bool(_ASSIGNMENT.match(word)) or word.rstrip("smh").isdigit() or word.startswith("-")
