"""Why the agent forgot something. The answers are checked against what the model really got."""

import gzip
import json
import re

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool

from langgraph_ctxgc import Collection, ContextGC, Edit, Fold, GCSaver, InputError, Layers, Mask, Trim
from tests.releases.record import FOLDER
from tests.support.agents import THREAD, Scripted, build, call, read_file, reads, say, shell, text

PHRASE = "compute('part1', 23)"
NO_EXCERPTS = Layers(digest=0.1)
"""Too little room to quote a file, so that its lines leave with their result."""


@pytest.fixture
def run():
    with GCSaver(":memory:") as saver:

        def ran(script, tools=(read_file,), system=None, budget=6_000, **settings):
            saver.delete_thread("one")
            gc, model = ContextGC(budget, store=saver, handoff=False, **settings), Scripted(script=script)
            agent = build("middleware", gc, model, tools, system=system, checkpointer=saver)
            agent.invoke(say("Read the parts."), THREAD)
            return gc.thread(THREAD), model.requests, agent

        yield ran


def holding(phrase, requests):
    return [number for number, request in enumerate(requests) if phrase in text(request)]


def test_a_phrase_is_traced_from_its_result_to_the_call_that_lost_it(run):
    thread, requests, _ = run(reads(24), layers=NO_EXCERPTS, collection=Collection(retrieve=False))
    found, held = thread.explain(f"  {PHRASE.upper()}\n"), holding(PHRASE, requests)
    assert (found.held, found.arrived_at, found.left_at, found.call) == (False, held[0], held[-1] + 1, 24)
    assert found.left_time == thread.events("call")[found.left_at].time
    assert PHRASE in thread.recall(found.address) and "src/part1.py" in found.source
    assert "pass" in found.reason and "because" in found.reason and "generation" not in str(found)
    assert found.instead.strip("«»…") in " ".join(text(requests[found.left_at]).split())
    assert f"It left at call {found.left_at}," in str(found)
    assert [n for n in range(25) if thread.explain(PHRASE, call=n).held] == held
    assert "newer than this request" in thread.explain(PHRASE, call=0).reason


@pytest.mark.filterwarnings("ignore:The budget cannot hold all")
@pytest.mark.parametrize(("later", "helps"), [(1, True), (3, True), (8, False)])
def test_keeping_a_tool_is_offered_only_where_it_works(run, later, helps):
    outputs = {f"ls {n}": "\n".join(f"a{n} b {line}" for line in range(70)) for n in range(9)}
    script = [*(call("shell", command=command) for command in list(outputs)[: later + 1]), *reads(14)]

    def asked(*keep):
        collection = Collection(keep=keep, retrieve=False)
        thread, _, _ = run(script, [read_file, shell(outputs)], layers=NO_EXCERPTS, collection=collection)
        return thread.explain("a0 b 35 a0 b 36")

    found = asked()
    assert not found.held and ("keep=['shell']" in found.cure) == asked("shell").held == helps
    assert ("a function of (call, result)" in found.cure) != helps
    assert asked(lambda call, _: call["args"].get("command") == "ls 0").held


@pytest.mark.parametrize(("lines", "helps"), [(150, True), (900, False)])
def test_exempting_a_tool_is_offered_only_where_it_works(run, lines, helps):
    log = "\n".join(f"2026-03-01 10:00:{n % 60:02} INFO worker took job {n * 7919}" for n in range(lines))

    def asked(**settings):
        thread, _, _ = run([call("shell", command="tail")], [shell({"tail": log})], **settings)
        return thread.explain(f"took job {(lines - 60) * 7919}")

    found, exempt = asked(), Trim(exempt=["shell"])
    assert not found.held and ("ContextGC(trim=" in found.cure) == asked(trim=exempt).held == helps
    whole = re.search(r"history's ([\d,]+) tokens, together with Trim", found.cure)[1]
    assert "keep=" not in found.cure and asked(trim=exempt, budget=2 * int(whole.replace(",", ""))).held


