"""Which archived steps lead up to a thread's latest model call. The archive itself holds every fork."""

from collections.abc import Sequence

from langgraph_ctxgc.calls.context import CallContext
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.recall.archived import ArchivedHistory
from langgraph_ctxgc.storage.audit import Event
from langgraph_ctxgc.view.view import View


def lineage(context: CallContext, view: View) -> dict[str, object]:
    """For a call's audit event: the newest object of the call that it continues, and the other steps since."""
    heap, state = context.heap, context.state
    last = heap.unchanged_through(state.sent.newest, state.sent.chain)
    steps = [item.address for item in heap.objects[last.index + 1 if last else 0 : -1] if item.exchanges or item.served]
    optional = {"with": steps, "trail": "" if last else view.state.evicted.trail}
    return {"after": last.address if last else "", **{name: value for name, value in optional.items() if value}}


def latest_branch(calls: Sequence[Event], past: Heap, archived: ArchivedHistory) -> list[HeapObject]:
    """`past` is the whole archive. Calls that were logged without their lineage count as one line of descent."""
    own: set[str] = set()
    wanted = calls[-1].addresses[0] if calls else ""
    for call in reversed(calls):
        if call.addresses[0] != wanted:
            continue
        if "after" not in call.detail:
            last = past.get(wanted)
            own.update(item.address for item in past.objects[: last.index + 1 if last else 0])
            break
        own.update([wanted, *call.detail.get("with", ())])
        if not (wanted := call.detail["after"]):
            own.update(archived.moved_out(call.detail["trail"]) or () if "trail" in call.detail else ())
            break
    # What no call has seen yet came after the latest one.
    seen = {address for call in calls for address in (call.addresses[0], *call.detail.get("with", ()))}
    newest = max((item.index for item in past.objects if item.address in seen), default=-1)
    return [item for item in past.objects if item.address in own or item.index > newest]
