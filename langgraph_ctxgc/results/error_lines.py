"""The lines of an output that look like errors. This is a guess, so it only chooses what to show."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from langgraph_ctxgc.formats.unicode import byte_size

LABEL = (
    r"(?:error|err|fatal(?: error)?|panic|exception|failure|failed|critical|erro|errore|erreur|échec|fehler|fout|błąd"
    r"|hata|ошибка|错误|錯誤|失败|失敗|エラー|오류|실패)"
)
# Stems, for lower-case text. For any other wording or language there are `odd_lines` and the form of a line.
_WORDS = """err,fail,fatal,panic,exception,traceback,abort,denied,forbidden,unauthori,refus,reject,declin,blocked,cannot
    ,can't,could not,couldn't,unable to,not found,no such,not allowed,not permitted,invalid,timed out,exceed,exhaust
    ,insufficient,expired,too many,unavailable,conflict,fehl,verweigert,impossible,falló,falh,denegad,negad,no se pu"""
_FOREIGN_WORDS = """échec,échou,não foi,błąd,ошиб,не удал,отказ,错误,錯誤,失败,失敗,无法,拒绝,不足
    ,エラー,できません,拒否,오류,실패,거부"""
_STEMS = [stem.strip() for stem in f"{_WORDS},{_FOREIGN_WORDS}".split(",")]
_WORD = re.compile("|".join(rf"(?<![a-z]){stem}" if stem.isascii() else stem for stem in _STEMS))
_FORM = re.compile(
    rf"^[\W\d_tz]{{0,40}}(?:[\w./:()-]{{1,80}}:? )?{LABEL}(?:\[\w+\]| [a-z]{{0,4}}-?\d+)?"
    r"(?: ?\([^)]{1,60}\))? ?[:：\]!] ?\S"
    r"|^(?:e +|caused by: )?[\w.$:]*(?:error|exception)(?: \[\w+\])?: \S|^(?:--- )?fail(?:ed)?\b"
    r"|\b(?:http(?:/[\d.]+)?|status(?:.code)?)\W{1,3}[45]\d\d\b|\b[1-9]\d* (?:\w+ )?(?:failed|failing|errors?)\b"
)
_SOURCE = re.compile(
    r"[d-][r-][w-][xs-]|\d+(?:\t|→|:(?!\d))|[+>#]|-(?!-|bash)|//|/\*|file \""
    r"|[^\s:]+[:-]\d+[:-](?:\t|  )|.*(?:[{(]|\);)$"
)
_ALL_WELL = re.compile(
    r"\b(?:0|no|without) (?:\w+ )?(?:err|fail)\w*|(?:err|fail)\w*\"? ?[:=] ?(?:0\b|none|null|false|\[\])"
)
_PASSED = re.compile(
    r"^\W*(?:ok|pass|warn|info\b|debug\b|=== run)|warning\b ?[:\]]"
    r"|(?:\.\.\. (?:ok|expected failure)|\bpassed)(?: +\[.*\])?$"
)
_NAME = re.compile(r"[\w.-]*+[/_][\w./-]++|[\w-]++\.[a-z]{1,4}\b", re.ASCII)
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")
_TERM = re.compile(r"(?<![A-Za-z\d_/.-])[^\W\d]{2,}+(?![A-Za-z/-]|\.\w|\d++[a-f])")
_WIDTH, _HITS_OF_A_WORD, _ROUTINE = 400, 60, 10
_COMMON, _MOST_ODD, _MOST_WEIGHED = 4, 3, 3_000


def error_lines(text: str) -> list[int]:
    """Their indexes, the most telling first. Of lines that differ only in their numbers, the first."""
    shapes = text.lower().encode(errors="replace").translate(None, b"0123456789").split(b"\n")
    repeats, lines = Counter(shapes), text.split("\n")
    distinct, found = b"\n".join([b"", *repeats, b""]), set()
    for stem in map(str.encode, [*(s for s in _STEMS if s.isascii() or not text.isascii()), "http", "status"]):
        # From both ends, and no further: a word that is on every line singles out none.
        at, back = 0, len(distinct)
        for _ in range(_HITS_OF_A_WORD):
            if (hit := distinct.find(stem, at, back)) < 0:
                break
            start, at = distinct.rfind(b"\n", 0, hit), distinct.find(b"\n", hit)
            found.add(distinct[start + 1 : at])
            if (hit := distinct.rfind(stem, at, back)) >= 0:
                back = distinct.rfind(b"\n", 0, hit)
                found.add(distinct[back + 1 : distinct.find(b"\n", hit)])
    first = dict(zip(reversed(shapes), range(len(shapes) - 1, -1, -1), strict=True)) if found else {}
    ranked = sorted((repeats[shape] > _ROUTINE, -likeness(lines[first[shape]]), first[shape]) for shape in found)
    return [index for _, unlike, index in ranked if unlike]


def likeness(line: str, programs: Collection[str] = ()) -> int:
    """2 for the form of an error message, 1 for one of its words, else 0. A program complains under its own name."""
    low = _ALL_WELL.sub(" ", plain(line[:_WIDTH]).lower())
    if _SOURCE.match(low):
        return 0
    if _FORM.search(low) or (": " in low and low.partition(": ")[0] in programs):
        return 2
    return int(not _PASSED.search(low) and bool(_WORD.search(_NAME.sub(" ", low))))


def odd_lines(rows: Sequence[str]) -> list[str]:
    """The few lines that break a run of uniform progress, in any language. Nothing if the text is no such run."""
    if not _COMMON <= len(rows) <= _MOST_WEIGHED:
        return []
    common = min(_COMMON, 2 + len(rows) // 14)
    shapes = [row[:_WIDTH].encode(errors="replace").translate(None, b"0123456789") for row in rows]
    repeats, example = Counter(shapes), dict(zip(shapes, rows, strict=True))
    words = {shape: frozenset(_TERM.findall(row[:_WIDTH])) for shape, row in example.items()}
    uses = Counter(word for shape in shapes for word in words[shape])
    usual = {word for word, count in uses.items() if count >= common}
    templates = Counter(words[shape] & usual for shape in shapes)
    # A template has blanks for a name or two. A line without words is a rule or a row of figures.
    odd = [
        row
        for shape, row in zip(shapes, rows, strict=True)
        if repeats[shape] < common
        and (own := words[shape] - usual)
        and (own == words[shape] or templates[words[shape] & usual] < common or byte_size("".join(own)) > 20)
    ]
    return odd if len(odd) <= min(_MOST_ODD, len(rows) // 3) else []


def plain(line: str) -> str:
    """A line without its colours and margins."""
    return (_COLOUR.sub("", line) if "\x1b" in line else line).strip()
