"""How much room each result gets as it arrives. Nothing was sent yet, so this costs the cache nothing."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from langgraph_ctxgc.budget.inputs import ViewInputs
from langgraph_ctxgc.history.objects import QUERY_TOOL, RECALL_TOOL, Exchange, HeapObject
from langgraph_ctxgc.providers.blocks import media_tokens
from langgraph_ctxgc.providers.citations import sources_in
from langgraph_ctxgc.state import Edit
from langgraph_ctxgc.tokens import count_tokens
from langgraph_ctxgc.view.held import arrives_whole
from langgraph_ctxgc.view.render import MESSAGE_TOKENS, besides_text
from langgraph_ctxgc.view.shortened import MARKER_TOKENS, is_a_log, is_data, without_loss

# Of the room that the system text, the tools and the task leave.
_STEP_SHARE, _TABLE_SHARE, _CROWDED, _PAGE_SHARE = 0.85, 0.45, 0.25, 0.4
_LOG_SHARE = 0.2
_SMALL, _SMALLEST, _PREVIEW, _LONGEST_PAGE = 400, 150, 1_200, 8_000
_WORTH_ANOTHER_FORM, _MANY = 0.8, 8


class _Size(NamedTuple):
    tokens: int
    reason: str = ""
    """Empty for the result as it is."""


def largest_table(spare: int, most: int) -> int:
    return max(min(most, int(spare * _TABLE_SHARE)), _SMALLEST)


def size_results(inputs: ViewInputs, step: HeapObject, spare: int, free: int) -> Iterator[Edit]:
    """`spare` is what the budget leaves beside the part that no commit can free, and `free` beside the last request."""
    results = [x for x in step.exchanges if not x.for_code]
    total = sum(x.result.tokens for x in results)
    if total <= _SMALLEST:
        return
    asked_for = {x for x in results if _is_asked_for(x, step, inputs)}
    crowded = total > spare * _CROWDED
    sizes = {x: _Size(x.result.tokens) if x in asked_for else _size(x, inputs, crowded) for x in results}
    if inputs.queries:
        open_to_query = {x: size for x, size in sizes.items() if x not in asked_for}
        sizes |= _previews(open_to_query, largest_table(spare, inputs.policy.trim.table_tokens), free)
    reply = step.said.tokens + besides_text(inputs.heap.history[step.start], inputs.provider.media)
    # A reply that is itself huge loses its arguments at a commit, before its results lose anything.
    room = int(spare * _STEP_SHARE) - min(reply + MESSAGE_TOKENS * len(sizes), spare // 3)
    sizes |= _waiting(sizes, room, min(int(spare * _PAGE_SHARE), _LONGEST_PAGE), asked_for)
    for exchange, size in sizes.items():
        if size.reason:
            # A trim drops media that are larger than it is.
            media = media_tokens(exchange.message, inputs.provider.media) if exchange.message else 0
            yield Edit("trim", exchange.address, size.reason, max(size.tokens, min(media, spare // 4)))


def _is_asked_for(exchange: Exchange, step: HeapObject, inputs: ViewInputs) -> bool:
    if exchange.message and sources_in(exchange.message):  # In any other form it could not be cited.
        return True
    return exchange.tool in (RECALL_TOOL, QUERY_TOOL, *inputs.policy.trim.exempt) or arrives_whole(
        exchange, step, inputs
    )


def _size(exchange: Exchange, inputs: ViewInputs, crowded: bool) -> _Size:
    size, above = _Size(exchange.result.tokens), inputs.policy.trim.above
    if size.tokens > (MARKER_TOKENS if crowded else _SMALL) and (whole := without_loss(exchange)):
        tokens = count_tokens(whole)
        size = _Size(tokens, "records, all shown") if tokens <= size.tokens * _WORTH_ANOTHER_FORM else size
    cap = max(int(inputs.room * (above or _LOG_SHARE)), _SMALLEST)
    return _Size(cap, "large result") if size.tokens > cap and (above or is_a_log(exchange)) else size


def _previews(sizes: dict[Exchange, _Size], largest: int, free: int) -> dict[Exchange, _Size]:
    """The pages of one list count together, since some of them would be of no use without the others.

    So do many short lists of one tool, if they would force a commit: one query costs less than that.
    """
    least = _SMALL if sum(size.tokens for size in sizes.values()) <= free else MARKER_TOKENS
    lists = [x for x, size in sizes.items() if size.tokens > least and is_data(x)]
    tokens, counts = Counter[str](), Counter(x.tool for x in lists)
    for exchange in lists:
        tokens[exchange.tool] += sizes[exchange].tokens
    previews: dict[Exchange, _Size] = {}
    for exchange in lists:
        is_many = least == MARKER_TOKENS and counts[exchange.tool] > _MANY and tokens[exchange.tool] > largest // 3
        if is_many or (tokens[exchange.tool] > largest and sizes[exchange].tokens > _PREVIEW):
            is_first = next(x for x in lists if x.tool == exchange.tool) is exchange
            size = min(_PREVIEW, largest) if is_first else MARKER_TOKENS
            previews |= {exchange: _Size(size, "large table")} if size < sizes[exchange].tokens else {}
    return previews


def _waiting(sizes: dict[Exchange, _Size], room: int, page: int, asked_for: set[Exchange]) -> dict[Exchange, _Size]:
    """Those that do not fit beside the shorter ones. The first of each tool shows its start in what is left."""
    left = room - sum(min(size.tokens, MARKER_TOKENS) for size in sizes.values())
    waiting = set()
    for exchange in sorted(sizes, key=lambda x: (x not in asked_for, sizes[x].tokens)):
        extra = max(sizes[exchange].tokens - MARKER_TOKENS, 0)
        if extra <= max(left, 0):
            left -= extra
        else:
            waiting.add(exchange)
    first = {x.tool: x for x in reversed(sizes) if x in waiting}
    share = max(left, 0) // max(len(first), 1)
    found = {}
    for exchange in waiting:
        is_table = (table := exchange.result.table) and table.rows > 1 and not table.holds_documents
        start = (
            min(share, _PREVIEW if is_table or len(waiting) > 1 else page) if first[exchange.tool] is exchange else 0
        )
        found[exchange] = _Size(MARKER_TOKENS + (start if start >= _SMALLEST // 2 else 0), "no room for it")
    return found
