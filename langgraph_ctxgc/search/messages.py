"""The text by which a message is found, and the order of such texts by their best passage."""

import json
import re
from collections import Counter
from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from langgraph_ctxgc.providers.server_tools import served_in
from langgraph_ctxgc.search.scoring import Query, bm25, exactness, rarity, words_and_names
from langgraph_ctxgc.search.terms import terms

_PASSAGE = 800


def searchable(message: BaseMessage) -> str:
    served = served_in(message, {})
    calls = [(c["name"], c["args"]) for c in (*getattr(message, "tool_calls", ()), *(use.call for use in served))]
    # JSON's escapes would glue an "n" to the first word of every line.
    arguments = re.sub(r"\\[\\nrt]", " ", json.dumps(calls, ensure_ascii=False, default=str, skipkeys=True))
    results = (use.result for use in served if use.result)
    return "\n".join([message.text, arguments, *results]) if calls else str(message.text)


def best_first(texts: Sequence[str], text: str) -> list[int]:
    """Their places. The very phrase comes first, and the earlier of equals."""
    words, exact = words_and_names(text)
    passages = [[Counter(terms(t[at : at + _PASSAGE])) for at in range(0, len(t), _PASSAGE // 2)] for t in texts]
    held = Counter(word for own in passages for word in words if any(word in counts for counts in own))
    query = Query({word: rarity(held[word], len(texts)) for word in words}, dict.fromkeys(exact, 1.0))

    def rank(place: int) -> tuple[bool, float, float]:
        by_words = max((bm25(query, counts, 1) for counts in passages[place]), default=0)
        return text.casefold() in texts[place].casefold(), exactness(query, texts[place]), by_words

    return sorted(range(len(texts)), key=rank, reverse=True)
