"""The fallback for a plan that does not fit the budget: it cuts more, in the order of least harm."""

from collections.abc import Iterator

from langgraph_ctxgc.errors import BudgetError
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.planning.passes import fair_cap, mask_bulk
from langgraph_ctxgc.planning.plan import DEFAULT_PASSES, Plan, Planner
from langgraph_ctxgc.planning.unseen_media import require_room_for_media, unseen_media
from langgraph_ctxgc.state import Edit
from langgraph_ctxgc.tokens import count_tokens
from langgraph_ctxgc.view.fixed import free_room
from langgraph_ctxgc.view.render import besides_text
from langgraph_ctxgc.view.view import View

_REASON = "does not fit the budget"
_SMALLEST_RESULT = 120
_SMALLEST_MESSAGE = 100
_HEADROOM = 0.85
"""A cut leaves some of the budget free, or the very next call would need another."""


def plan_that_fits(view: View) -> Plan:
    """The mildest plan within the budget. Raises BudgetError if there is none."""
    for plan in _ever_harder(view):
        if not plan.violations:
            return plan
    inputs = view.inputs
    pins = sum(count_tokens(note.text) for note in inputs.standing)
    require_room_for_media(view, inputs.overhead + pins + _SMALLEST_MESSAGE)
    raise BudgetError(
        f"The request cannot be made to fit {inputs.budget} tokens{inputs.lowered_from}. "
        f"System text and tool schemas take {inputs.overhead}, pins {pins}, and the barest form of the conversation "
        f"{plan.tokens_after - inputs.overhead - pins}. "
        "Raise the budget, shorten the system prompt or bind fewer tools."
    )


def _ever_harder(view: View) -> Iterator[Plan]:
    room = free_room(view)
    for share, fresh_results, holding in ((1, 3, True), (2, 3, True), (2, 3, False), (2, 0, False)):
        planner = Planner(view, room // share, holding=holding)
        planner.run(DEFAULT_PASSES, fresh_results=fresh_results)
        yield (plan := planner.finish())
    heap = view.heap
    roots = [item for item in planner.view.shown if item in (heap.task, heap.latest_user)]
    rest = [item for item in planner.view.shown if item not in roots]

    def excess() -> int:
        return plan.tokens_after - int(view.inputs.limit * _HEADROOM)

    if sum(planner.view.rendering(item).tokens for item in roots) < view.inputs.limit - view.inputs.overhead:
        planner.apply(edit for item in rest for edit in mask_bulk(item, _REASON, results=False))
        planner.apply(_served(planner.view, rest))
        yield (plan := planner.finish(emergency=True))
        planner.apply(_cuts(planner.view, rest, excess(), _SMALLEST_RESULT))
        yield (plan := planner.finish(emergency=True))
        planner.apply(edit for item in rest for edit in mask_bulk(item, _REASON))
        yield (plan := planner.finish(emergency=True))
        if sum(planner.view.rendering(item).tokens for item in rest) > view.inputs.limit // 4:
            planner.apply(Edit("fold", item.address, _REASON) for item in rest)
            yield (plan := planner.finish(emergency=True))
        planner.room = 0
        yield (plan := planner.finish(emergency=True))
    if heap.task and heap.latest_user and heap.task is not heap.latest_user:
        # The latest request stays whole if a shorter task makes room for it.
        spare = (view.inputs.limit - view.inputs.overhead - view.rendering(heap.latest_user).tokens) // 3
        if spare >= _SMALLEST_MESSAGE and view.rendering(heap.task).tokens > spare:
            planner = Planner(view, spare * 2)
            planner.apply([Edit("trim", heap.task.address, _REASON, spare)])
            planner.run(DEFAULT_PASSES, fresh_results=0)
            yield (plan := planner.finish(emergency=True))
    # The user's messages do not fit whole. Once they are cut, there is room for a digest again.
    unseen = unseen_media(view)
    rest = [item for item in rest if item not in unseen]
    sizes = {item: view.rendering(item).tokens - unseen.get(item, 0) for item in (*roots, *unseen)}
    for share in (2, 8):
        planner = Planner(view, max(view.inputs.limit - view.inputs.overhead - sum(unseen.values()), 0) // share)
        cap = max(fair_cap(list(sizes.values()), planner.room), _SMALLEST_MESSAGE)
        planner.apply(
            Edit("trim", item.address, _REASON, cap + unseen.get(item, 0)) for item, size in sizes.items() if size > cap
        )
        planner.run(DEFAULT_PASSES, fresh_results=0)
        yield (plan := planner.finish(emergency=True))
        planner.apply(edit for item in rest for edit in mask_bulk(item, _REASON, results=False))
        planner.apply(_served(planner.view, rest))
        planner.apply(_cuts(planner.view, rest, excess(), _SMALLEST_RESULT))
        yield (plan := planner.finish(emergency=True))
    planner.apply(Edit("fold", item.address, _REASON) for item in rest)
    planner.room = 0
    yield planner.finish(emergency=True)


def _served(view: View, objects: list[HeapObject]) -> Iterator[Edit]:
    """Mask the results of the provider's tools in large replies. They cannot be cut, and the model has read them."""
    large, lasting = view.inputs.limit // 8, view.heap.links.lasting()
    for item in objects:
        if item.served and besides_text(view.heap.history[item.start], view.inputs.provider.media) > large:
            going = (
                x for x in item.served if x.message and (item.index not in lasting or x.result.tokens > large // 4)
            )
            yield from (Edit("mask", x.address, _REASON) for x in going)


def _cuts(view: View, objects: list[HeapObject], excess: int, smallest: int) -> Iterator[Edit]:
    """Trim the largest texts of `objects` until `excess` tokens are gone."""
    caps = {edit.address: edit.tokens for edit in view.state.edits}
    sizes = {item.address: item.said.tokens for item in objects}
    sizes |= {x.address: x.result.tokens for item in objects for x in item.seen if x.offset}
    sizes = {address: min(size, caps.get(address, size)) for address, size in sizes.items()}
    cap = max(fair_cap(list(sizes.values()), sum(sizes.values()) - excess), smallest)
    return (Edit("trim", address, _REASON, cap) for address, size in sizes.items() if size > cap)
