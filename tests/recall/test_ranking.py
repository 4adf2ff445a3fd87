"""Which passages a search prefers, and what it must not cost."""

import json

import pytest
from langchain_core.messages import AIMessage

from langgraph_ctxgc import Collection
from tests.support.agents import THREAD, call, history, step, text
from tests.support.folded import Chat, looked_up, routine

TOWNS = ["Ghent", "Porto", "Turin", "Malmo", "Graz", "Lyon", "Split", "Cork", "Brno", "Gdansk", "Bergen", "Tartu"]


def test_the_text_that_an_edit_replaced_is_found_and_marked():
    chat = Chat()
    edit = call("edit_file", path="rates.py", old_string="surcharge = weekend_tariff * 3", new_string="surcharge = 0")
    chat.lives_through(step(edit, "Edited."))
    found = chat.recall(query="What was the weekend tariff?")
    assert "text replaced by edit «rates.py»" in found and "weekend_tariff * 3" in found
    assert chat.recall(address=found.partition(":")[0]).startswith("surcharge = weekend_tariff * 3")


def test_a_record_in_the_middle_of_a_long_page_comes_back_with_its_name():
    ships = [{"name": f"Vessel {n}", "story": "It sails often. " * 30, "tonnage": 7000 + n} for n in range(40)]
    ships[31]["name"] = "Northern Petrel"
    chat = Chat()
    chat.lives_through(
        step(call("browse", page=1), f"The register:\n{json.dumps({'ships': ships}, indent=1)}\nThe end.")
    )
    assert "name: Northern Petrel\ntonnage: 7031" in chat.recall(query="What is the tonnage of Northern Petrel?")


def test_a_result_is_found_by_what_the_agent_said_with_its_call():
    chat = Chat()
    boiler = history(step(call("gauge", unit=4), "The reading is 81 bar."))
    boiler[0].content = "Checking the boiler in the east wing."
    others = [step(call("gauge", unit=n), f"The reading is {n} bar.") for n in range(5, 12)]
    chat.send([*history("Check the sites."), *boiler, *history(*others, *routine(16))])
    found = chat.recall(query="What was the reading of the boiler?")
    assert found.index("81 bar") < found.index("11 bar")


def test_what_is_out_of_sight_is_listed_before_what_the_agent_can_see():
    chat = Chat()
    chat.lives_through(looked_up("The ferry to Cork was cancelled because of fog."))
    chat.send(history(*(step(call("news", n=n), f"The ferry was cancelled on day {n}.") for n in (1, 2, 3))))
    found = chat.recall(query="Why was the ferry cancelled?")
    assert found.index("because of fog") < max(found.index(f"on day {n}") for n in (1, 2, 3))
    assert sum(found.index(f"on day {n}") < found.index("because of fog") for n in (1, 2, 3)) <= 1


def test_a_question_that_brings_on_a_commit_still_gets_its_answer():
    chat = Chat()
    facts = [f"{TOWNS[n % 12]} ships K{n}x, L{n}y and M{n}z by rail every week." for n in range(36)]
    facts.insert(18, "Its cooling plant was built by Wexler.")
    chat.lives_through(step(call("shell", command="sh list"), "\n".join(facts)))
    chat.gc.thread(THREAD).commit()
    assert "Wexler" in chat.ask("Who built the cooling plant?")


@pytest.mark.parametrize(("filled", "forces_a_commit"), [(5_300, False), (6_900, True)])
def test_a_search_takes_the_room_that_is_left_unless_that_is_too_little(filled, forces_a_commit):
    chat = Chat(collection=Collection(threshold=1.0))
    notices = [f"The depot of {TOWNS[n % 12]} had a delay of {n} hours, by the harbour's log." for n in range(120)]
    chat.lives_through(*(step(call("lookup", page=n), "\n".join(notices[n::6])) for n in range(6)))
    missing = filled - chat.gc.thread(THREAD).events("call")[-1].tokens_after
    chat.send([AIMessage(" yes" * missing), *history("Go on.")])
    assert chat.gc.thread(THREAD).events("call")[-1].tokens_after > filled - 200
    commits = len(chat.gc.thread(THREAD).events("commit"))
    assert "delay" in chat.recall(query="Which depots had a delay?")
    assert len(chat.gc.thread(THREAD).events("commit")) == commits + forces_a_commit
    assert "delay" in text(chat.model.requests[-1])
