"""Suggest how to keep a text in the prompt next time. A setting is named only if it would have helped."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from langgraph_ctxgc.budget.inputs import Policy, ViewInputs
from langgraph_ctxgc.explain.logged_calls import Change, LoggedCall
from langgraph_ctxgc.explain.occurrences import Occurrence
from langgraph_ctxgc.handoff.handoff import PRICE
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import Exchange
from langgraph_ctxgc.providers.catalog import GENERIC
from langgraph_ctxgc.settings import Collection, Trim
from langgraph_ctxgc.usage.figures import ASSUMED_WINDOW, CallFigures
from langgraph_ctxgc.view.held import held_results
from langgraph_ctxgc.view.sizing import size_results

_COMMITS_FOR_SIZE = ("budget full", "cache cold", "saving beats rewrite")


def cure_for(heap: Heap, source: Occurrence, change: Change, calls: Sequence[LoggedCall]) -> str:
    """The ways in which the source would have stayed in the request of the last of `calls`."""
    ways = [
        *_settings(heap, source, change, calls[-1]),
        "pin the words that matter with gc.thread(id).pin(name, text)",
        *_larger_budget(source, change, calls),
    ]
    return f'{"; or ".join(ways)}. It is still stored: recall("{source.address}") returns it.'


def _settings(heap: Heap, source: Occurrence, change: Change, asked: LoggedCall) -> Iterator[str]:
    result, detail = source.exchange, asked.event.detail
    if result is None or not source.is_result:
        return
    objects = heap.objects[: (heap.get(asked.event.addresses[0]) or heap.objects[-1]).index + 1]
    inputs = ViewInputs(heap, Policy(handoff=PRICE), GENERIC, detail["budget"], detail["layers"]["L0"], 0, recall=True)
    latest_user = next((item for item in reversed(objects) if item.kind == "user" and item is not heap.task), None)
    spare = inputs.limit - inputs.overhead - (latest_user.said.tokens if latest_user else 0)

    def arrives_whole(result: Exchange) -> bool:
        exempting = replace(inputs, policy=replace(inputs.policy, trim=Trim(exempt=[result.tool])))
        return all(edit.address != result.address for edit in size_results(exempting, source.item, spare, spare))

    def stays(collection: Collection) -> bool:
        keeping = replace(inputs, policy=replace(inputs.policy, collection=collection))
        return result in held_results(keeping, objects, spare, ()).exchanges

    if _is_cut_on_arrival(change) and change.call is asked and arrives_whole(result):
        yield f"send this tool's results whole with ContextGC(trim=Trim(exempt=[{result.tool!r}]))"
    elif stays(Collection(keep=[result.tool])):
        yield f"keep this tool's results whole with ContextGC(collection=Collection(keep=[{result.tool!r}]))"
    elif stays(Collection(keep=[lambda _, message: message is result.message])):
        yield (
            "pick this result with a function of (call, result) in Collection(keep=[...]), "
            f"since the results of {result.tool} do not all fit"
        )


def _larger_budget(source: Occurrence, change: Change, calls: Sequence[LoggedCall]) -> Iterator[str]:
    commit, detail = change.call.commit, calls[-1].event.detail
    if change.by_commit and commit and (change.fate == "pruned" or commit.reason not in _COMMITS_FOR_SIZE):
        return
    logged = (CallFigures.in_detail(call.event.detail) for call in reversed(calls))
    figures = next((each for each in logged if each and each.uncollected), None)
    if figures is None or detail.get("lowered_by") in ("refusal", "window"):
        return
    budget, whole = detail.get("budget_set", detail["budget"]), figures.scale * figures.uncollected + figures.hidden
    if whole < (figures.window or max(ASSUMED_WINDOW, budget)):
        cut = source.exchange if _is_cut_on_arrival(change) else None
        exempt = f", together with Trim(exempt=[{cut.tool!r}])" if cut else ""
        yield f"raise the budget of {budget:,} well above the whole history's {whole:,.0f} tokens{exempt}"


def _is_cut_on_arrival(change: Change) -> bool:
    return change.fate == "trimmed" and not change.by_commit
