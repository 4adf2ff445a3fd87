import json

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import Collection, ContextGC, Layers
from langgraph_ctxgc.replay import replay, save_report
from tests.support.agents import Scripted, build, call, say, shell
from tests.support.recordings import module_text, reading_session, step

MARKUP = '</script><!--<script><img src=x onerror="document.title=1"> $data ${style} &amp;'


@pytest.fixture
def report_of(tmp_path):
    def html(run):
        run.save_report(tmp_path / "saved.html")
        return (tmp_path / "saved.html").read_text(encoding="utf-8")

    return html


def point(page, chart, across, down):
    page.locator(chart).scroll_into_view_if_needed()
    box = page.locator(chart).bounding_box()
    page.mouse.move(box["x"] + box["width"] * across, box["y"] + box["height"] * down)


def test_a_long_run_can_be_explored(opened, report_of):
    run = replay(log := reading_session(250), budget=12_000).runs[0]
    html, ours, whole = report_of(run), run.scores["collector"], run.scores["no collection"]
    assert len(html) < 2.5 * len(json.dumps(log))
    page, commits = opened(html), ours.cache_breaks
    assert f"{ours.cost / whole.cost:.0%} of ${whole.cost:.2f}" in page.inner_text("#tiles")
    assert (page.locator("#tokens .layer").count(), page.locator("#tokens .marker").count()) == (4, commits)

    page.locator("#tokens .marker").nth(3).click()
    assert "Commit 4," in page.inner_text("#commit")
    assert "<ctxgc-memory>" in page.inner_text("#commit details[open] pre")
    assert page.locator("#commit details.left").count() > 20 > page.locator("#commit details.entered").count() > 0

    page.fill("#search", "HANDLER_149_0(")
    page.click("#items button")
    assert "From call 151, shown" in page.inner_text("#item") and ", folded: " in page.inner_text("#item")
    point(page, "#fates", 0.9, 0.05)
    assert "folded" in page.inner_text("#tip")

    point(page, "#tokens", 0.5, 0.5)
    assert "L3 facts: " in page.inner_text("#tip")
    page.mouse.down()
    point(page, "#tokens", 0.6, 0.5)
    page.mouse.up()
    assert 0 < page.locator("#tokens .marker").count() < commits / 4
    page.click("#reset")
    assert page.locator("#tokens .marker").count() == commits


def test_text_stays_text(opened, tmp_path):
    outputs = {f"cat {n}": f"{module_text(n)}\n{MARKUP} {n}\n\ud800\x00\n{module_text(n + 50)}" for n in range(10)}
    script = [*(call("shell", command=command) for command in outputs), call("edit", old=f"{MARKUP} 0")]
    gc = ContextGC(4000, layers=Layers(digest=0.01), collection=Collection(retrieve=False))
    agent = build("middleware", gc, Scripted(script=script), [shell(outputs)], checkpointer=InMemorySaver())
    agent.invoke(say(MARKUP), {"configurable": {"thread_id": MARKUP}})
    save_report(gc.thread(MARKUP), tmp_path / "saved.html")

    page = opened((tmp_path / "saved.html").read_text(encoding="utf-8"))
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2
    for place in ("title", "#title", "#items", "#item", "#commit", "#events"):
        assert page.locator(place).evaluate("(element, text) => element.textContent.includes(text)", MARKUP), place


def test_a_single_call_without_commits_fits_a_phone(opened, report_of):
    page = opened(report_of(replay(reading_session(0)).runs[0]))
    page.set_viewport_size({"width": 380, "height": 700})
    assert "No commit was needed." in page.inner_text("#commits")
    assert page.locator("html").evaluate("element => element.scrollWidth") == 380


def test_the_report_of_a_replay_shows_the_commits_and_each_fate(opened, report_of):
    giant = step(99, "read_file", {"path": "giant.py"}, module_text(99, 900))
    run = replay(reading_session(40, then=giant), budget=8_000).runs[0]
    page = opened(report_of(run))
    assert page.locator("#commits button").count() == run.scores["collector"].cache_breaks > 1
    assert f"{run.scores['collector'].tokens:,}" in page.inner_text("#policies tr:last-child")
    for wanted, fate in [("module_0.py", "folded"), ("giant.py", "trimmed"), ("Review every", "shown")]:
        page.fill("#search", wanted)
        page.click("#items button")
        assert fate in page.inner_text("#item .legend > :last-child")
