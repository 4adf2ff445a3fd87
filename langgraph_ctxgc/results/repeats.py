"""What a repeated call and its result say about the repetition: is it the same, is it waiting, does it add up."""

import json
import re
from collections.abc import Mapping
from itertools import compress, count

from langgraph_ctxgc.formats.values import labelled_strings
from langgraph_ctxgc.results import shell
from langgraph_ctxgc.results.actions import Action
from langgraph_ctxgc.results.outcome import Diagnosis


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE = rf"(?:\d{{4}}[-/]\d\d[-/]\d\d[T ]|{_MONTH} +\d\d? |\d\d {_MONTH} \d{{4}} )?"
_ZONE = r"(?:Z|[+-]\d\d:?\d\d)?"
# Appointments are on the minute, and readings of a clock hardly ever.
_READING = rf"{_DATE}\d\d?:\d\d:(?:\d\d[.,](?!0++\b)\d++|(?!00)\d\d){_ZONE}"
_STAMP = rf"{_DATE}\d\d?:\d\d:\d\d(?:[.,]\d++)?{_ZONE}"
_INCIDENTAL = re.compile(
    # A log line's own time, which a message follows.
    rf"(?m)^(?:\[{_STAMP}\]|{_STAMP}(?= +\[?(?:INFO|WARN|ERROR|DEBUG))|(?=\d{{4}}|{_MONTH}){_READING})(?= +\S)"
    # How long the call took.
    r"|(?:\bin |\()(?:\d++\.\d++ ?(?:s|sec(?:ond)?s?|ms)|\d++ ?ms)\b"
    r"|(?:\b[Ee]lapsed\w{0,12}|\b[Tt]ook(?:_ms)?|耗时)\"?[:=：]? ?[\d.]++"
    # LangChain gives each block of content an id.
    r"|\blc_[0-9a-f-]{36}"
)
_INCIDENTAL_IN_FAILURE = re.compile(
    rf"(?<![\w.])(?:{_READING}|\d++(?:[.,]\d++)? ?(?:[nµum]?s|sec(?:ond)?s?|milliseconds)\b"
    r"|0x[0-9a-f]{8,16}\b|req_\w++)"
    r"|(?i:(?:request|trace|correlation|ray|incident|reference|span)(?:[ _-]?id)?\W{1,5}(?=[\w-]*\d)[\w-]{10,}+"
    r"|(?:timestamp|\bts|\btime)\"?[:=] ?\"?[\d.:TZ+-]++)"
)

# The patterns below are for lower-case text.
_NOT_YET = any_of(
    r"\b(?:still|yet|pending|in.progress|not (?:ready|done|finished|complete|started|up)|notready|queued|waiting"
    r"|please wait|(?:starting|warming) up|initiali[sz]ing|provisioning|(?:is|are) (?:being|running|starting|loading)"
    r"|try again|retry.(?:in|after|later)|check (?:back|again)|noch|läuft|ausstehend|in bearbeitung|en cours|encore"
    r"|en attente|todavía|aún|pend[i]?ente|en (?:curso|proceso|progreso|cola)|ainda|em (?:andamento|processamento)"
    r"|in (?:corso|attesa)|ancora|nog|bezig|w (?:toku|trakcie)|jeszcze|ещё|еще|пока"
    r"|в (?:процессе|очереди|обработке))\b",
    r"ожида|выполняется|正在|尚未|还[没未在]|仍|稍[候后等]|排队|等待|(?:进行|处理|运行|実行|処理|進行|準備|待機)中"
    r"|まだ|아직|대기|[ 행리]중\b",
)
_UNDER_WAY = any_of(
    # Nearly any state that will pass is a present participle.
    r"(?<!noth)(?<!someth)(?<!anyth)(?<!everyth)(?<!str)(?<!warn)(?<!miss)(?<!match)(?<!work)(?<=\w{3})(?:ing|[ae]ndo)\b",
    r"\b(?:started|submitted|scheduled|accepted|active|busy|open|ongoing|under ?way|under review|on (?:its|the) way"
    r"|in.(?:transit|queue|review|flight)|eta|progress|no new|nothing new|unchanged|so far|working on|keine neuen|wird"
    r"|unterwegs|en camino|a caminho)\b",
    r"\b(?:done|ready|finished|completed?)\"?[:=] ?false|\d ?%|\b0/\d|[中중]\W*$|暂无|没有新|\w(?:ется|ются)\b",
)
_THROTTLED = any_of(r"\b(?:429|50[234])\b|too many requests|rate.?limit|throttl|频繁")
_STATE = re.compile(r"(?:status|state|phase|stage)\W{1,5}[^\n,}]{1,40}")
_TOKEN = re.compile(r"\\[nrt]|&#?\w{2,6};|([\u3040-\u9fff]|[^\W_\u3040-\u9fff]+)")
_LABEL_END = re.compile(r"[\"']? ?[:：=]")
_SHORT, _ECHO_WORDS = 400, 3
_PAUSE = re.compile(
    r"(?<![a-z])(?:sleep|a?wait(?:ing|for)?|pause|delay|poll|watch|listen|warten?|attendre|esperar?|aguardar)(?![a-z])|等待"
)
_PAUSE_OPTIONS = re.compile(r"sleep|wait|delay|poll|interval|^block|backoff")

