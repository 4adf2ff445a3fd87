import json

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import Collection, ContextGC, GCSaver, InputError
from tests.support.agents import THREAD, WAYS_IN, Scripted, build, call, read_file, reads, say, text
from tests.support.clinic import answering, list_visits, play, query, visit
from tests.support.limits import set_limit

COUNT = "SELECT count(*) AS n FROM list_visits"
PAGES = [call("list_visits", page=page) for page in (1, 2, 3)]


def answer(sql, steps=PAGES, *tools):
    return play([*steps, query(sql)], *tools)[1][-1][-1].text.partition("\n\n<ctxgc-note")[0]


@pytest.mark.parametrize("way", WAYS_IN)
def test_pages_add_up_after_they_were_folded(way):
    sql = "SELECT sum(t.value ->> 'vials') AS vials FROM list_visits, json_each(tests) t WHERE patient_ward = 'east'"
    gc, requests = play([*PAGES, *reads(14), query(sql)], way=way, budget=8_000)
    vials = sum(n % 4 for n in range(150) if n % 3 == 2)
    assert "cursor-1" not in text(requests[-1])
    assert requests[-1][-1].text.startswith(f"vials\n{vials}\n[1 row]")
    assert gc.thread("one").query(sql) == [{"vials": vials}]


def test_numbers_compare_as_numbers_and_ids_stay_text():
    gc, _ = play(PAGES)
    rows = gc.thread("one").query("SELECT patient_code, fee FROM list_visits WHERE fee > 99 ORDER BY fee, id LIMIT 1")
    cheapest = min((visit(n) for n in range(150) if n * 7 % 120 >= 99), key=lambda v: float(v["fee"]))
    assert rows == [{"patient_code": cheapest["patient"]["code"], "fee": 99.5}]


def test_tools_can_be_joined_and_each_row_knows_its_call():
    wards = answering("wards", "ward;beds\nnorth;12\nsouth;7\neast;3\n")
    sql = "SELECT beds, _wrapper ->> 'next' FROM wards w JOIN list_visits v ON ward = patient_ward WHERE id = 52"
    gc, _ = play([*PAGES, call("wards")], wards)
    assert list(gc.thread("one").query(sql.replace("_wrapper", "v._wrapper"))[0].values()) == [7, "cursor-2"]
    assert gc.thread("one").query(f"{COUNT} WHERE _args ->> 'page' = 2") == [{"n": 50}]


def test_a_page_that_is_fetched_twice_counts_once_and_an_overlap_is_named():
    assert answer(COUNT, [*PAGES, PAGES[0]]) == "n\n150\n[1 row]"
    assert "10 rows have the id of a row of an earlier result" in answer(
        COUNT, [*PAGES, call("list_visits", page=1, size=10)]
    )


def test_an_empty_page_adds_no_row_and_a_page_that_gave_none_is_named():
    pages = ['{"hits": [{"a": 1}, {"a": 2}], "q": "x"}', '{"hits": [], "q": "x"}', "Busy.", "Error: no such page"]
    said = answer("SELECT count(*) FROM find", [call("find", n=n) for n in range(4)], answering("find", *pages))
    assert said.split("\n")[1] == "2"
    assert "lacks results that failed" in said
    assert "lacks results that hold no records" in said


@pytest.mark.parametrize("earlier", [[], PAGES[:1]])
def test_a_query_beside_the_call_that_it_needs_says_so(earlier):
    _, requests = play([*earlier, [PAGES[1], query(COUNT)]])
    assert "list_visits in the same reply" in requests[-1][-1].text


@pytest.mark.parametrize("sql", ["SELECT * FROM visits", 'SELECT sum("cost") FROM list_visits', "SELEKT", ""])
def test_a_wrong_query_gets_the_real_tables_and_columns(sql):
    assert "list_visits(id, patient_code, patient_ward, fee, tests," in answer(sql)


def test_a_large_answer_is_a_preview():
    said = answer("SELECT * FROM list_visits", [call("list_visits", page=1, size=2_000)])
    assert "of 2,000 rows" in said.rpartition("\n")[2]
    assert "trimmed" not in said


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM list_visits",
        "WITH x AS (SELECT 1) UPDATE list_visits SET fee = 0",
        "CREATE TEMP TABLE t AS SELECT 1",
        "ATTACH '{file}' AS other",
        "VACUUM INTO '{file}'",
        "PRAGMA writable_schema = 1",
        "SELECT * FROM pragma_database_list",
        "SELECT load_extension('{file}')",
        "SELECT 1; DROP TABLE list_visits",
        "SELECT * FROM ctxgc_audit",
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT max(n) FROM r",
        "WITH RECURSIVE r(s) AS (SELECT 'x' UNION ALL SELECT s || s FROM r) SELECT s FROM r",
    ],
)
def test_a_query_only_reads_and_always_ends(sql, tmp_path, monkeypatch):
    set_limit(monkeypatch, "seconds for a query", 0.2)
    gc, _ = play(PAGES[:1])
    with pytest.raises(InputError):
        gc.thread("one").query(sql.format(file=tmp_path / "out.db"))
    assert gc.thread("one").query(f"{COUNT} WHERE fee > 0") == [{"n": 50}]
    assert not list(tmp_path.iterdir())


