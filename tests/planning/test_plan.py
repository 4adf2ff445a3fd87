"""Planning, the passes and the heap's bookkeeping."""

import copy
import json
import re

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import Collection, ContextGC, ContextGCWarning, Edit, Fold, Layers, Mask, Prune
from tests.support.agents import THREAD, Scripted, breaks, build, call, history, reads, say, size, source, step, text


def with_passes(*passes, budget=16_000):
    return ContextGC(budget, collection=Collection(passes=passes))


def filler(count=6):
    return [step(c, source(c["args"]["path"])) for c in reads(count, 100)]


def test_a_plan_previews_and_changes_nothing():
    gc, messages = ContextGC(16_000), history("Tidy up.", *filler(14))
    before = copy.deepcopy(messages)
    plan = gc.plan(messages)
    assert plan.tokens_before > 12_000 and 1_000 < plan.tokens_after < 8_000 and not plan.violations
    assert plan.tokens_freed == plan.tokens_before - plan.tokens_after
    assert 0 < plan.expected_loss < 1 and plan.cache_cost == pytest.approx(1.15 * plan.tokens_after)
    assert plan.edits[0].address.startswith(gc.inspect(messages).objects[1].address)
    assert messages == before and gc.plan(messages) == plan


def test_a_plan_for_a_thread_starts_from_its_last_commit():
    gc = ContextGC(8_000)
    agent = build("middleware", gc, Scripted(script=reads(30)), checkpointer=InMemorySaver())
    agent.invoke(say("Tidy up."), THREAD)
    values = agent.get_state(THREAD).values
    assert gc.plan(values).tokens_before < 8_000 < gc.plan(values["messages"]).tokens_before
    assert gc.inspect(values).commits >= len(gc.thread(THREAD).events("commit")) >= 3


def test_prune_removes_duplicates_superseded_reads_and_acknowledgements():
    read = call("read_file", path="a.py")
    messages = history(
        "Go.",
        step(read, source("a.py")),
        step(call("ping"), "ok"),
        step(call("shell", command="make"), "Error: no rule"),
        step(call("shell", command="make"), "Error: no rule"),
        step(read, source("a.py", 41)),
        *filler(3),
    )
    gc = with_passes(Prune())
    reasons = [edit.reason.split()[0] for edit in gc.plan(messages).edits]
    assert reasons == ["superseded", "empty", "same"] and gc.plan(messages).expected_loss == 0


def test_mask_keeps_the_call_and_drops_bulky_results_and_arguments():
    write = call("write_file", path="new.py", content=source("new.py"))
    messages = history("Go.", step(call("read_file", path="a.py"), source("a.py")), step(write, "Saved."), *filler(20))
    view = with_passes(Mask()).view(messages)
    read_call, read_result, write_call = view[2:5]
    assert (
        read_call.tool_calls == messages[1].tool_calls and "40 lines" in read_result.text and size([read_result]) < 40
    )
    assert write_call.tool_calls[0]["args"]["path"] == "new.py" and size([write_call]) < 100


def test_the_digest_says_what_was_done_to_which_file_with_what_outcome_and_where():
    edit = call("edit_file", path="src/auth.py", old_string="MAX_LOGIN_ATTEMPTS = 3  # per hour", new_string="pass")
    messages = history("Go.", *filler(14), step(edit, "Edited."), step(call("shell", command="pytest"), "7 passed"))
    messages += history(*filler(4))
    gc = ContextGC(16_000)
    digest = gc.view(messages)[1].text
    edited, tested = (entry.address for entry in gc.inspect(messages).objects[15:17])
    assert f"«src/auth.py»: 1 change ({edited})" in digest
    assert f"{tested}.1 shell «pytest» → 7 passed" in digest
    assert "MAX_LOGIN_ATTEMPTS = 3" not in digest


def test_the_digest_and_the_state_stay_bounded_over_ten_thousand_steps():
    steps = [step(call("edit_file", path=f"f{n % 700}.py", text=f"v{n}"), "Edited.") for n in range(10_000)]
    gc = ContextGC(8_000)
    short, long = (gc.view(history("Go.", *steps[:count])) for count in (1_000, 10_000))
    assert size(long) < size(short) + 150 < 4_000
    assert len({entry.address for entry in gc.inspect(history("Go.", *steps)).objects}) == 10_001


def test_the_state_is_small_plain_json_without_the_historys_text():
    agent = build("middleware", ContextGC(8_000), Scripted(script=reads(40)), checkpointer=InMemorySaver())
    agent.invoke(say("Tidy up."), THREAD)
    state = agent.get_state(THREAD).values["_ctxgc"]
    assert state["model"]["v"] == 1 and len(json.dumps(state)) < 1_500 and "compute" not in json.dumps(state)


def test_addresses_survive_the_deletion_of_other_messages():
    gc, messages = ContextGC(100_000), history("Go.", *filler(5))
    addresses = [entry.address for entry in gc.inspect(messages).objects]
    assert [e.address for e in gc.inspect(messages[:1] + messages[5:]).objects] == addresses[:1] + addresses[3:]
    assert all(len(address) == 7 for address in addresses)


