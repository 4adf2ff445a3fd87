"""Edits, as they reach each provider through its real client."""

import copy
import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import Cache, ContextGC
from tests.support.agents import THREAD, Scripted, build
from tests.support.first_call import usage_of_call
from tests.support.mock_providers import (
    SERVERS,
    AnthropicServer,
    BedrockServer,
    ChatServer,
    GeminiServer,
    ResponsesServer,
    converse,
    read,
    reading,
)
from tests.support.server_tools import prose
from tests.support.versions import require

FORMS = {"native": {}, "v1": {"output_version": "v1"}, "streamed": {"streaming": True}}
CLIENTS = [
    *(
        pytest.param((kind, options), id=f"{kind.__name__}-{form}")
        for kind in SERVERS
        for form, options in FORMS.items()
        if (kind, form) != (BedrockServer, "streamed")
    ),
    pytest.param((ResponsesServer, {"output_version": "v0"}), id="ResponsesServer-v0"),
]


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def talk(client):
    """A server, its client, and a history of two steps with two calls each, which no test may change."""
    kind, options = client
    with kind(reading(2, width=2)) as server:
        model = server.model(**options)
        history = converse(model.bind_tools([read]), 2)
        for number, message in enumerate(history):
            message.id = message.id or str(number)  # or else the graph would give it one
        before = copy.deepcopy(history)
        yield server, model, history
        assert server.rejections == []
        assert history == before


def send(model, messages, budget=20_000, **options):
    gc = ContextGC(budget, agent_tools=[], handoff=False, **options)
    create_agent(model, [read], middleware=[gc.middleware()]).invoke({"messages": messages}, THREAD)


def require_text_beside_calls(kind):
    if kind is GeminiServer:  # Older clients leave it out of the request.
        require("langchain-google-genai", "4.6")


def sent(server):
    return json.dumps(server.requests[-1].body)


def test_a_sound_history_is_sent_as_it_is_and_the_reply_gives_its_cost(talk):
    server, model, history = talk
    model.bind_tools([read]).invoke(history)
    usage = usage_of_call(model, history, [read], cache=Cache.preset("none"))
    plain, ours, _ = server.requests[-3:]
    assert ours.units == plain.units
    assert (usage.calls_reported, usage.tokens_sent, usage.cache_read_tokens) == (1, ours.tokens, ours.cached)


def test_a_reply_names_the_same_provider_as_its_model(talk):
    def price(gc, agent):
        """Of a token, over two calls of which the second extends the first."""
        for messages in (history, [HumanMessage("Thanks.")]):
            agent.invoke({"messages": messages}, THREAD)
        return gc.usage(price=1e6).bill / gc.usage().tokens_sent

    _, model, history = talk
    seeing, blind = (ContextGC(20_000, agent_tools=[]) for _ in range(2))
    answer = wrap_model_call(lambda request, handler: AIMessage("Done."))
    agent = create_agent(model, [read], middleware=[seeing.middleware(), answer], checkpointer=InMemorySaver())
    by_model = price(seeing, agent)
    by_replies = price(blind, build("attach", blind, Scripted(), [read], checkpointer=InMemorySaver()))
    assert by_replies == pytest.approx(by_model, abs=0.001) and by_model < 0.75


def test_shortened_arguments_text_and_results_replace_every_copy_of_the_old(client):
    kind, options = client
    require_text_beside_calls(kind)
    said, path, result = (f"{name}-START {prose(name, 200)} {name}-MIDDLE {prose(name, 200)}" for name in "abc")
    calls = [{"name": "read", "args": {"path": value}, "id": f"c{n}"} for n, value in enumerate([path, "short.py"])]
    with kind([AIMessage(said, tool_calls=calls)]) as server:
        model = server.model(**options)
        reply = model.bind_tools([read]).invoke("Go.")
        ids = [made["id"] for made in reply.tool_calls]
        results = [ToolMessage(result, tool_call_id=ids[0]), ToolMessage("ok", tool_call_id=ids[1])]
        send(model, [HumanMessage("Go."), reply, *results], budget=2500)
    assert server.rejections == [] and "MIDDLE" not in sent(server)
    assert all(new in sent(server) for new in ("a-START", "b-START", "c-START", "short.py"))


def test_the_raw_copy_of_a_call_that_some_clients_send_is_shortened_too():
    args = {"path": f"START {prose('a', 200)} MIDDLE {prose('a', 200)}"}
    raw = {"id": "a", "type": "function", "function": {"name": "read", "arguments": json.dumps(args)}}
    reply = AIMessage("", additional_kwargs={"tool_calls": [raw]})
    send(model := Scripted(), [HumanMessage("Go."), reply, ToolMessage("ok", tool_call_id="a")], budget=2500)
    [copied] = model.requests[0][-2].additional_kwargs["tool_calls"]
    assert "START" in copied["function"]["arguments"] and "MIDDLE" not in copied["function"]["arguments"]


