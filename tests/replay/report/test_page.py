from langgraph_ctxgc.replay import replay
from langgraph_ctxgc.replay.report.model import Call, ChangeShown, CommitShown, Event, Item, Line, Part, Report
from langgraph_ctxgc.replay.report.page import render_html
from tests.support.recordings import module_text, reading_session, step

MARKUP = '</script><!--<script><img src=x onerror="document.title=1"> $data ${style} &amp;'


def report(steps, text="plain"):
    """A commit every 50 calls folds all steps but the last, which it masks."""
    parts = [Part("tool", f"{text} output {n} " + "word " * 400, 500) for n in range(steps)]

    def changes(n):
        commit = n // 50 * 50 + 50
        later = (
            [ChangeShown(commit, "masked", text), ChangeShown(commit + 50, "folded")]
            if n % 50 == 49
            else [ChangeShown(commit, "folded")]
        )
        return tuple(change for change in [ChangeShown(n, "shown"), *later] if change.call < steps)

    return Report(
        title=text,
        basis=text,
        budget=32_000,
        calls=tuple(Call((900, 4000 * (n >= 50), 500 * (n % 50), 300), 900 + 500 * n) for n in range(steps)),
        key=text,
        columns=("cost",),
        lines=(Line("no collection", (text,), (0.02,) * steps), Line("ctxgc", ("$1",), (0.005,) * steps)),
        commits=tuple(
            CommitShown(
                n,
                f"{text} reason {n}",
                tuple(parts[n - 50 : n]),
                (Part("human", f"{text} digest {n}", 40), parts[n - 1]),
            )
            for n in range(50, steps, 50)
        ),
        items=tuple(Item(f"s{n:06}", f"{text} step {n}", 500, parts[n].text, changes(n)) for n in range(steps)),
        events=(Event(0, text, text),),
    )


def point(page, chart, across, down):
    page.locator(chart).scroll_into_view_if_needed()
    box = page.locator(chart).bounding_box()
    page.mouse.move(box["x"] + box["width"] * across, box["y"] + box["height"] * down)


def test_a_thousand_steps_can_be_explored(opened):
    html = render_html(report(1000))
    assert len(html) < 6_000_000
    page = opened(html)
    assert "25% of $20.00" in page.inner_text("#tiles")
    assert (page.locator("#tokens .layer").count(), page.locator("#tokens .marker").count()) == (4, 19)

    page.locator("#tokens .marker").nth(3).click()
    assert "reason 200" in page.inner_text("#commit") and "digest 200" in page.inner_text("#commit details[open] pre")
    assert [page.locator(f"#commit details.{kind}").count() for kind in ("left", "entered")] == [49, 1]

    page.fill("#search", "OUTPUT 149 ")
    page.click("#items button")
    assert "From call 151, masked: plain" in page.inner_text("#item")
    point(page, "#fates", 0.9, 0.05)
    assert "folded" in page.inner_text("#tip")

    point(page, "#tokens", 0.5, 0.5)
    assert "L3 facts: 300" in page.inner_text("#tip")
    page.mouse.down()
    point(page, "#tokens", 0.6, 0.5)
    page.mouse.up()
    assert page.locator("#tokens .marker").count() == 2
    page.click("#reset")
    assert page.locator("#tokens .marker").count() == 19


def test_text_stays_text(opened):
    page = opened(render_html(report(60, MARKUP + "\ud800\x00")))
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2
    for place in ("title", "#title", "#basis", "#policies", "#items", "#item", "#commits", "#commit", "#events"):
        assert page.locator(place).evaluate("(element, text) => element.textContent.includes(text)", MARKUP), place


def test_a_single_call_without_commits_fits_a_phone(opened):
    page = opened(render_html(report(1)))
    page.set_viewport_size({"width": 380, "height": 700})
    assert "No commit was needed." in page.inner_text("#commits")
    assert page.locator("html").evaluate("element => element.scrollWidth") == 380


def test_the_report_of_a_replay_shows_the_commits_and_each_fate(opened, tmp_path):
    giant = step(99, "read_file", {"path": "giant.py"}, module_text(99, 900))
    run = replay(reading_session(40, then=giant), budget=8_000).runs[0]
    run.save_report(tmp_path / "saved.html")
    page = opened((tmp_path / "saved.html").read_text(encoding="utf-8"))
    assert page.locator("#commits button").count() == run.scores["collector"].cache_breaks > 1
    assert f"{run.scores['collector'].tokens:,}" in page.inner_text("#policies tr:last-child")
    for wanted, fate in [("module_0.py", "folded"), ("giant.py", "trimmed"), ("Review every", "shown")]:
        page.fill("#search", wanted)
        page.click("#items button")
        assert fate in page.inner_text("#item .legend > :last-child")
