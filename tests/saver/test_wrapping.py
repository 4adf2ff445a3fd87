import asyncio

import pytest
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from langgraph_ctxgc import GCSaver, InputError, SettingsError, StoreError
from tests.saver.graphs import CHANNELS, chat, history, ids, question, talk, thread
from tests.support.databases import postgres_location


class AsyncOnly(BaseCheckpointSaver):
    """Of unknown make, and from before writes had a task path."""

    def __init__(self):
        super().__init__()
        self.kept = InMemorySaver()

    async def aget_tuple(self, config):
        return await asyncio.to_thread(self.kept.get_tuple, config)

    async def alist(self, config, **conditions):
        for saved in self.kept.list(config, **conditions):
            yield saved

    async def aput(self, config, checkpoint, metadata, new_versions):
        return self.kept.put(config, checkpoint, metadata, new_versions)

    async def aput_writes(self, config, writes, task_id):
        self.kept.put_writes(config, writes, task_id)


@pytest.mark.parametrize("channel", CHANNELS)
def test_threads_that_the_saver_already_holds_go_on(channel):
    stock = InMemorySaver()
    earlier = talk(chat(stock, channel), range(2))
    before = history(chat(stock, channel))
    graph = chat(saver := GCSaver(stock), channel)
    saver.copy_thread("t", "copy")

    assert history(graph) == before == history(graph, thread("copy"))
    assert talk(graph, [2, 3])[:4] == earlier
    assert history(graph)[-len(before) :] == before
    assert len(saver.transcript(thread())) == 8


def test_the_file_of_a_stock_saver_opens_as_it_is(tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "a.db")) as stock:
        earlier = talk(chat(stock), range(2))
    with GCSaver(tmp_path / "a.db") as saver:
        assert talk(chat(saver), [2])[:4] == earlier


@pytest.mark.parametrize("channel", ["add_messages", "delta"])
async def test_a_saver_with_one_style_serves_both(tmp_path, channel):
    with SqliteSaver.from_conn_string(str(tmp_path / "sync.db")) as sync_only:
        for number, inner in enumerate([sync_only, AsyncOnly()]):
            graph = chat(GCSaver(inner, store=tmp_path / f"{number}.db"), channel)
            graph.invoke(question(0), thread())

            assert ids((await graph.ainvoke(question(1), thread()))["messages"]) == ["q0", "re-q0", "q1", "re-q1"]
            assert len(history(graph)) == 6


async def test_many_threads_at_once_do_not_starve_an_async_saver(tmp_path):
    graph = chat(GCSaver(AsyncOnly(), store=tmp_path / "a.db"))
    states = await asyncio.gather(*(graph.ainvoke(question(n), thread(str(n))) for n in range(50)))

    assert [ids(state["messages"]) for state in states] == [[f"q{n}", f"re-q{n}"] for n in range(50)]


async def check_official_async_saver(inner, store):
    with GCSaver(inner, store=store) as saver:
        graph = chat(saver)
        await graph.ainvoke(question(0), thread())
        await saver.aprune(["t"])

        assert len([saved async for saved in saver.alist(thread())]) == 1
        assert len(await asyncio.to_thread(talk, graph, [1])) == 4


async def test_the_async_sqlite_saver(tmp_path):
    async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "a.db")) as inner:
        await check_official_async_saver(inner, tmp_path / "a.db")


async def test_the_async_postgres_saver():
    with postgres_location() as url:
        from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

        async with AsyncPostgresSaver.from_conn_string(url) as inner:
            await inner.setup()
            await check_official_async_saver(inner, url)


def test_a_saver_that_cannot_prune_says_so_and_keeps_everything(tmp_path):
    graph = chat(saver := GCSaver(AsyncOnly(), store=tmp_path / "a.db"))
    talk(graph, [0])

    with pytest.raises(SettingsError, match="AsyncOnly cannot delete single checkpoints"):
        saver.prune(["t"])
    assert len(history(graph)) == 3


def test_a_saver_of_unknown_make_prunes_in_its_own_way(tmp_path):
    class Pruning(AsyncOnly):
        async def aprune(self, thread_ids):
            checkpoints = self.kept.storage[thread_ids[0]][""]
            for old in sorted(checkpoints)[:-2]:
                del checkpoints[old]

    graph = chat(saver := GCSaver(Pruning(), store=tmp_path / "a.db"))
    talk(graph, range(3))
    before = history(graph)
    saver.prune(["t"])

    assert history(graph) == before[:2]


def test_the_wrong_store_is_an_error_not_an_empty_history(tmp_path):
    stock = InMemorySaver()
    talk(chat(GCSaver(stock, store=tmp_path / "right.db")), [0])

    with pytest.raises(StoreError, match="is missing"):
        talk(chat(GCSaver(stock, store=tmp_path / "wrong.db")), [1])
    with pytest.raises(ValueError, match="__ctxgc__"):
        talk(chat(stock), [1])


def test_contradictions_are_refused(tmp_path):
    path = str(tmp_path / "a.db")
    with SqliteSaver.from_conn_string(path) as durable:
        for cure, make in {
            "Pass store=": lambda: GCSaver(durable),
            "kept in memory": lambda: GCSaver(durable, store=":memory:"),
            "Drop store=": lambda: GCSaver(path, store=path),
            "its own serializer": lambda: GCSaver(durable, store=path, serde=durable.serde),
            "already": lambda: GCSaver(GCSaver(":memory:")),
            "`with` statement": lambda: GCSaver(SqliteSaver.from_conn_string(path), store=path),
            "needs a SQLite path": lambda: GCSaver(None),
        }.items():
            with pytest.raises(SettingsError, match=cure):
                make()


async def test_mistaken_arguments_and_a_closed_saver_say_what_to_do(tmp_path):
    with pytest.raises(SettingsError, match="not its class"):
        GCSaver(InMemorySaver)
    with pytest.raises(SettingsError, match="Give a serializer"):
        GCSaver(tmp_path / "agent.db", serde="json")
    async with GCSaver(tmp_path / "agent.db") as saver:
        for mistake, cure in [
            (lambda: saver.delete_thread(thread()), "id of one thread"),
            (lambda: saver.prune(thread()), "list of ids"),
            (lambda: saver.transcript("t"), "names no thread"),
            (lambda: saver.search(thread(), None), "takes a string"),
            (lambda: saver.export("t", "plain.db"), "open checkpointer"),
        ]:
            with pytest.raises(InputError, match=cure):
                mistake()
    with pytest.raises(StoreError, match=r"[Oo]pen it again"):
        await saver.atranscript(thread())
