"""Checks that a plan keeps the attachments that the model has not seen yet."""

from itertools import takewhile

from langgraph_ctxgc.errors import BudgetError
from langgraph_ctxgc.history.objects import HeapObject
from langgraph_ctxgc.providers.blocks import media_of, media_tokens
from langgraph_ctxgc.view.view import View


def unseen_media(view: View) -> dict[HeapObject, int]:
    """The tokens of the attachments in each user message that no reply follows."""
    return {item: media_tokens(view.heap.history[item.start], view.inputs.provider.media) for item in _holders(view)}


def hides_unseen_media(view: View) -> bool:
    for item in _holders(view):
        if item not in view.shown:
            return True
        part = view.rendering(item).parts[0]
        if not isinstance(part, int) and not media_of(part):
            return True
    return False


def require_room_for_media(view: View, rest: int) -> None:
    """For a view that no plan makes fit. `rest` is the least that the request needs besides the attachments."""
    unseen, inputs = unseen_media(view), view.inputs
    if unseen and rest < inputs.limit:
        ids = ", ".join(repr(item.message_id) for item in unseen if item.message_id)
        raise BudgetError(
            f"What the user attached takes about {sum(unseen.values())} tokens at the prices of provider "
            f"{inputs.provider.name!r}, and does not fit {inputs.budget} tokens{inputs.lowered_from} beside the rest "
            "of the request. Raise the budget, or replace the message with one that has a smaller attachment"
            + (f" (message id {ids})." if ids else ".")
        )


def _holders(view: View) -> list[HeapObject]:
    unanswered = takewhile(lambda item: item.kind != "step", reversed(view.heap.objects))
    return [item for item in unanswered if item.kind == "user" and media_of(view.heap.history[item.start])]
