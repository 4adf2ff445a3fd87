"""The log of work, and the excerpts in it."""

import json
import re

import pytest
from langchain_core.messages import ToolMessage

from tests.support.agents import call, source, step
from tests.support.folding import Chat, busywork, filler, memory, saying, section, sent, tool_named, tracks
from tests.support.tokens import count_tokens


def digest(*items, task="Compare the films."):
    return memory(sent(task, *items, *busywork(32), budget=12_000))


def line_with(text, *parts):
    return any(all(part in line for part in parts) for line in text.splitlines())


@pytest.mark.parametrize(
    "reply",
    [
        "I promise to waive the restocking fee until January 15.",
        "We decided against Redis, because the sessions must survive a restart.",
        "The proxy is not the cause: the timeout also happens without it.",
        "Ich erstatte Ihnen die Versandkosten von 6,90 Euro bis Freitag.",
        "我们会在三个工作日内退还运费十二元。",
        "返金は三営業日以内に行います。",
        "Мы вернём стоимость доставки до пятницы.",
        "سنعيد رسوم الشحن خلال ثلاثة أيام عمل.",
    ],
    ids=range(8),
)
def test_what_the_agent_told_the_user_stays_whole(reply):
    assert reply in digest((reply,), "Now check where all of my parcels have got to, one after the other, please.")


def test_a_finding_beside_a_call_stays():
    remark = saying("The Leeds depot lost 14 percent of its parcels in March.", call("track", parcel=99))
    assert remark.text in digest(remark, ToolMessage(filler(99), tool_call_id=remark.tool_calls[0]["id"]))


def test_a_sub_agents_findings_stay():
    findings = ["Harbour Lights is rated 6.6 on IMDb.", "Night Ferry runs for 131 minutes and is rated 7.9."]
    shown = digest(step(call("task", description="Research the films"), "\n\n".join(findings)))
    assert all(finding in shown for finding in findings)


@pytest.mark.parametrize(
    "table",
    [
        "| film | rating | minutes |\n|---|---|---|\n| Harbour Lights | 6.6 | 94 |\n| Night Ferry | 7.9 | 131 |",
        "film,rating,minutes\nHarbour Lights,6.6,94\nNight Ferry,7.9,131\nLow Tide,5.2,88",
    ],
    ids=["markdown", "csv"],
)
def test_a_row_keeps_its_header(table):
    shown = digest(step(call("run_sql", sql="select * from films"), table))
    assert line_with(shown, "Night Ferry", "7.9", "131") and "minutes" in shown[: shown.index("131")]


def test_calls_stand_in_order_of_time_with_their_address_arguments_and_short_result():
    facts = ["Harbour Lights won the Golden Reel in 2011.", "Night Ferry was shot in Tallinn for 4 million euros."]
    shown = digest(*(step(call("web_search", query=fact[:11]), fact) for fact in facts))
    assert shown.index(facts[0]) < shown.index(facts[1])
    assert all(re.search(rf"@s\d+\.1 web_search «{fact[:11]}» → {fact}", shown) for fact in facts)


def played(*steps, tools=(), **settings):
    """The digest beside a note that says nothing, after `steps` and enough else to fold them."""
    return memory(Chat(*tools, **{"budget": 8_000, **settings}).turn("Run the theatre.", *steps, *tracks(30)))


def test_many_calls_of_one_tool_are_a_count_and_their_records_a_table_with_its_columns():
    seats = tool_named("list_seats", lambda row: json.dumps([{"seat": f"{row}-{n}", "free": n % 2} for n in range(40)]))
    shown = played(*(call("list_seats", row=row) for row in range(9)), tools=[seats])
    assert re.search(r"list_seats «0» → 40 rows\n@s\d+\.\.s\d+ not listed: list_seats ×7\n.*list_seats «8»", shown)
    assert "list_seats, 360 rows: «seat, free»" in shown
    assert "3-17" not in shown


def test_a_digest_with_nothing_worth_keeping_is_nearly_empty():
    assert count_tokens(played()) < 300


