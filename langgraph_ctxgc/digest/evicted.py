"""Keeps the user's words, the failures and the changed files of messages that are deleted from the history."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from langgraph_ctxgc.digest.files_in_hand import files_in_hand
from langgraph_ctxgc.digest.log import Log
from langgraph_ctxgc.digest.user_words import choose_words
from langgraph_ctxgc.formats.unicode import encodable, sha256
from langgraph_ctxgc.history.failures import open_failures, unlisted_failures
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.history.turns import first_answer, with_its_context
from langgraph_ctxgc.state import EvictedSummary, Sent, State
from langgraph_ctxgc.tokens import count_tokens

_MOST_FAILURES, _MOST_UNLISTED = 40, 5_000
_LAST_TO_GO = re.compile(r"@s\d+ you:|.* among them «")
_MOST_FILES = 60


def trimmed_away(heap: Heap, sent: Sent) -> list[HeapObject]:
    """The oldest objects, if a trimmer or a summariser has deleted them since the request `sent`.

    Other deletions, and a history that was cleared, are taken as meant.
    """
    end = next((item.index + 1 for item in heap.former if item.chain == sent.chain), 0)
    ids = {item.message_id for item in heap.objects}
    leaving = []
    for item in heap.former[:end]:
        if not (item.message_id in ids if item.message_id else heap.get(item.address)):
            leaving.append(item)
        elif item.index:
            return leaving
    summarised = any("summar" in str(m.additional_kwargs.get("lc_source")) for m in heap.history[: heap.head + 2])
    return leaving if summarised else []


def readdressed(state: State, addresses: Mapping[str, str]) -> State:
    """Equal objects are addressed in their order, so one that leaves hands its address on to the next."""

    def new(address: str) -> str | None:
        owner, dot, part = address.partition(".")
        return f"{addresses[owner]}{dot}{part}" if owner in addresses else None

    assert state.commit
    through, kept = new(state.commit.folded_through or ""), tuple(filter(None, map(new, state.commit.kept)))
    edits = tuple(replace(edit, address=address) for edit in state.edits if (address := new(edit.address)))
    return replace(state, commit=replace(state.commit, folded_through=through, kept=kept), edits=edits)


def summarise_evicted(
    state: State, leaving: Sequence[HeapObject], heap: Heap, word_tokens: int, finding_tokens: int
) -> EvictedSummary:
    """`leaving` must be older than every recent step."""
    evicted = state.evicted
    said = (o for o in leaving if o.kind in ("user", "system"))
    words = [(o.address, with_its_context(o, heap) if heap.get(o.address) is o else encodable(o.text)) for o in said]
    changed = (record for record in files_in_hand(leaving, evicted.changes) if record.changes)
    failures = open_failures(leaving, state.failed_at, evicted.failures)
    unlisted = [*unlisted_failures(evicted, leaving), *(record.subject for record in failures[_MOST_FAILURES:])]
    return EvictedSummary(
        steps=evicted.steps + sum(o.kind == "step" for o in leaving),
        words=tuple(choose_words([*evicted.words, *words], word_tokens)),
        failures=tuple(failures[:_MOST_FAILURES]),
        changes={encodable(record.path): record.changes for record in islice(changed, _MOST_FILES)},
        unlisted=tuple(unlisted[-_MOST_UNLISTED:]),
        trail=sha256(" ".join([evicted.trail, *(item.address for item in leaving)]))[:12],
        first_reply=evicted.first_reply or _first_reply(leaving, heap),
        findings=_findings(evicted.findings, leaving, finding_tokens),
    )


def _first_reply(leaving: Sequence[HeapObject], heap: Heap) -> str:
    reply = first_answer(heap.objects, heap.task) if heap.task else None
    return reply.address if reply and reply in leaving else ""


def _findings(earlier: Sequence[str], leaving: Sequence[HeapObject], tokens: int) -> tuple[str, ...]:
    """What the agent said and lines that look like errors are the last to go, and otherwise the oldest goes first."""
    log = Log(leaving, leaving)
    log.add_error_lines(tokens // 4)
    log.add_work(max(tokens - count_tokens("\n".join(earlier)), tokens // 2))
    entries = [*earlier, *map(encodable, log.entries({}))]
    kept = set()
    for number in sorted(range(len(entries)), key=lambda n: (not _LAST_TO_GO.match(entries[n]), -n)):
        if (size := count_tokens(entries[number]) + 1) <= tokens:
            kept.add(number)
            tokens -= size
    return tuple(entry for number, entry in enumerate(entries) if number in kept)
