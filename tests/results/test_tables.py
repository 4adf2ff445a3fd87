"""A table is turned back into its records by a reader that knows only what the model is told."""

import csv
import io
import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_ctxgc.results.table import table_of

DECODER = json.JSONDecoder(parse_float=Decimal)
ABSENT = object()
AWKWARD = ["", "007", "12", "1.50", "1e3", "null", "true", "a|b", " x", "x ", '"q"', "[1]", "{", "a\nb", "x=y", "a.b"]
texts = st.sampled_from(AWKWARD) | st.text(max_size=6)
scalars = texts | st.none() | st.booleans() | st.integers() | st.sampled_from([0.1, 2.5e-8, 1e22])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2))


@st.composite
def records(draw):
    keys = draw(st.lists(texts, min_size=1, max_size=4, unique=True))
    rows = draw(st.lists(st.dictionaries(st.sampled_from(keys), values), min_size=2, max_size=5))
    same = {"long enough to make a table worth while": "x" * 2_000, "same": draw(values)}
    return [{"id": n, **same, **row, "twin": n} for n, row in enumerate(rows)]


def take(line, stops):
    """One cell or key, and the rest of the line."""
    if line[:1] in ('"', "[", "{"):
        value, end = DECODER.raw_decode(line)
        return value, line[end:]
    end = min((at for stop in stops if (at := line.find(stop)) >= 0), default=len(line))
    return Bare(line[:end]), line[end:]


class Bare(str):
    def value(self):
        try:
            return DECODER.decode(self) if self else ABSENT
        except ValueError:
            return str(self)


def take_cell(line):
    found, rest = take(line, "|")
    return found.value() if isinstance(found, Bare) else found, rest


def take_field(line):
    key, rest = take(line, ".|=")
    if not rest.startswith("."):
        return (str(key),), rest
    inner, rest = take_field(rest[1:])
    return (str(key), *inner), rest


def take_all(line, one):
    item, rest = one(line)
    return [item, *(take_all(rest[1:], one) if rest else [])]


def pair(right):
    def take_pair(line):
        field, rest = take_field(line)
        value, rest = right(rest[1:])
        return (field, value), rest

    return take_pair


def read_back(table):
    lines, constant, copies = table.split("\n"), [], []
    if lines[0].startswith("In every row: "):
        constant = take_all(lines.pop(0).partition(": ")[2], pair(take_cell))
    if lines[0].startswith("Same as another column: "):
        copies = take_all(lines.pop(0).partition(": ")[2], pair(take_field))
    header, found = take_all(lines[0], take_field), []
    for line in lines[1:]:
        cells, record = dict(zip(header, take_all(line, take_cell), strict=True)), {}
        for field, value in [*constant, *cells.items(), *((new, cells[old]) for new, old in copies)]:
            place = record
            for key in field[:-1] if value is not ABSENT else ():
                place = place.setdefault(key, {})
            place.update({} if value is ABSENT else {field[-1]: value})
        found.append(record)
    return found


def exactly(value):
    """So that 1 differs from true, and 1.0 from 1."""
    return json.dumps(value, sort_keys=True, default=repr)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(records(), st.sampled_from(["list", "lines", "blocks", "wrapper"]))
def test_a_table_turns_back_into_its_records(rows, layout):
    text = {
        "list": json.dumps(rows, indent=1),
        "lines": "\r\n".join(map(json.dumps, rows)),
        "blocks": "\n".join(json.dumps(row, indent=2) for row in rows),
        "wrapper": json.dumps({"data": {"items": rows}, "cursor": "c|7"}),
    }[layout]
    table = table_of(text).whole
    if layout == "wrapper":
        wrapper, _, table = table.partition("\n")
        assert wrapper == '{"data":{"items":<rows>},"cursor":"c|7"}'
    assert exactly(read_back(table)) == exactly(DECODER.decode(json.dumps(rows)))


def test_numbers_keep_their_digits():
    amounts = ["1.50", "0.1234567890123456789012", "12345678901234567890123", "1E+2", "-0"]
    table = table_of("[" + ",".join(f'{{"the amount that is due":{amount}}}' for amount in amounts) + "]")
    assert table.whole.split("\n")[1:] == amounts


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_delimited_text_is_read_however_it_was_saved(delimiter, start, line_end):
    file = io.StringIO()
    rows = [["zip", "note", "land"], ["01067", f"a{delimiter}b", "DE"], ["80331", "two\nlines", "DE"], ["7", "", "DE"]]
    csv.writer(file, delimiter=delimiter, lineterminator=line_end).writerows(rows)
    assert read_back(table_of(start + file.getvalue()).whole) == [
        {"land": "DE", "zip": "01067", "note": f"a{delimiter}b"},
        {"land": "DE", "zip": 80331, "note": "two\nlines"},
        {"land": "DE", "zip": 7},
    ]


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        ('Found 2 guests:\n[{"name": "Ito", "room": 1}, {"name": "Roy", "room": 2}]\nEnd.', 2, ("name", "room")),
        ('{"range": "A1:B3", "values": [["Part", "In stock"], ["bolt", "4"], ["nut"]]}', 2, ("Part", "In stock")),
        ('{"columns": ["part", "n"], "rows": [["bolt", 4], ["nut", 5]]}', 2, ("part", "n")),
        ('[["bolt", 4], ["nut", 5]]', 2, ("c1", "c2")),
        ("| part | n |\n| --- | --- |\n| bolt | 4 |\n| nut | 5 |", 2, ("part", "n")),
        (json.dumps({name: {"n": 1} for name in "abcd"}), 4, ("_key", "n")),
        ('{"id": 7, "lines": [{"sku": "a"}, {"sku": "b"}], "to": {"city": "Ulm"}}', 1, ("id", "lines", "to_city")),
        ('{"orders": [], "total": 0}', 0, ()),
    ],
)
def test_the_records_are_found_in_other_shapes(text, rows, columns):
    assert (table_of(text).rows, table_of(text).columns) == (rows, columns)


@pytest.mark.parametrize(
    "text",
    [
        "Well, then.\nYes, please.\nNo, thanks.",
        "10:00:01,123 up\n10:00:02,456 up\n10:00:03,789 down",
        '{"n": 1}\n{"n": 2\n{"n": 3}',
        "a = f(x, 1)\nb = f(y, 2)\nc = f(z, 3)",
        "[1] first\n[2] second",
        "[" * 100_000,
    ],
    ids=range(6),
)
def test_other_text_has_no_records(text):
    assert table_of(text) is None