def test_deeds_outlast_bulk_and_no_state_is_shown_without_what_changed_it():
    tools = [tool_named("get_hold", lambda hold: f"{hold} is active"), tool_named("cancel_hold", "OK")]
    steps = [call(name, hold=f"H-{n}") for name in ("get_hold", "cancel_hold") for n in range(60)]
    shown = played(*steps, *(call("get_hold", hold=f"K-{n}") for n in range(9)), tools=tools, budget=4_000)
    cancelled, active = set(re.findall(r"cancel_hold «(H-\d+)» → OK", shown)), re.findall(r"(H-\d+) is active", shown)
    assert 10 < len(cancelled) < 60
    assert cancelled >= set(active)


def test_a_line_that_looks_like_an_error_stays_under_its_call_and_rules_nothing_out():
    line = "Palvelin hylkäsi julkaisun, koska tili on suljettu"
    output = "\n".join(
        [*(f"uploading part {n} of 90" for n in range(50)), line, *(f"uploading part {n} of 90" for n in range(40))]
    )
    shown = played(call("shell", command="./publish"), *tracks(60, 100), tools=[tool_named("shell", output)])
    assert f"shell «./publish» → 91 lines, among them «{line}»" in shown
    assert "Open failures" not in shown


def test_the_code_in_hand_stays_verbatim_but_not_what_an_edit_replaced():
    kept, old = "def gross_price(net):\n    return net * (1 + lookup_vat_rate(net.country))", "net.discount or 0"
    code = f"{kept}\n\n\n{source('tax.py', 8)}\n\n\ndef rebate_for_customer(net):\n    return {old}"
    tools = [tool_named("read_file", code), tool_named("edit_file", "Edited.")]
    edit = call("edit_file", path="tax.py", old_string=old, new_string="net.rebate")
    shown = played(call("read_file", path="tax.py"), edit, tools=tools)
    assert kept in shown
    assert old not in shown
    assert "\n…\n" in shown


def test_a_small_result_from_which_calls_keep_taking_names_stays_whole():
    schema = "\n".join(f"- {name}_col_{n}: a column of the bookings" for name in ("seat", "show") for n in range(12))
    tools = [tool_named("describe", schema), tool_named("sql", lambda query: filler(query))]
    queries = [call("sql", query=f"SELECT seat_col_1, show_col_2 LIMIT {n}") for n in range(30)]
    assert schema in memory(Chat(*tools, budget=12_000).turn("Count.", call("describe"), *queries))


@pytest.mark.parametrize("handoff", [False, True])
def test_prose_is_quoted_with_its_url_only_where_there_is_no_note(handoff):
    hit = {
        "title": "Stage fire",
        "url": "https://news.example/fire",
        "content": f"The theatre burnt in 1911. {filler(1, 200)}",
    }
    search = tool_named("web_search", json.dumps({"results": [hit]}))
    shown = played(call("web_search", query="when the theatre burnt"), tools=[search], handoff=handoff)
    assert ("from Stage fire https://news.example/fire:\nThe theatre burnt in 1911." in shown) != handoff


@pytest.mark.parametrize(
    "finding",
    ["Night Ferry is not available to stream in Canada.", "No flights were found from Oslo to Lima on 3 May."],
)
def test_a_negative_finding_is_a_finding(finding):
    request = sent("Find out.", step(call("check_availability", query="it"), finding), *busywork())
    assert finding in memory(request) and not section(request, "Open failures")


@pytest.mark.parametrize("line", ["12:45:07 the worker lost 3 jobs", "2026-03-09 the worker lost 3 jobs"])
def test_a_time_or_a_date_is_not_taken_for_a_line_number(line):
    assert line in digest(step(call("get_log"), f"{line}\n{line.replace('lost 3', 'found 2')}"))


def test_the_room_is_used():
    promises = [f"Order {n}71 gets a credit of {n + 11} euros, valid until {n + 1} March." for n in range(24)]
    shown = digest(
        *(item for n, promise in enumerate(promises) for item in ((promise,), f"What about order {n + 1}71?"))
    )
    assert all(promise in shown for promise in promises)
