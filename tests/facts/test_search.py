import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_ctxgc import ContextGCWarning
from tests.support.facts import WordEmbeddings

LOOK_ALIKES = [
    "ERR-4012",
    "ERR-401",
    "ERR-40123",
    "src/auth.rs",
    "src/auth.rs.bak",
    "lib/auth.rs",
    "parse_config",
    "parse_config_file",
    "parseConfig",
    "HTTPServer",
    "v1.2.3",
    "1.2.30",
    "std::fs::read",
    "9f8e7d6c",
    "ENOENT",
]


def test_an_exact_identifier_comes_first_however_old_and_unsure(open_shelf, location):
    shelf = open_shelf(location)
    facts = {name: f"Long ago somebody may have seen a problem around {name}." for name in LOOK_ALIKES}
    shelf.add(*facts.values(), confidence=0.1, ts="2015-01-01")
    shelf.add("err 4012 src auth rs parse config http server", "what is wrong")
    for name, fact in facts.items():
        assert shelf.search(name, k=1) == [fact]
        if name != "ENOENT":
            assert shelf.search(f"what is wrong with `{name}`?", k=1) == [fact]


@pytest.mark.parametrize(
    ("query", "fact"),
    [
        ("retrying uploads", "Retry the upload twice."),
        ("what did she buy", "Ann bought a kayak."),
        ("token refresh", "Call refreshAuthToken first."),
        ("cafe", "Meet at the café."),
        ("ＲＥＤＩＳ", "Redis is down."),
        ("缓存", "商品页的缓存每十分钟刷新。"),
        ("猫", "她养了一只猫。"),
        ("连接池有多大", "数据库连接池上限是50。"),
        ("ERR-4012", "出现ERR-4012时重启。"),
        ("сервер", "Сервер перезапущен."),
    ],
)
def test_full_text_alone_finds(shelf, query, fact):
    shelf.embeddings.error = OSError("offline")
    shelf.add(fact, "She did what it said.", "周五禁止上线。")
    with pytest.warns(ContextGCWarning, match="full text alone"):
        assert shelf.search(query) == [fact]


def test_confidence_and_age_settle_close_calls(shelf):
    shelf.add("Deploy on Monday.", confidence=0.4)
    shelf.add("Deploy on Friday.", ts="2020-01-01")
    shelf.add("Deploy on Sunday.")
    assert shelf.search("deploy") == ["Deploy on Sunday.", "Deploy on Friday.", "Deploy on Monday."]


def test_the_answer_is_found_through_its_question(shelf):
    shelf.add("Which camera did you take on the trip?", "The old Leica.", "My camera is broken.", "It rains.")
    assert "The old Leica." in shelf.search("camera taken on the trip", k=2)


def test_words_that_are_all_common_still_find_the_fact_that_has_them_all(open_shelf, location):
    shelf = open_shelf(location)
    shelf.embeddings.error = OSError("offline")
    shelf.load(["alpha beta"] + [f"{word} {n}" for n in range(1001) for word in ("alpha", "beta")])
    with pytest.warns(ContextGCWarning, match="full text alone"):
        assert shelf.search("beta alpha", k=1) == ["alpha beta"]


def test_the_real_embedder_finds_paraphrases_and_injects_nothing_unrelated(open_shelf, embedder):
    shelf = open_shelf(embeddings=embedder)
    shelf.add("The client is allergic to peanuts.", "Backups run at 02:00.", "Never push to main.", "周五禁止上线。")
    assert shelf.search("what food must the customer avoid", k=1) == ["The client is allergic to peanuts."]
    assert shelf.sent_for("can she eat nuts?") == ["The client is allergic to peanuts."]
    assert shelf.sent_for("Who painted the main hall of the Sistine Chapel?") == shelf.sent_for("今天天气好吗") == []


def test_one_word_in_another_sense_does_not_beat_the_meaning(open_shelf, embedder):
    shelf = open_shelf(embeddings=embedder)
    shelf.add("All secrets are kept in Vault.", "The parser lives in the checkpoint package.", "It rains.")
    assert shelf.search("where do credentials live", k=1) == ["All secrets are kept in Vault."]


def test_a_request_in_the_same_field_is_not_yet_related(open_shelf, embedder):
    shelf = open_shelf(embeddings=embedder)
    shelf.add("Indent Python code with four blanks.", "Use pnpm, not npm, for frontend dependencies.")
    shelf.search("wait for the index")
    assert shelf.sent_for("Now I verify changes in `sympy/printing/pretty/pretty.py`.") == []
    assert shelf.sent_for("Add lodash to the frontend with npm install.") == [shelf.all()[1]]


