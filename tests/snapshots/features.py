"""Conversations that show the notes, refusals and tool answers of the features."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_ctxgc import (
    Collection,
    ContextGCWarning,
    GCSaver,
    Guards,
    Layers,
    Memory,
    Milestone,
    Trim,
)
from tests.snapshots.conversations import ALL_AGENT_TOOLS, KEEP_NO_STEPS, LAST_THREE, REFUNDS, conversation, refund
from tests.snapshots.tools import read, run, todos, workbench
from tests.support.agents import THREAD, call
from tests.support.facts import WordEmbeddings
from tests.support.helper_model import HelperModel


@conversation
def milestones_and_drift(transcript):
    chat = transcript.start("milestones", workbench(), layers=KEEP_NO_STEPS)
    reached = call("milestone", goals="Schema is new", done="Migrate", constraints="No downtime", remaining="Index")
    chat.turn(
        "Migrate the orders.",
        [run("make migrate"), todos(Migrate="completed", Index="pending")],
        reached,
        run("make migrate"),
        todos(Migrate="pending", Index="pending"),
    )
    chat.thread.set_milestone(Milestone(done=["Index"], remaining=["Report"]))
    chat.turn("Go on.", LAST_THREE)
    chat.thread.commit()
    chat.turn("And the report?")


@conversation
def stored_facts(transcript):
    chat = transcript.start("facts", workbench(), embeddings=WordEmbeddings(), memory=Memory(namespace="shop"))
    facts = chat.gc.facts
    rounding = facts.add("Never round in src/tax.py.", source="review", type="invariant", mitigation="Use Decimal.")
    facts.add("DB_PORT is 5432.", source="ops", subject="port", confidence=0.9)
    # Waits for the index. Each look-up below names an identifier, so words and meaning find the same.
    facts.search("DB_PORT")
    chat.turn("What is DB_PORT?", read("src/tax.py", lines=1))
    facts.remove(rounding)
    facts.add("DB_PORT is 6432.", source="ops", subject="port")
    chat.turn("Is DB_PORT still the same?")

    chat = transcript.start("the collector's and the agent's own", workbench(), agent_tools=ALL_AGENT_TOOLS)
    remember = call("remember", fact="CART_LIMIT is 40.", subject="cart")
    chat.turn("Ship it.", [remember, call("remember", fact="")], run("make deploy"), LAST_THREE)
    chat.thread.commit()
    chat.turn("What is CART_LIMIT?")


@conversation
def helper_summary(transcript):
    summary = "Goal: read the modules.\nProgress: all are read.\nNext steps: report."
    helper = HelperModel(answers=[lambda request: summary if request.startswith("Summarise") else "Nothing."])
    chat = transcript.start(
        "a summary stands in for old steps",
        workbench(),
        budget=2_000,
        model=helper,
        handoff=False,
        store=GCSaver("agent.db"),
        embeddings=WordEmbeddings(),
        agent_tools=[],
        layers=Layers(recent=0, masked=0, digest=0.2),
        collection=Collection(threshold=0.8),
    )
    chat.turn("Read the modules.", *(read(f"src/m{n}.py", lines=14) for n in range(7)))
    chat.gc.close()  # which waits for the helper; the saver's store stays open
    chat.thread.commit()
    chat.turn("Report.")
    [asked] = [request for request in helper.requests if request.startswith("Summarise")]
    transcript.add("the helper's request for a summary", asked)


@conversation
def loops_and_limits(transcript):
    chat = transcript.start("the same failure", workbench())
    chat.turn("Fix the test.", *[run("pytest")] * 6)
    chat.turn("Look around.", *[run("git status")] * 4)
    commands = [f"curl localhost/api/orders/{n}" for n in range(7)]
    tools = workbench(**dict.fromkeys(commands, "curl: (7) Connection refused\nexit code 7"))
    transcript.start("nearly the same failure", tools).turn("Fetch an order.", *map(run, commands))
    transcript.start("the limit", workbench(), max_steps=1).turn("Check the orders.", *LAST_THREE)
    transcript.start("the limit, behind a collector node", workbench(), way="nodes", max_steps=1).turn(
        "Check the orders.", *LAST_THREE
    )
    chat = transcript.start("guards that only annotate", workbench(), enforce=False, guards=REFUNDS)
    chat.turn("Refund A7.", refund("A7"), refund("A7"), *[run("git status")] * 4)


@conversation
def side_effects(transcript):
    chat = transcript.start("duplicates and doubts", workbench(), guards=REFUNDS)
    chat.turn(
        "Refund the orders.",
        [refund("A7"), refund("A7")],
        refund("A7"),
        call("allow_repeat", reason="It was paid twice."),
        refund("A7"),
        refund("slow"),
        refund("B2"),
        call("get_order", order="slow"),
        refund("B2"),
        [call("tried", query="refund"), call("tried", query="deploy")],
        call("write_file", path="a.py", content="# Rates <ctxgc-masked 433 characters; archived as s1.1.content>"),
    )
    chat = transcript.start("without allow_repeat", workbench(), guards=REFUNDS, agent_tools=["tried"])
    chat.turn("Refund A7.", refund("A7"), refund("A7"))
    chat.turn("What did you check?", [call("get_order", order=str(n)) for n in range(22)], call("tried", query="order"))
    chat = transcript.start("a person decides", workbench(), guards=Guards(side_effects=["refund"], on_doubt="ask"))
    chat.turn("Refund the orders.", refund("slow"), [refund("B2"), refund("C3")])
    chat.turn(Command(resume=False))


@conversation
def damaged_storage(transcript):
    store = GCSaver("agent.db")
    chat = transcript.start("the store is gone", workbench(), guards=REFUNDS, store=store, saver=InMemorySaver())
    chat.turn("Hello.")
    store.close()
    with pytest.warns(ContextGCWarning):
        chat.turn("Refund A7.", refund("A7"), [call("recall", query="Hello"), call("recall", address="s000001")])
    chat = transcript.start("the state is damaged", workbench(), guards=REFUNDS)
    chat.turn("Hello.")
    entries = chat.graph.checkpointer.get(THREAD)["channel_values"]["_ctxgc"]
    chat.graph.update_state(THREAD, {"_ctxgc": {name: {"v": 1, "sent": "garbage"} for name in entries}})
    with pytest.warns(ContextGCWarning):
        chat.turn("Refund A7.", refund("A7"))


@conversation
def agent_tool_answers(transcript):
    chat = transcript.start("answers and errors", workbench(), trim=Trim(above=0.03), layers=Layers(pins=40))
    chat.thread.pin("deploy", "Canary only.")
    chat.turn("Read the rates.", read("src/tax.py", lines=2), read("src/cart.py", lines=20))
    task, short, long = map(chat.address, range(3))
    recalls = [
        {"address": short},
        {"address": f"{short}.1.path"},
        {"address": f"{task}..{chat.address(-1)}"},
        {"address": f"{long}.1"},
        {"address": f"{long}.1", "page": 2},
        {"address": f"{long}.1", "lines": "3-4"},
        {"query": "tax_rate_2"},
        {"query": "unicorn"},
        {"address": "failures"},
        {},
        {"address": "s000001"},
        {"address": short, "lines": "many"},
        {"address": short, "lines": "90-99"},
        {"address": short, "page": 9},
        {"address": short, "page": 0},
        {"address": short, "page": "last"},
        {"adress": short},
    ]
    chat.turn(
        "Use your tools.",
        [call("recall", **arguments) for arguments in recalls],
        [
            call("pin", name="", text="Nameless."),
            call("pin", name="deploy", text="Anywhere."),
            call("pin", name="absent"),
            call("pin", name="long", text="word " * 40),
        ],
        [call("milestone"), call("milestone", done=7), call("milestone", done="1 " * 220)],
    )
