"""Results that the application names, and images and files."""

import pytest
from langchain_core.messages import HumanMessage

from langgraph_ctxgc import Collection, ContextGCWarning, SettingsError
from tests.support.agents import breaks, call, size, step, text
from tests.support.folding import PNG, Chat, busywork, filler, results, sent, tool_named, tracks

IMAGE = {"type": "image", "base64": PNG, "mime_type": "image/png"}
CONTRACT = tool_named("contract", lambda n: filler(f"contract {n}"))


def keeping(*rules):
    return Collection(keep=rules, retrieve=False)


@pytest.mark.parametrize(
    "rule",
    ["contract", lambda call, result: call["args"].get("n") == 1 and result.type == "tool"],
    ids=["name", "function"],
)
def test_a_named_result_stays_whole_though_it_is_large(rule):
    large = filler("contract", 2_000)
    assert large in results(
        sent("Check it.", step(call("contract", n=1), large), *busywork(), collection=keeping(rule))
    )


def test_when_the_budget_is_short_the_oldest_go_with_a_warning_and_can_be_recalled():
    chat = Chat(CONTRACT, collection=keeping("contract"))
    with pytest.warns(ContextGCWarning, match="oldest results of 'contract'"):
        request = chat.turn("Check them.", *(call("contract", n=n) for n in range(16)), *tracks(8))
    stay = [filler(f"contract {n}") in results(request) for n in range(16)]
    assert stay == sorted(stay) and 4 <= sum(stay) < 16
    assert chat.thread.recall(f"{chat.thread.events('call')[1].addresses[0]}.1") == filler("contract 0")


def test_a_rule_that_raises_is_skipped_with_a_warning():
    with pytest.warns(ContextGCWarning, match="KeyError"):
        rules = keeping(lambda call, _: call["args"]["n"], "contract")
        request = sent("Check it.", step(call("contract"), filler("c")), *busywork(), collection=rules)
    assert filler("c") in results(request)


@pytest.mark.parametrize("keep", ["contract", [""], [3]])
def test_a_bad_rule_is_refused(keep):
    with pytest.raises(SettingsError, match="list of tool names"):
        Collection(keep=keep)


@pytest.mark.filterwarnings("ignore:The budget cannot hold")
@pytest.mark.parametrize("budget", [2_000, 4_000])
@pytest.mark.parametrize("batch", [1, 4])
def test_in_a_small_budget_held_results_do_not_make_every_call_a_commit(budget, batch):
    small = [
        tool_named(name, lambda n, name=name: filler(f"{name}{n}", 50)) for name in ("contract", "ask_user", "note")
    ]
    chat = Chat(*small, tool_named("load_skill", filler("s", 300)), budget=budget, collection=keeping("contract"))
    held = [call("contract" if n % 2 else "ask_user", n=n) for n in range(24)]
    steps = [[first, *(call("note", n=f"{n}-{i}") for i in range(batch - 1))] for n, first in enumerate(held)]
    chat.turn("Check them.", call("load_skill"), *steps, *(call("note", n=n) for n in range(12)))
    commits = breaks(chat.requests)
    assert max(map(size, chat.requests)) <= budget and len(commits) <= len(chat.requests) / (3 if batch == 1 else 2)


@pytest.mark.parametrize(
    ("block", "marker"),
    [
        (IMAGE, "[image, image/png]"),
        ({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}, "[image, image/png]"),
        ({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}, "[image, image/png]"),
        ({"type": "image", "url": "https://example.com/mock.jpg"}, "[image, https://example.com/mock.jpg]"),
        (
            {"type": "file", "base64": PNG, "mime_type": "application/pdf", "filename": "a.pdf"},
            "application/pdf, a.pdf]",
        ),
        ({"type": "file", "file": {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{PNG}"}}, "a.pdf]"),
        ({"type": "audio", "base64": PNG, "mime_type": "audio/wav"}, "[recording, audio/wav]"),
    ],
    ids=range(7),
)
@pytest.mark.parametrize("giver", ["user", "user, without words", "tool"])
def test_an_attachment_that_leaves_says_what_it_was(block, marker, giver):
    given = {
        "user": HumanMessage([{"type": "text", "text": "Make it look like this."}, block]),
        "user, without words": HumanMessage([block]),
        "tool": step(call("download", id=4), [block]),
    }[giver]
    shown = text(request := sent("Hi.", ("Hello.",), given, ("I see.",), "Carry on with the parcels.", *busywork()))
    assert marker in shown and PNG not in str(request)


def test_an_image_that_was_read_as_a_file_says_what_it_was():
    shown = text(sent("Look.", step(call("read_file", path="shots/home.png"), [IMAGE]), *busywork()))
    assert "«shots/home.png» → [image, image/png]" in shown


def test_the_last_few_screenshots_stay():
    shots = tool_named("screenshot", lambda n: [{"type": "text", "text": f"Screen {n}"}, IMAGE])
    chat = Chat(shots, budget=24_000)

    def commit(_):
        chat.thread.commit()
        return call("track", parcel=9)

    request = chat.turn("Book it.", *(call("screenshot", n=n) for n in range(6)), *tracks(4), commit)
    assert [m.text for m in request if IMAGE in m.content_blocks] == ["Screen 3", "Screen 4", "Screen 5"]
    assert "[image, image/png]" in text(request)