def test_by_words_alone_a_long_text_needs_more_than_two_in_common(shelf):
    shelf.add("The user works as a nurse.", "Wheels are built with an isolated compiler.")
    step = "The user wants the packaging job to work again, so list the folder, read the manifest and check its version"
    step += ", name and licence"
    assert shelf.sent_after(step) == []
    assert shelf.sent_after(f"{step}, then build wheels with the compiler") == [shelf.all()[1]]


def test_a_remark_beyond_the_embedders_window_is_found_by_meaning(open_shelf, embedder):
    shelf = open_shelf(embeddings=embedder)
    filler = "".join(f"Row {n} of the spreadsheet holds the quarterly totals. " for n in range(40))
    long = shelf.add(f"{filler}\n{'-' * 200}\nBy the way, I adopted a beagle puppy last spring.").fact
    shelf.add("My neighbour sells used furniture.", "I walk to work.")
    assert shelf.search("what dog do I own", k=1) == [long]


def test_the_passages_of_long_facts_do_not_crowd_out_other_facts(shelf):
    # The passages lie along a line, since Chroma's approximate search can lose its way among equal distances.
    passages = [f"{'Car ' * (60 - n // 8 * 3)}{'dog ' * (n % 8 + n // 8 * 3)}end. " for n in range(64)]
    long = ["".join(passages[fact::4]) for fact in range(4)]
    shelf.add(*long, "The car and the dog are red.")
    assert len(shelf.search("automobile")) == 5


def test_relevance_holds_for_an_embedder_that_finds_everything_alike(open_shelf):
    shelf = open_shelf(embeddings=WordEmbeddings(bias=5))
    fact = shelf.add("The car needs petrol.")
    shelf.search("car")
    assert shelf.sent_for("automobile") == [fact.fact]
    assert shelf.sent_for("bake some bread") == shelf.sent_after("automobile") == []


@pytest.mark.parametrize(
    ("touched", "expected"),
    [
        ({"path": "/repo/src/auth.rs"}, ["Never unwrap in src/auth.rs:42."]),
        ({"path": "src\\auth.rs"}, ["Never unwrap in src/auth.rs:42."]),
        *(({"path": path}, []) for path in ("tests/auth.rs", "src/oauth.rs", "", "/")),
        ({"path": "./Makefile"}, ["Indent with tabs."]),
        ({"path": "/repo/my docs/read me.txt"}, ["Indent with tabs."]),
        ({"path": "web/a.c"}, ["Do not edit a.c or .env by hand."]),
        ({"path": "/repo/.env"}, ["Do not edit a.c or .env by hand."]),
        ({"symbol": "load_user"}, ["Cache.load_user is slow, and so is `render`."]),
        ({"symbol": "render"}, ["Cache.load_user is slow, and so is `render`."]),
        *(({"symbol": symbol}, []) for symbol in ("load", "slow", "load_users")),
    ],
)
def test_facts_about_a_file_or_symbol(shelf, touched, expected):
    shelf.add("Never unwrap in src/auth.rs:42.", "Cache.load_user is slow, and so is `render`.")
    shelf.add("Do not edit a.c or .env by hand.")
    shelf.add("Indent with tabs.", files=["Makefile", "my docs/read me.txt"])
    assert shelf.sent_after(**touched) == expected


def test_any_text_is_a_query(open_shelf, location):
    shelf = open_shelf(location)
    shelf.add("needle")
    syntax = st.sampled_from([*"\"'*^:()&|!<->\\%?\x00\ud800表_.", " AND ", " NEAR(", " NOT ", "İ", "ß", "a1"])

    @given(st.lists(syntax | st.text(max_size=4)).map("".join))
    @settings(max_examples=100, derandomize=True, deadline=None, database=None)
    def check(text):
        assert shelf.search(f"needle {text}", k=1) == ["needle"]
        shelf.sent_after(text, path=text, symbol=text)

    check()


@pytest.mark.parametrize("unit", [" ", "a", "a.", "A", "aB", "/", "表", "a-", "1.", "token=", "://a:", "eyJ-"])
def test_huge_repetitive_text_is_handled(shelf, unit):
    text = f"needle {unit * (45_000 // len(unit))}"
    shelf.add(text)
    assert len(shelf.search(text * 10)) == 1


def test_a_name_that_opens_most_facts_does_not_decide_a_search(shelf):
    # Among more than 32 that are alike, Chroma's graph now and then has no link to the one that differs.
    shelf.add(*(f"Maya: ok {n}" for n in range(200, 230)), "Tom bought a red car from his uncle last spring.")
    assert shelf.search("Maya's automobile")[0].startswith("Tom bought")
