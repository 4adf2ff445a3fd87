import pytest
from langchain_core.tools import tool

from langgraph_ctxgc import InputError, Milestone
from tests.support.agents import breaks, call, read_file, reads, text
from tests.support.guarded import Agent

SMALL = {"budget": 4_000}
MIGRATE = call("migrate", table="orders")
MILESTONE = call("milestone", done="Migrate orders\nBack up", constraints="No writes on Friday", remaining="Index")


@tool
def migrate(table: str) -> str:
    """Migrate a table."""
    return f"{table} moved"


@tool
def write_todos(todos: list[dict]) -> str:
    """Replace the plan."""
    return "Updated."


def agent(gc=None, **settings):
    return Agent(
        [migrate, write_todos, read_file], gc={"agent_tools": ["recall", "milestone"], **(gc or {})}, **settings
    )


def plan(**items):
    return call("write_todos", todos=[{"content": name, "status": status} for name, status in items.items()])


def test_the_latest_milestone_is_in_every_later_request():
    working = agent(gc=SMALL)
    working.run(call("milestone", done="Old news"), MILESTONE, *reads(10))
    assert len(working.thread.events("commit")) >= 2
    assert all("«No writes on Friday»" in text(request) for request in working.model.requests[2:])
    assert "Latest milestone (your own record" in text(working.model.requests[-1])
    assert working.thread.milestone().done == ("Migrate orders", "Back up")


def test_the_application_sets_one_without_breaking_the_cache():
    working = agent()
    working.run(MILESTONE)
    working.thread.set_milestone(Milestone(goals=["Schema is live"]))
    assert working.thread.milestone().goals == ("Schema is live",)
    working.run(*reads(1))
    assert text(working.model.requests[-1]).count("«Schema is live»") == 1
    assert breaks(working.model.requests) == []
    working.run(MILESTONE)
    assert working.thread.milestone().remaining == ("Index",)


def test_redone_work_brings_the_milestone_back_and_is_audited():
    working = agent()
    working.run(MIGRATE, *reads(1), MILESTONE, *reads(1), call("migrate", table="users"), MIGRATE)
    assert [event.reason for event in working.thread.events("notice")] == ["drift"]
    newest = working.model.requests[-1][-1].text
    assert "from before the milestone" in newest
    assert "«Migrate orders»" in newest


def test_finished_todos_stay_finished_through_collections():
    working = agent(gc=SMALL)
    first, second = plan(schema="completed", index="pending"), plan(index="completed", docs="pending")
    working.run(first, second, *reads(10), plan(schema="pending", docs="pending"))
    before, after = working.model.requests[-2:]
    assert "to-do «schema»" in text(before)
    assert "index | completed" in text(before)
    assert "already done: «schema»" in after[-1].text


def test_side_effects_are_listed_after_their_steps_are_folded():
    working = agent(gc=SMALL, side_effects=["migrate"])
    working.run(MIGRATE, *reads(10))
    assert "Also done already:\n- migrate «orders»" in text(working.model.requests[-1])


@pytest.mark.parametrize("way", ["middleware", "attach"])
def test_the_application_resumes_from_the_last_milestone(way):
    working = agent(way=way)
    with pytest.raises(InputError, match="no milestone"):
        working.thread.config_at_milestone()
    working.run(MILESTONE, call("migrate", table="wrong"))
    results = working.run(MIGRATE, input=None, config=working.thread.config_at_milestone())
    assert results == ["Milestone recorded.", "orders moved"]


def test_an_empty_or_huge_milestone_is_refused():
    working = agent()
    empty, huge = working.run(call("milestone"), call("milestone", done="step one\n" * 400))
    assert "empty" in empty
    assert "Shorten it" in huge
    assert working.thread.milestone() is None
    with pytest.raises(InputError, match="list of strings"):
        Milestone(done="one")
