"""Ask for a note before a commit, and give it to the digest."""

import threading
import uuid
from collections.abc import Callable
from contextlib import suppress

from cachetools import LRUCache
from langchain_core.messages import AIMessage, HumanMessage

from langgraph_ctxgc.budget.inputs import NotePrice
from langgraph_ctxgc.calls.breaker import Breaker
from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.calls.model_call import Errand, ErrandDone
from langgraph_ctxgc.errors import Alerts, InputError, StoreError
from langgraph_ctxgc.formats.unicode import sha256
from langgraph_ctxgc.handoff.instruction import (
    INSTRUCTION_TOKENS,
    LONGEST_FOCUS,
    flaw_of,
    instruction,
    note_in,
)
from langgraph_ctxgc.providers.usage import usage_of
from langgraph_ctxgc.state import Commit, Summary
from langgraph_ctxgc.state_keys import StateKey
from langgraph_ctxgc.storage.audit import Event
from langgraph_ctxgc.storage.store import Store
from langgraph_ctxgc.tokens import count_tokens
from langgraph_ctxgc.view.render import MESSAGE_TOKENS
from langgraph_ctxgc.view.view import OUR_ID, View

PRICE = NotePrice(instruction=INSTRUCTION_TOKENS, note=900)
_OF_THE_DIGEST, _SHORTEST, _LONGEST = 0.7, 150, 3_000
_EVENT, _FOCUS = "handoff", "handoff focus"
_FOCUS_SERVED = StateKey("focus", str)
_MOST_RETRIED = 256


def note_room(room: int, digest_share: float) -> int:
    return min(int(room * digest_share * _OF_THE_DIGEST), _LONGEST)


def ask_to_dwell_on(store: Store, thread_id: str, focus: str) -> None:
    if not isinstance(focus, str) or len(focus) > LONGEST_FOCUS:
        raise InputError(f"Give the focus as text of at most {LONGEST_FOCUS} characters.")
    store.directives.put(thread_id, _FOCUS, {"token": uuid.uuid4().hex[:12], "text": focus})


class Handoff:
    def __init__(self, clock: Callable[[], float], alerts: Alerts) -> None:
        self._breaker, self._alerts = Breaker(clock), alerts
        self._logged: LRUCache[tuple[str | None, str, str], str] = LRUCache(_MOST_RETRIED)
        """The notes of the latest tasks, for their retries. A run without a thread has no audit log to ask."""
        self._lock = threading.Lock()

    def take_note(self, context: CallContext) -> Summary | None:
        """The note that the model has just written, if its reply is one."""
        if (done := context.call.errand_done) is None:
            return None
        flaw, focus = flaw_of(done.reply, done.errand.most_tokens), context.directives.get(_FOCUS)
        if focus and not flaw:
            context.keep(_FOCUS_SERVED.set(focus["token"]))
        if not (done.errand.known or self._from_this_task(context, done.errand.key)):
            context.events.append(_event(done, flaw, context.now))
        return Summary(done.errand.through, note, own=True) if (note := _note(done)) else None

    def request_for_note(self, context: CallContext, view: View, commit: Commit | None) -> Errand | None:
        """The last request, which is still cached, and the instruction. The steps since then stay in view."""
        sent, inputs = view.state.sent, view.inputs
        last = view.heap.unchanged_through(sent.newest, sent.chain)
        if not context.call.runs_errands or context.call.errand_done or inputs.summary:
            return None
        most = note_room(commit.room if commit else 0, inputs.policy.layers.digest)
        most = min(most, commit.spare * 3 // 5) if commit and commit.spare is not None else most
        if last is None or most < _SHORTEST:
            return None
        if (last := view.closed_at(last)) is None:
            return None
        asked = context.directives.get(_FOCUS)
        focus = asked["text"] if asked and asked["token"] != _FOCUS_SERVED.get(view.state) else ""
        text = instruction(most, focus, recall=inputs.recall, queries=inputs.queries)
        if (tokens := sent.tokens + count_tokens(text) + MESSAGE_TOKENS) > inputs.budget:
            return None
        key = sha256(f"{sent.chain} {view.digest and view.digest.checksum} {text}")[:16]
        known = self._from_this_task(context, key) or _written_before(context, key)
        request = view.followed_by(last, HumanMessage(text, id=f"{OUR_ID}handoff"))
        errand = Errand("ctxgc handoff", request, tokens, key, last.address, most, known)
        return errand if errand.known or self._breaker.allows() else None

    def count_outcome(self, done: ErrandDone) -> None:
        """Once for each request, whereas the call may be prepared several times."""
        if done.errand.known:
            return
        if not (flaw := flaw_of(done.reply, done.errand.most_tokens)):
            self._breaker.succeeded()
            return
        self._breaker.failed()
        if self._breaker.is_open:
            self._alerts.once(
                "handoff",
                f"Three handoff notes in a row have failed (the last time, {flaw}), so none is asked for a while. "
                "Commits go on with the digest. Check the model's output limit, and that no tool call is forced.",
            )

    def keep_for_retries(self, context: CallContext) -> None:
        if (done := context.call.errand_done) and (attempt := _attempt(context, done.errand.key)):
            with self._lock:
                self._logged[attempt] = _note(done)

    def forget(self, thread_id: str) -> None:
        with self._lock:
            for attempt in [attempt for attempt in self._logged if attempt[0] == thread_id]:
                del self._logged[attempt]

    def _from_this_task(self, context: CallContext, key: str) -> AIMessage | None:
        attempt = _attempt(context, key)
        with self._lock:
            return AIMessage(self._logged[attempt]) if attempt and attempt in self._logged else None


def _attempt(context: CallContext, key: str) -> tuple[str | None, str, str] | None:
    """The same for all attempts at one model call. The checkpoint namespace ends in the id of the running task."""
    origin = context.call.origin
    task = origin.configurable.get("checkpoint_ns")
    return (origin.thread_id, task, key) if task else None


def _written_before(context: CallContext, key: str) -> AIMessage | None:
    """By an attempt that did not finish, or on the way to a fork. One that failed is not paid for again either."""
    origin = context.call.origin
    with suppress(StoreError):
        for record in origin.store.audit.records(origin.scope, kinds=[_EVENT]) if origin.store and origin.scope else ():
            if record.event.detail.get("key") == key:
                return AIMessage(record.event.detail["note"])
    return None


def _note(done: ErrandDone) -> str:
    """Empty if the reply is none."""
    if isinstance(done.reply, Exception) or flaw_of(done.reply, done.errand.most_tokens):
        return ""
    return note_in(done.reply)


def _event(done: ErrandDone, flaw: str, now: float) -> Event:
    reply = done.reply if isinstance(done.reply, AIMessage) else AIMessage("")
    usage, reported = usage_of(reply), reply.usage_metadata
    detail = {
        "key": done.errand.key,
        "note": _note(done),
        "calls": 1,
        "input_tokens": usage.input_tokens if usage else done.errand.tokens,
        "output_tokens": reported["output_tokens"] if usage and reported else count_tokens(note_in(reply)),
        "cache_read_tokens": usage.cache_read if usage else 0,
        "reported": usage is not None,
    }
    return Event(now, _EVENT, flaw or "written", [done.errand.through], detail=detail)
