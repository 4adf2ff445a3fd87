"""The part of a request that no commit can free, and the room that it leaves."""

from langgraph_ctxgc.tokens import count_tokens
from langgraph_ctxgc.view.view import View


def fixed_tokens(view: View) -> int:
    """What no pass can free: system text, tool schemas, standing notes, the task and the latest request."""
    roots = {item for item in (view.heap.task, view.heap.latest_user) if item}
    notes = sum(count_tokens(note.text) for note in view.inputs.standing)
    return view.inputs.overhead + notes + sum(view.rendering(item).tokens for item in roots)


def free_room(view: View) -> int:
    """The base of the layers' shares: the budget, less when the fixed part is so large that commits would thrash."""
    return max(0, min(view.inputs.room, (view.inputs.limit - fixed_tokens(view)) * 3 // 2))
