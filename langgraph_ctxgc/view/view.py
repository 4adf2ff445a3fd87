"""Builds the request from the history and the collector's state, and from nothing else."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

from langchain_core.messages import BaseMessage, HumanMessage

from langgraph_ctxgc.budget.inputs import ViewInputs
from langgraph_ctxgc.digest import Digest, digest_of
from langgraph_ctxgc.formats.values import strings_in
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import HeapObject, Text, owner_of
from langgraph_ctxgc.markers import block
from langgraph_ctxgc.providers.blocks import text_of, with_suffix
from langgraph_ctxgc.providers.citations import citable
from langgraph_ctxgc.providers.lasting import with_container, with_system_messages_placed
from langgraph_ctxgc.providers.pairing import TURN_TOKENS, taking_turns
from langgraph_ctxgc.state import Attachment, Commit, Edit, Layer, Note, State
from langgraph_ctxgc.tokens import count_tokens
from langgraph_ctxgc.view.render import MESSAGE_TOKENS, Rendering, render

OUR_ID = "ctxgc-"
"""Opens the id of each message that stands for no message of the history."""
DIGEST_ID = f"{OUR_ID}memory"
CONTAINER_ID = f"{OUR_ID}container"

_OPENER = Text(block("note", "The conversation starts here."))
# Several model nodes may read one history.
_KEPT_DIGESTS = 6
_RULES_ID = f"{OUR_ID}rules"

# Costly to derive again. Each entry starts with all that it depends on.
_last_renderings: WeakKeyDictionary[Heap, tuple[object, list[HeapObject], list[Rendering]]] = WeakKeyDictionary()
_last_digests: WeakKeyDictionary[Heap, deque[tuple[object, Digest]]] = WeakKeyDictionary()
_adopted: WeakKeyDictionary[Heap, tuple[Commit, Digest]] = WeakKeyDictionary()
_WRAPPER_TOKENS = 14 + MESSAGE_TOKENS


def has_digest(heap: Heap) -> bool:
    return heap in _last_digests


def last_digest(heap: Heap, commit: Commit | None) -> Digest | None:
    """If this process has written or sent it."""
    known = (digest for _, digest in _last_digests.get(heap, ()))
    return next((digest for digest in known if commit and digest.checksum == commit.checksum), None)


def adopt_digest(heap: Heap, commit: Commit, request: Sequence[BaseMessage]) -> None:
    """Let the next view of this commit take its digest from an earlier request, if that has the very same."""
    texts = {message.id: text_of(message) for message in request if message.id in (_RULES_ID, DIGEST_ID)}
    digest = digest_of(texts.get(_RULES_ID, ""), texts.get(DIGEST_ID, ""))
    if DIGEST_ID in texts and digest.checksum == commit.checksum:
        _adopted[heap] = (commit, digest)


class View:
    """Leading system messages, the task, rules, the latest request if it is old, the digest, then recent objects."""

    def __init__(self, inputs: ViewInputs, state: State) -> None:
        self.inputs, self.state, self.heap = inputs, state, inputs.heap
        self.edits: defaultdict[str, tuple[Edit, ...]] = defaultdict(tuple)
        for edit in state.edits:
            self.edits[owner_of(edit.address)] += (edit,)
        unsigned = self.heap.get(state.unsigned_through)
        self._unsigned_through = unsigned.index if unsigned else -1
        self.shown = shown_objects(self.heap, state)

    def with_state(self, state: State) -> "View":
        return self if state is self.state else View(self.inputs, state)

    def rendering(self, item: HeapObject) -> Rendering:
        return self._rendering(item, self._lost.get(item.index, frozenset()))

    def _rendering(self, item: HeapObject, lost: frozenset[str]) -> Rendering:
        edits = self.edits.get(item.address, ())
        return render(self.inputs, item, edits, unsigned=item.index <= self._unsigned_through, lost=lost)

    @cached_property
    def _lost(self) -> dict[int, frozenset[str]]:
        """What each shown object refers to and the request lacks, by the object's index."""
        links, shown = self.heap.links, {item.index: item for item in self.shown}
        masked = {
            at: [
                str(x.call["id"]) for x in item.served if any(e.address == x.address for e in self.edits[item.address])
            ]
            for at, item in shown.items()
            if item.served and item.address in self.edits
        }
        lost = links.broken(shown, masked)
        # A later reply was written for this very request, so its citations hold.
        if citing := [at for at in shown if at <= self._unsigned_through and links.cites(at)]:
            sent = {
                at: self._copies(item, self._rendering(item, lost.get(at, frozenset())))
                for at, item in shown.items()
                if at in links.sources
            }
            task = self.heap.task.index if self.heap.task else -1
            known = citable(
                links.sources, sent, numbered_through=task if self.state.evicted.trail else len(self.heap.objects)
            )
            lost |= {at: lost.get(at, frozenset()) | gone for at in citing if (gone := links.cites(at) - known)}
        return lost

    @cached_property
    def renderings(self) -> list[Rendering]:
        """Those of the last view are taken over if this one only extends it."""
        basis = (self.state.edits, self._unsigned_through, self._lost, self.inputs.style)
        its_basis, shown, known = _last_renderings.get(self.heap, (None, [], []))
        if its_basis != basis or shown != self.shown[: len(shown)]:
            known = []
        renderings: list[Rendering] = known + [self.rendering(item) for item in self.shown[len(known) :]]
        _last_renderings[self.heap] = (basis, list(self.shown), renderings)
        return renderings

    @cached_property
    def digest(self) -> Digest | None:
        commit = self.state.commit
        if commit is None or not self.heap.objects:
            return None
        at = self.heap.get(commit.at) or self.heap.objects[-1]
        edits = [e for e in self.state.edits if (item := self.heap.get(e.address)) and item.index <= at.index]
        recipe = (commit.room, commit.spare, commit.folded_through, commit.kept, commit.standing, commit.summary)
        basis = (at.chain, recipe, edits, self.state.evicted, self.inputs.recall, self.inputs.queries)
        known = _last_digests.setdefault(self.heap, deque(maxlen=_KEPT_DIGESTS))
        digest = next((digest for its_basis, digest in reversed(known) if its_basis == basis), None)
        if (adopted := _adopted.pop(self.heap, None)) and adopted[0] == commit:
            known.append((basis, digest := adopted[1]))
        if digest is None:
            from langgraph_ctxgc.digest.write import write_digest

            shown = [item for item in self.shown if item.index <= at.index]
            in_sight = [passage for item in shown for passage in self._passages(item)]
            digest = write_digest(self.inputs, self.state, commit, shown, in_sight)
            known.append((basis, digest))
        return digest

    def _passages(self, item: HeapObject) -> Sequence[Text]:
        if item.address not in self.edits:
            return item.passages
        messages = list(self._copies(item, self.rendering(item)))
        arguments = [call["args"] for message in messages for call in getattr(message, "tool_calls", ())]
        return [Text(text) for text in (*map(text_of, messages), *strings_in(arguments))]

    @cached_property
    def attachments(self) -> list[Attachment]:
        """Those whose anchor is still there."""
        shown = {item.address for item in self.shown} if self.state.attachments else set()
        return [attachment for attachment in self.state.attachments if attachment.anchor in shown]

    @cached_property
    def notes(self) -> dict[str, Note]:
        """The latest text of each slot that is in the prompt."""
        standing = self.state.commit.standing if self.state.commit else ()
        return {note.slot: note for note in (*standing, *(n for a in self.attachments for n in a.notes))}

    @cached_property
    def layers(self) -> dict[Layer, int]:
        sizes: dict[Layer, int] = {"L0": self.inputs.overhead, "L1": 0, "L2": 0, "L3": 0}
        sizes["L2"] = sum(rendering.tokens for rendering in self.renderings)
        if deferred := self.inputs.deferred:
            sizes["L2"] += sum(deferred.get(name, 0) for name in {n for each in self.renderings for n in each.loads})
        if self.heap.task:
            task = self.rendering(self.heap.task).tokens
            sizes["L0"] += task
            sizes["L2"] -= task
        if self.digest:
            sizes["L0"] += self.digest.rules.tokens and self.digest.rules.tokens + MESSAGE_TOKENS
            sizes["L1"] += self.digest.memory.tokens + MESSAGE_TOKENS
        elif self._needs_opener:
            sizes["L0"] += _OPENER.tokens + MESSAGE_TOKENS
        for attachment in self.attachments:
            sizes[attachment.notes[0].layer] += _WRAPPER_TOKENS
            for note in attachment.notes:
                sizes[note.layer] += count_tokens(note.text) + 1
        if self.inputs.provider.alternates:
            sizes["L2"] += TURN_TOKENS * (len(self.messages()) - len(self._in_order()))
        return sizes

    @property
    def tokens(self) -> int:
        return sum(self.layers.values())

    @property
    def _needs_opener(self) -> bool:
        return bool(self.shown) and self.shown[0].kind == "step"

    def messages(self) -> list[BaseMessage]:
        return taking_turns(self._in_order(), OUR_ID) if self.inputs.provider.alternates else self._in_order()

    def followed_by(self, last: HeapObject, message: BaseMessage) -> list[BaseMessage]:
        """The request as it was when `last` was the newest object, and then a user's message."""
        request = self._in_order(self.shown.index(last) + 1, [message])
        return taking_turns(request, OUR_ID) if self.inputs.provider.alternates else request

    def closed_at(self, last: HeapObject) -> HeapObject | None:
        """The newest object up to `last` that a message may follow. None if the digest would be all there is."""
        end = last.index
        while end >= 0 and (turn := self.heap.links.open_turn(end)):
            end = turn.start - 1
        read = [item for item in self.shown[max(self._inserts(), default=0) :] if item.index <= end]
        worth_it = end == last.index or any(item.kind == "step" for item in read)
        return read[-1] if read and read[-1].index == end and worth_it else None

    def _in_order(self, objects: int | None = None, ending: Sequence[BaseMessage] = ()) -> list[BaseMessage]:
        history = self.heap.history
        request = list(history[: self.heap.head])
        inserts = self._inserts()
        attached: defaultdict[str, list[Attachment]] = defaultdict(list)
        for attachment in self.attachments:
            attached[attachment.anchor].append(attachment)
        for place, (item, rendering) in enumerate(zip(self.shown[:objects], self.renderings, strict=False)):
            if place in inserts:
                request += inserts[place]
            if rendering.untouched and item.address not in attached:
                request += history[item.start : item.end]
            else:
                request += self._edited(item, rendering, attached.get(item.address, ()))
        request += [*inserts.get(len(self.shown), []), *ending]
        if any(item.kind == "system" for item in self.shown):
            request = with_system_messages_placed(request)
        at, container = next(reversed(self.heap.links.containers.items()), (0, None))
        if container and self.heap.objects[at] not in self.shown[:objects]:
            request = with_container(request, container, CONTAINER_ID)
        return request

    def text(self) -> str:
        """All that the model can read."""
        ours = [self.digest.rules, self.digest.memory] if self.digest else []
        shown = (passage for item in self.shown for passage in self._passages(item))
        lines = (line for passage in (*ours, *shown) for line in passage.lines)
        return "\n".join([*filter(None, lines), *(note.text for note in self.notes.values())])

    def _inserts(self) -> dict[int, list[BaseMessage]]:
        """Our own blocks, by their place among the shown objects."""
        if self.digest is None or self.state.commit is None:
            return {0: [HumanMessage(_OPENER.text, id=f"{OUR_ID}opener")]} if self._needs_opener else {}
        boundary = self.heap.get(self.state.commit.folded_through)
        rules_at = memory_at = int(self.shown[:1] == [self.heap.task])
        while boundary and memory_at < len(self.shown) and self._precedes_digest(self.shown[memory_at], boundary):
            memory_at += 1
        inserts: dict[int, list[BaseMessage]] = {rules_at: [], memory_at: []}
        if self.digest.rules.text:
            inserts[rules_at].append(HumanMessage(self.digest.rules.text, id=_RULES_ID))
        inserts[memory_at].append(HumanMessage(self.digest.memory.text, id=DIGEST_ID))
        return inserts

    @staticmethod
    def _precedes_digest(item: HeapObject, boundary: HeapObject) -> bool:
        # Else an old request would seem to come after the steps that were taken for it.
        return item.index <= boundary.index

    def _edited(self, item: HeapObject, rendering: Rendering, attachments: Sequence[Attachment]) -> list[BaseMessage]:
        messages = list(self._copies(item, rendering))
        for number, attachment in enumerate(attachments):
            text = block("note", "\n".join(note.text for note in attachment.notes))
            if attachment.place == "inside":
                last = len(rendering.parts) - 1 + sum(a.place == "before" for a in attachments[:number])
                messages[last] = with_suffix(messages[last], text)
            else:
                place = len(messages) if attachment.place == "after" else number
                messages.insert(place, HumanMessage(text, id=f"{OUR_ID}note-{item.address}-{number}"))
        return messages

    def _copies(self, item: HeapObject, rendering: Rendering) -> Iterator[BaseMessage]:
        """Renderings are cached, and the receiver may change what it is given."""
        for part in rendering.parts:
            yield self.heap.history[item.start + part] if isinstance(part, int) else part.model_copy()


def shown_objects(heap: Heap, state: State) -> list[HeapObject]:
    commit = state.commit
    boundary = heap.get(commit.folded_through) if commit else None
    objects = heap.objects[boundary.index + 1 :] if boundary else heap.objects
    if commit and boundary:
        kept = {item for address in commit.kept if (item := heap.get(address))}
        kept.update(filter(None, [heap.task, heap.latest_user]))
        objects = sorted((item for item in kept if item.index <= boundary.index), key=lambda o: o.index) + objects
    gone = {edit.address for edit in state.edits if removes_object(edit)}
    gone -= {item.address for item in (heap.task, heap.latest_user) if item}
    return [item for item in objects if item.address not in gone] if gone else objects


def removes_object(edit: Edit) -> bool:
    return edit.kind in ("fold", "prune") and "." not in edit.address
