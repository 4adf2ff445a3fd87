"""Trim: shorten large results before they are first sent, which costs the cache nothing."""

from collections.abc import Iterable, Iterator, Sequence

from langgraph_ctxgc.core.frame import Frame
from langgraph_ctxgc.core.objects import HeapObject
from langgraph_ctxgc.core.state import Edit

# The results of one step together; more would leave a commit nothing to free.
_BATCH_SHARE = 0.5
_SMALLEST = 150


def trim_arrivals(frame: Frame, arrivals: Iterable[HeapObject]) -> Iterator[Edit]:
    trim = frame.policy.trim
    largest = max(int(frame.budget * trim.above), _SMALLEST)
    for item in arrivals:
        results = [x for x in item.exchanges if x.tool not in trim.exempt]
        batch = int(frame.budget * max(_BATCH_SHARE, trim.above))
        cap = max(min(largest, fair_cap([min(x.result.tokens, largest) for x in results], batch)), _SMALLEST)
        reason = "large result" if cap == largest else "large batch of results"
        yield from (Edit("trim", x.address, reason, cap) for x in results if x.result.tokens > cap)


def fair_cap(sizes: Sequence[int], total: int) -> int:
    """The largest cap under which `sizes` add up to at most `total`: small ones stay whole."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > total:
            return max(total, 0) // (len(sizes) - done)
        total -= size
    return max(sizes, default=0) + total
