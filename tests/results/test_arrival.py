import json
import re

import pytest
from langchain_core.tools import tool

from langgraph_ctxgc import Trim
from tests.support.agents import breaks, call, size, source
from tests.support.clinic import address_in, answering, play, query, visit


def results(request):
    return [message.text for message in request if message.type == "tool"]


def prose(n, sentences):
    return "\n".join(
        f"Paragraph {i} of report {n} weighs option {i * 31 % 97} against the rest." for i in range(sentences)
    )


def test_records_arrive_as_one_table_that_is_not_called_cut():
    gc, requests = play([call("list_visits", page=1, size=90), "Done."])
    (shown,) = results(requests[-1])
    assert all(f"\n{n}|{visit(n)['patient']['code']}|" in shown.replace('"', "") for n in range(90))
    assert shown.count("municipal") == 1
    assert "cursor-1" in shown
    assert "trimmed" not in shown
    assert gc.thread("one").events("trim")[0].detail["truncated"] is False


def test_a_small_result_and_a_file_arrive_byte_for_byte():
    document = json.dumps([visit(n) for n in range(30)], indent=2)

    @tool
    def open_file(path: str) -> str:
        """Read a file."""
        return document

    _, requests = play([call("list_visits", page=1, size=2), call("open_file", path="seed.json")], open_file)
    assert results(requests[-1]) == [
        json.dumps({"visits": [visit(0), visit(1)], "next": "cursor-1"}, indent=2),
        document,
    ]


@pytest.mark.parametrize("budget", [16_000, 200_000])
def test_a_large_table_is_a_preview_at_any_budget_and_its_query_works(budget):
    def follow_the_marker(request):
        return query(re.search(r'query_results\("(.*)"\)', request[-1].text)[1].replace("*", "count(*)"))

    _, requests = play([call("list_visits", page=1, size=900), follow_the_marker], budget=budget)
    preview, answer = results(requests[-1])
    assert "a preview of 900 rows" in preview
    assert "id|patient_code|patient_ward|fee|tests\n0|00000|north" in preview.replace('"', "")
    assert "All values of patient_ward: north ×300" in preview
    assert size(requests[1]) < 600
    assert "900" in answer


def test_without_the_query_tool_no_marker_names_it():
    _, requests = play([call("list_visits", page=1, size=900)], agent_tools=["recall"])
    assert "query_results" not in requests[-1][-1].text
    assert "reads on" in requests[-1][-1].text


def test_many_lists_that_would_force_a_commit_are_previewed_together():
    batch = [call("list_visits", page=page, size=12) for page in range(1, 21)]
    _, roomy = play([batch])
    assert not any("trimmed" in shown for shown in results(roomy[-1]))
    _, crowded = play([call("read_file", path="a.py", lines=500), batch])
    assert all("query_results" in shown for shown in results(crowded[-1])[2:])
    assert breaks(crowded) == []


def test_long_text_is_whole_while_there_is_room_even_if_that_takes_a_commit():
    reports = [prose(n, 600) for n in range(2)]
    _, requests = play([call("report", n=0), call("report", n=1)], answering("report", *reports))
    assert [request[-1].text.startswith(report) for request, report in zip(requests[1:], reports, strict=True)] == [
        True
    ] * 2
    assert breaks(requests) == [2]


def test_text_beyond_the_room_shows_its_first_page_and_the_call_that_reads_on():
    report = prose(0, 1_200)

    def read_on(request):
        return call("recall", address=address_in(request), lines=re.search(r'lines="(\d+-)"', request[-1].text)[1])

    _, requests = play([call("report"), read_on], answering("report", report))
    first, second = (re.split(r"\n(?:<ctxgc|\n?\[More)", request[-1].text)[0] for request in requests[1:])
    assert len(first) > 10_000
    assert report.startswith(f"{first}\n{second}")


def test_a_batch_that_does_not_fit_keeps_its_short_results_whole():
    answers = [prose(n, 12 if n % 4 == 0 else 150) for n in range(20)]
    _, requests = play([[call("report", n=n) for n in range(20)]], answering("report", *answers))
    shown = results(requests[-1])
    assert shown[::4] == answers[::4]
    for answer, result in zip(answers, shown, strict=True):
        start, _, marker = result.partition("<ctxgc-trimmed")
        assert result == answer or (answer.startswith(start) and "tokens in all" in marker and "recall(" in marker)
    assert size(requests[-1]) <= 16_000


def test_a_share_that_the_user_sets_holds_for_every_text():
    _, requests = play([call("read_file", path="a.py", lines=200)], trim=Trim(above=0.05))
    assert size(requests[-1]) < 900
    assert requests[-1][-1].text.startswith(source("a.py", 10))


def test_what_the_agent_recalls_is_not_cut_again():
    log = "\n".join(f"09:{n // 60 % 60:02}:{n % 60:02} pallet {n * 7919} left bay {n % 9}" for n in range(3_000))

    def recalls(request):
        return [call("recall", address=address_in(request), lines=f"{n}-{n + 249}") for n in (101, 351, 601)]

    _, requests = play([call("bay_log"), recalls], answering("bay_log", log))
    assert "\n".join(results(requests[-1])[-3:]).startswith("\n".join(log.split("\n")[100:850]))


def test_a_search_in_one_result_counts_and_pages_every_match_with_its_words_in_any_order():
    found = []

    def search(request):
        found.append(found[0] if found else address_in(request))
        return call("recall", address=found[0], query="NORTH blood", page=len(found))

    _, requests = play([call("list_visits", page=1, size=450), search, search], budget=16_000)
    pages = [request[-1].text for request in requests[2:]]
    assert pages[0].startswith("[150 matches]")
    assert len(re.findall(r" record \d+: ", "".join(pages))) == 150


def test_a_search_of_everything_says_how_many_more_there_are_and_lists_them():
    steps = [call("list_visits", page=1, size=300), call("recall", query="ward east")]
    _, requests = play([*steps, call("recall", query="ward east", page=2)], budget=32_000)
    assert "[100 matches in all. The same call with page=2 lists them.]" in requests[2][-1].text
    assert requests[3][-1].text.count('"east"') == 100