def test_names_of_tools_and_fields_are_data():
    name = 'sqlite_x"; DROP TABLE y; --'
    odd = answering(name, json.dumps([{'a"b': 1, "ID": 2, "id": 3, "_result": 4, "x\0`": 5}] * 2))
    gc, _ = play([call(name)], odd)
    (row,) = gc.thread("one").query('SELECT * FROM "_sqlite_x""; DROP TABLE y; --" LIMIT 1')
    assert list(row.items())[:5] == [('a"b', 1), ("ID", 2), ("id_2", 3), ("_result_2", 4), ("x `", 5)]


def test_a_result_that_is_too_large_is_named_and_can_still_be_recalled(monkeypatch):
    set_limit(monkeypatch, "characters to query", 20_000)
    said = answer(COUNT, [PAGES[0], call("list_visits", page=2, size=200)])
    assert said.startswith("n\n50\n")
    assert "too large to query (recall reads them)" in said


def test_a_second_query_reads_no_result_again(monkeypatch):
    gc, _ = play(PAGES)
    gc.thread("one").query(COUNT)
    monkeypatch.setattr("langgraph_ctxgc.recall.tables.records_in", None)
    assert gc.thread("one").query(f"{COUNT} WHERE id < 7") == [{"n": 7}]


def test_neither_another_thread_nor_another_fork_is_seen():
    gc = ContextGC(16_000)
    model = Scripted(
        script=[PAGES[0], "One.", PAGES[1], "Two.", call("list_visits", page=9, size=7), query(COUNT), "Three."]
    )
    agent = build("middleware", gc, model, [list_visits], checkpointer=InMemorySaver())
    agent.invoke(say("First."), THREAD)
    fork = agent.get_state(THREAD).config
    agent.invoke(say("Second."), THREAD)
    assert gc.thread("one").query(COUNT) == [{"n": 100}]
    agent.invoke(say("Second, but otherwise."), fork)
    assert model.requests[-1][-1].text.startswith("n\n57\n")
    assert gc.thread("one").query(COUNT) == [{"n": 57}]
    model.script += [query(COUNT)]
    agent.invoke(say("First."), {"configurable": {"thread_id": "two"}})
    assert "no such table" in model.requests[-1][-1].text


def test_steps_that_were_moved_out_are_there_after_a_restart(tmp_path):
    def run(steps):
        with GCSaver(tmp_path / "agent.db") as saver:
            gc, model = ContextGC(6_000, store=saver, collection=Collection(keep_in_state=2)), Scripted(script=steps)
            agent = build("middleware", gc, model, [list_visits, read_file], checkpointer=saver)
            return agent.invoke(say("Go through the books."), THREAD)["messages"], gc.thread("one").query(COUNT)

    run([*PAGES, *reads(16)])
    messages, rows = run([query(COUNT)])
    assert not any(isinstance(message, ToolMessage) and message.name == "list_visits" for message in messages)
    assert messages[-2].text.startswith("n\n150\n")
    assert rows == [{"n": 150}]


def test_the_applications_own_tool_can_query_the_running_thread():
    gc = ContextGC(16_000)

    @tool
    def export() -> str:
        """Export the visits."""
        return f"Exported {len(gc.thread('one').query('SELECT * FROM list_visits'))}."

    agent = build("middleware", gc, Scripted(script=[*PAGES, call("export")]), [list_visits, export])
    assert agent.invoke(say("Export."), THREAD)["messages"][-2].text == "Exported 150."


STOCK = [{"item": f"bolt {n}", "count": n * 3} for n in range(40)]
STOCK_LINES = "item,count\n" + "\n".join(f"{row['item']},{row['count']}" for row in STOCK)


@pytest.mark.parametrize(
    ("result", "column"),
    [
        (f"Showing 40 of 1,200 rows:\n\n{STOCK_LINES}", "count"),
        (f"{STOCK_LINES}\n\n(40 rows)\n", "count"),
        (json.dumps({"status": "done", "result": json.dumps(STOCK)}), "count"),
        (str(STOCK), "count"),
        (str([tuple(row.values()) for row in STOCK]), "c2"),
    ],
    ids=["title", "count", "string of JSON", "printed dicts", "printed tuples"],
)
def test_records_are_found_however_they_are_framed(result, column):
    sql = f'SELECT count(*) AS n, sum("{column}") AS total FROM stock'
    assert answer(sql, [call("stock")], answering("stock", result)) == "n|total\n40|2340\n[1 row]"


@pytest.mark.parametrize("result", ["Item: bolt\n\nItem: nut", f"{STOCK_LINES}\nnut,3,spare\n(41 rows)"])
def test_a_count_over_whole_texts_says_so(result):
    said = answer("SELECT count(*) FROM stock", [call("stock")], answering("stock", result))
    assert "one row, whole in the column text" in said


def test_one_id_with_a_leading_zero_keeps_its_column_text():
    lockers = answering("lockers", json.dumps([{"code": code} for code in ("7", "12", "40", "007")]))
    gc, _ = play([call("lockers")], lockers)
    assert [row["code"] for row in gc.thread("one").query("SELECT code FROM lockers")] == ["7", "12", "40", "007"]
