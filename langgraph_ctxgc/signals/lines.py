"""Ranks the lines of an output by how much they say about a failure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from langgraph_ctxgc.signals import wording

MENTION, VERDICT, REPORT = 1, 2, 3
"""A line may use a word of trouble, state that something failed, or be an error message with its reason."""

_JUDGED_CHARS = 600
_MAX_CANDIDATES = 3_000
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")

# Every line of interest holds one of these. Searching for plain text is far quicker than any pattern.
_STEMS = (
    "err fail fatal panic exception denied not n't no unable invalid refus reject abort timed forbid unauth exceed "
    "quota limit block conflict fault killed violat expired assert unre unex undef unav unsup critical severe declin "
    "only frozen freeze protect lock insuffic requir prohib disa http/ *** e: out\0of immutable revoked exhaust "
    "fehl nicht verweig verbot abge gesperrt fall falh negad rechaz proib imposs introuv interdit"
)
_ASCII_STEMS = tuple({"no": "no ", "not": "not"}.get(stem, stem.replace("\0", " ")) for stem in _STEMS.split())
_FOREIGN = re.compile(r"[\u00c0-\u024f\u0400-\u04ff\u3040-\u9fff\uac00-\ud7af✗✖✘×❌●⛔][^\n]*+")

_REPORT = re.compile(
    "|".join(
        (
            # error: ..., [ERROR] ..., 2026-01-02 10:00:00 ERROR ..., remote: error: ..., error[E0308]: ...
            rf"^[\W\d_tz]{{0,40}}(?:[\w./-]{{1,40}}: )?(?:{wording.LABELS})(?:\[\w+\]| [a-z]{{0,4}}-?\d+| ?\([^)]{{1,60}}\))?"
            r" ?[:：\]!] ?\S",
            r"^(?:e +|caused by: |uncaught |\w+: )?[\w.$]*(?:error|exception|notexist|notfound|denied)(?: \[\w+\])?: \S",
            r"^\S+[:(]\d+(?:[:,]\d+)?\)?(?::| -) (?:fatal |syntax |parse )?error\b",
            r"^\S+\.go:\d+:\d+: |^e {3}\S|^e: \S|^\d+:\d+ +error |^(?:ora|pls)-\d{5}|^sqlstate",
            r"^npm (?:err!|error) (?!a complete log)|^error (?:from server|response from daemon)|^an error occurred",
            r"^(?:failed|error) \S+(?:::| - )|^! \[(?:remote )?rejected\]|^conflict \(|^curl: \(\d+\)",
            r"^thread .{1,80} panicked|^exception in thread|^segmentation fault|^<tool_use_error>",
            r"^[\w./-]{1,60}: (?:.{0,300}[: ])?(?:command not found|not found|no such file or directory|not a directory"
            r"|is a directory|file exists|syntax error|cannot \w+|can't \w+|couldn't \w+|unable to|failed to|no module named"
            r"|invalid option|unrecognized option|unterminated|unknown (?:option|command)|connection refused)",
        )
    )
)
_VERDICT = re.compile(
    "|".join(
        (
            r"^traceback \(most recent|^(?:--- )?fail(?:ed)?\b(?:$|[:\t(]| +[(\[]| +\S*[/.]\S)|^(?:make|ninja)\S*: \*\*\*",
            r"\b[1-9]\d* (?:\w+ )?(?:failed|failing|failures?|errors?)(?:$|[,.;)|]| in | \(| generated| found| ==)",
            r"\b(?:failures|errors|failed)[:=] ?[1-9]|(?:build|compilation|tests?|command|job|task|deploy\w*) fail(?:ed|ure)\b",
            r"^http/[\d.]+ [45]\d\d|\b(?:http|status|status.code)\W{1,3}[45]\d\d\b|^[✗✖✘×❌⛔]|^not ok \d|^killed$",
            r"\b[45]\d\d:? (?:bad request|unauthorized|forbidden|not found|conflict|too many|internal server|bad gateway|service unav)",
            r"^(?:failed|unable) to |^(?:could not|couldn't|cannot) \w|timed out after|\.\.\. (?:fail|failed|error)$",
        )
    )
)
_LOUD = re.compile(r"\b(?:ERROR|FATAL|CRITICAL|DENIED|REJECTED|BLOCKED|REFUSED|FORBIDDEN)\b")
_QUOTATION = re.compile(
    "|".join(
        (
            # Source code, numbered or matched lines of a file, diffs and stack frames.
            r"^(?:\d+(?:\t|→|:(?!\d)| \|)|[+>#]|-(?!-- )|//|/\*|\* |at \S|file \")",
            r"^\S+[:-]\d+[:-](?:\t|  |[a-z/#])",
            r"^(?:raise|throw|return|except|catch|if|elif|def|func|class|import|from|const|let|var|assert|with|print)\b",
            r"[{(,]$|\);$|^[\w.]+ :?= |^[\w.]+\(.*\)$|^error: \w+(?: \| \w+)?;?$",
        )
    )
)
_CALM = re.compile(
    r"^[\W\d_tz]{0,40}(?:npm )?(?:warn|info|debug|note|hint|notice|ok\b|pass|skip|run\b|警告)|^[✓✔√✅]"
    r"|warning\b ?[:\]]|(?: ok|\bpassed|\bskipped)(?: +\[ *\d+%\])?$"
)


@dataclass(frozen=True)
class Finding:
    """A line that speaks of trouble."""

    index: int
    text: str
    level: int
    block: wording.Block | None

    @property
    def weight(self) -> int:
        """A named obstacle says more than any other message, and a message more than a bare verdict."""
        return 2 * self.level + (3 if self.block else 0)


def error_lines(lines: Sequence[str]) -> list[int]:
    """The indexes of the lines that report errors, the most telling first."""
    text = "\n".join(line.replace("\n", " ") for line in lines)
    return [finding.index for finding in findings(text)]


def findings(text: str) -> list[Finding]:
    """The lines that speak of trouble, the most telling first; the repeats of a line come after all others."""
    found = []
    seen: dict[str, Finding | None] = {}
    repeats = []
    for index, line in _candidates(text):
        if line not in seen:
            seen[line] = finding = judge(line, index)
            if finding:
                found.append(finding)
        elif first := seen[line]:
            repeats.append(Finding(index, first.text, first.level, first.block))
    return sorted(found, key=lambda finding: -finding.weight) + repeats


def judge(line: str, index: int = 0) -> Finding | None:
    """What one line says about a failure, if anything."""
    shown = plain(line)
    low = wording.HARMLESS.sub(" ", shown[:_JUDGED_CHARS].lower())
    if _CALM.search(low) and not _VERDICT.search(low):
        return None
    if _QUOTATION.search(low) and not (_REPORT.search(low) and low[0].isalpha() and not low.endswith((";", "{"))):
        return None
    block = next((block for block in wording.BLOCKS if block.pattern.search(low)), None)
    if _REPORT.search(low) or _LOUD.search(shown, 0, 80):
        level = REPORT
    elif _VERDICT.search(low):
        level = VERDICT
    elif block or wording.TROUBLE.search(low):
        level = MENTION
    else:
        return None
    return Finding(index, shown, level, None if block and wording.PASSING.search(low) else block)


def plain(line: str) -> str:
    """A line without its colours and margins."""
    return (_COLOUR.sub("", line) if "\x1b" in line else line).strip()


def _candidates(text: str) -> Iterator[tuple[int, str]]:
    """The lines worth judging, with their indexes, in order."""
    low = text.replace("İ", "I").lower()  # the one letter that grows in lower case, which would shift positions
    ends: set[int] = set()
    for stem in _ASCII_STEMS:
        at, left = low.find(stem), _MAX_CANDIDATES
        while at >= 0 and left:
            end = low.find("\n", at)
            ends.add(end if end >= 0 else len(low))
            at, left = low.find(stem, end) if end >= 0 else -1, left - 1
    if not text.isascii():
        ends.update(match.end() for match in _FOREIGN.finditer(low))
    index = position = 0
    for end in sorted(ends):
        index += text.count("\n", position, end)
        position = end
        yield index, text[text.rfind("\n", 0, end) + 1 : end]
