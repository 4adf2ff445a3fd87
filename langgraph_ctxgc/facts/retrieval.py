"""Finds the facts to show in a model call: those that bear on the request or the latest step, and corrections."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain
from weakref import WeakKeyDictionary

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.calls.model_call import CallOrigin
from langgraph_ctxgc.facts.access import FactAccess, FactEngines
from langgraph_ctxgc.facts.fact import Fact, Scope
from langgraph_ctxgc.facts.lessons import COLLECTOR
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import HeapObject, owner_of
from langgraph_ctxgc.markers import inline, quote
from langgraph_ctxgc.state import Layer, Note
from langgraph_ctxgc.view.view import View

_SLOT = "fact "
WITHDRAWN = "This stored fact no longer holds: "
FOR_A_REQUEST, _FOR_A_STEP, _FOR_ITS_FILES = 5, 3, 10
_MOST_NAMES = 60
_STEPS_AFTER_A_COMMIT = 5
_SHOWN_CHARS = 800
_QUERY_CHARS = 300

_looked_up: WeakKeyDictionary[Heap, tuple[object, Sequence[Fact]]] = WeakKeyDictionary()


def has_facts_for(engines: FactEngines, origin: CallOrigin) -> bool:
    """Whether there are facts for a retriever node to add. A thread sees its own failures and milestones anyway."""
    if not engines.asked:
        return False
    with engines.tolerating_outage():
        if access := engines.at(origin):
            return any(
                scope != access.thread or any(fact.source != COLLECTOR for fact in access.engine.table.all(scope))
                for scope in access.engine.heads(access.visible)
            )
    return False


def fact_notes(engines: FactEngines, context: CallContext, view: View) -> list[Note]:
    with engines.tolerating_outage():
        if access := engines.at(context.call.origin):
            with access.engine.table.as_of_now(access.visible) as versions:
                if versions:
                    return list(_notes(access, view))
    return []


def _notes(access: FactAccess, view: View) -> Iterator[Note]:
    ours = {slot: note for slot, note in view.notes.items() if slot.startswith(_SLOT)}
    sent = {slot.removeprefix(_SLOT) for slot, note in ours.items() if not note.text.startswith(WITHDRAWN)}
    # Corrections are not held to L3's share: what was sent must not stay wrong for lack of room.
    for correction in access.engine.corrections(access.visible, sent):
        yield Note(_SLOT + correction.old.id, WITHDRAWN + quote(correction.old.fact))
        if correction.new and correction.new.id not in sent:
            sent.add(correction.new.id)
            yield note_of(correction.new, "L1")
    for fact in _candidates(access, view):
        if fact.id not in sent and not in_sight(fact, view):
            yield note_of(fact, "L3")
        sent.add(fact.id)


def _candidates(access: FactAccess, view: View) -> Iterator[Fact]:
    """The facts that may be shown, the most specific first, since their share of the budget may not hold all."""
    engine, heap, commit = access.engine, view.heap, view.state.commit
    if not (heads := engine.heads(access.visible)):
        return
    scopes, newest = list(heads), heap.objects[-1]
    # A commit drops the notes, so those about the files still in hand come back.
    touched = view.shown[-_STEPS_AFTER_A_COMMIT:][::-1] if commit and commit.at == newest.address else [newest]
    for item in touched:
        yield from _about_its_files(access, scopes, item)
    if causes := [x.failure.cause for x in newest.exchanges if x.failure]:
        yield from engine.relevant(scopes, "\n".join(causes), k=_FOR_A_STEP)
    if heap.latest_user:
        # The request is looked up again only when the facts have changed, or the embedder has caught up.
        basis = (heap.latest_user.address, heads, engine.is_indexed(heads))
        if heap not in _looked_up or _looked_up[heap][0] != basis:
            _looked_up[heap] = (basis, engine.relevant(scopes, heap.latest_user.text, k=FOR_A_REQUEST))
        yield from (fact for fact in _looked_up[heap][1] if fact.holds_at(view.inputs.now))
    if newest.exchanges:
        # By words alone: in meaning, one step of a programmer's work is near to every other.
        yield from engine.relevant(scopes, _gist(newest), k=_FOR_A_STEP, by_meaning=False)


def _about_its_files(access: FactAccess, scopes: Sequence[Scope], item: HeapObject) -> list[Fact]:
    names = list(dict.fromkeys(name for x in item.exchanges for name in x.arguments.names[:_MOST_NAMES]))
    words = [v for x in item.exchanges for v in x.args.values() if isinstance(v, str) and v[:200].isidentifier()]
    files = [*(path for x in item.exchanges for path in x.action.paths), *(name for name in names if "." in name)]
    parts = (part for name in names if "/" not in name for part in name.split("."))
    symbols = [*words, *(part for part in parts if "_" in part or not part.islower())]
    if not files and not symbols:
        return []
    return access.engine.about(scopes, files=_first(files), symbols=_first(symbols))[:_FOR_ITS_FILES]


def _first(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(names))[:_MOST_NAMES]


def _gist(step: HeapObject) -> str:
    """What a step said and did, and how results begin that are not just the text of a file."""
    calls = (f"{x.tool} {x.action.summary[:_QUERY_CHARS]}" for x in step.exchanges)
    results = (x.result.text[:_QUERY_CHARS] for x in step.exchanges if not x.action.quotes)
    return "\n".join(chain([step.text[:_QUERY_CHARS]], calls, results))


def in_sight(fact: Fact, view: View) -> bool:
    origin = view.heap.get(fact.evidence.address) if fact.evidence else None
    if origin and fact.source == COLLECTOR:  # The thread has the record that it was made from.
        return True
    shortened = {owner_of(edit.address) for edit in view.state.edits}
    whole = [item for item in view.shown if item.address not in shortened]
    texts = chain((note.text for note in view.inputs.standing), (p.text for item in whole for p in item.passages))
    return origin in whole or (not fact.mitigation and any(fact.fact in text for text in texts))


def note_of(fact: Fact, layer: Layer) -> Note:
    when = datetime.fromtimestamp(fact.ts, UTC).strftime("%Y-%m-%d %H:%MZ")
    about = f"{when}, {inline(fact.type, 30)}, source {quote(fact.source, 80)}, confidence {fact.confidence:.2g}"
    instead = f" Mitigation: {quote(fact.mitigation, _SHOWN_CHARS)}" if fact.mitigation else ""
    if len(fact.fact) > _SHOWN_CHARS:
        about += f", only the start of its {len(fact.fact)} characters"
    return Note(_SLOT + fact.id, f"Stored fact ({about}): {quote(fact.fact, _SHOWN_CHARS)}{instead}", layer)
