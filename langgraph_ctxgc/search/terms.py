"""Turns text into the terms that full-text search compares, and finds the exact names in it."""

import re
import threading
import unicodedata
from functools import cache, lru_cache
from itertools import chain, pairwise
from typing import Any

from langgraph_ctxgc.search.english import BASE_FORMS, STOP_WORDS

# Scripts that put no spaces between words: Thai, kana, Han and Hangul (whose particles join the word).
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0002ffff"
_LETTER = rf"[^\W{_UNSPACED}]"
_UNSPACED_RUN = re.compile(rf"[{_UNSPACED}]+")
_JOINT = re.compile(r"[./\\:@-]+")
_TOKEN = re.compile(rf"{_LETTER}++(?:[./\\:@-]{{1,3}}+{_LETTER}++)*+")
_ASCII_TOKEN = re.compile(r"\w++(?:[./\\:@-]{1,3}+\w++)*+", re.ASCII)
_WORD = re.compile(r"[A-Z]++(?![a-z])|[A-Z]?[a-z]++|[0-9]++")
_CAMEL_HUMP = re.compile(r"(?<=[A-Z])(?=[A-Z][a-z]{2})")
_CONTRACTION = re.compile(r"(?i)\b(?:can|won|don)['’]t\b|['’](?:s|t|d|m|re|ve|ll)\b")
_CODE_LIKE = re.compile(
    r"_|[a-z][A-Z]|[A-Z]{2}[a-z]{2}|[A-Za-z]-?\d|\w\w(?:\.|::|@)\w|\w\.\w\w++\.?(?<!\d)|[/\\].*[/\\.]"
)
_NUMBER_LIKE = re.compile(r"\d++(?:\.\d++){2,}$|(?=.*\d)[0-9a-f]{7,}$")
_PATH = re.compile(rf"(?:{_LETTER}|[./\\@-])++")
_RUNS_INTO = re.compile(r"[A-Za-z0-9_]-?\Z")
_RUNS_ON = re.compile(r"[.-]?[A-Za-z0-9_]")
_ACCENT = re.compile("[\u0300-\u036f]")
_PARTICLES = frozenset("的了吗呢吧啊是什怎么谁哪")  # the stop words of Chinese questions
_LONGEST_NAME = 300

_stemmer_lock = threading.Lock()


def terms(text: str) -> list[str]:
    """Word stems, the parts and joints of identifiers, and character pairs of scripts without spaces."""
    if text.isascii():  # Most text is, and then takes half the time.
        return _terms_in(_ASCII_TOKEN.findall(_CONTRACTION.sub(" ", text) if "'" in text else text))
    text = unicodedata.normalize("NFKC", text)
    found = _terms_in(_TOKEN.findall(_CONTRACTION.sub(" ", text)))
    for run in _UNSPACED_RUN.findall(text):
        found += run
        found += map("".join, pairwise(run))
    return found


def query_terms(query: str) -> list[str]:
    """The distinct terms of a query. A single unspaced character says too little, unless it stands alone."""
    alone = {run for run in _UNSPACED_RUN.findall(query) if len(run) == 1}
    found = [t for t in dict.fromkeys(terms(query)) if len(t) > 1 or t in alone or not _UNSPACED_RUN.match(t)]
    return [term for term in found if _PARTICLES.isdisjoint(term)] or found


def names(text: str) -> list[str]:
    """The distinct paths, symbols, error codes, hashes and versions in a text."""
    tokens = dict.fromkeys(_TOKEN.findall(text))
    return [t for t in tokens if len(t) <= _LONGEST_NAME and (_CODE_LIKE.search(t) or _NUMBER_LIKE.match(t))]


def name_terms(name: str) -> list[str]:
    """Terms that every text holding this name has."""
    found = terms(name)
    return [term for term in found if term.startswith("=")] or found


def holds(text: str, name: str) -> bool:
    """Whether the name stands whole in the text: `ERR-401` is not in `ERR-4012`, nor `a.py` in `a.py.bak`."""
    at = text.find(name)
    while at >= 0:
        end = at + len(name)
        before, after = text[max(at - 2, 0) : at], text[end : end + 2]
        if not _RUNS_INTO.search(before) and not _RUNS_ON.match(after):
            return True
        at = text.find(name, end)
    return False


def paths_in(text: str) -> list[str]:
    """What may name a file: it has a dot or a slash, or is written like Makefile or LICENSE."""
    words = (word.rstrip(".") for word in _PATH.findall(text))
    return [word for word in words if "." in word or "/" in word or word.isupper() or word[1:].endswith("file")]


def identifier_words(identifier: str) -> list[str]:
    """The words of an ASCII name, however they are joined: `getHTTPStatus`, `get_http_status`."""
    return _WORD.findall(_CAMEL_HUMP.sub(" ", identifier))


def path_parts(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]


def same_file(one: str, other: str) -> bool:
    """Whether one path ends with the other, as a relative and an absolute spelling of a file do."""
    short, long = sorted((path_parts(one), path_parts(other)), key=len)
    return bool(short) and long[-len(short) :] == short


def _terms_in(tokens: list[str]) -> list[str]:
    if tokens and max(map(len, tokens)) > _LONGEST_NAME:
        tokens = [token[:_LONGEST_NAME] for token in tokens]
    return list(chain.from_iterable(map(_token_terms, tokens)))


@lru_cache(maxsize=50_000)
def _token_terms(token: str) -> tuple[str, ...]:
    """Terms that start with `=` are exact: neither split nor stemmed."""
    pieces = _JOINT.split(token)
    found = [f"={left}.{right}".casefold() for left, right in pairwise(pieces)]
    for piece in pieces:
        words = identifier_words(piece) if piece.isascii() else piece.split("_")
        if words != [piece]:
            found.append(f"={piece.casefold()}")
        found += (_stem(word) for word in map(str.casefold, words) if word and word not in STOP_WORDS)
    return tuple(found)


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    if not word.isascii():
        word = _ACCENT.sub("", unicodedata.normalize("NFD", word))
    elif word.isdigit():
        return word
    with _stemmer_lock:
        return str(_stemmer().stemWord(BASE_FORMS.get(word, word)))


@cache
def _stemmer() -> Any:
    import Stemmer  # type: ignore[import-not-found]

    return Stemmer.Stemmer("english", 0)