def test_a_history_without_reasoning_can_be_edited_anywhere(talk):
    server, model, history = talk
    traces = ("Thought", "ignature", "encrypted")
    assert any(trace in repr(history[2]) for trace in traces) == (type(server) is not ChatServer)
    # Claude's rule, which strips all reasoning behind a change, in the format of each client.
    send(model, [*history, HumanMessage("Go on.")], provider="anthropic", pins=["New rules."])
    assert [trace for trace in traces if trace in sent(server)] == []


def test_a_step_that_comes_again_with_a_result_missing_is_repaired(talk):
    server, model, history = talk
    if isinstance(server, GeminiServer):  # Older clients make up ids of their own.
        require("langchain-google-genai", "4.6")
    again = [message.model_copy(update={"id": f"again-{n}"}) for n, message in enumerate([history[5], history[7]])]
    send(model, [*history, *again, HumanMessage("Go on.")], provider="anthropic", pins=["New rules."])
    assert sent(server).count("No result was recorded") == 1


def test_calls_left_in_the_content_after_clearing_the_list_are_answered(talk):
    server, model, history = talk
    send(model, [*history[:5], history[5].model_copy(update={"tool_calls": []}), HumanMessage("Go on.")])
    assert "Go on." in sent(server)


@pytest.mark.parametrize("kind", SERVERS)
def test_a_step_with_everything_wrong_is_accepted_after_repair(kind):
    calls = [{"name": "read", "args": {"path": str(n)}, "id": id_} for n, id_ in enumerate(["a", "a", None, "b"])]
    broken = [{"name": "read", "args": '{"path": ', "id": "c"}, {"name": None, "args": None, "id": None}]
    reply = AIMessage("\n", tool_calls=calls, invalid_tool_calls=broken)
    results = [ToolMessage(text, tool_call_id=id_) for id_, text in [("c", "bad JSON"), ("a", "one"), ("a", "two")]]
    results.append(ToolMessage("", tool_call_id="b", status="error"))
    with kind() as server:
        send(server.model(), [HumanMessage("Go."), reply, *results, AIMessage([]), HumanMessage("Go on.")])
    assert server.rejections == [] and all(f'"{text}"' in sent(server) for text in ("bad JSON", "one", "two"))


def test_a_reply_that_was_only_reasoning_is_not_left_empty_without_it():
    reply = AIMessage([{"type": "redacted_thinking", "data": "abc"}, {"type": "text", "text": " "}])
    with AnthropicServer() as server:
        send(server.model(), [HumanMessage("Go."), reply, HumanMessage("Go on.")], pins=["New rules."])
    assert server.rejections == [] and "[empty]" in sent(server)


@pytest.mark.parametrize("target", SERVERS)
@pytest.mark.parametrize("source", [AnthropicServer, BedrockServer, ResponsesServer, GeminiServer])
def test_replies_without_their_reasoning_are_valid_for_any_other_provider(source, target):
    require_text_beside_calls(target)
    if source is ResponsesServer:  # Older clients of Claude pass OpenAI's blocks on, with or without the collector.
        require("langchain-anthropic", "1.9")
    with source(reading(2)) as first, target(reasoning=False) as second:
        history = converse(first.model().bind_tools([read]), 3)
        send(second.model(), [*history, HumanMessage("Go on.")], provider="anthropic", pins=["New rules."])
    assert second.rejections == [] and "Reading part 1." in sent(second)


@pytest.mark.parametrize("kind", SERVERS)
def test_an_overflow_is_recognised_and_its_sizes_are_used_where_it_gives_them(kind):
    with kind(window=1000) as server:
        send(server.model(), [HumanMessage(prose("north", 250))])
    silent = kind in (BedrockServer, ResponsesServer)
    assert len(server.requests) == 1 and (len(server.overflows) > 1) == silent


@pytest.mark.parametrize("kind", [AnthropicServer, BedrockServer])
def test_cache_writes_are_read_from_usage(kind):
    if kind is BedrockServer:
        require("langchain-aws", "1.10")
    with kind() as server:
        usage = usage_of_call(server.model(), [HumanMessage("Hello. " * 400)])
    assert usage.bill == pytest.approx(1.25 * server.requests[0].tokens)


def test_surplus_cache_markers_go_and_the_system_prompt_and_the_newest_keep_theirs():
    marker = {"type": "ephemeral"}
    messages = [
        (HumanMessage if n else SystemMessage)([{"type": "text", "text": f"Part {n}.", "cache_control": marker}])
        for n in range(5)
    ]
    with AnthropicServer() as server:
        marked = read.model_copy(update={"extras": {"cache_control": marker}})
        model = server.model(model_kwargs={"cache_control": marker})
        with pytest.raises(Exception, match="maximum of 4"):
            model.bind_tools([marked]).invoke(messages)
        create_agent(model, [marked], middleware=[ContextGC(8000).middleware()]).invoke({"messages": messages})
    body = server.requests[-1].body
    blocks = [*body["system"], *body["messages"][0]["content"]]
    assert ["cache_control" in block for block in blocks] == [True, False, False, False, True]