def test_objects_age_and_a_reference_or_a_recall_promotes_them():
    gc = ContextGC(200_000)
    messages = history("Go.", *(step(c, source(c["args"]["path"], 5)) for c in reads(50)))
    before = gc.inspect(messages).objects
    assert [before[n].generation for n in (1, 2, 3, 35, 50)] == ["old", "old", "old", "survivor", "young"]
    reuse, recall = call("grep", pattern="part0_value_3"), call("recall", address=f"{before[2].address}.1")
    after = gc.inspect(messages + history(step(reuse, "none"), step(recall, "text"))).objects
    assert [(e.generation, e.references) for e in after[1:4]] == [("survivor", 1), ("survivor", 1), ("old", 0)]
    assert after[1].worth > 5 * before[1].worth


def test_repeated_errors_and_acknowledgements_are_worth_nearly_nothing():
    error = [step(call("shell", command="make"), "Error: the linker failed on libfoo.a") for _ in range(5)]
    decision = step(call("write_file", path="db.py", content=source("db.py")), "Saved.")
    _, first, *others = ContextGC(16_000).inspect(history("Go.", decision, step(call("ping"), "ok"), *error)).objects
    assert max(entry.worth for entry in others) < first.worth / 20


class FoldAll:
    def propose(self, draft):
        return [Edit("fold", item.address, "mine") for item in draft.objects]


def test_a_users_pass_cannot_take_what_is_in_active_use():
    gc, messages = with_passes(FoldAll()), history("The task.", *filler(20), "The latest word.", *filler(1))
    plan, objects = gc.plan(messages), gc.inspect(messages).objects
    assert {edit.address for edit in plan.deferred} >= {objects[n].address for n in (0, -2, -1)}
    assert {edit.reason for edit in plan.edits} == {"mine"}
    assert [m.text for m in gc.view(messages) if m.text.startswith("The ")] == ["The task.", "The latest word."]


@pytest.mark.parametrize("edit", [Edit("fold", "s000"), Edit("mask", "{}"), Edit("mask", "{}.9"), "fold it"])
def test_a_broken_plan_is_never_committed_and_the_budget_still_holds(edit):
    class Broken:
        def propose(self, draft):
            address = draft.objects[1].address
            return [Edit(edit.kind, edit.address.format(address)) if isinstance(edit, Edit) else edit]

    gc, model = with_passes(Broken(), Fold(), budget=8_000), Scripted(script=reads(20))
    assert gc.plan(history("Go.", *filler(8))).violations
    build("middleware", gc, model, checkpointer=InMemorySaver()).invoke(say("Go."), THREAD)
    assert max(map(size, model.requests)) <= 8_000
    assert {event.reason for event in gc.thread(THREAD).events("commit")} == {"budget full"}


def test_a_pass_that_raises_is_skipped_with_a_warning():
    class Faulty:
        def propose(self, draft):
            raise KeyError("oops")

    with pytest.warns(ContextGCWarning, match="oops"):
        assert with_passes(Faulty(), Fold()).plan(history("Go.", *filler(10))).edits


def test_each_requests_layers_are_reported_and_keep_to_their_shares():
    gc = ContextGC(16_000, pins=["Never push."], layers=Layers(digest=0.1))
    model = Scripted(script=reads(40))
    build("middleware", gc, model, system="Be careful. " * 200, checkpointer=InMemorySaver()).invoke(say("Go."), THREAD)
    calls = gc.thread(THREAD).events("call")
    assert len(calls) == len(model.requests)
    for event, request in zip(calls, model.requests, strict=True):
        layers = event.detail["layers"]
        assert size(request) <= sum(layers.values()) == event.tokens_after <= size(request) + 500
        assert layers["L0"] > 600 and layers["L1"] <= 16_000 * 0.1 + 250
    first = breaks(model.requests)[0]
    digest = [message for message in model.requests[first] if "<ctxgc-memory" in message.text]
    assert calls[first].detail["layers"]["L1"] >= size(digest) > 300
    assert "Files in hand" in text(model.requests[-1])


def test_a_bare_yes_keeps_its_question_and_is_not_called_the_goal():
    messages = history("Tidy the package.", ("Shall I move the validators to core?",), "yes", *filler(20))
    view = ContextGC(16_000).view(messages)
    [goal, question] = re.findall("^(?:Goal|It follows).*", text(view), re.MULTILINE)
    assert "later messages amend" in goal and question.endswith("«Shall I move the validators to core?»")
    assert "The user last said: «yes»" in view[-1].text


def test_a_file_is_listed_once_whichever_way_it_was_named():
    edit = step(call("edit_file", path="/repo/src/auth.py", old_string="a", new_string="b"), "Edited.")
    in_shell = step(call("shell", command="sed -i s/b/c/ src/auth.py && mv notes.txt ."), "")
    files = ContextGC(16_000).view(history("Go.", edit, in_shell, *filler(20)))[1].text.split("## ")[1]
    assert "«/repo/src/auth.py»: 2 changes" in files and files.count("auth.py") == 1 and "«.»" not in files
