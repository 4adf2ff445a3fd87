"""The results that a commit leaves whole and in place, because the task still depends on them.

They stay the tool messages that they were. Quoted in a digest, they would gain authority or lose it.
"""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

from langgraph_ctxgc.budget.inputs import ViewInputs
from langgraph_ctxgc.errors import ContextGCWarning
from langgraph_ctxgc.history.objects import Exchange, HeapObject
from langgraph_ctxgc.history.turns import newest_first
from langgraph_ctxgc.providers.blocks import media_of, media_tokens
from langgraph_ctxgc.settings import Collection
from langgraph_ctxgc.state import Edit
from langgraph_ctxgc.view.guidance import is_a_persons_answer, loaded_instructions, may_be_a_persons_answer
from langgraph_ctxgc.view.render import MESSAGE_TOKENS, besides_text

KEEP_SHARE = 0.6
"""Of the room that system text, tools and the task leave. More would make nearly every call a commit."""
_STUB_TOKENS, _LARGE = 60, 0.1
_LATEST_ANSWERS = 5
_SCREENSHOTS, _SCREENSHOT_STEPS, _SCREENSHOT_SHARE = 3, 12, 0.25


class Held(NamedTuple):
    exchanges: list[Exchange]
    tokens: int


def held_results(inputs: ViewInputs, shown: Sequence[HeapObject], spare: int, edits: Sequence[Edit]) -> Held:
    """Newest first within each share. `spare` is what the budget leaves beside the fixed part."""
    room, caps = (
        int(spare * KEEP_SHARE),
        {e.address: e.tokens for e in sorted(edits, key=lambda e: -e.tokens) if e.kind == "trim"},
    )
    gone = {edit.address for edit in edits if edit.kind != "trim"}
    steps = {x: item for item in shown for x in item.exchanges if x.message and x.address not in gone}
    exchanges = list(reversed(steps))
    wanted = [x for x in exchanges if is_kept(x, inputs.policy.collection)]
    latest = [x for x in exchanges if is_a_persons_answer(x) or may_be_a_persons_answer(x)][:_LATEST_ANSWERS]
    guidance = [*latest, *loaded_instructions(inputs.heap, shown), *filter(is_a_persons_answer, exchanges)]
    images = [x for x in newest_first(shown[-_SCREENSHOT_STEPS:]) if x.message and media_of(x.message)]
    held: dict[Exchange, int] = {}
    paid_for: set[HeapObject] = set()

    def hold(group: Sequence[Exchange], left: int, *, gaps: bool = True) -> None:
        left = min(left, room - sum(held.values()))
        for exchange in group:
            if exchange in held or exchange not in steps:
                continue
            size = _size(exchange, inputs, caps) + (
                0 if steps[exchange] in paid_for else _frame(steps[exchange], inputs)
            )
            if size <= left:
                held[exchange], left = size, left - size
                paid_for.add(steps[exchange])
            elif not gaps and size <= room:
                return

    hold(guidance, int(inputs.room * inputs.policy.layers.instructions))
    hold(images[:_SCREENSHOTS], int(inputs.room * _SCREENSHOT_SHARE))
    hold(wanted, room, gaps=False)
    return Held(list(held), sum(held.values()))


def starts_of_instructions(inputs: ViewInputs, shown: Sequence[HeapObject]) -> list[Edit]:
    """Instructions that are too long for their share keep their start, once the model has read them."""
    share = int(inputs.room * inputs.policy.layers.instructions)
    read = [item for item in shown[:-1] if any(x.result.tokens > share for x in item.exchanges)]
    too_long = (x for x in loaded_instructions(inputs.heap, read) if x.result.tokens > share) if read and share else ()
    return [Edit("trim", x.address, "longer than the share for instructions", max(share * 4 // 5, 1)) for x in too_long]


def arrives_whole(exchange: Exchange, item: HeapObject, inputs: ViewInputs) -> bool:
    """Whether a large result is spared the trim, because it will be held."""
    room = (inputs.limit - inputs.overhead) * KEEP_SHARE
    if is_kept(exchange, inputs.policy.collection):
        return exchange.result.tokens <= room
    share = min(inputs.room * inputs.policy.layers.instructions, room)
    if not inputs.room * min(inputs.policy.trim.above or 1, _LARGE) < exchange.result.tokens <= share:
        return False
    return _size(exchange, inputs, {}) + _frame(item, inputs) <= share and (
        is_a_persons_answer(exchange) or exchange in loaded_instructions(inputs.heap, [item])
    )


def is_kept(exchange: Exchange, collection: Collection) -> bool:
    """Whether `Collection.keep` names it."""
    for rule in collection.keep if exchange.message else ():
        assert exchange.message
        try:
            if rule == exchange.tool if isinstance(rule, str) else rule(exchange.call, exchange.message):
                return True
        except Exception as error:
            warnings.warn(
                f"{rule!r} in Collection.keep raised {error!r} and was skipped.", ContextGCWarning, stacklevel=2
            )
    return False


def _size(exchange: Exchange, inputs: ViewInputs, caps: dict[str, int]) -> int:
    """What the result takes beyond its stub."""
    assert exchange.message
    text = min(exchange.result.tokens, caps.get(exchange.address, exchange.result.tokens))
    return max(text - _STUB_TOKENS, 0) + media_tokens(exchange.message, inputs.provider.media)


def _frame(step: HeapObject, inputs: ViewInputs) -> int:
    """A result keeps its whole step in the prompt: the reply, every call, and a stub for each result."""
    reply = step.said.tokens + besides_text(inputs.heap.history[step.start], inputs.provider.media)
    return reply + sum(min(x.result.tokens, _STUB_TOKENS) + MESSAGE_TOKENS for x in step.exchanges)
