"""Find the names and lines that a step's tool calls reuse from its history, and check whether a prompt shows them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import Literal

Need = Literal["name", "line"]

_SHORTEST_NAME, _SHORTEST_LINE = 6, 30
_ASCII_WORD, _WORD = re.compile(r"[\w./-]+", re.ASCII), re.compile(r"[\w./-]+")
# What sets a path, an identifier or an id apart from a word of prose.
_NAME_MARK = re.compile(r"[/_]|\w\.\w|[a-z][A-Z]|\d{5}|\d[a-zA-Z]|[a-zA-Z]\d")
_FILE_TYPES = "c cc cpp cs css csv go h html java js json jsx md php py rb rs sh sql toml ts tsx txt xml yaml yml"
_SUFFIXES = tuple(f".{file_type}" for file_type in _FILE_TYPES.split())
# Bounds that keep the search linear: strings in one call, characters of history, and characters around a name.
_MOST_SOUGHT, _FURTHEST_BACK, _AROUND = 1_000, 4_000_000, 200


class ReuseIndex:
    """Searches one conversation, given as the text of each of its messages."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts

    def needs(self, arguments: str, position: int) -> dict[Need, dict[str, int]]:
        """The names and lines that a reply's arguments reuse, each with the position of its latest source."""
        words = (word.strip("./-") for word in _ASCII_WORD.findall(arguments))
        names = (word for word in words if len(word) >= _SHORTEST_NAME and _NAME_MARK.search(word))
        lines = (line for line in map(str.strip, arguments.splitlines()) if len(line) >= _SHORTEST_LINE)
        return {"name": self._sources(names, position), "line": self._sources(lines, position)}

    def shows(self, prompt: str, kind: Need, text: str) -> bool:
        """Whether the prompt shows the text. A name that is no path counts only beside a word that it stood beside."""
        if kind == "line" or "/" in text or text.endswith(_SUFFIXES):
            return text in prompt
        return not self._neighbours.isdisjoint(_pairs_around(text, prompt))

    @cached_property
    def _neighbours(self) -> set[tuple[str, str]]:
        """Words that follow each other in the conversation. One word between them may have been left out."""
        pairs: set[tuple[str, str]] = set()
        for words in map(_WORD.findall, set(self._texts)):
            pairs.update(pairwise(words), pairwise(words[::2]), pairwise(words[1::2]))
        return pairs

    def _sources(self, strings: Iterable[str], position: int) -> dict[str, int]:
        sought = list(islice(dict.fromkeys(strings), _MOST_SOUGHT))
        found: dict[str, int] = {}
        reach = _FURTHEST_BACK
        while sought and position and reach > 0:
            position -= 1
            text = self._texts[position][-reach:]
            reach -= len(text) + 1_000  # so that many short messages use up the reach too
            if held := [string for string in sought if string in text]:
                found |= dict.fromkeys(held, position)
                sought = [string for string in sought if string not in found]
        return found


def _pairs_around(name: str, prompt: str) -> Iterator[tuple[str, str]]:
    """Each word of the prompt that holds the name, paired with the word before it and with the one after."""
    for found in re.finditer(re.escape(name), prompt):
        words = _WORD.findall(prompt, max(0, found.start() - _AROUND), found.end() + _AROUND)
        yield from (pair for pair in pairwise(words) if name in pair[0] or name in pair[1])