_ADVANCING = frozenset(
    re.findall(
        r"\w+",
        """advance append consume dequeue draw more next pop random receive roll sample scroll step take tick
        status state progress health heartbeat ping monitor measure sensor""",
    )
)
_CHANGES_DATA = re.compile(r"\s*(?:insert|update|delete|merge|call|mutation)\b", re.IGNORECASE)
_NO_EFFECT = any_of(r"nothing (?:to|changed)|no (?:changes|replacement)|up.to.date|无事可做|keine änderung|rien à")
_GESTURES = frozenset(
    re.findall(
        r"\w+",
        """browser build click compile hover key navigate next page press rebuild refresh reload screenshot scroll
        snapshot swipe tap test tests""",
    )
)


def essence(text: str, *, failed: bool) -> str:
    """A result without what is plainly incidental, so that equal outcomes compare equal. Any other number is news."""
    text = _INCIDENTAL.sub("", text)
    return _INCIDENTAL_IN_FAILURE.sub("", text) if failed else text


def without_echo(text: str, args: Mapping[str, object]) -> str:
    """A result without what it repeats of the call's arguments: whole lines of them, and runs of a few words."""
    runs: set[tuple[str, ...]] = set()
    for _, value in labelled_strings(args):
        for line in value.splitlines():
            for spelling in {line, json.dumps(line)}:
                words = [word.casefold() for word in _TOKEN.findall(spelling) if word]
                runs.update(tuple(words[at : at + _ECHO_WORDS]) for at in range(max(1, len(words) - _ECHO_WORDS + 1)))
    tokens = [token for token in _TOKEN.finditer(text) if token[1]]
    words, openers = [token[1].casefold() for token in tokens], {run[0] for run in runs if run}
    echoed: set[int] = set()
    for at in compress(count(), map(openers.__contains__, words)):
        # With `level="error"` among the arguments, "Error: ..." is still the tool's own label.
        for size in range(2 if _LABEL_END.match(text, tokens[at].end()) else 1, _ECHO_WORDS + 1):
            if len(run := tuple(words[at : at + size])) == size and run in runs:
                echoed.update(range(at, at + size))
    kept, done = [], 0
    for token in map(tokens.__getitem__, sorted(echoed)):
        kept.append(text[done : token.start()])
        done = token.end()
    return "x".join([*kept, text[done:]])  # The punctuation stays, so that JSON is still JSON.


def reports_work_under_way(action: Action, text: str, *, failed: bool) -> bool:
    """Whether a result says that something has yet to finish or to arrive."""
    if len(text) > _SHORT:
        if action.kind == "read" and not failed:
            return False  # a file may hold any word
        last_line = text.rstrip().rpartition("\n")[2][-_SHORT:]
        text = "\n".join([*_STATE.findall(text[: 50 * _SHORT].lower()), last_line])
    low = text.lower()
    # Error messages are full of participles: "error opening", "while compiling".
    return bool(_NOT_YET.search(low) or _UNDER_WAY.search(" ".join(_STATE.findall(low)) if failed else low))


def passes_by_itself(failure: Diagnosis) -> bool:
    """Whether trying again is what one does about a failure: a busy server, a rate limit."""
    return failure.kind == "transient" or bool(_THROTTLED.search(failure.cause.lower()))


def pauses(action: Action, *, failed: bool) -> bool:
    """Whether a call itself waits: it sleeps, is told to wait, or only looks at a terminal again."""
    if action.kind == "run" and action.args and not action.summary:
        return not failed
    if _PAUSE.search(" ".join(action.verbs)) or any(
        value and _PAUSE_OPTIONS.search(str(name).lower()) for name, value in action.args.items()
    ):
        return True
    # Elsewhere the word may be a search term, or part of a file that is written.
    runs = action.kind == "run" or not action.verbs
    spoken = (text for label, text in labelled_strings(action.args) if runs or label == "action")
    return any(_PAUSE.search(text.lower()) for text in spoken)


def only_repeats(action: Action, text: str, *, read_only: bool) -> bool:
    """Whether a second call with the same good result has surely achieved nothing.

    That holds for a look and for writing a file afresh. It does not for a click, a batch or an unknown command, which
    may answer "OK" each time and be one step further.
    """
    if action.verbs & _ADVANCING or any(_CHANGES_DATA.match(value) for _, value in labelled_strings(action.args)):
        return False
    if read_only or action.only_looks or action.kind == "plan" or (action.inquires and "search" in action.verbs):
        return True
    return rewrites(action) or (len(text) <= _SHORT and bool(_NO_EFFECT.search(text.lower())))


def rewrites(action: Action) -> bool:
    """Whether a call writes a file from its start with text that the call itself holds."""
    if action.verbs:
        return action.kind == "write" and not any("append" in f"{k}{v}"[:20] for k, v in action.args.items())
    return bool(action.changed) and any(shell.parse(text).rewrites for _, text in labelled_strings(action.args))


def is_made_to_be_repeated(action: Action) -> bool:
    """Whether, going by its name, a call is a look, a gesture or a build, whatever its tool's hints say."""
    return action.only_looks or bool(action.verbs & _GESTURES)