def test_a_stand_in_that_has_left_too_is_told_from_what_stands_there_now(run):
    thread, requests, _ = run(reads(60), layers=NO_EXCERPTS, collection=Collection(retrieve=False))
    found = thread.explain(PHRASE)
    assert found.instead.strip("«»…") not in " ".join(text(requests[-1]).split())
    assert f"In its place at call {found.left_at}: {found.instead}\n" in str(found)
    assert f"since changed. In its place at call 60: {found.instead_now}\n" in str(found)
    then, next_call = (thread.explain(PHRASE, call=found.left_at + n) for n in (0, 1))
    assert then.instead_now == found.instead and "since changed" not in f"{then}{next_call}"
    assert f"and still at call {found.left_at + 1}" in str(next_call)


def test_a_text_that_was_masked_and_later_folded_left_when_it_was_masked(run):
    class MaskOnce:
        def propose(self, draft):
            first = next(item for item in draft.objects if item.exchanges)
            if draft.tokens(first) > 500 and first.exchanges[0].args["path"] == "src/part0.py":
                return [Edit("mask", f"{first.address}.1", "my own rule")]
            return [*Mask().propose(draft), *Fold().propose(draft)]

    thread, _, agent = run(reads(2), layers=NO_EXCERPTS, collection=Collection(passes=[MaskOnce()], retrieve=False))
    thread.commit()
    agent.invoke(say("Go on."), THREAD)
    found = thread.explain("compute('part0', 23)")
    assert (found.fate, found.left_at) == ("masked", 3) and "<ctxgc-masked" in found.instead
    assert "my own rule" in found.reason and "asked for it" in found.reason and "budget" not in found.cure
    thread.rollback()
    agent.invoke(say("And again."), THREAD)
    assert thread.explain("compute('part0', 23)").held and not thread.explain("compute('part0', 23)", call=3).held


def test_a_line_that_was_cut_on_arrival_was_never_sent(run):
    log = "\n".join(f"2026-03-01 10:00:{n % 60:02} INFO worker took job {n * 7919}" for n in range(900))
    thread, requests, _ = run([call("shell", command="tail -n 900 app.log")], [shell({"tail -n 900 app.log": log})])
    found = thread.explain(f"took job {450 * 7919}")
    assert holding(f"took job {450 * 7919}", requests) == []
    assert (found.fate, found.held, found.left_at, found.arrived_at) == ("trimmed", False, 1, 1)
    assert "left out from the start" in str(found)
    assert thread.explain(f"took job {899 * 7919}").held


@pytest.mark.parametrize(("rows", "held"), [(60, True), (2_000, False)])
def test_a_record_is_held_in_a_whole_table_and_not_in_a_preview(run, rows, held):
    @tool
    def orders() -> str:
        """List the orders."""
        return json.dumps([{"order_number": n, "customer_name": f"client-{n * 7919}"} for n in range(rows)])

    thread, requests, _ = run([call("orders")], [orders])
    found = thread.explain(f'"customer_name": "client-{50 * 7919}"')
    assert (found.fate, found.held) == ("trimmed", held) and (f"client-{50 * 7919}" in text(requests[-1])) == held
    assert "table" in found.reason and bool(found.instead) != held


def test_json_matches_as_it_reads_and_an_argument_is_a_source(run):
    @tool
    def save(note: str) -> str:
        """Save a note."""
        return json.dumps({"saved": 'le "café" est fermé'})

    thread, _, _ = run([call("save", note="first line\nsecond line")], [save])
    assert thread.explain('le "café" est').source.startswith("the result of save")
    assert thread.explain("line second").address.endswith(".1.note")


def test_a_text_that_outlives_its_message_is_said_to_be_held(run):
    thread, requests, _ = run(
        [call("shell", command="deploy"), *reads(14)],
        [read_file, shell({"deploy": "Traceback (most recent call last):\nPermissionError: /srv/www is read-only"})],
    )
    found = thread.explain("/srv/www is read-only")
    assert holding("/srv/www is read-only", requests)[-1] == 15
    assert (found.fate, found.held, found.left_at) == ("folded", True, None) and "the digest" in found.reason


def test_a_message_that_the_digest_quotes_whole_is_held_by_its_address_too(run):
    thread, requests, agent = run([*reads(1), "Read.", "Noted.", *reads(14, 1)])
    rule = agent.invoke(say("Never edit tax.py, it is generated."), THREAD)["messages"][-2]
    agent.invoke(say("Go on."), THREAD)
    found = thread.explain(rule.id)
    assert rule.text in text(requests[-1]) and (found.fate, found.held, found.cure) == ("folded", True, "")


