"""Large results are shortened before the model first sees them."""

import hashlib
import re

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import ContextGC, Trim
from tests.support.agents import (
    THREAD,
    Scripted,
    breaks,
    build,
    call,
    history,
    read_file,
    say,
    shell,
    size,
    source,
    step,
)

LOG = [f"[{n:05d}] compiling unit {n * 37 % 991}" for n in range(1, 4001)]
LOG[2000] = "src/net.c:88:3: error: implicit declaration of function 'dial'"


def arrival(output, gc=None, *then):
    """The result as the model first sees it, and the whole history."""
    model = Scripted(script=[call("shell", command="make"), *then])
    agent = build("middleware", gc or ContextGC(16_000), model, [shell({"make": output})], checkpointer=InMemorySaver())
    history = agent.invoke(say("Build it."), THREAD)["messages"]
    assert history[2].content == output
    return model.requests[1][-1], history


def test_a_log_keeps_both_ends_and_its_errors_and_says_how_to_get_the_rest():
    gc, output = ContextGC(16_000), "\n".join(LOG)
    seen, _ = arrival(output, gc)
    shown = seen.text.split("\n")
    assert shown[:20] == LOG[:20] and shown[-51:-1] == LOG[-50:] and LOG[2000] in shown
    assert size([seen]) <= 16_000 / 5 and 'recall("s' in shown[-1]
    (event,) = gc.thread(THREAD).events("trim")
    assert event.detail == seen.response_metadata["ctxgc"]
    assert event.detail["sha256"] == hashlib.sha256(output.encode()).hexdigest()
    assert event.detail["truncated"] and event.detail["kept_head_lines"] >= 20 and event.detail["kept_tail_lines"] == 50
    assert event.detail["truncated_lines_count"] == len(set(LOG) - set(shown))


def test_the_gaps_name_lines_that_recall_returns():
    def first_gap(request):
        address, gap = re.search(r'recall\("(.+?)"', request[-1].text)[1], re.search(r"lines: (\d+)-", request[-1].text)
        return call("recall", address=address, lines=f"{gap[1]}-{int(gap[1]) + 9}")

    seen, history = arrival("\n".join(LOG), None, first_gap)
    start = seen.response_metadata["ctxgc"]["kept_head_lines"]
    assert history[4].content.split("\n") == LOG[start : start + 10]


def test_a_result_below_a_fifth_of_the_budget_arrives_whole():
    output = "\n".join(LOG[:280])
    assert arrival(output)[0].content == output


def test_one_huge_line_shows_its_start():
    seen, _ = arrival("BEGIN " + "lorem ipsum dolor " * 50_000 + "END")
    assert seen.text.startswith("BEGIN") and "shown: the start" in seen.text and size([seen]) <= 16_000 / 2


def test_long_lines_are_narrowed_so_that_all_seventy_stay():
    seen, _ = arrival("\n".join(f"row{n} " + "cell " * 2_000 for n in range(200)))
    assert all(f"row{n} " in seen.text for n in [*range(20), *range(150, 200)]) and size([seen]) <= 16_000 / 5


def test_an_exempt_tool_arrives_whole_until_the_budget_forbids_it():
    settings = {"trim": Trim(exempt=["shell"])}
    output = "\n".join(LOG[:900])
    assert arrival(output, ContextGC(16_000, **settings))[0].content == output
    assert size([arrival("\n".join(LOG), ContextGC(16_000, **settings))[0]]) < 16_000


@pytest.mark.parametrize("calls", [8, 40])
def test_a_batch_shares_its_room_and_small_results_stay_whole(calls):
    batch = [call("read_file", path=f"m{n}.py", lines=120) for n in range(calls)]
    model = Scripted(script=[[call("read_file", path="small.py", lines=3), *batch]])
    build("middleware", ContextGC(16_000), model, [read_file]).invoke(say("Look."))
    assert size(model.requests[1]) <= 16_000 and model.requests[1][2].content == source("small.py", 3)
    assert not breaks(model.requests)


def test_a_log_that_was_read_as_a_file_keeps_its_errors():
    lines = [f"worker {n} took a job from the queue" for n in range(4_000)]
    lines[2_500] = "ERROR: the disk is full"
    seen = ContextGC(16_000).view(history("Look.", step(call("read_file", path="app.log"), "\n".join(lines))))[-1]
    assert "ERROR: the disk is full" in seen.text and size([seen]) <= 16_000 / 5