def test_the_system_prompt_and_a_pin_that_was_removed(run):
    thread, _, agent = run([], system="Answer in Welsh.")
    assert thread.explain("in welsh").source == "the system prompt"
    thread.pin("region", "Deploy to eu-west only.")
    agent.invoke(say("Go on."), THREAD)
    assert "pin" in thread.explain("eu-west only").source


def test_what_the_application_edited_is_not_blamed_on_the_collector(run):
    thread, _, agent = run([AIMessage("The door code is 4711.", id="secret")], collection=Collection(retrieve=False))
    agent.invoke(say("Thanks."), THREAD)
    agent.update_state(THREAD, {"messages": [AIMessage("The door code is hidden.", id="secret")]})
    agent.invoke(say("Which code?"), THREAD)
    found = thread.explain("code is 4711")
    assert (found.fate, found.held, found.left_at) == ("absent", False, 2) and "did not remove" in found.reason


def test_a_reply_that_a_checkpoint_gave_back_in_another_order_is_no_second_step(run):
    reply = AIMessage("", tool_calls=[{"id": "first", **reads(1, 1)[0]}])
    reply.usage_metadata = {"total_tokens": 501, "output_tokens": 1, "input_tokens": 500}
    thread, _, agent = run([reply, "Read.", *reads(14, 2)], collection=Collection(retrieve=False))
    result = agent.invoke(say("Go on."), THREAD)["messages"][2]
    assert [(found.fate, found.arrived_at) for found in map(thread.explain, [PHRASE, result.id])] == [("folded", 1)] * 2


def test_a_copy_on_a_fork_does_not_stand_for_the_text_on_this_branch(run):
    log = "\n".join(f"2026-03-01 10:00:{n % 60:02} INFO worker took job {n * 7919}" for n in range(900))
    tail = call("shell", command="tail app.log")
    thread, _, agent = run([tail, "Read.", tail], [shell({"tail app.log": log})])
    before = {**THREAD, **agent.get_state(THREAD).config}
    agent.invoke(say("Once more."), THREAD)
    agent.invoke(say("Go on."), before)
    assert thread.explain(f"took job {899 * 7919}").arrived_at == 1


def test_a_commit_on_an_abandoned_fork_is_not_held_against_this_branch(run):
    thread, _, agent = run([*reads(1, 1), "Read.", *reads(14, 2)])
    before = {**THREAD, **agent.get_state(THREAD).config}
    agent.invoke(say("Go on."), THREAD)
    address = thread.explain(PHRASE).address
    agent.invoke(say("Never mind."), before)
    assert [thread.explain(address, call=call).fate for call in (-2, -1)] == ["folded", "shown"]


def test_a_phrase_of_a_sub_agent_is_pointed_to(run):
    @tool
    def ask() -> str:
        """Ask the clerk."""
        clerk = build("middleware", ContextGC(6_000), Scripted(script=reads(1, 1)))
        return clerk.invoke(say("Read."))["messages"][-1].text

    thread, _, _ = run([call("ask")], [ask])
    with pytest.raises(InputError, match="Only the sub-agent"):
        thread.explain(PHRASE)
    assert thread.within(thread.namespaces()[-1]).explain(PHRASE).held and thread.explain(PHRASE, call=2).held


def test_mistakes_are_named(run):
    thread, _, _ = run([])
    for asked, options, cause in [
        ("never said", {}, "Try fewer words"),
        (" ", {}, "Give"),
        ("Read", {"call": 5}, "0 to 0"),
    ]:
        with pytest.raises(InputError, match=cause):
            thread.explain(asked, **options)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_thread_of_an_earlier_release(release, tmp_path):
    (path := tmp_path / "agent.db").write_bytes(gzip.decompress((FOLDER / f"{release}.db.gz").read_bytes()))
    with ContextGC(store=path) as gc:
        thread = gc.thread(THREAD)
        held = holding(PHRASE, map(thread.request, range(len(thread.events("call")))))
        found = thread.explain(PHRASE)
    assert found.left_at == held[-1] + 1 and "generation" not in str(found)
